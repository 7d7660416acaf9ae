"""Whom to tell about an item: the score is a lift, which the planted chances can be held against."""

from copy import copy

import numpy as np
import polars as pl
import pytest
from planted import (
    GENRES,
    NEW,
    NEWCOMERS,
    USERS,
    events_of,
    fit_events,
    fitted,
    genres,
    share_within_genre,
    tables,
)
from polars.testing import assert_frame_equal

import likeminded as lm
from likeminded.catalogue import uptake
from likeminded.model import METHODS

EVENTS, SOME = tables()["events"], [f"i{n}" for n in range(40)]
REGULARS = [f"u{n}" for n in range(USERS)]


def lifts(model, items):
    """Every regular's, with whether they are of the item's genre, and how many items they have."""
    lists = model.users_for(items, 10_000, exclude=NEWCOMERS).join(
        EVENTS.group_by("user_id").len(), "user_id"
    )
    return lists.with_columns(own=genres(lists["item_id"]) == genres(lists["user_id"]))


def ratio(lists, marks):
    return lists.filter(marks)["score"].mean() / lists.filter(~marks)["score"].mean()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("items", [SOME, NEW], ids=["known", "new"])
def test_the_lift_is_near_the_planted_one(method, items):
    assert share_within_genre(fitted(method).users_for(items, 30), "user_id") > 0.95
    lists = lifts(fitted(method), items)
    assert 20 < ratio(lists, pl.col("own")) < 45  # It is 30, less what drawing without repeats takes.
    assert 1.4 < ratio(lists, pl.col("len") > 17) < 2.3  # They have 22 items, and the others 12.


@pytest.mark.parametrize("items", [SOME, NEW], ids=["known", "new"])
def test_where_taste_plays_no_part_the_lifts_do_not_claim_it(items):
    lists = lifts(fitted("paper", loyalty=1), items)
    assert ratio(lists, pl.col("own")) == pytest.approx(1, abs=0.25)
    assert lists["score"].quantile(0.99) < 2.5


def test_lifts_average_one_and_do_not_depend_on_who_is_left_out():
    whole = fitted().users_for(["i0", NEW[1]], 10_000)
    assert whole.group_by("item_id").agg(pl.mean("score"))["score"].to_list() == pytest.approx([1, 1])
    rest = fitted().users_for(["i0", NEW[1]], 10_000, exclude=REGULARS[::2])
    assert_frame_equal(rest.drop("rank"), whole.filter(~pl.col("user_id").is_in(REGULARS[::2])).drop("rank"))


def test_users_without_history_are_chosen_by_their_groups():
    def share(loyalty):
        lists = fitted("paper", loyalty).users_for(SOME + NEW, 10_000, exclude=REGULARS)
        return ratio(lists, pl.Series(genres(lists["item_id"]) == genres(lists["user_id"])))

    assert share(30.0) > 5
    assert share(1) == pytest.approx(1, abs=0.3)


def test_viewers_and_dislikers_are_left_out_unless_asked_for():
    events = pl.concat([EVENTS.with_columns(rating=5), events_of([("critic", "i0")], rating=1)])
    model, had = fit_events(events), set(events.filter(item_id="i0")["user_id"])
    assert set(model.users["user_id"]) - set(model.users_for("i0", 10_000)["user_id"]) == had
    everyone = model.users_for("i0", 10_000, include_seen=True)
    assert everyone.height == model.users.height
    assert everyone["user_id", "score"].row(-1) == ("critic", 0)


def test_with_a_goal_those_who_only_looked_come_first_where_looking_leads_to_it():
    rng = np.random.default_rng(0)
    events = [EVENTS.with_columns(type=pl.lit("view")), EVENTS.filter(rng.random(EVENTS.height) < 0.5)]
    data = lm.Dataset(pl.concat([events[0], events[1].with_columns(type=pl.lit("buy"))]))
    lookers = events[0].join(events[1], ["user_id", "item_id"], "anti")
    lists = lm.LikeMinded(goal="buy").fit(data).users_for(SOME, 5)
    assert lists.join(lookers, ["user_id", "item_id"]).height > 0.95 * lists.height


def test_users_who_have_left_come_after_those_who_stay():
    rng, has_left = np.random.default_rng(0), pl.col("user_id").is_in(REGULARS[: USERS // 2])
    days = pl.lit(rng.random(EVENTS.height)) * pl.when(has_left).then(30).otherwise(100)
    lists = fit_events(EVENTS.with_columns(time=(1.7e9 + days * 86_400).cast(pl.Int64))).users_for(SOME, 20)
    assert lists.select(has_left.mean()).item() < 0.02
    assert share_within_genre(lists, "user_id") > 0.9


def test_large_data_is_learned_from_a_sample(monkeypatch):
    monkeypatch.setattr(uptake, "SETTINGS", uptake.UptakeSettings(most_events=EVENTS.height // 2))
    model = lm.LikeMinded(method="paper").fit(lm.Dataset(**tables()))
    assert 10 < ratio(lifts(model, SOME), pl.col("own")) < 60


def test_a_list_is_the_same_alone_in_a_batch_and_on_any_threads(model, tmp_path):
    items = ["typo", *model.items["item_id"][::7]]
    lists = model.users_for(items, 20)
    assert lists.height == 20 * (len(items) - 1)
    assert_frame_equal(pl.concat([model.users_for(item, 20) for item in items]), lists)
    model.save(tmp_path / "model.lm")
    for threads in 1, 3:
        assert_frame_equal(lm.load(tmp_path / "model.lm", threads=threads).users_for(items, 20), lists)


def test_an_update_brings_in_items_and_users_and_forget_takes_them_out():
    model = copy(fitted()).update(
        events=events_of(("u8003", f"i{n}") for n in range(3, 200, GENRES)),
        item_tags=pl.DataFrame({"item_id": ["i8003"], "tag": ["genre 3"]}),
    )
    lists = model.users_for("i8003", 50)
    assert share_within_genre(lists, "user_id") == 1
    assert "u8003" in lists["user_id"]
    assert "u8003" not in model.forget("u8003").users_for("i8003", 10_000)["user_id"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("items", ["xx", "xy"])
def test_the_least_data_gives_finite_answers(method, items):
    model = fit_events(events_of(zip("ab", items, strict=True)), method)
    assert model.users_for("x", include_seen=True)["score"].is_finite().to_list() == [True, True]
    assert model.similar_items(model.items).is_empty()
    assert np.isfinite(model.vectors(users=True)["vector"].to_numpy()).all()
    assert np.isfinite(model.vectors(items=True)["vector"].to_numpy()).all()
