import numpy as np
import pytest

from likeminded.core.arrays import canonical
from likeminded.recommend import last_items as ways
from likeminded.recommend.last_items import LastItems


@pytest.mark.parametrize("length", [1, 7, 299, 700])
def test_the_weights_of_the_last_300_items_are_as_their_lanes_say(length):
    rng, steps = np.random.default_rng(length), np.zeros((3, 1000))
    steps[1, rng.choice(1000, length, replace=False)] = np.arange(1, length + 1)
    matrix, popularity = canonical(steps), np.float32(rng.random(1000) * (rng.random(1000) < 0.9))
    strengths = np.float32(rng.uniform(0.5, 1.5, length))
    (starts, items, weights), facts = LastItems.find(matrix, strengths, np.int32([0, 1]), popularity)
    kept = matrix.data <= 300
    assert starts.tolist() == [0, 0, kept.sum()]
    np.testing.assert_array_equal(items, matrix.indices[kept])
    liked, shares, back = strengths[kept], popularity[items], matrix.data[kept] - 1
    rare = np.where(shares > 0, shares, np.inf) ** -0.5
    units = {
        ways.EVEN: liked * 0 + 1,
        ways.LIKED: liked,
        ways.RARE: rare,
        ways.FAVOURITE: 1.0 * (liked > 0.9),
    }
    for lane, values in units.items():
        np.testing.assert_allclose(weights[:, lane], values / (np.linalg.norm(values) or 1), atol=1e-5)
    for lane, span in (ways.LAST, 1e-3), (ways.SHORT, 2), (ways.MEDIUM, 5), (ways.LONG, 10):
        values = np.exp(-back / span)
        np.testing.assert_allclose(weights[:, lane], values / values.sum(), atol=1e-5)
    assert (weights[:, ways.ONE] == 1).all()
    np.testing.assert_allclose(facts, [[0, 0], [shares.mean(), 1]], atol=1e-5)
