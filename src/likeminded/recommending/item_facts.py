"""What is known of each item, whoever asks: popularity, trend, age and reception."""

import numpy as np

from likeminded.arrays import Array, Float32, cell_rows, column_sizes, row_sizes, without_noise
from likeminded.data.snapshot import Snapshot
from likeminded.recommending.popularity import FEWEST_USERS

TRENDS = {"trend, sharp": 0.004, "trend": 0.015, "trend, broad": 0.06, "trend, slow": 0.25}
"""Each is the share of all events over which a view fades by a factor of e."""

_PRIOR_VIEWS = 5


def item_facts(everyone: Snapshot) -> dict[str, Float32]:
    """An item that too few have seen is like one that nobody has."""
    ages, users = everyone.ages, max(int(np.count_nonzero(row_sizes(everyone.ages))), 1)
    viewers = column_sizes(ages)

    def total(values: Array) -> Array:
        return np.bincount(ages.indices, values, ages.shape[1])

    lengths = row_sizes(ages)[cell_rows(ages)]
    first = np.zeros(len(viewers), np.float32)
    np.maximum.at(first, ages.indices, ages.data)
    facts: dict[str, Array] = {
        "popularity": viewers / users,
        "popularity with light users": total(1 / lengths) / users,
        "reception": without_noise(total(np.log(everyone.strengths.data)) / (viewers + _PRIOR_VIEWS)),
        "viewers' activity": total(np.log(lengths)) / np.maximum(viewers, 1),
        "age": first,
    }
    for name, span in TRENDS.items():
        weights = np.exp(-ages.data / span)
        facts[name] = total(weights) / max(weights.sum(), 1e-30) * ages.nnz / users
    return {
        name: np.where(viewers < FEWEST_USERS, 0, fact).astype(np.float32) for name, fact in facts.items()
    }
