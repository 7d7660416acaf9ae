"""What each user made of each item, against cases worked by hand and a plain loop."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata

import likeminded as lm
from likeminded.data.feedback import Feedback, Role
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices

START, HOURS = datetime(2024, 3, 1, tzinfo=UTC), 6
TYPES = {
    "buy": Role.GOAL,
    "view": Role.POSITIVE,
    "hover": Role.NEUTRAL,
    "skip": Role.NEGATIVE,
    "impression": Role.IGNORED,
}


def built(rows, goal=None):
    """From rows of a user, an item, an hour, a type, a weight and a rating."""
    events = pl.DataFrame(rows, ["user_id", "item_id", "time", "type", "weight", "rating"], orient="row")
    events = events.with_columns(time=START + pl.duration(hours="time"), rating=pl.col("rating").cast(float))
    periods = Periods.parse(START + timedelta(hours=HOURS), None, None)
    evidence, periods = cut(lm.Dataset(events, rating_scale=(1, 5)), periods, Feedback.parse(goal))
    return evidence, UserMatrices.build(evidence, periods)


def cells(evidence, matrix):
    users, items = evidence.users.series, evidence.items.series
    return {(users[int(u)], items[int(i)]): value for (u, i), value in matrix.todok().items()}


def plain_role(kind, weight, rating):
    if kind == "impression":
        return Role.IGNORED
    if kind == "skip" or (rating is not None and rating < 3):
        return Role.NEGATIVE
    return TYPES[kind] if weight else Role.IGNORED


def plain_standing(rows):
    """The roles of one user's events with one item."""
    roles = [plain_role(*row[3:]) for row in rows]
    likes = [row for row, role in zip(rows, roles, strict=True) if role in (Role.GOAL, Role.POSITIVE)]
    dislikes = [row for row, role in zip(rows, roles, strict=True) if role == Role.NEGATIVE]
    stands = any(
        not any(like[2] > one[2] and (one[5] is None or like[5] is not None) for like in likes)
        for one in dislikes
    )
    return [role if (role == Role.NEGATIVE) == stands else Role.IGNORED for role in roles]


@pytest.fixture(scope="module")
def rows():
    """Events of every kind, in the order of the evidence, with many for each pair and each instant."""
    rng = np.random.default_rng(0)
    keys = zip(*rng.integers([40, 8, HOURS, len(TYPES)], size=(1000, 4)).T.tolist(), strict=True)
    return [
        (*key, int(rng.choice([0, 1, 1, 3])), rng.choice([None] * 5 + [1, 3, 5]))
        for key in sorted({(f"u{u:02}", f"i{i}", hour, list(TYPES)[kind]) for u, i, hour, kind in keys})
    ]


@pytest.fixture(scope="module")
def standing(rows):
    by_pair = defaultdict(list)
    for row in rows:
        by_pair[row[:2]].append(row)
    return [role for some in by_pair.values() for role in plain_standing(some)]


@pytest.fixture(scope="module")
def world(rows):
    return built(rows, "buy")


@pytest.mark.parametrize(
    ("events", "is_liked"),
    [
        ([(0, "like", None), (1, "dislike", None)], False),
        ([(0, "dislike", None), (1, "like", None)], True),
        ([(0, "dislike", None), (0, "like", None)], False),
        ([(0, "dislike", None), (1, "hover", None)], False),
        ([(0, "rate", 1), (1, "view", None)], False),
        ([(0, "rate", 1), (1, "rate", 4)], True),
        ([(0, "rate", 5), (1, "rate", 2)], False),
        ([(0, "rate", 3)], True),
    ],
)
def test_the_later_word_stands_but_a_view_does_not_undo_a_low_rating(events, is_liked):
    rows = [("ana", "x", hour, kind, 1, rating) for hour, kind, rating in events]
    _, users = built([*rows, ("bo", "x", 0, "view", 1, 5), ("cy", "x", 2, "view", 1, 5)])
    assert (users.history[0, 0] > 0, users.disliked[0, 0] > 0) == (is_liked, not is_liked)
    assert users.seen[0, 0] == 1


