import numpy as np

from likeminded.core.arrays import canonical
from likeminded.core.threads import scratch


def test_votes_equal_dense_sums_in_which_no_voter_gives_over_half():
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
    roll = Roll.of({name: canonical(weights) for name, weights in kinds.items()}, trust)
    votes = roll.votes(canonical(history), canonical(items))

    def capped(weights):
        terms = weights[:, :, None] * history
        largest = terms.max(axis=1)
        others = terms.sum(axis=1) - largest
        return (others + np.minimum(largest, others))[items]

    voting = {}
    for name, weights in kinds.items():
        weights = weights * trust
        shares, voting[name] = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9), weights > 0
        np.testing.assert_allclose(roll.totals[name], weights.sum(axis=1), atol=1e-6)
        np.testing.assert_allclose(roll.of_kind(name).toarray(), shares, atol=1e-6)
        np.testing.assert_allclose(votes[name], capped(shares), atol=1e-5)
        np.testing.assert_array_equal(
            roll.votes(canonical(history), canonical(items), [name])[name], votes[name]
        )
    np.testing.assert_allclose(votes["friend count"], capped(voting["friends"]), atol=1e-5)
    np.testing.assert_allclose(votes["anyone"], capped(sum(voting.values()) > 0), atol=1e-5)
    assert not scratch(200).any()
