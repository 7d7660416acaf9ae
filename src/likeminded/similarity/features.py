"""The pair features of section 5, defined once for training and for answering.

The predictor is directed. A feature belongs to the target (attributes), to the other user (attributes,
individuality), or to the pair. Every pair feature is a dot product of two sparse rows, one from each user,
so one kernel computes them all. Nothing here reads a target's recent events.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from likeminded.arrays import Array, Float32, Int32, Sparse, take, tidy, unit_rows
from likeminded.data.evidence import Attribute, Evidence, attribute_values
from likeminded.data.snapshot import Snapshot
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import require
from likeminded.kernels.dots import paired_dots
from likeminded.kernels.runtime import csr
from likeminded.similarity.profiles import Profiler
from likeminded.trees.forest import MOST_CATEGORIES

_FEWEST_PER_CATEGORY = 5


@dataclass(frozen=True)
class Population:
    """Every user's half of the features, as the other user of a pair."""

    halves: dict[str, Sparse]  # By `PairFeature.half`; "recent" holds the unit profiles of the window.
    individuality: Float32  # NaN for users who are not active.
    recent: Profiler
    past: Profiler

    @classmethod
    def of(cls, evidence: Evidence, everyone: Snapshot, profile: str) -> Self:
        recent, past = (Profiler.of(evidence, profile, viewed) for viewed in (everyone.recent, everyone.past))
        halves = {
            "self": tidy(sp.eye_array(len(everyone))),
            "friends": unit_rows(everyone.friends),
            "groups": everyone.groups,
            "past": past.units(everyone.past),
            "recent": recent.units(everyone.recent),
        }
        individuality = np.where(everyone.active, recent.individuality(halves["recent"]), np.float32(np.nan))
        return cls(halves, individuality, recent, past)

    def dots(self, left: Sparse, half: str, left_rows: Int32, other_rows: Int32) -> Float32:
        right = self.halves[half]
        require(left.shape[1] == right.shape[1], "features")
        return paired_dots(csr(left), csr(right), left_rows, other_rows, right.shape[1])

    def check(self) -> None:
        require(all(half.shape[:1] == self.individuality.shape for half in self.halves.values()), "features")


class PairFeature(NamedTuple):
    """Its value is `target(…)[u] · Population.halves[half][v]`."""

    half: str
    target: Callable[[Snapshot, Population], Sparse]


PAIR_FEATURES = {
    "friendship": PairFeature("self", lambda who, _: who.friends),
    "common friends": PairFeature("friends", lambda who, _: unit_rows(who.friends)),
    "common groups": PairFeature("groups", lambda who, _: who.groups),
    "message count": PairFeature("self", lambda who, _: who.message_counts),
    "messaging days": PairFeature("self", lambda who, _: who.message_days),
    "past similarity": PairFeature("past", lambda who, population: population.past.units(who.past)),
}


@dataclass(frozen=True)
class AttributeFeature:
    """An attribute as the model knows it: by name, and with the categories common enough to learn from."""

    name: str
    categories: Vocabulary | None

    @classmethod
    def of(cls, attribute: Attribute, active: Array) -> Self | None:
        """None where no active user has a usable value."""
        values = attribute.values[active]
        values = values[~np.isnan(values)]
        if attribute.categories is None:
            return cls(attribute.name, None) if len(values) else None
        counts = np.bincount(values.astype(np.int32))
        common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        common = common[counts[common] >= _FEWEST_PER_CATEGORY]
        return (
            cls(attribute.name, Vocabulary.gather(attribute.categories.texts(common)))
            if len(common)
            else None
        )

    def codes(self, attribute: Attribute) -> Float32 | None:
        """This feature's value for each of the attribute's categories."""
        if attribute.categories is None:
            return None
        return attribute_values(attribute.categories.series.cast(pl.String), self.categories)


@dataclass(frozen=True)
class FeatureSet:
    """The features that the tables allow. Columns run: the target's, the other user's, the pair's."""

    profile: str
    attributes: tuple[AttributeFeature, ...]
    pair: tuple[str, ...]

    @classmethod
    def of(cls, evidence: Evidence, everyone: Snapshot, population: Population, profile: str) -> Self:
        attributes = (AttributeFeature.of(attribute, everyone.active) for attribute in evidence.attributes)
        pair = (name for name, feature in PAIR_FEATURES.items() if feature.target(everyone, population).nnz)
        return cls(profile, tuple(filter(None, attributes)), tuple(pair))

    @property
    def names(self) -> list[str]:
        """The features as the paper counts them, an attribute's two columns being one."""
        return [*(f"{attribute.name} pair" for attribute in self.attributes), "individuality", *self.pair]

    @property
    def target_columns(self) -> range:
        return range(len(self.attributes))

    @property
    def other_columns(self) -> range:
        return range(self.target_columns.stop, 2 * len(self.attributes) + 1)

    @property
    def pair_columns(self) -> range:
        return range(self.other_columns.stop, self.other_columns.stop + len(self.pair))

    @property
    def category_counts(self) -> Int32:
        side = [len(attribute.categories or ()) for attribute in self.attributes]
        return np.array([*side, *side, 0, *(0 for _ in self.pair)], np.int32)

    def check(self) -> None:
        require(set(self.pair) <= set(PAIR_FEATURES), "features")


class Targets(NamedTuple):
    """Some users' half of the features, as the target of a pair."""

    values: Float32
    halves: dict[str, Sparse]  # By the pair feature's name.


@dataclass(frozen=True)
class Features:
    """Computes a feature set over a population."""

    chosen: FeatureSet
    evidence: Evidence
    everyone: Snapshot
    population: Population

    def targets(self, who: Snapshot) -> Targets:
        halves = {name: PAIR_FEATURES[name].target(who, self.population) for name in self.chosen.pair}
        return Targets(self._attribute_values(who.attributes), halves)

    def other_values(self, other_rows: Int32) -> Float32:
        attributes = self._attribute_values(take(self.everyone.attributes, other_rows, np.nan))
        return np.column_stack([attributes, take(self.population.individuality, other_rows, np.nan)])

    def pair_values(self, targets: Targets, target_rows: Int32, other_rows: Int32) -> Float32:
        values = np.empty((len(target_rows), len(targets.halves)), np.float32)
        for column, (name, half) in enumerate(targets.halves.items()):
            values[:, column] = self.population.dots(half, PAIR_FEATURES[name].half, target_rows, other_rows)
        return values

    def matrix(self, targets: Targets, target_rows: Int32, other_rows: Int32) -> Float32:
        """(pairs, columns): every feature of each pair of `targets[target_rows]` and `other_rows`."""
        pair = self.pair_values(targets, target_rows, other_rows)
        return np.hstack([targets.values[target_rows], self.other_values(other_rows), pair])

    def _attribute_values(self, attributes: Float32) -> Float32:
        values = np.empty((len(attributes), len(self._codes)), np.float32)
        for column, (source, codes) in enumerate(self._codes):
            found = attributes[:, source]
            if codes is not None:
                found = take(codes, np.nan_to_num(found, nan=-1).astype(np.int32), np.nan)
            values[:, column] = found
        return values

    @cached_property
    def _codes(self) -> list[tuple[int, Float32 | None]]:
        sources = {attribute.name: (at, attribute) for at, attribute in enumerate(self.evidence.attributes)}
        return [(sources[one.name][0], one.codes(sources[one.name][1])) for one in self.chosen.attributes]
