"""What the pair model learns, tested on users whose recent events it never saw."""

import numpy as np
import polars as pl
import pytest
from fixtures import changed, features_of, table
from sklearn.metrics import roc_auc_score

import likeminded as lm
from likeminded.data.periods import instant
from likeminded.model import METHODS


@pytest.fixture(scope="module", params=METHODS)
def scored(request):
    """Every pair of a hidden and an active user, with the prediction and the truth."""
    data = lm.synthesize(2000, seed=4, homophily=2)
    whole, all_users, periods = features_of(data)
    active = np.flatnonzero(all_users.active).astype(np.int32)
    hidden, others = active[::4], np.setdiff1d(active, active[::4])
    ids = whole.evidence.users
    gone = pl.col("user_id").is_in(ids.texts(hidden).implode())
    gone &= pl.col("time") >= instant(periods.as_of - periods.window)
    model = lm.LikeMinded(method=request.param, as_of=instant(periods.as_of), window=7)
    model.fit(changed(data, events=data.tables["events"].filter(~gone)))
    users, others = np.repeat(hidden, len(others)), np.tile(others, len(hidden))
    units = whole.population.recent.units(all_users.recent)
    true = (units @ units.T).toarray()[users, others]
    return model.score(
        pl.DataFrame({"user_id": ids.texts(users), "other_id": ids.texts(others)})
    ).with_columns(
        true=true,
        alike=true > model.summary["mean_similarity"],
        friends=all_users.friends[users, others] > 0,
    )


def test_both_tasks_beat_a_constant(scored):
    assert roc_auc_score(scored["alike"], scored["probability"]) > 0.72
    errors = [
        (scored["true"] - guess).abs().mean() for guess in (scored["similarity"], scored["true"].mean())
    ]
    assert errors[0] < 0.9 * errors[1]


def test_probabilities_are_calibrated(scored):
    fifths = (
        scored.with_columns(fifth=pl.col("probability").rank() * 5 // (pl.len() + 1))
        .group_by("fifth")
        .agg(pl.mean("probability", "alike"))
    )
    np.testing.assert_allclose(fifths["probability"], fifths["alike"], atol=0.05)


def test_friends_are_rare_yet_predicted_as_well_as_strangers(scored):
    means = scored.group_by("friends").agg(pl.mean("similarity", "true")).sort("friends")
    assert scored["friends"].mean() < 0.02
    assert means["true"][1] - means["true"][0] > 0.05
    np.testing.assert_allclose(means["similarity"], means["true"], atol=0.02)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("items", "expected"), [(["a"] * 60, 1), (list(map(str, range(60))), 0)])
def test_pairs_that_are_all_the_same_give_a_constant(method, items, expected):
    events = pl.DataFrame({"user_id": range(60), "item_id": items})
    found = lm.LikeMinded(method=method).fit(lm.Dataset(events)).score([("new", 1)])
    assert found.select("similarity", "probability").row(0) == (expected, 0)


def test_amounts_of_evidence_may_differ_where_no_taste_does():
    data = lm.Dataset(
        pl.DataFrame({"user_id": range(60), "item_id": "a"}),
        item_tags=table("item_id tag", "a only"),
        friends=pl.DataFrame({"user_id": range(1, 30), "friend_id": 0}),
    )
    assert lm.LikeMinded(profile="rtp").fit(data).score([("new", 1)])["similarity"].item() == 0


def test_one_active_user_is_too_few():
    with pytest.raises(lm.DataError, match="two active users, and there are 1"):
        lm.LikeMinded().fit(lm.Dataset(table("user_id item_id", "ana a, ana b")))
