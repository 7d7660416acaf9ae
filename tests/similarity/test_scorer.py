"""The compiled scorer, held to plain twins."""

import numpy as np
import polars as pl
import pytest
from fixtures import changed, matrix_of, one_of_each_basis, some_pairs
from scipy.special import expit
from twins import PlainFeatures, cosine, plain_raw_score


def test_predictions_equal_the_plain_model(model):
    scorer, all_users = model._fitted.scorer, model._fitted.cache.all_users
    features, pair_model = scorer.features, scorer.pair_model
    users, others = some_pairs(all_users, 300)
    directed = ~all_users.active[users] & all_users.active[others]
    users, others = users[directed], others[directed]
    rows = matrix_of(features, all_users, users, others)
    found = scorer.pairs(all_users, users, others)
    assert len(rows) > 100
    # On so few users, the Lasso may drop every leaf of one of the two.
    assert any(one.forest.leaf_values.any() for one in (pair_model.regression, pair_model.classification))
    similarity = np.clip([plain_raw_score(pair_model.regression, row) for row in rows], 0, 1)
    np.testing.assert_allclose(found.similarity, similarity, atol=1e-6)
    probability = expit([plain_raw_score(pair_model.classification, row) for row in rows])
    np.testing.assert_allclose(found.probability, probability, atol=1e-6)


def test_similarity_between_active_users_is_the_measured_cosine(model, community):
    events = community.tables["events"]
    if model.summary["method"] == "best":  # Its profiles leave out the items whose latest rating is low.
        latest = pl.col("rating").drop_nulls().last().over("user_id", "item_id")
        events = events.remove((latest < 3) | (pl.col("rating") < 3))
    plain = PlainFeatures(changed(community, events=events), model._fitted.settings.periods, "ptp")
    every = np.array([[cosine(a, b) for b in plain.recent.values()] for a in plain.recent.values()])
    mean = every[~np.eye(len(every), dtype=bool)].mean()
    ids = list(plain.recent)
    found = model.score([(ids[0], other) for other in ids[1:]])
    np.testing.assert_allclose(found["similarity"], every[0, 1:], atol=2e-6)
    assert found["probability"].to_list() == (every[0, 1:] > mean + 1e-6).tolist()  # Beyond rounding.
    assert model.summary["mean_similarity"] == pytest.approx(mean)


def test_similar_is_score_over_all_active_users_sorted(model):
    active = model.users.filter(basis="recent")["user_id"]
    for user in one_of_each_basis(model):
        every = model.score([(user, other) for other in active if other != user])
        found = model.similar(user, k=10_000)
        assert found["similarity"].is_sorted(descending=True)
        assert found.drop("rank").sort("other_id").equals(every.drop("probability"))


def test_a_pair_scores_the_same_either_way_round_and_has_the_weaker_basis(model):
    users = one_of_each_basis(model)
    pairs = pl.DataFrame([(a, b) for a in users for b in users], ["user_id", "other_id"], orient="row")
    found, swapped = (
        model.score(pairs),
        model.score(pairs.rename({"user_id": "other_id", "other_id": "user_id"})),
    )
    assert found[:, 2:].equals(swapped[:, 2:])
    assert found.filter(pl.col("user_id") == pl.col("other_id"))["similarity"].to_list() == [1] * 6
    counts = {"recent": 1, "past": 3, "circle": 5, "attributes": 7, "none": 9, "unknown": 11}
    assert dict(found["basis"].value_counts().rows()) == counts
