import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import canonical
from likeminded.core.compact import CompactVectors


def test_sums_are_those_of_the_vectors_to_within_half_a_step():
    rng = np.random.default_rng(0)
    vectors = np.float32(rng.normal(size=(5000, 21)) * rng.choice([0, 1e-8, 1, 100], (5000, 1)))
    weights = canonical(sp.random_array((300, 5000), density=0.0005, rng=rng))
    errors = np.abs(CompactVectors.encode(vectors).sums(weights) - weights @ vectors)
    assert (errors <= 0.004 * weights @ np.abs(vectors).max(axis=1, keepdims=True)).all()
