"""Users come back to their own staples, and never to anything else."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import likeminded as lm

KEYS, USERS = ["user_id", "item_id"], [f"u{user}" for user in range(100)]


def shopping(comes_back):
    rng, rows = np.random.default_rng(0), []
    for user in USERS:
        items = rng.choice(80, 13, replace=False)
        kinds = ["staple"] * 3 + ["once"] * 9 + ["regretted"]
        for item, kind in zip(items, kinds, strict=True):
            weeks = rng.choice(10, 6 if comes_back and kind != "once" else 1, replace=False)
            rows += [(user, f"i{item}", week, "buy", kind) for week in weeks]
            rows += [(user, f"i{item}", weeks.max() + 1, "dislike", kind)] * (kind == "regretted")
    events = pl.DataFrame(rows, [*KEYS, "time", "type", "kind"], orient="row")
    events = events.with_columns(time=datetime(2024, 3, 1, tzinfo=UTC) + pl.duration(weeks="time"))
    model = lm.LikeMinded().fit(lm.Dataset(events.drop("kind")))
    kinds = events.select(*KEYS, "kind").unique()
    return model, model.recommend(USERS, 80, include_seen=True).join(kinds, KEYS, how="left")


@pytest.fixture(scope="module")
def regulars():
    return shopping(comes_back=True)


def test_what_users_come_back_to_ranks_high(regulars):
    _, lists = regulars
    assert (lists.filter(kind="staple")["rank"] <= 5).mean() > 0.8
    assert (lists.filter(kind="once")["rank"] <= 3).mean() < 0.1


def test_seen_marks_just_what_they_had_and_that_is_not_offered_unasked(regulars):
    model, lists = regulars
    assert lists["seen"].sum() == 13 * len(USERS)
    assert (lists["seen"] == lists["kind"].is_not_null()).all()
    usual = model.recommend(USERS, 80)
    assert "seen" not in usual.columns
    assert set(usual.select(KEYS).rows()) == set(lists.filter(~pl.col("seen")).select(KEYS).rows())


def test_a_disliked_item_stays_low_however_often_it_was_bought(regulars):
    _, lists = regulars
    assert lists.filter(kind="regretted")["rank"].min() > 70


def test_where_nobody_comes_back_the_same_items_have_no_lead():
    _, lists = shopping(comes_back=False)
    assert (lists.filter(kind="staple")["rank"] <= 3).mean() < 0.5
    assert abs(lists.filter(kind="staple")["rank"].mean() - lists.filter(kind="once")["rank"].mean()) < 8
