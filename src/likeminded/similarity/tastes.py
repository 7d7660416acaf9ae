"""The taste of a user's circles, in a space of few dimensions where each user with history is a vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Sparse, kept, row_sizes, scaled_columns, scaled_rows, shares
from likeminded.data.snapshot import Snapshot
from likeminded.products import times, transposed_times
from likeminded.similarity.circles import Around, Circles
from likeminded.similarity.ridge import Ridge, choose_penalties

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
    shared: dict[str, Float32]  # How each group and each segment differs from the mean.
    ridge: Ridge
    penalties: dict[str, float]

    @classmethod
    def of(
        cls, vectors: Float32, everyone: Snapshot, circles: Circles, penalties: Mapping[str, float] | None
    ) -> Self:
        """Without `penalties` for the ridge, they are chosen here."""
        trust, blocks = trust_in(everyone.seen), circles.blocks(everyone)
        mean, shared = trust @ vectors / max(trust.sum(), np.float32(1e-9)), {}
        for name, members in ("groups", everyone.groups), ("segments", blocks["segments"]):
            sizes = (members.T @ trust)[:, None]
            sums = transposed_times(scaled_rows(members, trust), vectors)
            shared[name] = (sums - sizes * mean) / (sizes + _PRIOR_MEMBERS)
        if penalties is None:
            penalties = choose_penalties(blocks, circles.steps, vectors, trust)
        ridge = Ridge.fit(blocks, circles.steps, vectors, trust, penalties)
        return cls(trust, mean, shared, ridge, dict(penalties))

    def informed(self, voters: Sparse) -> Sparse:
        """Only the voters who have history, each weighed by how much."""
        return scaled_columns(kept(voters, self.trust[voters.indices] > 0), self.trust)

    def of_block(self, around: Around, name: str) -> Float32:
        """The mean leaning of a user's "groups" or "segments"."""
        return times(shares(around.blocks[name]), self.shared[name])

    def predicted(self, around: Around) -> Float32:
        """The leaning that the network, groups and attributes predict together."""
        return self.ridge.predict(around.blocks) - self.mean
