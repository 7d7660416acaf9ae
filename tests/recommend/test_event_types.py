"""A shop in which views and carts lead to buys, and two unknown words mean opposites."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import likeminded as lm

USERS = [f"u{user}" for user in range(200)]


@pytest.fixture(scope="module")
def events():
    """Most that is carted or "wibbled" is bought, and nothing that is "frobbed". All items are alike."""
    rng, rows = np.random.default_rng(0), []
    for user in USERS:
        kinds = ["cart"] * 3 + ["wibble"] * 3 + ["frob"] * 3 + ["view"] * 4
        for item, kind in zip(rng.choice(60, len(kinds), replace=False), kinds, strict=True):
            steps = {"view", kind, *["buy"] * (rng.random() < {"frob": 0, "view": 0.35}.get(kind, 0.8))}
            rows += [(user, f"i{item}", step) for step in sorted(steps)]
    return pl.DataFrame(rows, ["user_id", "item_id", "type"], orient="row")


@pytest.fixture(scope="module")
def shop(events):
    return lm.LikeMinded(goal="buy").fit(lm.Dataset(events))


def test_viewed_and_carted_items_are_offered_and_bought_ones_are_not(shop, events):
    keys = ["user_id", "item_id"]
    lists, bought = shop.recommend(USERS, 10), events.filter(type="buy")
    assert shop.recommend(USERS, 100).join(bought, keys).is_empty()
    for kind, least in [("cart", 0.9), ("view", 0.5)]:
        waiting = events.filter(type=kind).join(bought, keys, how="anti")
        assert lists.join(waiting, keys).height > least * waiting.height
    marked = shop.recommend(USERS, 100, include_seen=True).filter("seen")
    assert set(marked.select(keys).rows()) == set(bought.select(keys).rows())


def test_the_meaning_of_each_type_is_learned(shop):
    rng, wins = np.random.default_rng(1), []
    for _ in range(20):
        items = [f"i{item}" for item in rng.choice(60, 12, replace=False)]
        kinds = ["cart", "wibble", "frob", "view", *["buy"] * 4]
        rows = [
            {"item_id": i, "type": t} for i, kind in zip(items, kinds, strict=False) for t in ("view", kind)
        ]
        scores = dict(shop.recommend(lm.Person(events=rows), 100)["item_id", "score"].rows())
        cart, wibble, frob, view = (scores[item] for item in items[:4])
        wins.append([cart > view, wibble > view, view > frob, view > scores[items[-1]]])
    assert np.mean(wins, axis=0).min() >= 0.8


def test_a_backtest_counts_only_goals():
    """On the last day, each of 40 users views three new things, and 25 of them buy one."""
    rng, rows = np.random.default_rng(2), []
    for user in range(40):
        items = rng.choice(40, 18, replace=False)
        rows += [(user, item, 1 + at % 5, ("view", "buy")[at % 2]) for at, item in enumerate(items[:15])]
        rows += [(user, item, 9, "view") for item in items[15:]] + [(user, items[15], 9, "buy")] * (user < 25)
    rows += [(user, 40, 9, "impression") for user in range(40)]
    frame = pl.DataFrame(rows, ["user_id", "item_id", "time", "type"], orient="row")
    data = lm.Dataset(frame.with_columns(time=datetime(2024, 3, 1, tzinfo=UTC) + pl.duration(days="time")))
    result = lm.evaluate(data, goal="buy", quick=True)
    assert (result.setup.test_users, result.setup.hidden_items) == (25, 25)


def test_time_watched_says_which_of_two_genres_someone_prefers():
    rng, rows = np.random.default_rng(3), []
    for user in range(160):
        for genre, count, seconds in [(user % 4, 8, 3000), ((user + rng.integers(1, 4)) % 4, 3, 5)]:
            rows += [(user, f"{'abcd'[genre]}{at}", seconds) for at in rng.choice(20, count, replace=False)]
    model = lm.LikeMinded().fit(
        lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id", "weight"], orient="row"))
    )

    def lead(a, b):
        """By how many places the other items of genre a are ahead of those of b."""
        watched = {f"{genre}{at}": seconds for genre, seconds in [("a", a), ("b", b)] for at in range(4)}
        found = model.recommend(lm.Person(events=watched), 100)
        ranks = [found.filter(pl.col("item_id").str.starts_with(genre))["rank"].mean() for genre in "ab"]
        return ranks[1] - ranks[0]

    assert lead(3000, 5) > lead(100, 100) + 3
    assert lead(5, 3000) < lead(100, 100) - 3
    assert lead(3000, 5) > 0 > lead(5, 3000)
