"""Similarity of listed pairs: measured where both users are active, and otherwise predicted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from likeminded.core.arrays import NOBODY, Array, Float32, Float64, Int32
from likeminded.core.errors import require
from likeminded.core.products import paired_dots
from likeminded.core.threads import cached
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.features import OVERLAPS, FeatureSet, PairFeatures
from likeminded.similarity.hybrid import Hybrid, HybridScorer

_ROUNDING = 1e-6


@dataclass(frozen=True)
class PairModel:
    """What fitting learns about pairs."""

    features: FeatureSet
    regression: Hybrid
    classification: Hybrid
    mean_similarity: float  # Over pairs of active users: the line between alike and not.

    def check(self) -> None:
        counts = (model.forest.category_counts for model in (self.regression, self.classification))
        require(all(np.array_equal(one, self.features.category_counts) for one in counts), "features")


class PairScores(NamedTuple):
    similarity: Float64
    probability: Float64  # That the pair is more alike than the mean pair.


def above_mean(similarities: Array, mean: float) -> Float64:
    """1 where a similarity exceeds the mean by more than rounding could account for."""
    return (similarities > mean + _ROUNDING).astype(np.float64)


@dataclass(frozen=True)
class PairScorer:
    """Scores listed pairs with a pair model, within one population."""

    pair_model: PairModel
    features: PairFeatures

    def pairs(self, batch: UserMatrices, first: Int32, second: Int32) -> PairScores:
        """Scores of the pairs of rows of `batch`, which are the same either way round."""
        scores = np.zeros((2, len(first)))
        for chosen, share, values in self.directions(batch, first, second):
            similarity, logits = self.regression(values), self.classification(values)
            scores[:, chosen] += share * np.array([np.clip(similarity, 0, 1), expit(logits.astype(float))])
        both = batch.active[first] & batch.active[second]
        units = self.features.population.recent.units(batch.recent)
        measured = paired_dots(units, units, first[both], second[both])
        scores[:, both] = np.minimum(measured, 1), above_mean(measured, self.pair_model.mean_similarity)
        return PairScores(*scores)

    def directions(
        self, batch: UserMatrices, first: Int32, second: Int32
    ) -> Iterator[tuple[Array, Float64, Float32]]:
        """The pairs to predict in each direction, that direction's share in their score, and their features.

        Whoever is not active is the target, and two such users take turns.
        """
        shares = np.where(batch.active[first] | batch.active[second], 1.0, 0.5)
        for targets, others in (first, second), (second, first):
            chosen = np.flatnonzero(~batch.active[targets])
            chosen = chosen[np.argsort(targets[chosen], kind="stable")]
            if len(chosen):
                yield chosen, shares[chosen], self._values(batch, targets[chosen], others[chosen])

    def _values(self, batch: UserMatrices, target_rows: Int32, other_rows: Int32) -> Float32:
        """(pairs, columns): every feature of each directed pair."""
        features = self.features
        values = features.of_pairs(batch, target_rows, other_rows)
        # The data has no link to someone outside it, so such a link is read from their end.
        inside = batch.user_rows != NOBODY
        outside = np.flatnonzero(~inside[other_rows] & inside[target_rows])
        for column, name in zip(features.chosen.pair_columns, features.chosen.overlaps, strict=False):
            if len(outside) and OVERLAPS[name].half == "self":
                links = OVERLAPS[name].target(batch, features.population)
                values[outside, column] = links[other_rows[outside], batch.user_rows[target_rows[outside]]]
        return values

    @cached
    def regression(self) -> HybridScorer:
        return HybridScorer.from_model(self.pair_model.regression, self.features.chosen)

    @cached
    def classification(self) -> HybridScorer:
        return HybridScorer.from_model(self.pair_model.classification, self.features.chosen)
