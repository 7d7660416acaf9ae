"""Voters of several kinds on one roll, so that each voter's history is read once for all kinds."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.arrays import Float32, Int32
from likeminded.kernels.lanes import LANES, add_scaled, prefetch
from likeminded.kernels.runtime import Csr, kernel

_AHEAD = 6


@kernel
def enrol(
    kinds: tuple[Csr, ...], trust: Float32, fewest: int, places: Int32
) -> tuple[Int32, Int32, Float32, Float32]:
    """Each user's distinct voters (row starts, voters), their (voters, LANES) shares of each kind's weight,
    and the (users, kinds) totals of those weights.

    Weights are multiplied by `trust`. A kind with under `fewest` voters has none, and if it is the first
    kind, its few are barred from the other kinds too. `places` has a zero for each voter, and is left so.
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
            size, total = 0, np.float32(0)
            for at in range(len(members)):
                member = np.uint32(members[at])
                weights[at] = given[at] * trust[member] * (places[member] >= 0)
                size, total = size + (weights[at] > 0), total + weights[at]
            for at in range(len(members)):
                member = np.uint32(members[at])
                if weights[at] > 0 and size >= fewest:
                    if not places[member]:
                        voters[count], shares[count], places[member] = member, 0, count + 1
                        count += 1
                    shares[places[member] - 1, kind], totals[row, kind] = weights[at] / total, total
                elif weights[at] > 0 and kind == 0:
                    places[member] = -1
        for at in range(starts[row], count):
            places[voters[at]] = 0
        for at in range(kinds[0][0][row], kinds[0][0][row + 1]):
            places[kinds[0][1][at]] = 0
        starts[row + 1] = count
    return starts, voters[:count], shares[:count], totals


@kernel
def tally(roll: Csr, shares: Float32, history: Csr, items: Csr, places: Int32) -> Float32:
    """(cells of `items`, LANES): the sum over each user's voters of `shares` times their value for the item.

    A voter whose value in `roll` is zero is passed over. `places` has a zero for each item, and is left so.
    """
    (roll_starts, voters, called), (starts, seen, values), (item_starts, listed, _) = roll, history, items
    out = np.zeros((len(listed), LANES), np.float32)
    for row in range(len(item_starts) - 1):
        if item_starts[row] == item_starts[row + 1]:
            continue
        for cell in range(item_starts[row], item_starts[row + 1]):
            places[listed[cell]] = cell + 1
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
                    add_scaled(
                        out, (places[np.uint32(seen[hit])] - 1) * LANES, shares, link * LANES, values[hit]
                    )
        for cell in range(item_starts[row], item_starts[row + 1]):
            places[listed[cell]] = 0
    return out
