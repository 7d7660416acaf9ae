from dataclasses import replace
from math import sqrt

import numpy as np
import polars as pl
import pytest
from fixtures import changed, features_of, matrix_of, some_pairs, table
from twins import PlainFeatures

import likeminded as lm
from likeminded.core.arrays import canonical
from likeminded.data.periods import Periods, instant
from likeminded.similarity import training


def test_the_pair_features_of_a_worked_example():
    data = lm.Dataset(
        table(
            "user_id item_id time",
            "ana a 2020-01-05, ana b 2020-01-06, ana z 2019-12-01, bo a 2020-01-07, bo c 2020-01-10",
        ),
        friends=table("user_id friend_id", "ana bo, ana cy, bo cy, bo di"),
        groups=table("user_id group_id", "ana g, ana h, ana i, bo g, bo h"),
        messages=table(
            "user_id other_id time count",
            "ana bo 2020-01-03T08:00 2, bo ana 2020-01-03T20:00 1, ana bo 2020-01-09 4,"
            "ana bo 2020-01-10 50, ana bo 2019-12-01 50",  # In the window, and before the past.
        ),
    )
    features, all_users, _ = features_of(data, Periods.parse("2020-01-11", 1, 30), "item")
    values = matrix_of(features, all_users, np.int32([0]), np.int32([1]))[:, 1:]
    assert dict(zip(features.chosen.overlaps, values[0], strict=True)) == pytest.approx(
        {
            "friendship": 1,
            "common friends": 1 / sqrt(2 * 3),
            "common groups": 2,
            "message count": 7,
            "messaging days": 2,
            "past similarity": 1 / sqrt(2 * 1),
        }
    )


@pytest.mark.parametrize("profile", ["ptp", "rtp", "item"])
def test_all_ten_features_equal_their_plain_twins(unrated, profile):
    features, all_users, periods = features_of(unrated, Periods.parse(None, 7, 21), profile)
    users, others = some_pairs(all_users, 150)
    plain, ids = PlainFeatures(unrated, periods, profile), features.evidence.users.series.to_list()
    expected = [plain.row(ids[u], ids[v], features.chosen) for u, v in zip(users, others, strict=True)]
    found = matrix_of(features, all_users, users, others)
    assert len(features.chosen.names) == 10
    assert (found > 0).any(axis=0).all()
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("absent", "lost"),
    [
        (["users"], {"age pair", "gender pair", "location pair"}),
        (["friends"], set()),
        (["friends", "follows"], {"friendship", "common friends"}),
        (["messages"], {"message count", "messaging days"}),
        (["groups"], {"common groups"}),
    ],
)
def test_a_feature_is_used_when_its_table_exists(community, absent, lost):
    names = [
        set(features_of(data)[0].chosen.names)
        for data in (community, changed(community, **dict.fromkeys(absent)))
    ]
    assert names[0] - names[1] == lost


def test_any_attribute_is_a_feature_and_a_rare_category_is_missing(community):
    users = community.tables["users"].with_columns(
        plan=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("rare")).otherwise(pl.lit("usual"))
    )
    features, all_users, _ = features_of(changed(community, users=users))
    batch = all_users.take(features.evidence.users.rows(users["user_id"][:2]))
    assert features.chosen.names[3] == "plan pair"
    np.testing.assert_array_equal(features.targets(batch).values[:, 3], [np.nan, 0])


@pytest.mark.parametrize(("method", "profile"), [("paper", "ptp"), ("paper", "rtp"), ("best", "ptp")])
@pytest.mark.parametrize("edit", ["same", "shuffled"])
def test_a_targets_recent_events_do_not_reach_its_training_features(
    community, monkeypatch, method, profile, edit
):
    features, all_users, periods = features_of(community, None, profile, method)
    fold = np.flatnonzero(all_users.active)[:20].astype(np.int32)
    monkeypatch.setattr(training, "target_folds", lambda *_: [fold])
    events = community.tables["events"]
    theirs = pl.col("user_id").is_in(features.evidence.users.texts(fold).implode())
    theirs &= pl.col("time") >= instant(periods.as_of - periods.window)
    item = pl.when(theirs).then(pl.lit("v1") if edit == "same" else pl.col("item_id").shuffle(seed=0))
    edited = changed(community, events=events.with_columns(item_id=item.otherwise("item_id")))
    altered, others, _ = features_of(edited, periods, profile, method)
    before, after = (
        training.PairTraining.draw(
            built.evidence, users, periods, method, profile, 0, 1
        ).training_set.examples
        for built, users in ((features, all_users), (altered, others))
    )
    assert not np.array_equal(before.labels, after.labels)
    np.testing.assert_array_equal(before.values, after.values)


def test_a_targets_own_recent_events_are_no_part_of_its_features_when_answering(best_model):
    fitted = best_model._fitted
    batch = fitted.cache.all_users.take(fitted.cache.index.user_rows[:30])
    idle = replace(batch, recent=canonical(batch.recent * 0), strengths=batch.older, ages=batch.older)
    full, hidden = (fitted.scorer.features.targets(one) for one in (batch, idle))
    np.testing.assert_array_equal(full.values, hidden.values)
    np.testing.assert_array_equal(full.vectors, hidden.vectors)
