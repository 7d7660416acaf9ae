"""Training the pair model: sampling pairs, labelling them, and fitting.

Pairs are drawn so that rare social pairs are plentiful, and weighted so that this biases nothing. A target's
features come from a fold in which they did nothing in the window, like the users who will be predicted.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from likeminded.core import progress
from likeminded.core.arrays import Array, Float32, Float64, Int32, Sparse, canonical, row_sizes, with_values
from likeminded.core.products import paired_dots
from likeminded.core.threads import in_threads
from likeminded.core.trees import Examples
from likeminded.data.evidence import Evidence
from likeminded.data.fold import Fold, inactive_fold, split_users
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.embeddings import shrinkage_of
from likeminded.similarity.features import OVERLAPS, FeatureSet, Others, PairFeatures, Targets, feature_matrix
from likeminded.similarity.hybrid import (
    CLASSIFICATION,
    REGRESSION,
    TrainingSet,
    ValidationSplit,
    fit_hybrid,
)
from likeminded.similarity.linear import quiet_solvers
from likeminded.similarity.profiles import Profiler, mean_similarity
from likeminded.similarity.scorer import PairModel, above_mean

SOCIAL = ("message count", "friendship", "common friends", "common groups")
"""The features that are zero for most pairs, closest tie first."""


@dataclass(frozen=True)
class PairTrainingSettings:
    most_targets: int = 20_000
    enough_targets: int = 3000
    """No more folds are built once they have this many."""

    targets_per_newcomer: int = 4
    """One target in this many loses their older events too."""

    most_others: int = 50_000
    pairs_per_root: int = 2000
    """The number of pairs is this times the square root of the number of targets."""

    held_out_share: float = 0.2
    """Of the targets, those on whom the number of trees and the penalty are chosen."""

    social_share: float = 0.4
    """Of the pairs, those drawn in proportion to a social feature."""

    least_emphasis: float = 0.05
    """The share of the loss that each kind of tie is raised to."""

    fold_range: tuple[int, int] = (2, 10)
    folds_per_share: int = 25
    """The number of folds is this times the window's share of all history, within that range."""

    most_folds_at_once: int = 4
    most_rows_at_once: int = 10_000_000

    # The amounts of noise: see `with_noise`.
    target_blanks: float = 0.25
    other_blanks: float = 0.02
    whole_side_blanks: float = 0.03
    inactive_others: float = 0.05
    blur: float = 0.7


SETTINGS = PairTrainingSettings()


class Pairs(NamedTuple):
    """Directed pairs of users, with their features."""

    user_rows: Int32
    other_rows: Int32
    values: Float32  # (pairs, columns)
    weights: Float64  # How many of all pairs each one stands for.


