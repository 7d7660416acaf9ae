"""The pair features that the default method adds: how the taste around the target suits the other user."""

from collections.abc import Callable, Mapping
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
    scaled_rows,
    shares,
    without_noise,
)
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import Snapshot
from likeminded.products import chained, leading_directions, times
from likeminded.similarity.circles import Around, Circles, without_self
from likeminded.similarity.profiles import Profiler
from likeminded.similarity.tastes import Tastes, lone_sources

AMOUNTS = "amount of evidence"
"""What an explanation calls the features that say only how much is known of a user."""

_DIMENSIONS = 48


@dataclass(frozen=True)
class ProfileSpace:
    """Unit profiles along their leading directions, where a dot product is nearly their cosine."""

    directions: Float32  # (tags, dimensions)
    circles: Circles
    tastes: Tastes  # Over all of a user's history.
    leanings: Float32  # (users, dimensions) How each differs from the mean.

    @classmethod
    def of(
        cls, evidence: Evidence, everyone: Snapshot, profiler: Profiler, penalties: Mapping[str, float] | None
    ) -> Self:
        """Without `penalties` for the ridge, they are chosen here."""
        circles, units = Circles.of(evidence, everyone), profiler.unit_factors(everyone.seen)
        directions, _ = leading_directions(units, _DIMENSIONS)
        vectors = chained(units, directions)
        tastes = Tastes.of(vectors, everyone, circles, penalties)
        vectors -= tastes.mean
        return cls(directions, circles, tastes, vectors)

    def vectors(self, units: Sparse) -> Float32:
        return times(units, self.directions)

    def of_voters(self, voters: Sparse) -> Float32:
        """The weighted mean leaning of those with history, and of one more who has the mean taste."""
        informed = self.tastes.informed(without_self(voters, lone_sources(voters, self.tastes.trust)))
        counts = row_sizes(informed)
        return without_noise(times(scaled_rows(shares(informed), counts / (counts + 1)), self.leanings))

    def typical(self, vectors: Float32) -> Float32:
        """The similarity to the mean user."""
        return without_noise((vectors * self.tastes.mean).sum(axis=1))


@dataclass(frozen=True)
class Surroundings:
    """Some targets' circles and older history. Their recent events are no part of it.

    A lone contact is a bridge to others, and their own history is no part of it either.
    """

    space: ProfileSpace
    around: Around
    lone: Int32  # See `lone_sources`.
    predicted: Float32
    older: Sparse
    older_vectors: Float32

    @classmethod
    def of(cls, space: ProfileSpace, profiler: Profiler, who: Snapshot) -> Self:
        (voters, blocks), lone = space.circles.around(who), lone_sources(who.contacts, space.tastes.trust)
        network = kept(blocks["network"], lone[cell_rows(blocks["network"])] == NOBODY)
        around = Around(
            {kind: without_self(some, lone) for kind, some in voters.items()}, {**blocks, "network": network}
        )
        older_vectors = space.vectors(profiler.units(who.older))
        return cls(space, around, lone, space.tastes.predicted(around), who.older, older_vectors)

    def voters(self, name: str) -> Float32:
        return self.space.of_voters(self.around.voters[name])

    def own(self) -> Float32:
        return without_noise(
            (row_sizes(self.older)[:, None] > 0) * (self.older_vectors - self.space.tastes.mean)
        )

    def informed(self, name: str) -> Float32:
        """How many voters of a kind have history."""
        return row_sizes(self.space.tastes.informed(self.around.voters[name])).astype(np.float32)


TASTE_FEATURES: dict[str, Callable[[Surroundings], Float32]] = {
    "predicted taste": lambda near: near.predicted + near.space.tastes.mean,
    "predicted leaning": lambda near: near.predicted,
    "friends' taste": lambda near: near.voters("friends"),
    "network's taste": lambda near: near.voters("three hops"),
    "message partners' taste": lambda near: near.voters("partners"),
    "groups' taste": lambda near: near.space.tastes.of_block(near.around, "groups"),
    "segments' taste": lambda near: near.space.tastes.of_block(near.around, "segments"),
    "earlier taste": lambda near: near.own(),
}
"""Each is a vector of the target's, to be multiplied with the other user's recent profile."""

TARGET_FEATURES: dict[str, Callable[[Surroundings], Float32]] = {
    "contacts with history": lambda near: near.informed("contacts"),
    "number of groups": lambda near: row_sizes(near.around.blocks["groups"]).astype(np.float32),
    "length of history": lambda near: row_sizes(near.older).astype(np.float32),
    "predicted typicality": lambda near: near.space.typical(near.predicted),
    "earlier typicality": lambda near: near.space.typical(near.own()),
}
"""How much evidence there is, and whether it points to mainstream taste."""
