import copy

import polars as pl
import pytest
from fixtures import one_of_each_basis

import likeminded as lm


def everything(model, user, **options):
    return model.recommend(user, k=10_000, **options)


def test_lists_are_applied_before_the_top_k_and_change_no_score(any_model):
    for user in one_of_each_basis(any_model):
        full = everything(any_model, user).drop("rank")
        tail = any_model.recommend(user, k=5, only=full["item_id"][-8:])
        assert tail.drop("rank").equals(full[-8:-3])
        # A short list is chosen among fewer candidates, so it may pass over some of the full one.
        rest = any_model.recommend(user, k=5, exclude=full["item_id"][:3]).drop("rank")
        assert rest.height == 5
        assert rest.equals(full[3:15].filter(pl.col("item_id").is_in(rest["item_id"].implode())))


def test_lists_with_a_user_id_hold_for_that_user_alone(any_model):
    first = any_model.recommend(["u1", "u2"], k=4)
    rows = first.filter(user_id="u1").select("user_id", "item_id")
    without = any_model.recommend(["u1", "u2"], k=4, exclude=rows)
    assert without.height == 8
    assert without.join(rows, on=rows.columns).is_empty()
    assert without.filter(user_id="u2").equals(first.filter(user_id="u2"))
    assert any_model.recommend(["u1", "u2"], k=9, only=rows).equals(first.filter(user_id="u1"))


def test_include_seen_adds_just_the_seen_items(model, community):
    user = model.users.filter(basis="recent")["user_id"][0]
    events = community.tables["events"].filter(pl.col("user_id").n_unique().over("item_id") > 1)
    added = set(everything(model, user, include_seen=True)["item_id"]) - set(
        everything(model, user)["item_id"]
    )
    assert added == set(events.filter(user_id=user)["item_id"])


def test_an_allowed_item_is_offered_though_nobody_has_seen_it(community, any_model):
    viewers = community.tables["events"].group_by("item_id").agg(viewers=pl.col("user_id").n_unique())
    rare = any_model.items.join(viewers.filter(pl.col("viewers") > 1), on="item_id", how="anti")["item_id"]
    assert len(rare)
    assert set(everything(any_model, "a typo", only=rare)["item_id"]) == set(rare)


def test_an_empty_allow_list_allows_nothing_and_a_foreign_one_is_an_error(any_model):
    assert any_model.recommend("u1", only=[]).is_empty()
    with pytest.raises(lm.DataError, match="the list has 'x1', and the data has 'v"):
        any_model.recommend("u1", only=["x1"])


def test_a_deny_list_may_be_empty(any_model, tmp_path):
    (tmp_path / "not.csv").write_text("item_id\n")
    assert any_model.recommend("u1", exclude=tmp_path / "not.csv").equals(any_model.recommend("u1"))


def test_a_shorter_list_is_the_start_of_a_longer_one(any_model):
    assert (
        any_model.recommend(any_model.users, k=100)
        .filter(pl.col("rank") <= 5)
        .equals(any_model.recommend(any_model.users, k=5))
    )


def test_an_exclusion_for_all_is_the_same_as_one_for_each(best_model, community):
    tags = community.tables["item_tags"].head(200).with_columns(item_id="new " + pl.col("item_id"))
    model, users = copy.copy(best_model).update(item_tags=tags), best_model.users.head(40).select("user_id")
    items = (
        community.tables["events"]["item_id"]
        .value_counts()
        .sort("count", "item_id")
        .tail(450)
        .select("item_id")
    )
    assert model.recommend(users, exclude=items).equals(
        model.recommend(users, exclude=users.join(items, how="cross"))
    )
