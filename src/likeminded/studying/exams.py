"""Section 5's pairs, split into those to learn from and those to be tested on: by pair, or by user."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float32, Float64, Int32
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import Snapshot
from likeminded.products import paired_dots
from likeminded.similarity.features import Features, FeatureSet
from likeminded.similarity.hybrid_fit import Fold
from likeminded.similarity.profiles import Profiler
from likeminded.similarity.training import fold_count, fold_of_users, without_recent
from likeminded.studying import draws
from likeminded.studying.cohort import Cohort
from likeminded.studying.protocol import TEST_SHARE, Protocol
from likeminded.studying.samples import Sample

_MOST_WORLDS = 5
_PARTS_OF_A_HOLD_OUT = 5


@dataclass(frozen=True)
class Split:
    """Pairs of a target and another user. A pair's features never see its target's recent events."""

    name: str
    cohort: Cohort
    hidden: Array  # The users whose recent events training never sees.
    evidence: Evidence  # Without those events.
    known: Snapshot
    worlds: Array  # For each user, the copy of the data that hides them as a target. -1 is `known` itself.
    training: Sample
    test: Sample
    folds: tuple[Fold, ...]

    @classmethod
    def by_pair(cls, cohort: Cohort, protocol: Protocol, rng: np.random.Generator) -> Self:
        """As published: the same users are in training and test."""
        worlds, world = rng.permutation(len(cohort)) % _world_count(cohort), cohort.world
        pairs = _between_worlds(cohort, worlds, protocol.pairs, rng)
        tested = rng.permutation(len(pairs)) < TEST_SHARE * len(pairs)
        parts = rng.permutation(np.count_nonzero(~tested)) % _parts(protocol)
        folds = tuple(Fold(parts != part, parts == part) for part in range(protocol.folds))
        samples = pairs.where(~tested), pairs.where(tested)
        return cls("pair", cohort, np.empty(0, int), world.evidence, world.everyone, worlds, *samples, folds)

    @classmethod
    def by_user(cls, cohort: Cohort, protocol: Protocol, rng: np.random.Generator) -> Self:
        """As a model is used: it is tested on targets whose window it knows nothing of."""
        world, hidden = cohort.world, draws.some(len(cohort), round(TEST_SHARE * len(cohort)), rng)
        others, worlds = np.setdiff1d(np.arange(len(cohort)), hidden), np.full(len(cohort), -1)
        worlds[others] = rng.permutation(len(others)) % _world_count(cohort)
        training = _between_worlds(cohort, worlds, round((1 - TEST_SHARE) * protocol.pairs), rng)
        first, second = np.divmod(
            draws.some(len(hidden) * len(others), round(TEST_SHARE * protocol.pairs), rng), len(others)
        )
        test = Sample.of(cohort.groups, hidden[first], others[second])
        judges = np.array_split(rng.permutation(others), _parts(protocol))[: protocol.folds]
        folds = tuple(fold_of_users(training.first, training.second, users) for users in judges)
        events = without_recent(world.evidence.events, world.periods, cohort.who.user_rows[hidden])
        evidence, known = (
            replace(world.evidence, events=events),
            world.everyone.with_events(events, world.periods),
        )
        return cls("user", cohort, hidden, evidence, known, worlds, training, test, folds)

    def rows(self, sample: Sample) -> tuple[Int32, Int32]:
        """The pairs as rows of everyone."""
        return self.cohort.who.user_rows[sample.first], self.cohort.who.user_rows[sample.second]


@dataclass(frozen=True)
class Labelled:
    values: Float32
    similarity: Float64


@dataclass(frozen=True)
class Exam:
    """A split with the features and labels of one profile."""

    split: Split
    features: Features  # Within `split.known`.
    training: Labelled
    test: Labelled

    @classmethod
    def of(cls, split: Split, profile: str, method: str) -> Self:
        features, whole = Features.choose(split.evidence, split.known, method, profile), split.cohort.world
        samples = split.training, split.test
        values = [
            np.empty((len(sample), len(features.chosen.column_names)), np.float32) for sample in samples
        ]
        for number in np.unique(split.worlds):
            within, known = _world(split, features, number)
            for sample, table in zip(samples, values, strict=True):
                if (inside := split.worlds[sample.first] == number).any():
                    table[inside] = within.of_pairs(known, *split.rows(sample.where(inside)))
            del within, known  # Before the next world is built.
        labels = [
            _similarity(split.evidence, profile, everyone, *split.rows(sample))
            for everyone, sample in ((split.known, split.training), (whole.everyone, split.test))
        ]
        # Only the paper's features are worked out again, and the default's hold arrays for every user.
        lean = replace(features, population=replace(features.population, space=None))
        return cls(split, lean, *map(Labelled, values, labels))

    @cached_property
    def published(self) -> Self:
        """With only the features of the paper."""
        chosen: FeatureSet = replace(
            self.features.chosen, method="paper", penalties={}, amounts=(), tastes=()
        )
        names = self.features.chosen.column_names
        columns = [column for column, name in enumerate(names) if name in chosen.names]
        training, test = (
            replace(part, values=part.values[:, columns]) for part in (self.training, self.test)
        )
        return replace(self, features=replace(self.features, chosen=chosen), training=training, test=test)


def _world_count(cohort: Cohort) -> int:
    return min(fold_count(cohort.world.everyone), _MOST_WORLDS)


def _parts(protocol: Protocol) -> int:
    return _PARTS_OF_A_HOLD_OUT if protocol.folds == 1 else protocol.folds


def _between_worlds(cohort: Cohort, worlds: Array, most: int, rng: np.random.Generator) -> Sample:
    """Random pairs, with either user as the target. The other must be visible where the target is hidden."""
    users, count = np.flatnonzero(worlds >= 0), _world_count(cohort)
    pairs = draws.any_pairs(cohort.groups[users], round(1.1 * most * count / (count - 1)), rng)
    first, second = users[rng.permuted([pairs.first, pairs.second], axis=0)]
    apart = np.flatnonzero(worlds[first] != worlds[second])
    chosen = apart[draws.some(len(apart), most, rng)]
    chosen = chosen[np.argsort(first[chosen], kind="stable")]
    return Sample.of(cohort.groups, first[chosen], second[chosen])


def _world(split: Split, features: Features, number: int) -> tuple[Features, Snapshot]:
    if number < 0:
        return features, split.known
    periods, targets = split.cohort.world.periods, split.cohort.who.user_rows[split.worlds == number]
    known = split.known.with_events(without_recent(split.evidence.events, periods, targets), periods)
    return Features.within(features.chosen, split.evidence, known), known


def _similarity(evidence: Evidence, profile: str, everyone: Snapshot, first: Int32, second: Int32) -> Float64:
    units = Profiler.of(evidence, profile, everyone.recent).units(everyone.recent)
    return paired_dots(units, units, first, second).astype(np.float64)
