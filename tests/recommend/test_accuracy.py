"""Floors on the default's accuracy, for users whose events were hidden from the fit."""

import numpy as np
import polars as pl
import pytest
from fixtures import changed

import likeminded as lm

K = 20


class Trial:
    """A fifth of the users lose all their items, and another fifth lose a fifth of them."""

    def __init__(self, data):
        events = data.tables["events"].unique(["user_id", "item_id"], keep="first", maintain_order=True)
        events, rng = events.drop("time", strict=False), np.random.default_rng(7)
        users = (
            events["user_id"]
            .unique()
            .sort()
            .to_frame()
            .with_columns(lot=pl.int_range(pl.len()).shuffle(7) % 5)
        )
        events = events.join(users, on="user_id", maintain_order="left")
        hidden = (events["lot"] == 0) | ((events["lot"] == 1) & pl.Series(rng.random(events.height) < 0.2))
        self.data = changed(data, events=events.filter(~hidden).drop("lot"))
        self.cold, self.warm = (
            dict(events.filter(hidden, lot=lot).group_by("user_id").agg("item_id").rows()) for lot in (0, 1)
        )
        self.seen = dict(events.filter(~hidden).group_by("user_id").agg("item_id").rows())
        self.popular = (
            events.filter(~hidden)["item_id"]
            .value_counts()
            .sort("count", "item_id", descending=True)["item_id"]
        )

    def popularity(self, truth):
        return ndcg(
            {u: [i for i in self.popular[:500] if i not in self.seen.get(u, ())] for u in truth}, truth
        )

    def of(self, model, truth):
        return ndcg(dict(model.recommend(list(truth), K).group_by("user_id").agg("item_id").rows()), truth)


def ndcg(lists, truth):
    gains = 1 / np.log2(np.arange(2, K + 2))
    found = (sum(g for g, i in zip(gains, lists[u], strict=False) if i in truth[u]) for u in truth)
    return np.mean(
        [gain / gains[: len(items)].sum() for gain, items in zip(found, truth.values(), strict=True)]
    )


@pytest.fixture(scope="module")
def planted():
    trial = Trial(lm.synthesize(1500, seed=5))
    return trial, lm.LikeMinded().fit(trial.data)


def test_it_beats_popularity_where_tastes_are_planted(planted):
    trial, model = planted
    assert trial.of(model, trial.cold) > 1.12 * trial.popularity(trial.cold)
    assert trial.of(model, trial.warm) > 1.5 * trial.popularity(trial.warm)


def test_a_shuffled_attribute_costs_no_real_accuracy(planted):
    trial, model = planted
    users = trial.data.tables["users"].with_columns(
        town=pl.col("location").shuffle(1), luck=pl.col("age").shuffle(2)
    )
    noisy = lm.LikeMinded().fit(changed(trial.data, users=users))
    for truth in trial.cold, trial.warm:
        assert trial.of(noisy, truth) > 0.97 * trial.of(model, truth)


def test_it_falls_back_to_popularity_where_side_data_says_nothing():
    trial = Trial(lm.synthesize(1000, seed=6, homophily=0, demographics=0))
    found = trial.of(lm.LikeMinded().fit(trial.data), trial.cold)
    assert found > 0.97 * trial.popularity(trial.cold)


def test_floors_on_lastfm(real_data):
    trial = Trial(lm.Dataset.read(real_data / "lastfm"))
    model = lm.LikeMinded().fit(trial.data)
    assert trial.of(model, trial.cold) > 0.43
    assert trial.of(model, trial.warm) > 0.27


def test_on_little_data_an_unknown_user_is_not_shown_the_rarest_items():
    rng = np.random.default_rng(0)
    rows = [(user, f"{user % 4}-{item}") for user in range(60) for item in rng.choice(20, 8, replace=False)]
    rows += [(user, f"rare-{user // 2}") for user in range(10)]
    model = lm.LikeMinded().fit(lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id"], orient="row")))
    assert not model.recommend("anyone")["item_id"].str.starts_with("rare").any()
