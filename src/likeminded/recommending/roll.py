"""Everyone who votes for some users, once each, with their share of every kind of vote."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Sparse, from_rows, kept, tidy, with_values
from likeminded.errors import require
from likeminded.kernels.runtime import csr
from likeminded.kernels.voting import enrol, tally
from likeminded.kernels.workspace import scratch

ANYONE, FRIEND_COUNT = "anyone", "friend count"
"""Two more kinds, in which each voter, and each friend, counts for 1."""


@dataclass(frozen=True)
class Roll:
    """No voter gives over half of an item's vote, so what only one of them saw gets none."""

    kinds: tuple[str, ...]
    voters: Sparse  # (users, all users), with columns in no order.
    shares: Float32  # (cells of `voters`, kinds and padding) For each user and kind, they add up to 1 or 0.
    totals: dict[str, Float32]  # What each kind's weights added up to before.

    @classmethod
    def of(cls, kinds: Mapping[str, Sparse], trust: Float32) -> Self:
        """Those without `trust` have no history, and no vote."""
        require(len({weights.shape for weights in kinds.values()}) == 1, "users")
        require(kinds["friends"].shape[1] == len(trust), "users")
        starts, voters, shares, totals = enrol(tuple(map(csr, kinds.values())), trust, scratch(len(trust)))
        shares[:, len(kinds)], shares[:, len(kinds) + 1] = 1, shares[:, list(kinds).index("friends")] > 0
        everyone = from_rows(starts, voters, np.ones(len(voters), np.float32), len(trust))
        return cls((*kinds, ANYONE, FRIEND_COUNT), everyone, shares, dict(zip(kinds, totals.T, strict=True)))

    def weights(self, kinds: Collection[str]) -> Sparse:
        """Each voter's shares in these kinds together, which is a stored zero for the others."""
        return with_values(
            self.voters, reduce(np.add, (self.shares[:, self.kinds.index(kind)] for kind in kinds))
        )

    def of_kind(self, kind: str) -> Sparse:
        weights = self.weights([kind])
        return tidy(kept(weights, weights.data > 0).copy())

    def votes(self, history: Sparse, items: Sparse, kinds: Collection[str] = ()) -> dict[str, Float32]:
        """For these kinds or for all, the weighted mean of the voters' `history` at each cell of `items`."""
        require(
            history.shape == (self.voters.shape[1], items.shape[1])
            and items.shape[0] == self.voters.shape[0],
            "items",
        )
        called = self.weights(kinds) if kinds else self.voters
        sums = tally(csr(called), self.shares, csr(history), csr(items), scratch(items.shape[1]))
        return {kind: sums[:, self.kinds.index(kind)] for kind in kinds or self.kinds}
