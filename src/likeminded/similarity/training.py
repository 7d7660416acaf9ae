"""From evidence to a fitted predictor of similarity. Only fitting imports this module."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from likeminded import progress
from likeminded.arrays import Array, Float64, Int32
from likeminded.data.evidence import Relation
from likeminded.data.periods import Periods
from likeminded.data.snapshot import Snapshot
from likeminded.kernels.threads import in_threads
from likeminded.products import paired_dots
from likeminded.similarity.features import Features, FeatureSet
from likeminded.similarity.hybrid import Hybrid
from likeminded.similarity.hybrid_fit import (
    CLASSIFICATION,
    REGRESSION,
    Fold,
    Lesson,
    fit_hybrid,
    fit_trees_alone,
)
from likeminded.similarity.linear import quiet_solvers
from likeminded.similarity.noise import with_noise
from likeminded.similarity.profiles import mean_similarity
from likeminded.similarity.sampling import Pairs, draw_pairs, emphasis
from likeminded.similarity.scorer import Predictor, above_mean
from likeminded.similarity.tastes import trust_in
from likeminded.trees.boosting import Examples
from likeminded.validation.splits import user_folds

_FEWEST_FOLDS, _MOST_FOLDS = 2, 10
_FOLDS_PER_SHARE = 25
_HELD_OUT = 0.2
_MOST_WORLDS_AT_ONCE = 4
_MOST_ROWS_AT_ONCE = 10_000_000
_MOST_TARGETS = 20_000
_MOST_PAIRS = 250_000
_PAIRS_PER_TARGET = 200


@dataclass(frozen=True)
class PairTraining:
    """Pairs of active users, labelled with their measured similarity."""

    chosen: FeatureSet
    lesson: Lesson
    user_rows: Int32  # Each pair's target.
    mean: float

    @classmethod
    def of(cls, features: Features, everyone: Snapshot, periods: Periods, seed: int, threads: int) -> Self:
        rng, chosen = np.random.default_rng(seed), features.chosen
        active = np.flatnonzero(everyone.active).astype(np.int32)
        folds = user_folds(active, fold_count(everyone), _MOST_TARGETS, rng)
        targets = rng.permutation(np.concatenate(folds))
        pairs = training_pairs(features, everyone, periods, folds, rng, threads)
        units = features.population.recent.units(everyone.recent)
        labels = paired_dots(units, units, pairs.user_rows, pairs.other_rows).astype(np.float64)
        weights = emphasis(pairs, chosen)
        if chosen.method == "best":
            weights = trusted(weights, everyone, pairs.user_rows)
        examples = Examples(with_noise(pairs.values, chosen, len(targets), rng), labels, weights)
        fold = fold_of_users(pairs.user_rows, pairs.other_rows, targets[: round(_HELD_OUT * len(targets))])
        lesson = Lesson(examples, pairs.weights, chosen.category_counts, (fold,))
        return cls(chosen, lesson, pairs.user_rows, mean_similarity(units[active]))

    def predictor(self, seed: int, threads: int) -> Predictor:
        examples = self.lesson.examples
        binary = replace(
            self.lesson, examples=replace(examples, labels=above_mean(examples.labels, self.mean))
        )
        jobs, each = [(REGRESSION, self.lesson), (CLASSIFICATION, binary)], max(threads // 2, 1)
        with quiet_solvers():
            models = in_threads(lambda job: fit_hybrid(*job, seed, each), jobs, threads)
            regression, classification = progress.track("Learning similarity", models, len(jobs))
        return Predictor(self.chosen, regression, classification, self.mean)

    def stand_ins(self, seed: int, threads: int) -> list[Hybrid]:
        """Regression models for even and for odd user rows, each of which never had those as targets."""
        halves = (self.lesson.examples.take(self.user_rows % 2 != parity) for parity in (0, 1))
        counts, each = self.chosen.category_counts, max(threads // 2, 1)
        return list(in_threads(lambda half: fit_trees_alone(half, counts, seed, each), halves, threads))


def fold_count(everyone: Snapshot) -> int:
    """Each fold costs a world. Where the window is a sliver of history, hiding half of it changes little."""
    count = round(_FOLDS_PER_SHARE * everyone.recent.nnz / everyone.ages.nnz)
    return int(np.clip(count, _FEWEST_FOLDS, _MOST_FOLDS))


def worlds_at_once(everyone: Snapshot, threads: int) -> int:
    """A world is a copy of the derived arrays. Large ones are built one at a time, by all the threads."""
    rows = everyone.ages.nnz + everyone.contacts.nnz
    return max(min(threads, _MOST_WORLDS_AT_ONCE, _MOST_ROWS_AT_ONCE // rows), 1)


def trusted(weights: Float64, everyone: Snapshot, user_rows: Int32) -> Float64:
    """A profile of one or two items is mostly chance, so its labels count less."""
    weights = weights * trust_in(everyone.recent)[user_rows]
    return np.asarray(weights / weights.mean())


def fold_of_users(user_rows: Int32, other_rows: Int32, judges: Array) -> Fold:
    """The judges' pairs are held out, and no judge is on either side of a tuning pair."""
    held_out = np.isin(user_rows, judges)
    return Fold(~held_out & ~np.isin(other_rows, judges), held_out)


def without_recent(events: Relation, periods: Periods, user_rows: Array) -> Relation:
    """The events, had those users done nothing in the window.

    Hiding only their own profiles would not do: their events also count in every tag's popularity, in their
    groups' taste, and in their friends' circles.
    """
    return events.where(~(periods.in_window(events.time, len(events.left)) & np.isin(events.left, user_rows)))


def training_pairs(
    features: Features,
    everyone: Snapshot,
    periods: Periods,
    folds: list[Int32],
    rng: np.random.Generator,
    threads: int,
) -> Pairs:
    """Pairs for each fold of targets, from a world in which the whole fold did nothing in the window."""
    count = min(_MOST_PAIRS, _PAIRS_PER_TARGET * sum(map(len, folds))) // len(folds)

    def draw(job: tuple[Int32, np.random.Generator]) -> Pairs:
        fold, rng = job
        rest = everyone.with_events(without_recent(features.evidence.events, periods, fold), periods)
        return draw_pairs(Features.within(features.chosen, features.evidence, rest), rest, fold, count, rng)

    parts = in_threads(draw, zip(folds, rng.spawn(len(folds)), strict=True), threads)
    return Pairs.joined(list(progress.track("Drawing pairs", parts, len(folds))))
