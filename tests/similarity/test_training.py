"""What the pair model learns, tested on users whose recent events it never saw."""

import numpy as np
import polars as pl
import pytest
from fixtures import changed, features_of, table
from sklearn.metrics import roc_auc_score

import likeminded as lm
from likeminded.core.arrays import row_sizes
from likeminded.data.fold import inactive_fold
from likeminded.data.periods import instant
from likeminded.data.synthetic.catalogue import TOPICS
from likeminded.model import METHODS
from likeminded.similarity.training import with_newcomers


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


def newcomers_lists(data):
    """How much of the blank form's list those with four friends of one topic get, and how often its fans."""
    topics = [topic.name for topic in TOPICS]
    watched = lm.profiles(data).filter(pl.col("tag").is_in(topics))
    favourite = dict(watched.unique("user_id", keep="first").select("user_id", "tag").sort("user_id").rows())
    model = lm.LikeMinded().fit(data)
    blank, overlaps, hits = set(model.similar(lm.Person(), k=10)["other_id"]), [], []
    for topic in topics:
        friends = [user for user, tag in favourite.items() if tag == topic][:4]
        found = model.similar(lm.Person(friends=friends), k=10)["other_id"]
        overlaps += [user in blank for user in found]
        hits += [favourite[user] == topic for user in found if user not in friends]
    return np.mean(overlaps), np.mean(hits)


def test_a_newcomers_like_minded_users_follow_their_friends_unless_links_are_shuffled():
    tables = lm.synthesize(1200).tables
    kept, friends = {name: tables[name] for name in ("events", "item_tags")}, tables["friends"]
    overlap, hits = newcomers_lists(lm.Dataset(**kept, friends=friends))
    assert overlap < 0.6
    assert hits > 0.3
    shuffled = friends.with_columns(pl.col("friend_id").shuffle(0))
    overlap, hits = newcomers_lists(lm.Dataset(**kept, friends=shuffled))
    assert overlap > 0.7
    assert hits < 0.2


def test_a_quarter_of_the_targets_in_training_are_newcomers(community):
    whole, all_users, periods = features_of(community)
    targets = np.flatnonzero(all_users.active & (row_sizes(all_users.older) > 0))[:40].astype(np.int32)
    rest = with_newcomers(inactive_fold(whole.evidence, periods, targets)).user_matrices(all_users)
    assert not rest.active[targets].any()
    assert (row_sizes(rest.history)[targets] == 0).sum() == 10
    assert np.array_equal(*(np.delete(row_sizes(one.history), targets) for one in (rest, all_users)))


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
