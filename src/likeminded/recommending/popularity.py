"""How popular items are, and the popular items that fill a list."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Int32, Sparse, column_sizes, marked, row_sizes, within
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require

FEWEST_USERS = 2
"""An item needs this many users behind it, or a list could give away one person's history."""


@dataclass(frozen=True)
class Popularity:
    scores: Float32  # In [0, 1): about the share of active users who viewed it; older viewers break ties.
    order: Int32  # The items that may be offered, most popular first.

    @classmethod
    def of(cls, everyone: Snapshot) -> Self:
        recent, ever = column_sizes(everyone.recent), column_sizes(everyone.seen)
        recent[recent < FEWEST_USERS] = 0
        scores = ((recent + ever / (ever.max() + 1)) / (everyone.active.sum() + 1)).astype(np.float32)
        offered = np.flatnonzero(ever >= FEWEST_USERS)
        return cls(scores, offered[np.argsort(-scores[offered], kind="stable")].astype(np.int32))

    def leaders(self, k: int, excluded: Sparse) -> Sparse:
        """(users, items): for each user, enough of the most popular items that k are not excluded."""
        sizes = np.minimum(row_sizes(excluded).astype(np.int64) + min(k, len(self.order)), len(self.order))
        users = np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(len(users)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return marked(users, self.order[places], excluded.shape)

    def check(self) -> None:
        require(within(self.order, len(self.scores)), "items")
