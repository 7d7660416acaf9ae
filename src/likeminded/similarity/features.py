"""The pair features, defined once for training and for answering.

The predictor is directed. A feature belongs to the target, to the other user, or to the pair. Every pair
feature is a dot product of two rows, one from each user: sparse for those of the paper's section 5, and
dense for the circles' tastes. Nothing here reads a target's recent events.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likeminded.arrays import NOBODY, Array, Float32, Int32, Sparse, marked, take_rows, unit_rows, varies
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import Snapshot
from likeminded.errors import ModelFileError, require
from likeminded.products import paired_dots, row_dots
from likeminded.similarity.attribute_features import AttributeCoder, AttributeFeature
from likeminded.similarity.circle_features import TARGET_FEATURES, TASTE_FEATURES, ProfileSpace, Surroundings
from likeminded.similarity.profiles import Profiler


@dataclass(frozen=True)
class Population:
    """What a user's features need to know of everyone else."""

    recent: Profiler
    past: Profiler
    space: ProfileSpace | None  # The paper's method has none.

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        everyone: Snapshot,
        method: str,
        profile: str,
        penalties: Mapping[str, float] | None,
    ) -> Self:
        recent, past = (Profiler.of(evidence, profile, viewed) for viewed in (everyone.recent, everyone.past))
        return cls(
            recent,
            past,
            None if method == "paper" else ProfileSpace.of(evidence, everyone, recent, penalties),
        )

    @property
    def required_space(self) -> ProfileSpace:
        """The space, for callers that only the default method has."""
        if self.space is None:
            raise ModelFileError("the model lacks the tastes that its method needs: fit it again")
        return self.space


class Overlap(NamedTuple):
    """A sparse pair feature. Its value is `target(…)[u] · Others.halves[half][v]`."""

    source: str  # The part of a snapshot that it is made of.
    half: str
    target: Callable[[Snapshot, Population], Sparse]


OVERLAPS = {
    "friendship": Overlap("friends", "self", lambda who, _: who.friends),
    "common friends": Overlap("friends", "friends", lambda who, _: unit_rows(who.friends)),
    "common groups": Overlap("groups", "groups", lambda who, _: who.groups),
    "message count": Overlap("message_counts", "self", lambda who, _: who.message_counts),
    "messaging days": Overlap("message_days", "self", lambda who, _: who.message_days),
    "past similarity": Overlap("past", "past", lambda who, population: population.past.units(who.past)),
}


@dataclass(frozen=True)
class FeatureSet:
    """What the method and the tables allow. Columns run: the target's, the other's, the pair's."""

    method: str
    profile: str
    penalties: dict[str, float]  # Of the ridge behind the predicted taste.
    attributes: tuple[AttributeFeature, ...]
    amounts: tuple[str, ...]  # Of `TARGET_FEATURES`.
    overlaps: tuple[str, ...]
    tastes: tuple[str, ...]

    @cached_property
    def column_names(self) -> list[str]:
        """An attribute's two columns share a name, since the paper counts them as one feature."""
        attributes = [f"{attribute.name} pair" for attribute in self.attributes]
        other = ["individuality", *(["typicality"] if self.tastes else [])]
        return [*attributes, *self.amounts, *attributes, *other, *self.overlaps, *self.tastes]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.column_names))

    @property
    def target_columns(self) -> range:
        return range(len(self.attributes) + len(self.amounts))

    @property
    def other_columns(self) -> range:
        return range(self.target_columns.stop, self.pair_columns.start)

    @property
    def pair_columns(self) -> range:
        return range(len(self.column_names) - len(self.overlaps) - len(self.tastes), len(self.column_names))

    @property
    def category_counts(self) -> Int32:
        counts = np.zeros(len(self.column_names), np.int32)
        for start in 0, self.other_columns.start:
            counts[start : start + len(self.attributes)] = [
                len(one.categories or ()) for one in self.attributes
            ]
        return counts

    def check(self) -> None:
        tables = (self.overlaps, OVERLAPS), (self.tastes, TASTE_FEATURES), (self.amounts, TARGET_FEATURES)
        require(all(name in known for names, known in tables for name in names), "features")


class Targets(NamedTuple):
    """Some users' half of the features, as the target of a pair."""

    values: Float32
    halves: dict[str, Sparse]  # By the overlap's name.
    vectors: Float32  # (users, tastes, dimensions)

    def take(self, rows: Array) -> "Targets":
        """`rows` are sorted and distinct."""
        if len(rows) == len(self.values):
            return self
        return Targets(
            self.values[rows], {n: take_rows(h, rows) for n, h in self.halves.items()}, self.vectors[rows]
        )


