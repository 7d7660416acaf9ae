"""How popular items are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from likeminded.arrays import Bool, Float32, Int32, column_sizes, within
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require

FEWEST_USERS = 2
"""An item needs this many users behind it, or a list could give away one person's history."""


@dataclass(frozen=True)
class Popularity:
    scores: Float32  # In [0, 1): about the share of active users who viewed it; older viewers break ties.
    order: Int32  # All items, most popular first.

    @classmethod
    def of(cls, everyone: Snapshot) -> Self:
        recent, ever = (
            np.where(n < FEWEST_USERS, 0, n) for n in map(column_sizes, (everyone.recent, everyone.seen))
        )
        scores = ((recent + ever / (ever.max() + 1)) / (everyone.active.sum() + 1)).astype(np.float32)
        return cls(scores, np.argsort(-scores, kind="stable").astype(np.int32))

    @cached_property
    def shared(self) -> Bool:
        """The items that enough users have seen to be offered unasked."""
        return self.scores > 0

    def check(self) -> None:
        require(within(self.order, len(self.scores)), "items")
