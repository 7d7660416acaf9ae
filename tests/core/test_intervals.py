import numpy as np
import pytest
from scipy import stats

from likeminded.core.metrics import Estimate, pair_masks, sum_replicates


def means(values):
    return sum_replicates(values) / sum_replicates(np.ones(len(values)))


def test_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).random(25)
    found, expected = (
        Estimate.from_replicates(means(values)),
        stats.ttest_1samp(values, 0).confidence_interval(),
    )
    assert (found.value, found.low, found.high) == pytest.approx((values.mean(), *expected))


def test_pairing_finds_a_small_steady_gain_that_separate_intervals_miss():
    rng = np.random.default_rng(0)
    theirs = rng.random(40) * 0.9
    ours = theirs + rng.normal(0.02, 0.01, 40)
    gain = Estimate.from_replicates(means(ours) - means(theirs), -1, 1)
    assert (gain.low, gain.high) == pytest.approx(stats.ttest_rel(ours, theirs).confidence_interval())
    assert gain.verdict == "better"
    assert Estimate.from_replicates(means(ours)).low < Estimate.from_replicates(means(theirs)).high


def test_intervals_keep_to_what_is_possible():
    assert Estimate.from_replicates(means(np.eye(10)[0])).low == 0
    assert Estimate.from_replicates(np.array([0.5, 0.4, np.nan])) == Estimate(0.5, 0, 1)


def test_intervals_over_pairs_cover_the_truth_though_pairs_share_users():
    rng, covered = np.random.default_rng(0), []
    users, others = np.divmod(np.arange(40 * 80), 80)
    masks = pair_masks(users % 20, others % 20, 20)
    for _ in range(300):
        values = rng.random(40)[users] * rng.random(80)[others]
        found = Estimate.from_replicates(masks @ values / masks.sum(axis=1))
        covered.append(found.low < 0.25 < found.high)
    assert 0.91 < np.mean(covered) < 0.99
