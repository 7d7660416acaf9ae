"""Counting which items are near each other in users' histories, at a cost in proportion to the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    column_sizes,
    from_rows,
    row_sizes,
    scaled_rows,
    stacked,
    take_rows,
)
from likeminded.core.kernels import Csr, csr, kernel
from likeminded.core.ranking import largest
from likeminded.core.threads import spread

FEWEST_USERS = 2
"""An item, or a pair of items, needs this many users behind it, or a list could show one person's history."""

_MOST_VIEWERS = 3000
"""An item's counts are estimated from this many of its viewers."""

_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Sequences:
    """All users' histories end to end, each from its oldest item on. Items of one instant are shuffled."""

    starts: Int32  # Of each user's.
    items: Int32
    steps: Float32  # See `History.steps`.
    users: Int32
    places: Sparse  # (items, places in `items`): where it occurs, and how many occurrences each stands for.

    @classmethod
    def build(cls, steps: Sparse) -> Self:
        rng, users = np.random.default_rng(0), cell_rows(steps)
        order = np.argsort(users * (steps.data.max(initial=0) + 1.0) - steps.data + rng.random(steps.nnz) / 4)
        items = steps.indices[order]
        lots = from_rows(np.arange(len(items) + 1), items, 1 + rng.random(len(items)), steps.shape[1])
        places = largest(canonical(lots.T), _MOST_VIEWERS)
        places = scaled_rows(binarize(places), column_sizes(steps) / np.maximum(row_sizes(places), 1))
        return cls(steps.indptr, items, steps.data[order], users, places)

    def counts(self, by_offset: Array, by_user: Array, by_item: Array, k: int) -> Sparse:
        """(items, items): the k largest weighted counts of the items near each, less any of a single user.

        Args:
            by_offset: The weight of an item that comes -r to r places later. At one instant, which has no
                order, it is the mean of both directions.
            by_user: The weight of each user.
            by_item: The weight of each column.
        """
        weights = by_offset.astype(np.float32), by_user.astype(np.float32), by_item.astype(np.float32)
        sequences, count = (self.starts, self.items, self.steps, self.users), len(by_item)
        reach = np.minimum(row_sizes(self.places).astype(np.int64) * len(by_offset), count)
        ends = np.flatnonzero(np.diff(np.cumsum(reach) // _CELLS_AT_ONCE, append=-1)) + 1

        def part(rows: Array) -> Sparse:
            found = count_near(sequences, csr(take_rows(self.places, rows)), *weights, int(reach[rows].sum()))
            return largest(from_rows(*found, count), k)

        return canonical(stacked(spread(part, np.split(np.arange(count), ends[:-1]))))


@kernel
def count_near(
    sequences: tuple[Int32, Int32, Float32, Int32],
    places: Csr,
    by_offset: Float32,
    by_user: Float32,
    by_item: Float32,
    most_cells: int,
) -> Csr:
    """Some rows of `Sequences.counts`, whole, and with their columns in no order."""
    (starts, items, steps, users), (place_starts, found_at, stands_for) = sequences, places
    reach, tied = len(by_offset) // 2, (by_offset + by_offset[::-1]) / np.float32(2)
    sums, touched = np.zeros((len(by_item), 2), np.float32), np.empty(len(by_item) + 1, np.uint32)
    ends, total = np.zeros(len(place_starts), np.int32), 0
    columns, values = np.empty(most_cells, np.int32), np.empty(most_cells, np.float32)
    for row in range(len(ends) - 1):
        count = 0
        for link in range(place_starts[row], place_starts[row + 1]):
            place = found_at[link]
            user, step = users[place], steps[place]
            weight = stands_for[link] * by_user[user]
            for other in range(max(starts[user], place - reach), min(starts[user + 1], place + reach + 1)):
                item, offset = np.uint32(items[np.uint32(other)]), np.uint32(other - place + reach)
                touched[np.uint32(count)] = item
                count += sums[item, 1] == 0
                sums[item, 0] += weight * (
                    tied[offset] if steps[np.uint32(other)] == step else by_offset[offset]
                )
                sums[item, 1] += 1
        for item in touched[:count]:
            if sums[item, 1] >= FEWEST_USERS and sums[item, 0] > 0:
                columns[total], values[total] = item, sums[item, 0] * by_item[item]
                total += 1
            sums[item, 0] = sums[item, 1] = 0
        ends[row + 1] = total
    return ends, columns[:total], values[:total]
