"""Low ratings and negative types of event count against an item, and against those like it."""

from copy import copy

import numpy as np
import polars as pl
import pytest

import likeminded as lm

GENRES = {genre: [f"{genre}{at}" for at in range(20)] for genre in ("cartoon", "horror", "drama", "western")}
OPPOSITES = {"cartoon": "horror", "horror": "cartoon", "drama": "western", "western": "drama"}
WORDS = {"rating": (5, 1), "type": ("like", "dislike")}


@pytest.fixture(scope="module", params=WORDS)
def column(request):
    return request.param


@pytest.fixture(scope="module")
def tastes(column):
    """Users like one genre and dislike its opposite. Most dislike "awful", and none clicks "unclicked"."""
    rng, (good, bad), rows = np.random.default_rng(0), WORDS[column], []
    for user in range(160):
        genre = list(GENRES)[user % 4]
        rows += [(f"u{user}", item, good, 1) for item in rng.choice(GENRES[genre], 8, replace=False)]
        rows += [(f"u{user}", item, bad, 1) for item in rng.choice(GENRES[OPPOSITES[genre]], 2, False)]
        rows += [(f"u{user}", "unclicked", good, 0), *[(f"u{user}", "awful", bad, 1)] * (user >= 8)]
    events = pl.DataFrame(rows, ["user_id", "item_id", column, "clicks"], orient="row")
    return lm.LikeMinded().fit(lm.Dataset(events))


def rows_of(column, liked=(), disliked=()):
    both = zip((liked, disliked), WORDS[column], strict=True)
    return [{"item_id": item, column: word} for items, word in both for item in items]


def listed(model, user, k=1000, **options):
    return model.recommend(user, k, **options)["item_id"].to_list()


def place(model, user, items):
    """The mean place of the items in the user's whole list, from 0 to 1."""
    order = listed(model, user)
    return np.mean([order.index(item) for item in items]) / len(order)


def test_a_like_pulls_similar_items_up_and_a_dislike_pushes_them_down(tastes, column):
    def places(items):
        given = rows_of(column, items[:3]), None, rows_of(column, (), items[:3])
        return [place(tastes, lm.Person(events=events), items[3:]) for events in given]

    fan, blank, foe = np.mean([places(items) for items in GENRES.values()], axis=0)
    assert fan + 0.15 < blank < foe - 0.15


def test_a_dislike_leaves_the_scores_of_unrelated_items_alone(tastes, column):
    liked, disliked = GENRES["drama"][:6], GENRES["cartoon"][:3]
    for item, falls in [("cartoon9", True), ("horror9", False)]:
        reasons = tastes.explain(lm.Person(events=rows_of(column, liked, disliked)), item=item)
        assert (reasons.filter(reason="dislikes")["contribution"].sum() < 0) == falls
        assert "dislikes" not in tastes.explain(lm.Person(events=rows_of(column, liked)), item=item)["reason"]


def test_a_disliked_item_is_not_offered_back_and_comes_last_among_those_seen(tastes, column):
    person = lm.Person(events=rows_of(column, GENRES["cartoon"][:6], ["cartoon6"]))
    assert "cartoon6" not in listed(tastes, person)
    assert "cartoon7" in listed(tastes, person, 15)
    assert "cartoon6" in listed(tastes, person, include_seen=True)[-3:]


@pytest.mark.parametrize("item", ["awful", "unclicked"])
def test_an_item_that_all_dislike_or_none_clicks_is_below_the_good_ones(tastes, item):
    for user in range(8):
        good = GENRES[list(GENRES)[user % 4]]
        assert item not in listed(tastes, f"u{user}", 20)
        assert listed(tastes, f"u{user}", only=[item, *good])[12:] == [item]
    assert item not in listed(tastes, lm.Person(), 60)


def test_opposite_tastes_get_different_lists(tastes, column):
    for genre in ("cartoon", "horror"):
        person = lm.Person(events=rows_of(column, GENRES[genre][:3], GENRES[OPPOSITES[genre]][:3]))
        top = set(listed(tastes, person, 10))
        assert len(top & set(GENRES[genre])) >= 8
        assert not top & set(GENRES[OPPOSITES[genre]])


def test_an_update_hears_likes_and_dislikes(tastes, column):
    some, rest, best = GENRES["cartoon"][:3], GENRES["cartoon"][3:], listed(tastes, "u2", 1)
    given = {"fan": rows_of(column, some), "foe": rows_of(column, (), some), "u2": rows_of(column, (), best)}
    events = pl.DataFrame([{"user_id": user, "clicks": 1, **row} for user in given for row in given[user]])
    model = copy(tastes).update(events=events)
    assert place(model, "fan", rest) < 0.35
    assert place(model, "foe", rest) > 0.55
    assert not set(some) & set(listed(model, "foe"))
    assert best[0] not in listed(model, "u2")


@pytest.mark.parametrize(("column", "item", "value"), [("rating", "awful", 1), ("clicks", "unclicked", 0)])
def test_that_holds_with_too_little_data_to_learn_from(column, item, value):
    rng, rows = np.random.default_rng(0), []
    for user in range(60):
        for at in rng.choice(12, 5, replace=False):
            rows.append((f"u{user}", f"{'ab'[user % 2]}{at}", int(rng.integers(4, 6)) if value else 1))
        rows += [(f"u{user}", item, value)] * (user >= 12)
    model = lm.LikeMinded().fit(lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id", column], orient="row")))
    for user in range(12):
        assert set(listed(model, f"u{user}", 5)) <= {f"{'ab'[user % 2]}{at}" for at in range(12)}
