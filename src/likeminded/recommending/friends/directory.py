"""Where to look for a user's next friends. It follows from the evidence, with no training."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Int32, Sparse, column_sizes, ones, scaled_columns, tidy, within
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.ranking import largest
from likeminded.recommending.sources import LONGEST_HISTORY, latest, viewers_of
from likeminded.similarity.circles import Circles, segment_shares

_MOST_PER_KEY = 300


@dataclass(frozen=True)
class Directory:
    circles: Circles
    holders: dict[str, Sparse]  # (keys, users): some of those who have each item, group and segment.
    rarity: Float32  # (items,) Rare items say more than common ones.
    admirers: Float32  # (users,) How many have each as a friend or followee.
    order: Int32  # All users, most admired first.

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        everyone: Snapshot,
        circles: Circles | None = None,
        viewers: Sparse | None = None,
    ) -> Self:
        """The last two save work, and room in the file, where the model has them already."""
        circles = circles or Circles.of(evidence, everyone)
        viewers = viewers_of(ones(latest(everyone, LONGEST_HISTORY))) if viewers is None else viewers
        admirers = column_sizes(everyone.friends).astype(np.float32)
        sociable = np.log2(admirers + 2)
        members = {
            "groups": everyone.groups,
            "segments": segment_shares(circles.segments, everyone.attributes),
        }
        holders = {
            name: largest(scaled_columns(tidy(m.T), sociable), _MOST_PER_KEY) for name, m in members.items()
        }
        rarity = np.log((len(everyone) + 1) / np.maximum(column_sizes(everyone.seen), 1))
        order = np.argsort(-admirers, kind="stable").astype(np.int32)
        return cls(circles, {"items": viewers, **holders}, rarity.astype(np.float32), admirers, order)

    def check(self) -> None:
        count = len(self.admirers)
        require(within(self.order, count) and len(self.circles.scales) == count, "users")
        require({holders.shape[1] for holders in self.holders.values()} == {count}, "users")
