"""Similarity between users: measured where both are active, and otherwise predicted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from likeminded.arrays import NOBODY, Array, Float32, Float64, Int32, Sparse, UInt32, marked, take, tidy
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.kernels.runtime import csr, spans
from likeminded.kernels.scoring import Side, Terms, dot_all, score_all, score_listed
from likeminded.ranking import Ranked
from likeminded.similarity.features import PAIR_FEATURES, Features, FeatureSet
from likeminded.similarity.hybrid import Hybrid, HybridScorer

_BLOCK = 2_000_000
"""The most scores that one thread holds at a time, unless a single target has more."""

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Predictor:
    """What fitting learns about pairs."""

    features: FeatureSet
    regression: Hybrid
    classification: Hybrid
    mean_similarity: float  # Over pairs of active users: the line between alike and not.

    def check(self) -> None:
        counts = (model.forest.category_counts for model in (self.regression, self.classification))
        require(all(np.array_equal(one, self.features.category_counts) for one in counts), "features")


@dataclass(frozen=True)
class SearchIndex:
    """The active users, laid out for scoring one target against them all."""

    user_rows: Int32
    postings: Sparse  # (keys, active users): the population's halves, transposed and stacked.
    masks: UInt32  # Their side of the regression model.
    offsets: Float64

    @classmethod
    def of(cls, predictor: Predictor, features: Features) -> Self:
        rows = np.flatnonzero(features.everyone.active).astype(np.int32)
        postings = sp.vstack([tidy(half[rows].T) for half in features.population.halves.values()], "csr")
        side = HybridScorer.of(predictor.regression, features.chosen).others(features.other_values(rows))
        return cls(rows, tidy(postings), *side)

    def check(self) -> None:
        sizes = {len(self.user_rows), self.postings.shape[1], len(self.masks), len(self.offsets)}
        require(len(sizes) == 1 and (np.diff(self.user_rows) > 0).all(), "active users")


class PairScores(NamedTuple):
    similarity: Float64
    probability: Float64


def above_mean(similarities: Array, mean: float) -> Float64:
    """1 where a similarity exceeds the mean by more than rounding could account for."""
    return (similarities > mean + _ROUNDING).astype(np.float64)


@dataclass(frozen=True)
class Scorer:
    predictor: Predictor
    features: Features
    index: SearchIndex

    def pairs(self, user_rows: Int32, other_rows: Int32) -> PairScores:
        """The same either way round: whoever is not active is the target, and two such users take turns."""
        active = self.features.everyone.active
        user_active, other_active = take(active, user_rows, False), take(active, other_rows, False)
        scores = np.zeros((2, len(user_rows)))
        turns = np.where(user_active | other_active, 1, 2)
        for hidden, targets, others in (
            (~user_active, user_rows, other_rows),
            (~other_active, other_rows, user_rows),
        ):
            scores[:, hidden] += self._predicted_pairs(targets[hidden], others[hidden]) / turns[hidden]
        both = user_active & other_active
        population = self.features.population
        measured = population.dots(population.halves["recent"], "recent", user_rows[both], other_rows[both])
        scores[:, both] = np.minimum(measured, 1), above_mean(measured, self.predictor.mean_similarity)
        return PairScores(*scores)

    def neighbours(self, who: Snapshot, k: int) -> Ranked:
        """The k most similar of all active users, for each of `who`."""
        size = max(_BLOCK // max(len(self.index.user_rows), 1), 1)
        blocks = spans(len(who), size)
        parts = [who] if len(blocks) == 1 else (who.take(np.arange(len(who))[block]) for block in blocks)
        ranked = Ranked.joined([Ranked.of_dense(self.against_all(p), k, self._selves(p)) for p in parts])
        return replace(ranked, rows=self.index.user_rows[ranked.rows])

    def against_all(self, who: Snapshot) -> Float32:
        """(who, active users) similarities."""
        if who.active.all():
            scores = self._measured(who)
        elif not who.active.any():
            scores = self._predicted(who)
        else:
            scores = np.empty((len(who), len(self.index.user_rows)), np.float32)
            scores[who.active] = self._measured(who.take(np.flatnonzero(who.active)))
            scores[~who.active] = self._predicted(who.take(np.flatnonzero(~who.active)))
        return np.clip(scores, 0, 1, out=scores)

    def _measured(self, who: Snapshot) -> Float32:
        terms = self._terms([("recent", self.features.population.recent.units(who.recent))], len(who))
        return dot_all(terms, csr(self.index.postings), len(self.index.user_rows))

    def _predicted(self, who: Snapshot) -> Float32:
        targets, model = self.features.targets(who), self._regression
        terms = self._terms(
            [(PAIR_FEATURES[name].half, half) for name, half in targets.halves.items()], len(who)
        )
        others = Side(self.index.masks, self.index.offsets)
        return score_all(model.pair, model.targets(targets.values), terms, others, csr(self.index.postings))

    def _predicted_pairs(self, user_rows: Int32, other_rows: Int32) -> Float64:
        """(2, pairs): similarity and probability."""
        order = np.argsort(user_rows, kind="stable")
        users, places = np.unique(user_rows[order], return_inverse=True)
        target_rows, other_rows = places.astype(np.int32), other_rows[order]
        targets = self.features.targets(self.features.everyone.take(users))
        others, pair = (
            self.features.other_values(other_rows),
            self.features.pair_values(targets, target_rows, other_rows),
        )
        similarity, logits = (
            score_listed(model.pair, model.targets(targets.values), target_rows, model.others(others), pair)
            for model in (self._regression, self._classification)
        )
        scores = np.empty((2, len(order)))
        scores[:, order] = np.clip(similarity, 0, 1), expit(logits.astype(np.float64))
        return scores

    def _terms(self, halves: list[tuple[str, Sparse]], count: int) -> Terms:
        """The targets' halves end to end, with each column renamed to its row of the postings."""
        starts = np.empty((len(halves), count + 1), np.int32)
        keys, weights = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for feature, (name, half) in enumerate(halves):
            require(half.shape == (count, len(self._keys[name])), "features")
            starts[feature] = half.indptr + sum(map(len, keys))
            keys.append(half.indices + self._keys[name].start)
            weights.append(half.data)
        return Terms(starts, np.concatenate(keys), np.concatenate(weights))

    def _selves(self, who: Snapshot) -> Sparse:
        found = np.flatnonzero(who.active & (who.user_rows != NOBODY))
        places = np.searchsorted(self.index.user_rows, who.user_rows[found])
        return marked(found, places, (len(who), len(self.index.user_rows)))

    @cached_property
    def _keys(self) -> dict[str, range]:
        """Each half's rows of the postings."""
        halves = self.features.population.halves
        ends = np.cumsum([half.shape[1] for half in halves.values()])
        return {
            name: range(end - half.shape[1], end)
            for (name, half), end in zip(halves.items(), ends, strict=True)
        }

    @cached_property
    def _regression(self) -> HybridScorer:
        return HybridScorer.of(self.predictor.regression, self.features.chosen)

    @cached_property
    def _classification(self) -> HybridScorer:
        return HybridScorer.of(self.predictor.classification, self.features.chosen)

    def check(self) -> None:
        index, population = self.index, self.features.population
        require(
            np.array_equal(index.user_rows, np.flatnonzero(self.features.everyone.active)), "active users"
        )
        require(population.individuality.shape == (len(self.features.everyone),), "users")
        require(index.postings.shape[0] == sum(map(len, self._keys.values())), "features")
        require(index.masks.shape[1:] == (len(self.predictor.regression.forest),), "trees")
        require(np.bitwise_and.reduce(index.masks, axis=None) >> 31, "trees")
