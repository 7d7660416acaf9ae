import numpy as np
import pytest

from likeminded.core.arrays import NOBODY, indicator, l2_normalize, take_rows
from likeminded.core.products import paired_dots
from likeminded.similarity.measured import most_similar, viewers_of

USERS, TARGETS = 2500, 19


@pytest.fixture(scope="module")
def profiles():
    """Short ones, so that many tie, of some common keys and many rare ones."""
    rng = np.random.default_rng(0)
    keys = (300 * rng.random(10_000) ** 4).astype(int)
    return l2_normalize(indicator(rng.integers(USERS, size=len(keys)), keys, (USERS, 300)))


def assert_as_a_stable_sort(found, profiles, is_searched, k):
    targets, others = np.int32(np.divmod(np.arange(TARGETS * USERS), USERS))
    cosines = np.minimum(paired_dots(profiles, profiles, targets, others), 1).reshape(TARGETS, USERS)
    for target, places in enumerate(np.argsort(-cosines, kind="stable")):
        best, own = places[is_searched[target, places]][:k], found.owners == target
        np.testing.assert_array_equal(found.rows[own], best)
        np.testing.assert_array_equal(found.scores[own], cosines[target, best])


@pytest.mark.parametrize("k", [1, 15, 10_000])
def test_the_best_are_those_of_listed_pairs_to_the_bit(profiles, k):
    rows, viewers = np.arange(TARGETS), viewers_of(profiles)
    assert len(viewers.dense) and len(viewers.postings[1])
    selves = np.int32(np.where(rows % 2, rows, NOBODY))
    found = most_similar(take_rows(profiles, rows), selves, viewers, k)
    assert_as_a_stable_sort(found, profiles, np.arange(USERS) != selves[:, None], k)


def test_each_target_searches_only_its_own_tiles(profiles):
    starts, rng = np.int32([0, 5, 700, 701, 1725, 2100, USERS]), np.random.default_rng(1)
    tiles, nobody = rng.random((TARGETS, 6)).argsort()[:, :2], np.full(TARGETS, NOBODY, np.int32)
    found = most_similar(
        take_rows(profiles, np.arange(TARGETS)), nobody, viewers_of(profiles, starts), 15, tiles
    )
    of_users = np.arange(6).repeat(np.diff(starts))
    assert_as_a_stable_sort(found, profiles, (tiles[:, :, None] == of_users).any(axis=1), 15)
