from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp

from likeminded.core.arrays import canonical, indicator
from likeminded.studies import statistics
from likeminded.studies.statistics import Sample, assign_groups


def test_replicates_equal_leaving_each_group_out_by_hand():
    rng = np.random.default_rng(0)
    groups, (first, second) = assign_groups(120, rng), rng.integers(120, size=(2, 3000))
    weights, x, y, codes = *rng.random((3, 3000)), rng.integers(-1, 2, 3000)
    cells = Sample.from_pairs(groups, first, second, weights).cells(codes, 2)
    for cell, (mean, correlation) in enumerate(
        zip(cells.means(x), cells.correlations(x, x + y), strict=True)
    ):
        for place, group in enumerate(range(-1, 50)):
            kept = (codes == cell) & (groups[first] != group) & (groups[second] != group)
            (xx, xy), (_, yy) = np.cov(x[kept], (x + y)[kept], aweights=weights[kept])
            assert mean.replicates[place] == pytest.approx(np.average(x[kept], weights=weights[kept]))
            assert correlation.replicates[place] == pytest.approx(xy / np.sqrt(xx * yy))
        assert (mean.users, mean.pairs) == (
            len({*first[codes == cell], *second[codes == cell]}),
            sum(codes == cell),
        )


def test_intervals_cover_the_truth_where_those_over_pairs_would_not():
    rng, ours, over_pairs = np.random.default_rng(0), 0, 0
    for _ in range(200):
        levels, pairs = rng.random(100), statistics.any_pairs(assign_groups(100, rng), 10_000, rng)
        values = levels[pairs.first] * levels[pairs.second]
        found = pairs.only().means(values)[0].estimate()
        ours += found.low <= 0.25 <= found.high
        over_pairs += abs(values.mean() - 0.25) <= 1.96 * values.std() / np.sqrt(len(values))
    assert 180 <= ours <= 198
    assert over_pairs < 60


@pytest.mark.parametrize("count", [2, 7, 8])
def test_few_users_give_every_pair_once(count):
    pairs = statistics.any_pairs(np.zeros(count, np.int32), 100, np.random.default_rng(0))
    assert sorted(map(sorted, zip(pairs.first, pairs.second, strict=True))) == list(
        map(list, combinations(range(count), 2))
    )


def test_the_pairs_of_one_user_are_not_shown():
    rng, groups = np.random.default_rng(0), np.arange(50, dtype=np.int32)
    star = indicator(np.full(40, 25), np.r_[0:20, 30:50], (50, 50))
    ring = indicator(np.arange(50), np.roll(np.arange(50), 1), (50, 50))
    figures = [
        statistics.linked_pairs(groups, links, 100, rng).only().statistics(np.zeros((1, 51)))[0]
        for links in (star, ring)
    ]
    assert [(figure.users, figure.shown) for figure in figures] == [(41, False), (50, True)]


def test_drawing_by_overlap_finds_rare_pairs_and_weighs_them_truly():
    rng = np.random.default_rng(0)
    keys = canonical(sp.random_array((600, 60), density=0.02, rng=rng) > 0)
    random_pairs = statistics.any_pairs(assign_groups(600, rng), 20_000, rng)
    sample = statistics.by_overlap(random_pairs, keys, rng)
    true = np.bincount((keys @ keys.T).toarray()[np.triu_indices(600, 1)].astype(int))
    found = statistics.overlaps(keys, sample).astype(int)
    np.testing.assert_allclose(np.bincount(found, sample.weights)[:3], true[:3], rtol=0.1)
    assert sum(found == 2) > 5 * sum(statistics.overlaps(keys, random_pairs) == 2)