class Others(NamedTuple):
    """Some users' half of the features, as the other user of a pair."""

    values: Float32
    halves: dict[str, Sparse]  # By `Overlap.half`; "recent" holds the unit profiles of the window.
    vectors: Float32  # (users, dimensions)


@dataclass(frozen=True)
class Features:
    """Computes a feature set within a population."""

    chosen: FeatureSet
    evidence: Evidence
    population: Population

    @classmethod
    def choose(cls, evidence: Evidence, everyone: Snapshot, method: str, profile: str) -> Self:
        """Every feature that the data gives anyone."""
        population = Population.of(evidence, everyone, method, profile, None)
        attributes = (AttributeFeature.of(attribute, everyone.active) for attribute in evidence.attributes)
        overlaps = (name for name, overlap in OVERLAPS.items() if getattr(everyone, overlap.source).nnz)
        penalties: dict[str, float] = {}
        amounts: tuple[str, ...] = ()
        tastes: tuple[str, ...] = ()
        if (space := population.space) is not None:
            sample = np.random.default_rng(0).permutation(np.flatnonzero(everyone.active))[:5000]
            near = Surroundings.of(space, population.recent, everyone.take(sample))
            penalties = space.tastes.penalties
            tastes = tuple(name for name, taste in TASTE_FEATURES.items() if taste(near).any())
            amounts = tuple(name for name, of in TARGET_FEATURES.items() if tastes and varies(of(near)))
        chosen = FeatureSet(
            method, profile, penalties, tuple(filter(None, attributes)), amounts, tuple(overlaps), tastes
        )
        return cls(chosen, evidence, population)

    @classmethod
    def within(cls, chosen: FeatureSet, evidence: Evidence, everyone: Snapshot) -> Self:
        return cls(
            chosen,
            evidence,
            Population.of(evidence, everyone, chosen.method, chosen.profile, chosen.penalties),
        )

    def targets(self, who: Snapshot, near: Surroundings | None = None) -> Targets:
        """`near` saves working out the users' surroundings again."""
        chosen, population = self.chosen, self.population
        halves = {name: OVERLAPS[name].target(who, population) for name in chosen.overlaps}
        values = self._coder(who.attributes)
        if population.space is None or not chosen.tastes:
            return Targets(values, halves, np.empty((len(who), 0, 0), np.float32))
        near = near or Surroundings.of(population.space, population.recent, who)
        values = np.column_stack([values, *(TARGET_FEATURES[name](near) for name in chosen.amounts)])
        return Targets(
            values, halves, np.stack([TASTE_FEATURES[name](near) for name in chosen.tastes], axis=1)
        )

    def others(self, who: Snapshot) -> Others:
        population, inside = self.population, np.flatnonzero(who.user_rows != NOBODY)
        halves = {
            "self": marked(inside, who.user_rows[inside], who.friends.shape),
            "friends": unit_rows(who.friends),
            "groups": who.groups,
            "past": population.past.units(who.past),
            "recent": population.recent.units(who.recent),
        }
        figures, vectors = (
            [population.recent.individuality(halves["recent"])],
            np.empty((len(who), 0), np.float32),
        )
        if population.space is not None and self.chosen.tastes:
            vectors = population.space.vectors(halves["recent"])
            figures.append(population.space.typical(vectors))
        figures = [np.where(who.active, figure, np.float32(np.nan)) for figure in figures]
        return Others(np.column_stack([self._coder(who.attributes), *figures]), halves, vectors)

    def of_pairs(self, who: Snapshot, target_rows: Int32, other_rows: Int32) -> Float32:
        """(pairs, columns) for pairs of rows of `who`."""
        targets, target_places = np.unique(target_rows, return_inverse=True)
        others, other_places = np.unique(other_rows, return_inverse=True)
        sides = self.targets(who.take(targets)), self.others(who.take(others))
        return feature_matrix(*sides, target_places.astype(np.int32), other_places.astype(np.int32))

    @cached_property
    def _coder(self) -> AttributeCoder:
        return AttributeCoder.of(self.chosen.attributes, self.evidence.attributes)


def feature_matrix(targets: Targets, others: Others, target_rows: Int32, other_rows: Int32) -> Float32:
    """(pairs, columns): every feature of each pair of `targets[target_rows]` and `others[other_rows]`."""
    rows = target_rows, other_rows
    overlaps = [
        paired_dots(half, others.halves[OVERLAPS[name].half], *rows) for name, half in targets.halves.items()
    ]
    tastes = [row_dots(vectors, others.vectors, *rows) for vectors in targets.vectors.swapaxes(0, 1)]
    return np.column_stack([targets.values[target_rows], others.values[other_rows], *overlaps, *tastes])
