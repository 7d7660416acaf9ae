"""The ranker that orders candidates, for items and friends alike: a linear start, plus LambdaRank trees.

Trees alone rank coarsely at the very top of a list, and a linear model alone misses interactions.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import ceil
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from likeminded.core.arrays import (
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Sparse,
    cell_rows,
    filter_cells,
    from_rows,
    ones,
    places_in_lists,
    row_sizes,
    row_sums,
    starts_of,
    varies,
)
from likeminded.core.errors import require
from likeminded.core.feature_table import FeatureTable
from likeminded.core.kernels.ranker import HALF_WARM, Splits, fill_design, linear_parts, ranker_scores
from likeminded.core.kernels.selection import top_k
from likeminded.core.products import cell_dots, matmul, values_at
from likeminded.core.ranking import Ranked
from likeminded.core.threads import cached
from likeminded.core.trees import Examples, Forest, as_forest, boost, no_trees

FeatureValues: TypeAlias = Mapping[str, Float32]
"""By feature name, a value for each candidate. A feature that is left out is 0 for all."""

_NEWTON_STEPS = 10
_ENOUGH_POSITIVES = 20_000
"""For the linear start."""

_DRAWS = 5000
_TOLERANCE = 1e-3


class Feature(NamedTuple):
    """One input of the ranker, and what is assumed of it before anything is learned."""

    name: str
    reason: str = ""
    """The row of an explanation that it counts towards."""

    monotone: bool = True
    """More of it never counts against a candidate. Left free, near twins get opposite signs."""

    contrast: bool = False
    """Though monotone in the trees, it may have a negative linear weight for warm users, so that what a
    history says can be set against what would be popular anyway."""

    prior: float = 0.0
    """Its linear weight where there is too little data to learn one."""

    fixed: bool = False
    """Its linear weight stays at the prior, and only the trees learn from it."""

    scale: float | None = None
    """What it is divided by. By default, the root mean square of its nonzero training values."""

    needs_support: bool = True
    """It could show one person's history, so it is 0 for an item that no two users speak for."""

    supports: bool = False
    """Where it is positive, two users speak for the item."""

    shown_as: str = ""
    """The row of an explanation whose short reason it counts towards, if that is not its own."""


@dataclass(frozen=True)
class RankerSettings:
    """What differs between the item ranker and the friend ranker, and what the linear start is fitted for."""

    trees: Mapping[str, Any]
    """LightGBM's parameters."""

    history_feature: str
    """The feature that says how warm a user is: the length of their history."""

    fewest_lists_for_trees: int
    list_length: int = 20
    """The linear start is fitted for NDCG at this length."""

    top: int = 10
    """In its second pass, a candidate at this rank counts half."""

    head: int = 1000
    """The trees learn from this many of each list's best by the linear start."""

    penalty: float = 1e-3
    prior_lists: int = 2
    """The prior weights count as much as this many training lists."""


@dataclass(frozen=True)
class TrainingLists:
    """Labelled candidate lists, end to end. Each holds at least one positive."""

    names: tuple[str, ...]
    values: Float32  # (names, candidates), and perhaps spare columns.
    labels: Bool
    sizes: Int32
    positives: Int32
    """How many each list's user has in all, among the candidates or not."""

    @classmethod
    def label(cls, candidates: Sparse, truth: Sparse, describe: Callable[[Sparse], FeatureValues]) -> Self:
        """Label the cells of `candidates` by `truth`, of the same shape. `describe` gives cells' features."""
        has_positive = row_sums(candidates, values_at(truth, candidates)) > 0
        candidates = filter_cells(candidates, has_positive[cell_rows(candidates)])
        sizes, positives = (row_sizes(matrix)[has_positive] for matrix in (candidates, truth))
        names, values = _as_matrix(describe(candidates))
        return cls(names, values[: len(names)].copy(), values_at(truth, candidates) > 0, sizes, positives)

    def first(self, share: float) -> Self:
        """This share of the lists, rounded up."""
        sizes = self.sizes[: ceil(share * len(self.sizes))]
        return replace(
            self, labels=self.labels[: sizes.sum()], sizes=sizes, positives=self.positives[: len(sizes)]
        )

    def best(self, ranker: "Ranker", count: int) -> tuple[Float32, Bool, Float32, Array]:
        """Each list's best by a ranker, if any is positive: their features, labels, scores and sizes."""
        rows = _rows_of(ranker.names, self.names)
        scores = ranker_scores(self.values, rows, *ranker.kernel_arguments)
        cells, starts = top_k(scores, starts_of(self.sizes), count)
        sizes, has_positive = np.diff(starts), np.logical_or.reduceat(self.labels[cells], starts[:-1])
        cells = cells[has_positive.repeat(sizes)]
        values = self.values.take(cells, axis=1)[rows] * (rows >= 0)[:, None]
        return values.T, self.labels[cells], scores[cells], sizes[has_positive]


