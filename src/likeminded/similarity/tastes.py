"""The taste of a user's circles, in a space of few dimensions where each user with history is a vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Sparse, kept, row_sizes, scaled_columns, scaled_rows, shares
from likeminded.data.snapshot import Snapshot
from likeminded.similarity.circles import Around, Circles
from likeminded.similarity.ridge import Ridge

_HALF_TRUSTED = 10
_PRIOR_MEMBERS = 10
"""A group or segment is drawn towards the mean as if it had this many average members too."""


def trust_in(viewed: Sparse) -> Float32:
    """How well each user's history shows their taste: 0 without any, and towards 1 for a long one."""
    lengths = row_sizes(viewed).astype(np.float32)
    return lengths / (lengths + _HALF_TRUSTED)


@dataclass(frozen=True)
class Tastes:
    trust: Float32  # See `trust_in`.
    mean: Float32
    leanings: Float32  # (users, dimensions) How each differs from the mean: zero without history.
    shared: dict[str, Float32]  # The mean leaning of each group and each segment.
    ridge: Ridge

    @classmethod
    def of(
        cls, vectors: Float32, everyone: Snapshot, circles: Circles, penalties: Mapping[str, float]
    ) -> Self:
        trust, blocks = trust_in(everyone.seen), circles.blocks(everyone)
        mean = trust @ vectors / max(trust.sum(), np.float32(1e-9))
        leanings = np.where(trust[:, None] > 0, vectors - mean, np.float32(0))
        shared = {}
        for name, members in ("groups", everyone.groups), ("segments", blocks["segments"]):
            sizes = members.T @ trust
            shared[name] = members.T @ (leanings * trust[:, None]) / (sizes[:, None] + _PRIOR_MEMBERS)
        return cls(trust, mean, leanings, shared, Ridge.fit(blocks, circles.steps, vectors, trust, penalties))

    def informed(self, voters: Sparse) -> Sparse:
        """Only the voters who have history, each weighed by how much."""
        return scaled_columns(kept(voters, self.trust[voters.indices] > 0), self.trust)

    def of_voters(self, voters: Sparse) -> Float32:
        """The weighted mean leaning of those with history, and of one more who has the mean taste."""
        informed = self.informed(voters)
        counts = row_sizes(informed)
        return np.asarray(scaled_rows(shares(informed), counts / (counts + 1)) @ self.leanings)

    def of_block(self, around: Around, name: str) -> Float32:
        """The mean leaning of a user's "groups" or "segments"."""
        return np.asarray(shares(around.blocks[name]) @ self.shared[name])

    def predicted(self, around: Around) -> Float32:
        """The leaning that the network, groups and attributes predict together."""
        return self.ridge.predict(around.blocks) - self.mean
