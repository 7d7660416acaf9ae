"""Voters of several kinds on one roll, so that each voter's history is read once for all kinds."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.arrays import Float32, Int32
from likeminded.kernels.lanes import LANES, add_beside_largest, prefetch
from likeminded.kernels.runtime import Csr, kernel

_AHEAD = 6


@kernel
def enrol(kinds: tuple[Csr, ...], trust: Float32, places: Int32) -> tuple[Int32, Int32, Float32, Float32]:
    """Each user's distinct voters (row starts, voters), their (voters, LANES) shares of each kind's weight,
    and the (users, kinds) totals of those weights.

    Weights are multiplied by `trust`. `places` has a zero for each voter, and is left so.
    """
    rows, most = len(kinds[0][0]) - 1, 0
    for kind in range(len(kinds)):
        most += len(kinds[kind][1])
    starts, voters = np.zeros(rows + 1, np.int32), np.empty(most, np.int32)
    shares, totals = np.empty((most, LANES), np.float32), np.zeros((rows, len(kinds)), np.float32)
    count, weights = 0, np.empty(most, np.float32)
    for row in range(rows):
        for kind in range(len(kinds)):
            first, last = kinds[kind][0][row], kinds[kind][0][row + 1]
            members, given = kinds[kind][1][first:last], kinds[kind][2][first:last]
            total = np.float32(0)
            for at in range(len(members)):
                member = np.uint32(members[at])
                weights[at] = given[at] * trust[member]
                total += weights[at]
            for at in range(len(members)):
                member = np.uint32(members[at])
                if weights[at] > 0:
                    if not places[member]:
                        voters[count], shares[count], places[member] = member, 0, count + 1
                        count += 1
                    shares[places[member] - 1, kind], totals[row, kind] = weights[at] / total, total
        for at in range(starts[row], count):
            places[voters[at]] = 0
        starts[row + 1] = count
    return starts, voters[:count], shares[:count], totals


@kernel
def tally(roll: Csr, shares: Float32, history: Csr, items: Csr, places: Int32) -> Float32:
    """(cells of `items`, LANES): the sum over each user's voters of `shares` times their value for the item.

    No voter gives over half of a sum: the largest term is cut to the total of the others, and so to 0 if it
    stands alone. Terms are never negative. A voter whose value in `roll` is zero is passed over. `places` has
    a zero for each item, and is left so.
    """
    (roll_starts, voters, called), (starts, seen, values), (item_starts, listed, _) = roll, history, items
    out = np.empty((len(listed), LANES), np.float32)
    for row in range(len(item_starts) - 1):
        cells = range(item_starts[row], item_starts[row + 1])
        if not len(cells):
            continue
        terms = np.zeros((len(cells), 2, LANES), np.float32)  # The largest, and the total of the others.
        for cell in cells:
            places[listed[cell]] = cell - cells.start + 1
        for link in range(roll_starts[row], roll_starts[row + 1]):
            if not called[link]:
                continue
            soon = starts[voters[min(link + _AHEAD, len(voters) - 1)]]
            for line in range(0, 48, 16):
                prefetch(seen, soon + line)
                prefetch(values, soon + line)
            end = starts[voters[link] + 1]
            for first in range(starts[voters[link]], end, 63):
                hits = 0  # A bit for each, since a branch on each item could not be predicted.
                for at in range(min(63, end - first)):
                    hits |= (places[np.uint32(seen[np.uint32(first + at)])] != 0) << at
                while hits:
                    hit, hits = np.uint32(first + trailing_zeros(hits)), hits & (hits - 1)
                    place = (places[np.uint32(seen[hit])] - 1) * 2 * LANES
                    add_beside_largest(terms, place, shares, link * LANES, values[hit])
        for cell in cells:
            places[listed[cell]] = 0
            for lane in range(LANES):
                largest, others = terms[cell - cells.start, 0, lane], terms[cell - cells.start, 1, lane]
                out[cell, lane] = others + min(largest, others)
    return out
