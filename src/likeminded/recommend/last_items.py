"""Users' last items, weighed in all the ways that components use, each in a lane of its own."""

from typing import NamedTuple, Self

import numpy as np

from likeminded.core.arrays import Float32, Int32, Sparse
from likeminded.core.kernels import LANES, Csr, Links, kernel
from likeminded.core.kernels.lanes import filled, load, store
from likeminded.core.ranking import largest_in_rows

EVEN, LIKED, RARE, FAVOURITE = range(4)
"""Of length 1 for each user: all alike, by strength, by rarity, and only those of over `FAVOURITE_FROM`."""

LAST, SHORT, MEDIUM, LONG = range(4, 8)
"""With a sum of 1: the last step alone, and weights that fall by a factor of e in 2, 5 and 10 steps."""

ONE, TASTE, RECENT, LATEST, AGAIN = range(8, 13)
"""1 for all; and blends of the others to find candidates by, of which `RECENT` and `LATEST` are mostly 0."""

FAVOURITE_FROM = 0.9
"""A user's mean strength is about 1."""

_MOST = 300
_LEAST_RECENT, _LEAST_LATEST = 0.01, 0.05


class LastItems(NamedTuple):
    links: Links
    facts: Float32  # (users, 2) The mean popularity of their items, and how many were in the last step.

    @classmethod
    def find(cls, steps: Sparse, strengths: Float32, rows: Int32, popularity: Float32) -> Self:
        """For these rows of `History.steps`. `strengths` are those of its cells."""
        last, cells = largest_in_rows(steps, rows, _MOST, sign=-1.0)
        weights, facts = weigh(last, cells, strengths, popularity)
        return cls((last[0], last[1], weights), facts)


@kernel
def weigh(last: Csr, cells: Int32, strengths: Float32, popularity: Float32) -> tuple[Float32, Float32]:
    """The weights and facts of `LastItems`, from the steps of some `cells` of users' histories."""
    starts, items, steps = last
    weights, facts = np.empty((len(items), LANES), np.float32), np.empty((len(starts) - 1, 2), np.float32)
    sums = np.empty(2 * LANES, np.float32)
    for row in range(len(facts)):
        own, latest, shares = range(starts[row], starts[row + 1]), np.float32(np.inf), np.float32(0)
        for link in own:
            latest = min(latest, steps[link])
            store(weights, link * LANES, filled(0))
        for link in own:
            strength, share, back = strengths[cells[link]], popularity[items[link]], steps[link] - latest
            long = np.exp(np.float32(-0.1) * min(back, np.float32(250))) if back else np.float32(1)
            shares += share
            weights[link, EVEN] = weights[link, ONE] = 1
            weights[link, LIKED], weights[link, FAVOURITE] = strength, strength > FAVOURITE_FROM
            weights[link, RARE] = 1 / np.sqrt(share) if share > 0 else 0
            weights[link, LAST], weights[link, LONG] = back == 0, long
            weights[link, MEDIUM] = long * long
            weights[link, SHORT] = long * (long * long) * (long * long) if back < 30 else 0
            weights[link, TASTE] = 1 + strength
        plain = squares = filled(0)
        for link in own:
            lanes = load(weights, link * LANES)
            plain, squares = plain + lanes, squares + lanes * lanes
        store(sums, 0, plain)
        store(sums, LANES, squares)
        facts[row, 0], facts[row, 1] = shares / max(sums[ONE], 1), sums[LAST]
        for lane in range(LANES):
            size = np.sqrt(sums[LANES + lane]) if lane < LAST else sums[lane]
            sums[lane] = 1 / size if size > 0 and lane != ONE else 1
        for link in own:
            store(weights, link * LANES, load(weights, link * LANES) * load(sums, 0))
            short, long = weights[link, SHORT], weights[link, LONG]
            weights[link, TASTE] += long
            weights[link, RECENT] = (short + long / 2) * ((long > _LEAST_RECENT) | (weights[link, LAST] > 0))
            weights[link, LATEST] = short * (short > _LEAST_LATEST)
            weights[link, AGAIN] = strengths[cells[link]] * (0.02 + weights[link, MEDIUM])
    return weights, facts
