from dataclasses import replace

import numpy as np
import pytest
from fixtures import features_of, matrix_of

import likeminded as lm
from likeminded.data.periods import Periods
from likeminded.similarity import training
from likeminded.similarity.training import draw_pairs, emphasis


@pytest.fixture(scope="module")
def drawn():
    """A sample of the pairs of dormant and active users, and all such pairs."""
    features, all_users, _ = features_of(lm.synthesize(2500, seed=2))
    targets, others = (
        np.flatnonzero(mask).astype(np.int32) for mask in (~all_users.active, all_users.active)
    )
    targets = targets[:400]
    rows = np.repeat(targets, len(others)), np.tile(others, len(targets))
    every = matrix_of(features, all_users, *rows)
    return features.chosen, draw_pairs(features, all_users, targets, 40_000, np.random.default_rng(0)), every


def test_rare_pairs_are_plentiful_and_weights_restore_their_true_shares(drawn):
    chosen, pairs, every = drawn
    sampled, true = pairs.values[:, chosen.pair_columns] > 0, every[:, chosen.pair_columns] > 0
    rare = chosen.overlaps.index("message count")
    assert sampled[:, rare].mean() > 5 * true[:, rare].mean()
    assert pairs.weights.sum() == pytest.approx(len(every), rel=0.02)
    np.testing.assert_allclose(np.average(sampled, 0, pairs.weights), true.mean(axis=0), rtol=0.05)


def test_emphasis_raises_a_kind_of_tie_as_a_whole(drawn):
    chosen, pairs, _ = drawn
    partners = pairs.values[:, chosen.pair_columns[chosen.overlaps.index("message count")]] > 0
    raised = (emphasis(pairs, chosen) * pairs.weights.mean() / pairs.weights)[partners]
    assert raised.min() > 5
    assert raised.max() == pytest.approx(raised.min())


@pytest.mark.parametrize(("enough", "count"), [(1, 1), (10**6, 2)])
def test_folds_are_disjoint_and_stop_at_enough_targets(monkeypatch, enough, count):
    monkeypatch.setattr(training, "SETTINGS", replace(training.SETTINGS, enough_targets=enough))
    _, all_users, _ = features_of(lm.synthesize(1000, seed=2), Periods.parse(None, 1, None))
    folds = training.target_folds(all_users, np.random.default_rng(0))
    assert [len(fold) for fold in folds] == pytest.approx([all_users.active.sum() / 2] * count, abs=1)
    assert len(np.unique(np.concatenate(folds))) == sum(map(len, folds))
