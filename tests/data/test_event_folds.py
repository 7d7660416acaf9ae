"""The item ranker's questions must show nothing of their answers."""

from dataclasses import fields, replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import likeminded as lm
from likeminded.data.event_folds import event_folds
from likeminded.data.feedback import Feedback
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices

USERS, ITEMS, EVENTS = 120, 150, 3000


def folds_of(is_dated):
    rng = np.random.default_rng(0)
    minutes = pl.Series(rng.permutation(20 * EVENTS)[:EVENTS])
    events = pl.DataFrame(
        {
            "user_id": rng.integers(USERS, size=EVENTS),
            "item_id": rng.integers(ITEMS, size=EVENTS),
            "type": rng.choice(["buy", "view", "hover", "skip"], EVENTS, p=[0.5, 0.3, 0.1, 0.1]),
            "weight": rng.integers(1, 9, EVENTS),
            "rating": rng.choice([np.nan, np.nan, np.nan, 1, 3, 4, 5], EVENTS),
        }
    ).fill_nan(None)
    if is_dated:
        events = events.with_columns(time=datetime(2024, 3, 1, tzinfo=UTC) + pl.duration(minutes=minutes))
    evidence, periods = cut(lm.Dataset(events), Periods(), Feedback.parse("buy"))
    described = np.arange(ITEMS) % 3 > 0
    folds = event_folds(evidence, periods, UserMatrices.build(evidence, periods), described, rng)
    return [one for one in folds if one.new_items.any()][:3]


@pytest.fixture(scope="module")
def dated():
    return folds_of(True)


@pytest.fixture(scope="module")
def undated():
    return folds_of(False)


@pytest.fixture(params=["dated", "undated"])
def folds(request):
    found = request.getfixturevalue(request.param)
    assert len(found) == 3
    return found


def questions(one):
    names = ["away", *["visits"] * (one.fold.cut is not None), "just published", "new items"]
    return dict(zip(names, one.questions(one.fold.user_matrices()), strict=True))


def taken_out(one):
    fold = one.fold
    return fold.hidden["events"] | (fold.cut is not None and fold.whole.events.time >= fold.cut)


def scrambled(one, rows):
    """The same fold, where these events have other types, amounts and ratings."""
    rng, whole = np.random.default_rng(1), one.fold.whole
    columns = {
        name: column if name == "time" else np.where(rows, rng.permutation(column), column)
        for name, column in whole.events.columns.items()
    }
    whole = replace(whole, events=replace(whole.events, columns=columns))
    return replace(one, fold=replace(one.fold, whole=whole))


def differences(first, second):
    """The names of the matrices that differ."""
    parts = {one.name: [getattr(users, one.name) for users in (first, second)] for one in fields(first)}
    return {
        name
        for name, both in parts.items()
        if not np.array_equal(*(one.toarray() if sp.issparse(one) else one for one in both))
    }


def pairs(events, rows):
    return set(zip(events.left[rows].tolist(), events.right[rows].tolist(), strict=True))


def stored(asked, matrix):
    rows, items = matrix.nonzero()
    return set(zip(asked.users.user_rows[rows].tolist(), items.tolist(), strict=True))


def test_the_matrices_are_the_same_whatever_the_hidden_and_later_events_hold(folds):
    for one in folds:
        other = scrambled(one, taken_out(one))
        assert not differences(one.fold.user_matrices(), other.fold.user_matrices())
        asked, again = questions(one), questions(other)
        for kind in ("away", "new items"):
            assert len(asked[kind].users)
            assert not differences(asked[kind].users, again[kind].users)


def test_the_matrices_do_depend_on_the_events_that_stay(folds):
    asked, again = questions(folds[0]), questions(scrambled(folds[0], ~taken_out(folds[0])))
    for kind in asked:
        assert {"strengths", "seen", "disliked", "typed"} <= differences(asked[kind].users, again[kind].users)


def test_the_matrices_are_those_of_data_that_never_had_those_events(folds):
    for one in folds:
        whole = one.fold.whole
        rest = UserMatrices.build(
            replace(whole, events=whole.events.where(~taken_out(one))), one.fold.periods
        )
        for kind in ("away", "new items"):
            users = questions(one)[kind].users
            assert not differences(users, rest.take(users.user_rows))


def test_right_answers_are_well_rated_goals_that_were_taken_out(folds):
    for one in folds:
        whole = one.fold.whole
        is_buy = (whole.event_types.texts(whole.events.columns["type"]) == "buy").to_numpy()
        allowed = pairs(whole.events, is_buy & ~(whole.events.rating < 4) & taken_out(one))
        for asked in questions(one).values():
            assert set() < stored(asked, asked.truth) <= allowed


def test_a_visits_row_holds_the_events_before_its_moment_and_no_others(dated):
    one = dated[0]
    visits, whole, clock = questions(one)["visits"], one.fold.whole, one.fold.user_matrices().clock
    events, rows = whole.events, np.flatnonzero(np.diff(visits.truth.indptr))[:25]
    assert len(rows) == 25
    assert visits.users.in_visit.all()
    for row in rows:
        user, (item,) = visits.users.take(np.array([row])), visits.truth[[row]].indices
        own = events.left == user.user_rows[0]
        moments = events.time[own & (events.right == item) & one.fold.positives["events"]]

        def matches(kept, user=user):
            some = replace(events.where(kept), left=np.zeros(kept.sum(), np.int32))
            return differences(user, user.with_events(whole, some, one.fold.periods, clock)) <= {"idle"}

        own &= ~one.new_items[events.right]
        assert any(matches(own & (events.time < moment)) for moment in moments)
        assert len(moments) > 1 or not matches(own & (events.time <= moments[0]))


def test_a_visit_is_the_same_whatever_comes_after_the_horizon(dated):
    one = dated[-1]
    times = one.fold.whole.events.time
    later = times >= times[one.fold.positives["events"]].max()
    assert later.sum() > 100
    assert not differences(questions(one)["visits"].users, questions(scrambled(one, later))["visits"].users)


def test_new_items_have_content_and_no_event_in_the_fold(folds):
    for one in folds:
        users, new = one.fold.user_matrices(), np.flatnonzero(one.new_items)
        assert (new % 3 > 0).all()
        assert np.isin(new, one.fold.whole.events.right).all()
        assert not np.isin(one.fold.training_evidence().events.right, new).any()
        assert not any(matrix[:, new].nnz for matrix in (users.strengths, users.seen, users.disliked))
        asked = questions(one)["new items"]
        np.testing.assert_array_equal(asked.among | questions(one)["just published"].among, one.new_items)
        assert set(asked.truth.indices) <= set(new)