@dataclass(frozen=True)
class Ranker:
    """Scores candidates by their features, which must never be missing."""

    names: tuple[str, ...]
    history_feature: str
    scales: Float32  # (features,)
    weights: Float32  # (cold and warm, linear and concave, features)
    forest: Forest

    @classmethod
    def fit(
        cls,
        parts: Iterable[TrainingLists],
        features: Sequence[Feature],
        settings: RankerSettings,
        seed: int,
        threads: int,
    ) -> Self:
        """Learn the linear start and then the trees. With no lists, the ranker is that of the priors."""
        parts = [part for part in parts if len(part.sizes)]
        spreads = _Spreads.measure(parts, features)
        features = [
            one for one in features if one.prior or one.name in {*spreads.sizes, settings.history_feature}
        ]
        names, no_categories = tuple(one.name for one in features), np.zeros(len(features), np.int32)
        scales = np.array([one.scale or spreads.sizes.get(one.name, 1) for one in features], np.float32)
        free = np.array([not one.fixed and one.name in spreads.varying for one in features])
        weights = _linear_weights(parts, features, free, scales, settings)
        ranker = cls(names, settings.history_feature, scales, weights, no_trees(no_categories))
        if sum(len(part.sizes) for part in parts) >= settings.fewest_lists_for_trees:
            monotone = [int(one.monotone) for one in features]
            trees = {"objective": "lambdarank", "monotone_constraints": monotone, **settings.trees}
            trees |= {"seed": seed, "num_threads": threads}
            heads = (part.best(ranker, settings.head) for part in parts)
            values, labels, start, sizes = map(np.concatenate, zip(*heads, strict=True))
            examples = Examples(values, labels, np.ones(len(labels)))
            booster = boost(examples, no_categories, trees, group=sizes, init_score=start)
            ranker = replace(ranker, forest=as_forest(booster, no_categories))
        return ranker

    def top_k(self, candidates: Sparse, values: FeatureValues, k: int) -> Ranked:
        """The k best stored cells in each sorted row of `candidates`, whose features are `values`."""
        return Ranked.from_cells(candidates, self.scores(values), k)

    def scores(self, values: FeatureValues) -> Float32:
        """A score for each candidate."""
        return self.matrix_scores(*_as_matrix(values))

    def matrix_scores(self, names: tuple[str, ...], matrix: Float32) -> Float32:
        """As `scores`, from a matrix that starts with a row for each name."""
        return ranker_scores(matrix, self._rows_among(names), *self.kernel_arguments)

    def linear_parts(self, table: FeatureTable, cells: Int32, groups: Int32, count: int) -> Float32:
        """(cells, count): the linear start by groups of features. `groups` has each of the table's, or -1."""
        rows = self._rows_among(table.names)
        return linear_parts(table.matrix, rows, *self.kernel_arguments[:-1], cells, groups, count)

    def _rows_among(self, names: tuple[str, ...]) -> Int32:
        if (rows := self._rows.get(names)) is None:
            rows = self._rows[names] = _rows_of(self.names, names)
        return rows

    @cached
    def _rows(self) -> dict[tuple[str, ...], Int32]:
        """For each set of features that has been given, where the ranker's own are among them."""
        return {}

    @cached
    def kernel_arguments(self) -> tuple[int, Float32, Float32, Splits]:
        return (
            self.names.index(self.history_feature),
            np.reciprocal(self.scales),
            self.weights,
            self.forest.splits,
        )

    def contributions(
        self, values: FeatureValues, groups: Sequence[Collection[str]]
    ) -> tuple[float, Float64]:
        """Split the score of a single candidate among groups of features.

        The groups are raised from 0 one after another, the first always first, and the others once in order
        and once in reverse. So a monotone feature's part has the sign of its value.

        Returns:
            The score with every feature at 0, and each group's mean step.
        """
        count = len(groups)
        places = np.array([np.arange(count), -np.arange(count) % count])  # Each group's turn, in each order.
        raised = np.arange(count + 1) > places.T[:, :, None]
        rows = {
            name: values[name] * on.ravel()
            for names, on in zip(groups, raised, strict=True)
            for name in names
        }
        scores = self.scores(rows).astype(np.float64).reshape(2, -1)
        return float(scores[0, 0]), np.take_along_axis(np.diff(scores), places, axis=1).mean(axis=0)

    def check(self) -> None:
        count = len(self.names)
        require(self.history_feature in self.names, "features")
        require(self.scales.shape == (count,) and self.weights.shape == (2, 2, count), "ranker's weights")
        require(self.forest.category_counts.shape == (count,), "trees")


