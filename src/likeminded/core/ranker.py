"""The ranker that orders candidates, for items and friends alike: a linear start, plus LambdaRank trees.

Trees alone rank coarsely at the very top of a list, and a linear model alone misses interactions.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from likeminded.core import progress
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
    places_in_lists,
    row_sizes,
    row_sums,
    starts_of,
    varies,
)
from likeminded.core.errors import require
from likeminded.core.feature_table import FeatureTable
from likeminded.core.kernels.ranker import HALF_WARM, Splits, concave, ranker_scores
from likeminded.core.kernels.selection import top_k
from likeminded.core.products import cell_dots, matmul, values_at
from likeminded.core.ranking import Ranked
from likeminded.core.threads import cached
from likeminded.core.trees import Examples, Forest, as_forest, boost, no_trees

FeatureValues: TypeAlias = Mapping[str, Float32]
"""By feature name, a value for each candidate. A feature that is left out is 0 for all."""

_NEWTON_STEPS = 10
_DRAWS = 10_000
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

    values: dict[str, Float32]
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
        return cls(
            {name: values.copy() for name, values in describe(candidates).items()},
            values_at(truth, candidates) > 0,
            sizes,
            positives,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self], names: Iterable[str]) -> Self:
        """All the parts' lists, with these features."""

        def joined(arrays: Iterable[Array], kind: type) -> Array:
            return np.concatenate([np.empty(0, kind), *arrays])

        def values(name: str) -> Float32:
            return joined(
                (p.values.get(name, np.zeros(len(p.labels), np.float32)) for p in parts), np.float32
            )

        return cls(
            values={name: values(name) for name in names},
            labels=joined((part.labels for part in parts), bool),
            sizes=joined((part.sizes for part in parts), np.int32),
            positives=joined((part.positives for part in parts), np.int32),
        )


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
        parts = list(parts)
        met = {name for part in parts for name, values in part.values.items() if values.any()}
        features = [one for one in features if one.prior or one.name in {*met, settings.history_feature}]
        names, no_categories = tuple(one.name for one in features), np.zeros(len(features), np.int32)
        lists = TrainingLists.concatenate(parts, names)
        values = np.column_stack(list(lists.values.values()))
        scales = _scales(values, features)
        progress.report("Learning to rank", 0, 2)
        weights = _linear_weights(values, scales, lists, features, settings)
        ranker = cls(names, settings.history_feature, scales, weights, no_trees(no_categories))
        progress.report("Learning to rank", 1, 2)
        if len(lists.sizes) >= settings.fewest_lists_for_trees:
            monotone = [int(one.monotone) for one in features]
            trees = {"objective": "lambdarank", "monotone_constraints": monotone, **settings.trees}
            trees |= {"seed": seed, "num_threads": threads}
            start = ranker.scores(lists.values)
            rows, sizes = _heads(lists, start, settings.head)
            examples = Examples(values[rows], lists.labels[rows], np.ones(len(rows)))
            booster = boost(examples, no_categories, trees, group=sizes, init_score=start[rows])
            ranker = replace(ranker, forest=as_forest(booster, no_categories))
        progress.report("Learning to rank", 2, 2)
        return ranker

    def top_k(self, candidates: Sparse, values: FeatureValues, k: int) -> Ranked:
        """The k best stored cells in each row of `candidates`, which is sorted, and whose features are `values`."""
        return Ranked.from_cells(candidates, self.scores(values), k)

    def scores(self, values: FeatureValues) -> Float32:
        """A score for each candidate."""
        if isinstance(values, FeatureTable):
            names, matrix = values.names, values.matrix
        else:
            names, matrix = tuple(values), np.array(list(values.values()), np.float32)
        if (rows := self._rows.get(names)) is None:
            rows = self._rows[names] = np.array(
                [names.index(n) if n in names else -1 for n in self.names], np.int32
            )
        return ranker_scores(matrix, rows, *self._model)

    @cached
    def _rows(self) -> dict[tuple[str, ...], Int32]:
        """For each set of features that has been given, where the ranker's own are among them."""
        return {}

    @cached
    def _model(self) -> tuple[int, Float32, Float32, Splits]:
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


def _heads(lists: TrainingLists, scores: Float32, count: int) -> tuple[Array, Array]:
    """The rows of each list's best candidates, and how many they are, for the lists with a positive there."""
    rows, starts = top_k(scores, starts_of(lists.sizes), count)
    sizes, has_positive = np.diff(starts), np.logical_or.reduceat(lists.labels[rows], starts[:-1])
    return rows[has_positive.repeat(sizes)], sizes[has_positive]


def _scales(values: Float32, features: Sequence[Feature]) -> Float32:
    """(features,): what each is divided by. See `Feature.scale`."""
    spreads = np.sqrt(np.square(values).sum(axis=0, dtype=float) / np.maximum((values != 0).sum(axis=0), 1))
    scales = [one.scale or spread or 1 for one, spread in zip(features, spreads, strict=True)]
    return np.array(scales, np.float32)


def _linear_and_concave(scaled: Float32) -> tuple[Float32, Float32]:
    """Each feature as it is, and with diminishing returns."""
    return scaled, concave(scaled.ravel()).reshape(scaled.shape)


def _warm_weight(history_lengths: Float32) -> Float32:
    """How much the warm user's linear weights count: 0 with no history, and towards 1 for a long one."""
    return history_lengths / (history_lengths + HALF_WARM)


def _linear_weights(
    values: Float32,
    scales: Float32,
    lists: TrainingLists,
    features: Sequence[Feature],
    settings: RankerSettings,
) -> Float32:
    """Fit the linear start, as `Ranker.weights`, to the (candidates, features) values."""
    weights = np.zeros((2, 2, len(features)), np.float32)
    weights[:, 1] = [one.prior for one in features]
    if not (free := np.array([not one.fixed for one in features]) & varies(values)).any():
        return weights
    signed = np.empty(weights.shape, bool)
    signed[0] = [not one.monotone for one in features]
    signed[1] = [not one.monotone or one.contrast for one in features]
    design = np.ascontiguousarray(
        np.hstack(_linear_and_concave(np.compress(free, values, axis=1) / scales[free]))
    )
    warm_weight = _warm_weight(lists.values[settings.history_feature])
    loss = _ListwiseLoss(design, warm_weight, lists, weights[..., free], signed[..., free], settings)
    first = loss.minimise(loss.prior, np.ones(len(design)))
    # Only the top of a list is ever seen, so learn again with the weight on what came first.
    weights[..., free] = loss.minimise(first, settings.top / (settings.top + loss.places(first)))
    return weights


@dataclass(frozen=True)
class _ListwiseLoss:
    """A softmax over each list, in which a positive counts for what it would add to the list's NDCG."""

    design: Float32
    warm_weight: Float32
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
        cold_and_warm = np.array([1 - self.warm_weight, self.warm_weight])[:, starts[:-1]]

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
        by_list = cold + (warm - cold) * self.warm_weight[starts_of(self.lists.sizes)[:-1], None]
        cells = from_rows(
            starts_of(self.lists.sizes), np.arange(len(self.design)), self.warm_weight, len(self.design)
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
