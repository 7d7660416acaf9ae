"""A user with one friend must not be shown that friend's history."""

import operator
import re
from copy import copy

import numpy as np
import polars as pl
import pytest
from fixtures import changed

import likeminded as lm
from likeminded.core.arrays import from_rows
from likeminded.data.query import Query, UserBatch
from likeminded.data.synthetic.sharing import Planted
from likeminded.model import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_what_one_friend_alone_watched_gains_nothing_by_it(method, community):
    events = community.tables["events"]
    # Each rare item has one more viewer, who shares no link or item with anyone, and so votes for nobody.
    rare = [
        ("pal", "secret"),
        ("pal", "rare"),
        ("far", "rare"),
        ("farther", "control"),
        ("farthest", "control"),
    ]
    added = pl.DataFrame(rare, ["user_id", "item_id"], orient="row").with_columns(time=events["time"].min())
    usual = events.tail(30).with_columns(user_id=pl.lit("pal"))
    data = changed(
        community, events=pl.concat([events, usual, added.with_columns(weight=1.0)], how="diagonal")
    )
    model = lm.LikeMinded(method=method).fit(data)
    items = model.recommend(lm.Person(friends=["pal"]), k=10_000)["item_id"].to_list()
    assert "secret" not in items
    assert items.index("rare") > len(items) / 2
    reasons = model.explain(lm.Person(friends=["pal"]), item="rare")
    stranger = model.explain(lm.Person(friends=["pal"]), item="control")
    personal = pl.col("reason").is_in(["friends", "like-minded users", "predicted taste"])
    assert reasons.filter(personal)["contribution"].sum() == pytest.approx(
        stranger.filter(personal)["contribution"].sum(), abs=0.05
    )


def test_an_only_contact_is_no_neighbour_of_any_kind(best_model, community):
    fitted = best_model._fitted
    sociable = community.tables["friends"].filter(pl.len().over("user_id") >= 5)["user_id"].implode()
    users = best_model.users.filter(pl.col("user_id").is_in(sociable), basis="recent")["user_id"][:20]
    asked = Query.users([lm.Person(friends=[user], messages=[user]) for user in users])
    batch, recommender = best_model._locate(asked).take(np.arange(20)), fitted.recommender
    ((_, request),) = recommender._requests(UserBatch.whole(batch))
    (starts, neighbours, _), _ = recommender.context.built["neighbours"].neighbours(request)
    found = from_rows(starts, neighbours, np.ones(len(neighbours)), batch.contacts.shape[1])
    assert (found.sum(axis=1) > 1).all()
    assert found.multiply(batch.contacts).sum() == 0


@pytest.fixture(scope="module")
def rare_items(community):
    """Two sets of 15 items that each have a few viewers."""
    viewers = community.tables["events"].group_by("item_id").agg(pl.col("user_id").n_unique())
    items = viewers.filter(pl.col("user_id").is_between(2, 4))["item_id"].sort()
    return items[0:30:2].to_list(), items[1:30:2].to_list()


def with_pal(model, community, pals, strangers):
    """A pal and a stranger, alike but for their rare items, and a puppet with one event."""
    events = community.tables["events"]
    usual = events["item_id"].value_counts().sort("count", "item_id")["item_id"][-20:].to_list()
    histories = {"pal": usual + pals, "stranger": usual + strangers, "puppet": usual[:1]}
    added = pl.DataFrame({"user_id": list(histories), "item_id": list(histories.values())})
    return copy(model).update(events=added.explode("item_id").with_columns(time=events["time"].max()))


@pytest.mark.parametrize("friends", [["pal"], ["pal", "puppet"]], ids="+".join)
def test_no_list_or_reason_follows_one_friends_rare_items(model, community, rare_items, friends):
    (first, second), person = rare_items, lm.Person(friends=friends)
    before, after = with_pal(model, community, first, second), with_pal(model, community, second, first)
    tops = (set(one.recommend(person, 15, only=first + second)["item_id"]) for one in (before, after))
    assert len(operator.sub(*tops)) <= 1
    for item in first:
        reasons = (one.explain(person, item=item).filter(reason="friends") for one in (before, after))
        assert operator.eq(*(one["detail"].to_list() for one in reasons))


def test_reasons_count_no_single_friend(best_model, community):
    events = community.tables["events"]
    viewers = events.filter(item_id="v1")["user_id"].unique().sort()
    others = events.filter(~pl.col("user_id").is_in(viewers.implode()))["user_id"].unique().sort()

    def words(*friends):
        return " ".join(best_model.explain(lm.Person(friends=friends), item="v1")["detail"])

    assert "2 of 3 friends watched it" in words(*viewers[:2], others[0])
    assert not re.search(r"\d of 3 friends", words(viewers[0], *others[:2]) + words(*others[:3]))
    assert "friend" not in words(viewers[0]) + words(*viewers[:2])


def test_an_only_friend_is_not_among_those_who_speak_for_a_user(paper_model):
    fitted = paper_model._fitted
    users = paper_model.users.filter(basis="recent")["user_id"][:40]
    batch = paper_model._locate(Query.users([lm.Person(friends=[user]) for user in users])).take(
        np.arange(40)
    )
    assert (
        fitted.search.neighbours(batch, 15).as_matrix(len(fitted.shrinkage)).multiply(batch.contacts).sum()
        > 0
    )
    assert fitted.recommender._neighbours(batch).multiply(batch.contacts).sum() == 0


@pytest.mark.parametrize("method", ["best", "paper"])
def test_ratings_lists_do_not_show_one_followees_taste(method):
    data = Planted.draw(600, seed=1).data  # Whose links carry taste, or nothing would be shared at all.
    model = lm.SharedInterests(method=method).fit(data)
    first, second = data.tables["events"]["user_id"].value_counts().sort("count", "user_id")["user_id"][-2:]
    model.update(events=data.tables["events"].head(1).with_columns(user_id=pl.lit("puppet")))

    def lists(*friends):
        person = lm.Person(friends=friends)
        shared = model.interests(person, by="item").filter(part="shared")["item_id"].drop_nulls()
        return model.recommend(person)["item_id"].to_list(), shared.to_list()

    assert lists(first) == lists(second) == lists(first, "puppet") != lists(first, second)


@pytest.mark.parametrize("way", ["group", "two hops"])
def test_no_list_follows_a_sole_group_mate_or_a_sole_friend_of_a_friend(best_model, community, way):
    events = community.tables["events"]
    viewers = events.group_by("item_id").agg(pl.col("user_id").n_unique())
    items, now = (
        viewers.filter(pl.col("user_id").is_between(5, 15))["item_id"].sort()[:60],
        {"time": [events["time"].min()]},
    )
    tables = {
        "groups": pl.DataFrame({"user_id": ["pal"], "group_id": ["alone"], **now}),
        "friends": pl.DataFrame({"user_id": ["pal"], "friend_id": ["puppet"], **now}),
    }
    person = lm.Person(groups=["alone"]) if way == "group" else lm.Person(friends=["puppet"])
    first, second, lead = items[::2].to_list(), items[1::2].to_list(), 0
    for pals, strangers in (first, second), (second, first):
        model = with_pal(best_model, community, pals, strangers).update(**tables)
        for found in model.recommend(person, 50), model.recommend(person, 30, only=items):
            lead += found["item_id"].is_in(pals).sum() - found["item_id"].is_in(strangers).sum()
    assert lead < 10