def _as_matrix(values: FeatureValues) -> tuple[tuple[str, ...], Float32]:
    """The names, and a matrix that starts with a row for each."""
    if isinstance(values, FeatureTable):
        return values.names, values.matrix
    return tuple(values), np.array(list(values.values()), np.float32)


def _rows_of(wanted: Iterable[str], names: tuple[str, ...]) -> Int32:
    """The place of each among the names, or -1."""
    return np.array([names.index(name) if name in names else -1 for name in wanted], np.int32)


class _Spreads(NamedTuple):
    """What training lists show of the features."""

    sizes: dict[str, float]  # The root mean square of the nonzero values, for those that have any.
    varying: set[str]

    @classmethod
    def measure(cls, parts: Sequence[TrainingLists], features: Sequence[Feature]) -> Self:
        names = [one.name for one in features]
        found = np.zeros((4, len(parts), len(names)))
        for at, part in enumerate(parts):
            values, rows = part.values, _rows_of(names, part.names)
            figures = (
                np.einsum("ij,ij->i", values, values),
                (values != 0).sum(axis=1),
                values.min(1),
                values.max(1),
            )
            found[:, at] = np.array(figures)[:, rows] * (rows >= 0)
        squares, counts = found[:2].sum(axis=1)
        sizes = {
            name: np.sqrt(sums / count)
            for name, sums, count in zip(names, squares, counts, strict=True)
            if sums
        }
        return cls(sizes, set(compress(names, varies(found[2:].reshape(-1, len(names))))))


def _linear_weights(
    parts: Sequence[TrainingLists],
    features: Sequence[Feature],
    free: Bool,
    scales: Float32,
    settings: RankerSettings,
) -> Float32:
    """Fit the linear start, as `Ranker.weights`. Only the `free` features' weights leave their priors."""
    weights = np.zeros((2, 2, len(features)), np.float32)
    weights[:, 1] = [one.prior for one in features]
    if not free.any():
        return weights
    share = _ENOUGH_POSITIVES / sum(int(part.labels.sum()) for part in parts)
    parts, signed = [part.first(share) for part in parts], np.empty(weights.shape, bool)
    signed[0] = [not one.monotone for one in features]
    signed[1] = [not one.monotone or one.contrast for one in features]
    labels, sizes, positives = map(
        np.concatenate, zip(*((p.labels, p.sizes, p.positives) for p in parts), strict=True)
    )
    names, design = (
        [one.name for one in compress(features, free)],
        np.empty((len(labels), 2 * free.sum()), np.float32),
    )
    for part, first in zip(parts, starts_of(np.array([len(part.labels) for part in parts])), strict=False):
        rows = design[first : first + len(part.labels)]
        fill_design(rows, part.values, _rows_of(names, part.names), np.reciprocal(scales[free]))
    lengths = np.concatenate(
        [
            part.values[part.names.index(settings.history_feature), starts_of(part.sizes)[:-1]]
            for part in parts
        ]
    )
    lists, warm_weight = (
        TrainingLists((), design[:0], labels, sizes, positives),
        lengths / (lengths + HALF_WARM),
    )
    loss = _ListwiseLoss(design, warm_weight, lists, weights[..., free], signed[..., free], settings)
    first = loss.minimise(loss.prior, np.ones(len(design)))
    # Only the top of a list is ever seen, so learn again with the weight on what came first.
    weights[..., free] = loss.minimise(first, settings.top / (settings.top + loss.places(first)))
    return weights


