"""A population that is carried over to changed data."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from fixtures import changed, features_of

import likeminded as lm
from likeminded.data.changes import Changes, Earlier
from likeminded.similarity import embeddings
from likeminded.similarity.features import PairFeatures


@pytest.fixture(scope="module")
def data():
    return lm.synthesize(1500, seed=3, homophily=2)


def carried_and_fresh(data, later, profile="ptp"):
    """The features of `later`, carried over from `data` and built afresh, and its users."""
    before, _, periods = features_of(data, None, profile, "best")
    after, users, _ = features_of(later, periods, profile)
    earlier = Earlier(before.population, Changes.between(before.evidence, after.evidence))
    return *(PairFeatures.within(before.chosen, after.evidence, users, one) for one in (earlier, None)), users


@pytest.mark.parametrize(("profile", "many_users"), [("ptp", 100), ("item", 10**6)])
def test_features_stay_near_those_of_a_fresh_build_when_ids_come_and_go(
    data, monkeypatch, profile, many_users
):
    monkeypatch.setattr(embeddings, "SETTINGS", replace(embeddings.SETTINGS, many_users=many_users))
    ids, items = data.tables["users"]["user_id"], data.tables["events"]["item_id"].unique().sort()

    def without(users, item):
        gone = pl.any_horizontal(pl.col("^(user|friend|followee|other)_id$").is_in(users.implode()))
        tables = {name: one.filter(~gone) for name, one in data.tables.items() if "user_id" in one.columns}
        tables["events"] = tables["events"].filter(pl.col("item_id") != item)
        return changed(data, **tables)

    carried, fresh, users = carried_and_fresh(
        without(ids[:9], items[0]), without(ids[-5:], items[1]), profile
    )
    pairs = np.int32([np.arange(len(users)), np.resize(np.flatnonzero(users.active), len(users))])
    ours, theirs = (one.of_pairs(users, *pairs) for one in (carried, fresh))
    for name in "predicted leaning", "friends' taste", "groups' taste", "segments' taste":
        column = fresh.chosen.column_names.index(name)
        assert np.corrcoef(ours[:, column], theirs[:, column])[0, 1] > 0.95


def test_a_group_that_falls_below_three_members_says_nothing_more(data):
    groups = data.tables["groups"]
    largest = groups["group_id"].mode().sort()[0]
    later = changed(
        data,
        groups=groups.filter(
            (pl.col("group_id") != largest) | (pl.col("group_id").cum_count().over("group_id") <= 2)
        ),
    )
    carried, _, _ = carried_and_fresh(data, later)
    predictor, row = (
        carried.population.embeddings.predictor,
        carried.evidence.group_ids.rows(pl.Series([largest])),
    )
    for table in predictor.block_means["groups"], predictor.ridge.weights["groups"]:
        assert table.any()
        assert not table[row].any()
