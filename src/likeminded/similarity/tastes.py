"""The taste of a user's circles, in a space of few dimensions where each user with history is a vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import (
    NOBODY,
    Float32,
    Int32,
    Sparse,
    cell_rows,
    kept,
    row_sizes,
    row_sums,
    scaled_columns,
    scaled_rows,
    shares,
    without_noise,
)
from likeminded.data.snapshot import Snapshot
from likeminded.products import times, transposed_times
from likeminded.similarity.circles import Around, Circles
from likeminded.similarity.ridge import Ridge, choose_penalties

_HALF_TRUSTED = 10
_LONE_SHARE = 2 / 3
_LEAST_TRUST = 2
"""Of a group or segment in all. Nobody has 1, so it takes three members, and none of them has half."""

_PRIOR_MEMBERS = 10
"""A group or segment is drawn towards the mean as if it had this many average members too."""


def trust_in(viewed: Sparse) -> Float32:
    """How well each user's history shows their taste: 0 without any, and towards 1 for a long one."""
    lengths = row_sizes(viewed).astype(np.float32)
    return lengths / (lengths + _HALF_TRUSTED)


def lone_sources(circles: Sparse, trust: Float32) -> Int32:
    """For each row of (users, all users), the member who has nearly all of its history, or `NOBODY`.

    That circle's taste would be this one person's, whom the user can name.
    """
    weights = trust[circles.indices]
    is_lone = weights > _LONE_SHARE * row_sums(circles, weights).repeat(row_sizes(circles))
    lone = np.full(circles.shape[0], NOBODY, np.int32)
    lone[cell_rows(circles)[is_lone]] = circles.indices[is_lone]
    return lone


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
            shared[name] = (sums - sizes * mean) / (sizes + _PRIOR_MEMBERS) * (sizes >= _LEAST_TRUST)
            blocks[name] = kept(blocks[name], sizes[blocks[name].indices, 0] >= _LEAST_TRUST)
        if penalties is None:
            penalties = choose_penalties(blocks, circles.steps, vectors, trust)
        ridge = Ridge.fit(blocks, circles.steps, vectors, trust, penalties)
        return cls(trust, mean, shared, ridge, dict(penalties))

    def informed(self, voters: Sparse) -> Sparse:
        """Only the voters who have history, each weighed by how much."""
        return scaled_columns(kept(voters, self.trust[voters.indices] > 0), self.trust)

    def of_block(self, around: Around, name: str) -> Float32:
        """The mean leaning of a user's "groups" or "segments"."""
        return without_noise(times(shares(around.blocks[name]), self.shared[name]))

    def predicted(self, around: Around) -> Float32:
        """The leaning that the network, groups and attributes predict together."""
        return without_noise(self.ridge.predict(around.blocks) - self.mean)
