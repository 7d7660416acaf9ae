import numpy as np

from likeminded.core.arrays import canonical, from_rows
from likeminded.core.kernels import csr
from likeminded.core.threads import scratch
from likeminded.recommend.neighbours import KINDS, merge_neighbours


def test_each_neighbour_comes_once_with_their_share_of_every_kind():
    rng = np.random.default_rng(0)
    given = rng.random((len(KINDS), 200, 30)) * (rng.random((len(KINDS), 200, 30)) < 0.1)
    shrinkage = np.float32(rng.random(30) * (rng.random(30) < 0.8))
    selves, lone = rng.integers(-1, 30, (2, 200), np.int32)
    kinds = tuple(csr(canonical(weights)) for weights in given)
    (starts, neighbours, shares), facts = merge_neighbours(kinds, selves, lone, shrinkage, scratch(30))
    assert canonical(from_rows(starts, neighbours.copy(), np.ones(len(neighbours)), 30)).nnz == len(
        neighbours
    )
    counts = shrinkage * (np.arange(30) != selves[:, None]) * (np.arange(30) != lone[:, None])
    curves = {"friends": np.sign, "partners": np.log1p, "group mates": np.square}
    weights = {kind: curves.get(kind, np.abs)(one) * counts for kind, one in zip(KINDS, given, strict=True)}
    for lane, one in enumerate(weights.values()):
        expected = one / np.maximum(one.sum(axis=1, keepdims=True), 1e-12)
        np.testing.assert_allclose(
            from_rows(starts, neighbours, shares[:, lane], 30).toarray(), expected, atol=1e-6
        )
    expected = np.count_nonzero(weights["contacts"], axis=1), weights["like-minded"].sum(axis=1)
    np.testing.assert_allclose(facts.T, expected, atol=1e-6)
    assert not scratch(30).any()
