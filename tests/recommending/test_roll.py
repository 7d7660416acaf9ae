import numpy as np

from likeminded.arrays import tidy
from likeminded.kernels.workspace import scratch
from likeminded.recommending.roll import Roll


def test_votes_equal_dense_products_without_lone_or_idle_voters():
    rng = np.random.default_rng(0)
    kinds = dict(
        zip(
            ("friends", "contacts", "peers"),
            rng.random((3, 200, 30)) * (rng.random((3, 200, 30)) < 0.1),
            strict=True,
        )
    )
    trust = np.float32(rng.random(30) * (rng.random(30) < 0.8))
    history, items = rng.random((30, 150)) * (rng.random((30, 150)) < 0.6), rng.random((200, 150)) < 0.3
    roll = Roll.of({name: tidy(weights) for name, weights in kinds.items()}, trust)
    votes = roll.votes(tidy(history), tidy(items))

    def too_few(weights):
        return np.count_nonzero(weights, axis=1, keepdims=True) < 2

    lone = (kinds["contacts"] * trust > 0) & too_few(kinds["contacts"] * trust)
    assert lone.any()
    voting = {}
    for name, weights in kinds.items():
        weights = weights * trust * ~lone
        weights *= ~too_few(weights)
        shares, voting[name] = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9), weights > 0
        np.testing.assert_allclose(roll.totals[name], weights.sum(axis=1), atol=1e-6)
        np.testing.assert_allclose(roll.of_kind(name).toarray(), shares, atol=1e-6)
        np.testing.assert_allclose(votes[name], (shares @ history)[items], atol=1e-5)
        np.testing.assert_array_equal(roll.votes(tidy(history), tidy(items), [name])[name], votes[name])
    np.testing.assert_allclose(votes["friend count"], (voting["friends"] @ history)[items], atol=1e-5)
    np.testing.assert_allclose(votes["anyone"], ((sum(voting.values()) > 0) @ history)[items], atol=1e-5)
    assert not scratch(200).any()
