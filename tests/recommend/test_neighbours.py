import numpy as np

from likeminded.core.arrays import canonical
from likeminded.core.threads import scratch
from likeminded.recommend.neighbours import NeighbourWeights


def test_scores_equal_dense_sums_in_which_no_neighbour_gives_over_half():
    rng = np.random.default_rng(0)
    kinds = dict(
        zip(
            ("friends", "contacts", "peers"),
            rng.random((3, 200, 30)) * (rng.random((3, 200, 30)) < 0.1),
            strict=True,
        )
    )
    shrinkage = np.float32(rng.random(30) * (rng.random(30) < 0.8))
    history, items = rng.random((30, 150)) * (rng.random((30, 150)) < 0.6), rng.random((200, 150)) < 0.3
    merged = NeighbourWeights.merge({name: canonical(weights) for name, weights in kinds.items()}, shrinkage)
    scores = merged.scores(canonical(history), canonical(items))

    def capped(weights):
        terms = weights[:, :, None] * history
        largest = terms.max(axis=1)
        others = terms.sum(axis=1) - largest
        return (others + np.minimum(largest, others))[items]

    present = {}
    for name, weights in kinds.items():
        weights = weights * shrinkage
        shares, present[name] = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9), weights > 0
        np.testing.assert_allclose(merged.totals[name], weights.sum(axis=1), atol=1e-6)
        np.testing.assert_allclose(merged.of_kind(name).toarray(), shares, atol=1e-6)
        np.testing.assert_allclose(scores[name], capped(shares), atol=1e-5)
        np.testing.assert_array_equal(
            merged.scores(canonical(history), canonical(items), [name])[name], scores[name]
        )
    np.testing.assert_allclose(scores["friend count"], capped(present["friends"]), atol=1e-5)
    np.testing.assert_allclose(scores["support"], capped(sum(present.values()) > 0), atol=1e-5)
    assert not scratch(200).any()
