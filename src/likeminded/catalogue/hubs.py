"""Hubs: items that would be in the lists of a large share of all others, and so say little about any."""

from collections.abc import Sequence

import numpy as np

from likeminded.core.arrays import Array, Float32, Sparse
from likeminded.core.ranking import Ranked, largest

_LIST_LENGTH = 10
_LARGEST_SHARE = 0.07
_MOST_LISTS_ANYWAY = 3 * _LIST_LENGTH
"""In a small catalogue, even the average item is in a large share of the lists."""

_CONTENDERS = 100
_STEPS, _STEP = 40, 0.06
_LEAST_DISCOUNT = 0.2
"""Items that are described alike have one list between them, and no discount can divide it."""


def hub_discounts(samples: Sequence[Sparse]) -> Float32:
    """For each item, the factor on its scores that keeps it out of too many lists of each sample.

    A sample is the (lists, items) scores of some lists' candidates. The factors are the prices of an auction:
    that of an item in too much demand rises step by step, so it leaves first the lists where it fits least.
    Any other item's factor stays 1.
    """
    samples = [largest(sample, _CONTENDERS) for sample in samples]
    discounts = np.ones(samples[0].shape[1], np.float32)

    def excess(sample: Sparse) -> Array:
        lists = Ranked.from_cells(sample, sample.data * discounts[sample.indices], _LIST_LENGTH)
        most = max(_LARGEST_SHARE * sample.shape[0], _MOST_LISTS_ANYWAY)
        return np.bincount(lists.rows, minlength=len(discounts)) / most

    for _ in range(_STEPS):
        demand = np.max([excess(sample) for sample in samples], axis=0)
        hubs = np.flatnonzero(demand > 1)
        discounts[hubs] = np.maximum(discounts[hubs] * demand[hubs] ** -_STEP, _LEAST_DISCOUNT)
    return discounts
