"""Training the pair model: sampling pairs, labelling them, and fitting."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from likeminded.core import progress
from likeminded.core.arrays import Array, Float32, Float64, Int32, Sparse, canonical, row_sizes, with_values
from likeminded.core.products import paired_dots
from likeminded.core.threads import in_threads
from likeminded.core.trees import Examples
from likeminded.data.fold import inactive_fold, split_users
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.embeddings import shrinkage_of
from likeminded.similarity.features import OVERLAPS, FeatureSet, Others, PairFeatures, Targets, feature_matrix
from likeminded.similarity.hybrid import (
    CLASSIFICATION,
    REGRESSION,
    Hybrid,
    TrainingSet,
    ValidationSplit,
    fit_hybrid,
    fit_trees_alone,
    quiet_solvers,
)
from likeminded.similarity.profiles import mean_similarity
from likeminded.similarity.scorer import PairModel, above_mean

# SECTION: Training pairs: drawn so that rare social pairs are plentiful, and weighted so that this biases nothing.


SOCIAL = ("message count", "friendship", "common friends", "common groups")
"""The features that are zero for most pairs, closest tie first."""

_SOCIAL_SHARE = 0.4
_LEAST_EMPHASIS = 0.05


@dataclass(frozen=True)
class Pairs:
    user_rows: Int32
    other_rows: Int32
    values: Float32  # (pairs, columns)
    weights: Float64  # How many of all pairs each one stands for.

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))


def draw_pairs(
    features: PairFeatures, all_users: UserMatrices, user_rows: Int32, count: int, rng: np.random.Generator
) -> Pairs:
    """About `count` pairs of one of `user_rows`, who must not be active, and an active user.

    Some are drawn evenly, and some in proportion to each social feature. A pair's chance under that mixture
    follows from its features, and its weight is the inverse (multiple importance sampling).
    """
    chosen, active = features.chosen, np.flatnonzero(all_users.active)
    if not len(active):  # A stored model may have only one user with events left, and must still open.
        active = user_rows.astype(np.int64)
    targets = features.targets(all_users.take(user_rows))
    others = features.others(all_users.take(active))
    walks = [_Walk.of(targets, others, name) for name in SOCIAL if name in chosen.overlaps]
    walks = [walk for walk in walks if walk.totals.any()]
    each = int(count * _SOCIAL_SHARE / max(len(walks), 1))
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
    raised = np.maximum(shares, np.minimum(_LEAST_EMPHASIS, np.bincount(kinds) / len(kinds)))
    weights = pairs.weights * raised[kinds] / shares[kinds]
    return np.asarray(weights / weights.mean())


def _column(chosen: FeatureSet, name: str) -> int:
    return chosen.pair_columns[chosen.overlaps.index(name)]


@dataclass(frozen=True)
class _Walk:
    """From a target to something they have (a friend, a group), and on to an active user who has it too."""

    name: str
    outward: Sparse  # (targets, keys)
    onward: Sparse  # (keys, active users)
    totals: Float64  # The feature's sum over all active users, for each target.

    @classmethod
    def of(cls, targets: Targets, others: Others, name: str) -> Self:
        half = targets.halves[name]
        onward = canonical(others.halves[OVERLAPS[name].half].T)
        outward = with_values(half, half.data * onward.sum(axis=1, dtype=np.float64)[half.indices]).copy()
        outward.eliminate_zeros()
        return cls(name, outward, onward, outward.sum(axis=1, dtype=np.float64))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Pairs, as target row times the number of active users, plus the other's place among those."""
        target_rows = rng.choice(np.flatnonzero(row_sizes(self.outward)), count)
        others = _step(self.onward, _step(self.outward, target_rows, rng), rng)
        return np.asarray(target_rows * self.onward.shape[1] + others)

    def chance(self, target_rows: Int32, values: Float32) -> Float64:
        totals = np.where(self.totals > 0, self.totals, np.inf)
        return np.asarray(values / totals[target_rows] / np.count_nonzero(self.totals))


def _step(matrix: Sparse, rows: Array, rng: np.random.Generator) -> Array:
    """A column from each of the rows, in proportion to its value."""
    running = np.concatenate([[0], np.cumsum(matrix.data, dtype=np.float64)])
    first, end = matrix.indptr[rows], matrix.indptr[rows + 1]
    cells = np.searchsorted(running, rng.uniform(running[first], running[end]), side="right") - 1
    return np.asarray(matrix.indices[np.clip(cells, first, end - 1)])


# SECTION: Noise on the features of training pairs, which keeps the model from learning the wrong things.
#
# A target appears in hundreds of pairs, and a few attributes are enough to single them out, so trees would
# learn those people rather than people like them. And active users may all have an age, and all have an
# individuality, while the users asked about need not.


_TARGET_BLANKS = 0.25
_OTHER_BLANKS = 0.02
_WHOLE_SIDE_BLANKS = 0.03
_INACTIVE_OTHERS = 0.05
_BLUR = 0.7


def with_noise(values: Float32, chosen: FeatureSet, target_count: int, rng: np.random.Generator) -> Float32:
    """Blur the target's numbers, blank attributes of either side, and make some others look inactive."""
    values = values.copy()
    attributes, other = (
        values[:, : len(chosen.attributes)],
        values[:, chosen.other_columns.start : chosen.other_columns.stop],
    )
    for column, attribute in zip(attributes.T, chosen.attributes, strict=True):
        if attribute.categories is None:
            # The more targets there are, the finer the differences that they can vouch for.
            _blur(column, _BLUR / target_count ** (1 / 3), rng)
    for side, share in (attributes, _TARGET_BLANKS), (other[:, : len(chosen.attributes)], _OTHER_BLANKS):
        side[(rng.random(side.shape) < share) | (rng.random((len(side), 1)) < _WHOLE_SIDE_BLANKS)] = np.nan
    inactive = rng.random(len(values)) < _INACTIVE_OTHERS
    other[inactive, len(chosen.attributes) :] = np.nan
    values[inactive, values.shape[1] - len(chosen.tastes) :] = 0
    return values