@dataclass(frozen=True)
class PairTraining:
    """Pairs of active users, labelled with their measured similarity."""

    chosen: FeatureSet
    training_set: TrainingSet
    mean: float  # The mean similarity of active users.

    @classmethod
    def draw(
        cls,
        evidence: Evidence,
        all_users: UserMatrices,
        periods: Periods,
        method: str,
        profile: str,
        seed: int,
        threads: int,
    ) -> Self:
        """Draw the pairs, a fold of targets at a time, and label them.

        The first fold chooses the features, which saves building a population.
        """
        rng, active = np.random.default_rng(seed), np.flatnonzero(all_users.active).astype(np.int32)
        folds = target_folds(all_users, rng)
        targets = rng.permutation(np.concatenate(folds))
        count = round(SETTINGS.pairs_per_root * len(targets) ** 0.5 / len(folds))

        def in_fold(chosen: FeatureSet | None, job: tuple[Int32, Generator]) -> tuple[FeatureSet, Pairs]:
            fold, rng = job
            hiding = inactive_fold(evidence, periods, fold)
            rest = (with_newcomers(hiding) if method == "best" else hiding).user_matrices(all_users)
            if chosen is None:
                features = PairFeatures.choose(evidence, rest, method, profile, all_users.active)
            else:
                features = PairFeatures.within(chosen, evidence, rest)
            return features.chosen, draw_pairs(features, rest, fold, count, rng)

        first, *later = zip(folds, rng.spawn(len(folds)), strict=True)
        progress.report("Drawing pairs", 0, len(folds))
        chosen, pairs = in_fold(None, first)
        parts = chain([pairs], (some for _, some in in_threads(partial(in_fold, chosen), later, threads)))
        drawn = progress.track("Drawing pairs", parts, len(folds))
        pairs = Pairs(*map(np.concatenate, zip(*drawn, strict=True)))
        units = Profiler.build(evidence, profile, all_users.recent).units(all_users.recent)
        labels = paired_dots(units, units, pairs.user_rows, pairs.other_rows).astype(np.float64)
        weights = emphasis(pairs, chosen)
        if chosen.method == "best":
            weights = shrunk_weights(weights, all_users, pairs.user_rows)
        examples = Examples(with_noise(pairs.values, chosen, len(targets), rng), labels, weights)
        held_out = targets[: round(SETTINGS.held_out_share * len(targets))]
        split = fold_of_users(pairs.user_rows, pairs.other_rows, held_out)
        training_set = TrainingSet(examples, pairs.weights, chosen.category_counts, (split,))
        return cls(chosen, training_set, mean_similarity(units[active]))

    def pair_model(self, seed: int, threads: int) -> PairModel:
        """Fit the regression model and the classification model, side by side."""
        examples = self.training_set.examples
        alike = replace(examples, labels=above_mean(examples.labels, self.mean))
        binary = replace(self.training_set, examples=alike)
        jobs, each = [(REGRESSION, self.training_set), (CLASSIFICATION, binary)], max(threads // 2, 1)
        with quiet_solvers():
            models = in_threads(lambda job: fit_hybrid(*job, seed, each), jobs, threads)
            regression, classification = progress.track("Learning similarity", models, len(jobs))
        return PairModel(self.chosen, regression, classification, self.mean)


def target_folds(all_users: UserMatrices, rng: Generator) -> list[Int32]:
    """Disjoint sets of active users, each small enough to hide at once. Large data needs only one."""
    active, count = np.flatnonzero(all_users.active).astype(np.int32), fold_count(all_users)
    needed = min(ceil(SETTINGS.enough_targets * count / len(active)), count)
    return split_users(active, needed, min(ceil(len(active) * needed / count), SETTINGS.most_targets), rng)


def with_newcomers(fold: Fold) -> Fold:
    """The fold in which some of the targets have no history at all.

    Most active users have a past, which says more than their friends do. From them alone, the model would
    learn to give friends too little weight for someone who has nothing else.
    """
    newcomers = fold.user_rows[:: SETTINGS.targets_per_newcomer]
    return replace(
        fold, hidden={"events": fold.hidden["events"] | np.isin(fold.whole.events.left, newcomers)}
    )


def draw_pairs(
    features: PairFeatures, all_users: UserMatrices, user_rows: Int32, count: int, rng: Generator
) -> Pairs:
    """About `count` pairs of one of `user_rows`, who must not be active, and an active user.

    Some are drawn evenly, and some in proportion to each social feature. A pair's chance under that mixture
    follows from its features, and its weight is the inverse (multiple importance sampling).
    """
    chosen, active = features.chosen, np.flatnonzero(all_users.active)
    if not len(active):  # A stored model may have only one user with events left, and must still open.
        active = user_rows.astype(np.int64)
    if len(active) > SETTINGS.most_others:
        active = np.sort(rng.choice(active, SETTINGS.most_others, replace=False))
    targets = features.targets(all_users.take(user_rows))
    others = features.others(all_users.take(active))
    walks = [_Walk.build(targets, others, name) for name in SOCIAL if name in chosen.overlaps]
    walks = [walk for walk in walks if walk.totals.any()]
    each = int(count * SETTINGS.social_share / max(len(walks), 1))
    even = count - each * len(walks)
    draws = [rng.integers(len(user_rows) * len(active), size=even), *(walk.draw(each, rng) for walk in walks)]
    codes, repeats = np.unique(np.concatenate(draws), return_counts=True)
    target_rows, other_rows = (rows.astype(np.int32) for rows in np.divmod(codes, len(active)))
    values = feature_matrix(targets, others, target_rows, other_rows)
    expected = np.full(len(codes), even / (len(user_rows) * len(active)))
    for walk in walks:
        expected += each * walk.chance(target_rows, values[:, _column(chosen, walk.name)])
    return Pairs(user_rows[target_rows], active[other_rows].astype(np.int32), values, repeats / expected)


def emphasis(pairs: Pairs, chosen: FeatureSet) -> Float64:
    """Weights to learn by, with mean 1.

    At their true weights, friends are too small a share of the loss to earn a split. So each kind of tie is
    raised to a minimum share. A pair's kind follows from its features, so the expected label given the
    features, which is what a model learns, stays as it was.
    """
    ties = [pairs.values[:, _column(chosen, name)] > 0 for name in SOCIAL if name in chosen.overlaps]
    kinds = np.argmax([*ties, np.ones(len(pairs.weights), bool)], axis=0)
    shares = np.bincount(kinds, pairs.weights) / pairs.weights.sum()
    raised = np.maximum(shares, np.minimum(SETTINGS.least_emphasis, np.bincount(kinds) / len(kinds)))
    weights = pairs.weights * raised[kinds] / shares[kinds]
    return np.asarray(weights / weights.mean())


def with_noise(values: Float32, chosen: FeatureSet, target_count: int, rng: Generator) -> Float32:
    """The features with the target's numbers blurred, some attributes blank, and some others made inactive.

    A target appears in hundreds of pairs, and a few attributes are enough to single them out, so trees would
    learn those people rather than people like them. And active users may all have an age, and all have an
    individuality, while the users asked about need not.
    """
    values = values.copy()
    count, other = len(chosen.attributes), values[:, chosen.other_columns.start : chosen.other_columns.stop]
    for column, attribute in zip(values[:, :count].T, chosen.attributes, strict=True):
        if attribute.categories is None:
            # The more targets there are, the finer the differences that they can vouch for.
            _blur(column, SETTINGS.blur / target_count ** (1 / 3), rng)
    for side, share in (values[:, :count], SETTINGS.target_blanks), (other[:, :count], SETTINGS.other_blanks):
        blank = rng.random(side.shape) < share
        side[blank | (rng.random((len(side), 1)) < SETTINGS.whole_side_blanks)] = np.nan
    inactive = rng.random(len(values)) < SETTINGS.inactive_others
    other[inactive, count:] = np.nan
    values[inactive, values.shape[1] - len(chosen.tastes) :] = 0
    return values


def fold_count(all_users: UserMatrices) -> int:
    """How many folds the active users make. Where the window is a sliver of history, half may be hidden."""
    count = round(SETTINGS.folds_per_share * all_users.recent.nnz / all_users.ages.nnz)
    return int(np.clip(count, *SETTINGS.fold_range))


def most_folds_at_once(all_users: UserMatrices, threads: int) -> int:
    """How many folds to build side by side. Each copies the user matrices, so large ones go one at a time."""
    rows = all_users.ages.nnz + all_users.contacts.nnz
    return max(min(threads, SETTINGS.most_folds_at_once, SETTINGS.most_rows_at_once // rows), 1)


def shrunk_weights(weights: Float64, all_users: UserMatrices, user_rows: Int32) -> Float64:
    """The weights times each target's shrinkage factor, since a profile of few items is mostly chance."""
    weights = weights * shrinkage_of(all_users.recent)[user_rows]
    return np.asarray(weights / weights.mean())


def fold_of_users(user_rows: Int32, other_rows: Int32, held_out_users: Array) -> ValidationSplit:
    """A split that holds out these users' pairs, with none of them on either side of a tuning pair."""
    held_out = np.isin(user_rows, held_out_users)
    return ValidationSplit(~held_out & ~np.isin(other_rows, held_out_users), held_out)


def _column(chosen: FeatureSet, name: str) -> int:
    return chosen.pair_columns[chosen.overlaps.index(name)]


@dataclass(frozen=True)
class _Walk:
    """A random walk from a target to a friend or group of theirs, and on to an active user who shares it."""

    name: str
    outward: Sparse  # (targets, keys)
    onward: Sparse  # (keys, active users)
    totals: Float64  # The feature's sum over all active users, for each target.

    @classmethod
    def build(cls, targets: Targets, others: Others, name: str) -> Self:
        half = targets.halves[name]
        onward = canonical(others.halves[OVERLAPS[name].half].T)
        outward = with_values(half, half.data * onward.sum(axis=1, dtype=np.float64)[half.indices]).copy()
        outward.eliminate_zeros()
        return cls(name, outward, onward, outward.sum(axis=1, dtype=np.float64))

    def draw(self, count: int, rng: Generator) -> Array:
        """Pairs, as target row times the number of active users, plus the other's place among those."""
        target_rows = rng.choice(np.flatnonzero(row_sizes(self.outward)), count)
        others = _step(self.onward, _step(self.outward, target_rows, rng), rng)
        return np.asarray(target_rows * self.onward.shape[1] + others)

    def chance(self, target_rows: Int32, values: Float32) -> Float64:
        """The chance that one draw gives each pair, from its target and its value of the feature."""
        totals = np.where(self.totals > 0, self.totals, np.inf)
        return np.asarray(values / totals[target_rows] / np.count_nonzero(self.totals))


def _step(matrix: Sparse, rows: Array, rng: Generator) -> Array:
    """A column from each of the rows, in proportion to its value."""
    running = np.concatenate([[0], np.cumsum(matrix.data, dtype=np.float64)])
    first, end = matrix.indptr[rows], matrix.indptr[rows + 1]
    cells = np.searchsorted(running, rng.uniform(running[first], running[end]), side="right") - 1
    return np.asarray(matrix.indices[np.clip(cells, first, end - 1)])


def _blur(column: Float32, spread: float, rng: Generator) -> None:
    """Swap each value for one of nearby rank, which suits any scale or skew."""
    known = rng.permutation(np.flatnonzero(~np.isnan(column)))
    known = known[np.argsort(column[known], kind="stable")]
    places = np.arange(len(known)) + rng.normal(0, spread * len(known), len(known))
    last = len(known) - 1
    reflected = np.clip(last - np.abs(last - np.abs(places)), 0, last)
    column[known] = column[known[np.rint(reflected).astype(int)]]