def test_standing_roles_match_a_plain_loop(world, rows, standing):
    evidence, _ = world
    assert evidence.roles(evidence.events).tolist() == [plain_role(*row[3:]) for row in rows]
    assert evidence.standing_roles(evidence.events).tolist() == standing
    assert standing != [plain_role(*row[3:]) for row in rows]


def test_without_dislikes_every_role_stands(rows):
    kept = [row for row in rows if plain_role(*row[3:]) != Role.NEGATIVE]
    evidence, users = built(kept, "buy")
    assert evidence.standing_roles(evidence.events).tolist() == [plain_role(*row[3:]) for row in kept]
    assert users.disliked.nnz == 0


def test_steps_count_back_from_the_latest_item_and_an_instant_shares_its_mean(world, rows, standing):
    evidence, users = world
    hours = defaultdict(dict)
    for (user, item, hour, *_), role in zip(rows, standing, strict=True):
        if role in (Role.GOAL, Role.POSITIVE):
            hours[user][item] = hour
    expected = {
        (user, item): step
        for user, last in hours.items()
        for item, step in zip(last, rankdata([-hour for hour in last.values()]), strict=True)
    }
    assert 1.5 in expected.values()
    assert cells(evidence, users.steps) == expected
    assert cells(evidence, users.history) == dict.fromkeys(expected, 1)


def test_goals_and_negative_events_make_an_item_seen(world, rows, standing):
    evidence, users = world
    seen = {row[:2] for row in rows if plain_role(*row[3:]) in (Role.GOAL, Role.NEGATIVE)}
    disliked = {row[:2] for row, role in zip(rows, standing, strict=True) if role == Role.NEGATIVE}
    assert cells(evidence, users.seen) == dict.fromkeys(seen, 1)
    assert cells(evidence, users.disliked).keys() == disliked
    assert cells(evidence, users.history).keys() - seen


def test_typed_holds_the_age_of_the_last_event_of_each_type(world, rows, standing):
    evidence, users = world
    words, hours = evidence.event_types.series.to_list(), np.array([row[2] for row in rows])
    last = np.full((40, 8, len(words)), -1)
    for (user, item, hour, kind, *_), role in zip(rows, standing, strict=True):
        if role in (Role.GOAL, Role.POSITIVE, Role.NEUTRAL):
            last[int(user[1:]), int(item[1:]), words.index(kind)] = hour
    ages = users.typed.toarray().reshape(last.shape)
    np.testing.assert_array_equal(ages > 0, last >= 0)
    for hour in range(HOURS):
        np.testing.assert_allclose(ages[last == hour], np.mean(hours > hour), atol=0.01)


def test_idle_is_the_time_since_any_event_that_is_not_ignored():
    kinds = {"a": "view", "b": "skip", "c": "hover", "d": "impression"}
    rows = [(user, "x", 1, "view", 1, 5) for user in "abcde"]
    rows += [(user, "y", 4, kind, 1, None) for user, kind in kinds.items()]
    _, users = built([*rows, ("e", "y", 4, "view", 0, None), ("f", "y", 4, "impression", 1, None)])
    assert (users.idle / 3600).tolist() == [2, 2, 2, 5, 5, np.inf]


def test_undated_events_have_no_order_and_nobody_is_in_a_visit():
    evidence, periods = cut(lm.Dataset(pl.DataFrame({"user_id": [*"aaab"], "item_id": [*"xyzx"]})), Periods())
    users = UserMatrices.build(evidence, periods)
    assert users.steps.toarray().tolist() == [[2, 2, 2], [1, 0, 0]]
    assert np.isinf(users.idle).all()
    assert not users.in_visit.any()


def test_strength_rises_with_amount_and_rating_beside_the_users_others():
    given = {"a": [(1, 4), (9, 4), (99, 4)], "b": [(1, 3), (1, 4), (1, 5)], "c": [(50, 5)] * 3}
    rows = [(user, f"i{at}", at, "view", *one) for user, some in given.items() for at, one in enumerate(some)]
    strengths = built(rows)[1].strengths.toarray()
    assert (np.diff(strengths[:2]) > 0).all()
    np.testing.assert_allclose(strengths[2], 1, rtol=1e-5)