def _blur(column: Float32, spread: float, rng: np.random.Generator) -> None:
    """Swap each value for one of nearby rank, which suits any scale or skew."""
    known = rng.permutation(np.flatnonzero(~np.isnan(column)))
    known = known[np.argsort(column[known], kind="stable")]
    places = np.arange(len(known)) + rng.normal(0, spread * len(known), len(known))
    last = len(known) - 1
    reflected = np.clip(last - np.abs(last - np.abs(places)), 0, last)
    column[known] = column[known[np.rint(reflected).astype(int)]]


# SECTION: From evidence to a fitted predictor of similarity.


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
    training_set: TrainingSet
    user_rows: Int32  # Each pair's target.
    mean: float

    @classmethod
    def sample(
        cls, features: PairFeatures, all_users: UserMatrices, periods: Periods, seed: int, threads: int
    ) -> Self:
        rng, chosen = np.random.default_rng(seed), features.chosen
        active = np.flatnonzero(all_users.active).astype(np.int32)
        folds = split_users(active, fold_count(all_users), _MOST_TARGETS, rng)
        targets = rng.permutation(np.concatenate(folds))
        pairs = training_pairs(features, all_users, periods, folds, rng, threads)
        units = features.population.recent.units(all_users.recent)
        labels = paired_dots(units, units, pairs.user_rows, pairs.other_rows).astype(np.float64)
        weights = emphasis(pairs, chosen)
        if chosen.method == "best":
            weights = trusted(weights, all_users, pairs.user_rows)
        examples = Examples(with_noise(pairs.values, chosen, len(targets), rng), labels, weights)
        fold = fold_of_users(pairs.user_rows, pairs.other_rows, targets[: round(_HELD_OUT * len(targets))])
        training_set = TrainingSet(examples, pairs.weights, chosen.category_counts, (fold,))
        return cls(chosen, training_set, pairs.user_rows, mean_similarity(units[active]))

    def pair_model(self, seed: int, threads: int) -> PairModel:
        examples = self.training_set.examples
        binary = replace(
            self.training_set, examples=replace(examples, labels=above_mean(examples.labels, self.mean))
        )
        jobs, each = [(REGRESSION, self.training_set), (CLASSIFICATION, binary)], max(threads // 2, 1)
        with quiet_solvers():
            models = in_threads(lambda job: fit_hybrid(*job, seed, each), jobs, threads)
            regression, classification = progress.track("Learning similarity", models, len(jobs))
        return PairModel(self.chosen, regression, classification, self.mean)

    def out_of_fold_models(self, seed: int, threads: int) -> list[Hybrid]:
        """Regression models for even and for odd user rows, each of which never had those as targets."""
        halves = (self.training_set.examples.take(self.user_rows % 2 != parity) for parity in (0, 1))
        counts, each = self.chosen.category_counts, max(threads // 2, 1)
        return list(in_threads(lambda half: fit_trees_alone(half, counts, seed, each), halves, threads))


def fold_count(all_users: UserMatrices) -> int:
    """Each fold costs a world. Where the window is a sliver of history, hiding half of it changes little."""
    count = round(_FOLDS_PER_SHARE * all_users.recent.nnz / all_users.ages.nnz)
    return int(np.clip(count, _FEWEST_FOLDS, _MOST_FOLDS))


def most_folds_at_once(all_users: UserMatrices, threads: int) -> int:
    """A world is a copy of the derived arrays. Large ones are built one at a time, by all the threads."""
    rows = all_users.ages.nnz + all_users.contacts.nnz
    return max(min(threads, _MOST_WORLDS_AT_ONCE, _MOST_ROWS_AT_ONCE // rows), 1)


def trusted(weights: Float64, all_users: UserMatrices, user_rows: Int32) -> Float64:
    """A profile of one or two items is mostly chance, so its labels count less."""
    weights = weights * shrinkage_of(all_users.recent)[user_rows]
    return np.asarray(weights / weights.mean())


def fold_of_users(user_rows: Int32, other_rows: Int32, judges: Array) -> ValidationSplit:
    """The judges' pairs are held out, and no judge is on either side of a tuning pair."""
    held_out = np.isin(user_rows, judges)
    return ValidationSplit(~held_out & ~np.isin(other_rows, judges), held_out)


def training_pairs(
    features: PairFeatures,
    all_users: UserMatrices,
    periods: Periods,
    folds: list[Int32],
    rng: np.random.Generator,
    threads: int,
) -> Pairs:
    """Pairs for each fold of targets, from a world in which the whole fold did nothing in the window."""
    count = min(_MOST_PAIRS, _PAIRS_PER_TARGET * sum(map(len, folds))) // len(folds)

    def draw(job: tuple[Int32, np.random.Generator]) -> Pairs:
        fold, rng = job
        rest = inactive_fold(features.evidence, periods, fold).user_matrices(all_users)
        return draw_pairs(
            PairFeatures.within(features.chosen, features.evidence, rest), rest, fold, count, rng
        )

    parts = in_threads(draw, zip(folds, rng.spawn(len(folds)), strict=True), threads)
    return Pairs.joined(list(progress.track("Drawing pairs", parts, len(folds))))