@dataclass(frozen=True)
class _ListwiseLoss:
    """A softmax over each list, in which a positive counts for what it would add to the list's NDCG."""

    design: Float32
    warm_weight: Float32  # For each list, how much the warm user's weights count.
    lists: TrainingLists
    prior: Float32
    signed: Bool  # The weights that may be negative.
    settings: RankerSettings

    def minimise(self, start: Float32, emphasis: Float64) -> Float32:
        """The best weights, where each candidate counts as much as its `emphasis`, by Newton's method."""
        sizes, length, prior = self.lists.sizes, self.settings.list_length, self.prior.ravel()
        starts = starts_of(sizes)
        ideal = np.cumsum(1 / np.log2(np.arange(2, length + 2)))[np.minimum(self.lists.positives, length) - 1]
        targets = emphasis * self.lists.labels / np.repeat(ideal, sizes)
        targets /= targets.sum()
        totals = np.add.reduceat(targets, starts[:-1])
        penalty = self.settings.penalty + self.settings.prior_lists / len(sizes)
        cold_and_warm = np.array([1 - self.warm_weight, self.warm_weight])

        def list_sums(weights: Array) -> Float32:
            return matmul(from_rows(starts, np.arange(len(weights)), weights, len(weights)), self.design)

        def loss(flat: Float64) -> tuple[float, Float64]:
            """The loss, and each candidate's chance within its list."""
            scores = self._scores(flat)
            scores -= np.repeat(np.maximum.reduceat(scores, starts[:-1]), sizes)
            odds = emphasis * np.exp(scores)
            sums = np.add.reduceat(odds, starts[:-1])
            value = totals @ np.log(sums) - targets @ scores + penalty * (flat - prior) @ (flat - prior)
            return value, odds / np.repeat(sums, sizes)

        weights, wanted, lowest = (
            start.ravel().astype(float),
            list_sums(targets),
            np.where(self.signed.ravel(), -np.inf, 0),
        )
        value, chances = loss(weights)
        for _ in range(_NEWTON_STEPS):
            means = list_sums(chances)
            gradient = (cold_and_warm @ (means * totals[:, None] - wanted)).ravel() + 2 * penalty * (
                weights - prior
            )
            # The curvature is the features' covariance within lists, estimated from evenly spaced draws.
            mass = np.cumsum(chances * np.repeat(totals, sizes))
            drawn = mass.searchsorted((np.arange(_DRAWS) + 0.5) / _DRAWS * mass[-1])
            owners = self._owners[drawn]
            centred = self.design[drawn] - means[owners]
            centred = np.hstack([centred * share[owners, None] for share in cold_and_warm])
            curvature = (centred.T @ centred).astype(float) / _DRAWS + 2 * penalty * np.eye(len(prior))
            step = _bounded_step(curvature, gradient, lowest - weights)
            while (trial := loss(weights + step))[0] > value + _TOLERANCE / 10:
                step /= 2
            gain, (value, chances), weights = value - trial[0], trial, np.maximum(weights + step, lowest)
            if gain < _TOLERANCE:
                break
        return np.asarray(weights.reshape(start.shape), np.float32)

    def places(self, weights: Float32) -> Array:
        """Each candidate's place in its list, from 0."""
        sizes, places = self.lists.sizes, np.zeros(len(self.design), np.int64)
        order, _ = top_k(self._scores(weights), starts_of(sizes), int(sizes.max()))
        places[order] = places_in_lists(sizes)
        return places

    def _scores(self, weights: Array) -> Float32:
        cold, warm = weights.reshape(2, -1).astype(np.float32)
        by_list = cold + (warm - cold) * self.warm_weight[:, None]
        cells = from_rows(
            starts_of(self.lists.sizes), np.arange(len(self.design)), ones(len(self.design)), len(self.design)
        )
        return cell_dots([by_list], self.design, cells).ravel()

    @cached
    def _owners(self) -> Array:
        return np.repeat(np.arange(len(self.lists.sizes)), self.lists.sizes)


def _bounded_step(curvature: Float64, gradient: Float64, lowest: Float64) -> Float64:
    """About the least of the quadratic, among the steps that are at least `lowest`: an active-set method."""
    held = (lowest == 0) & (gradient > 0)
    for _ in range(_NEWTON_STEPS):
        step = np.where(held, lowest, 0)
        step[~held] = np.linalg.solve(curvature[~held][:, ~held], -(gradient + curvature @ step)[~held])
        held, before = np.where(held, gradient + curvature @ step > 0, step < lowest), held
        if (held == before).all():
            break
    return np.maximum(step, lowest)
