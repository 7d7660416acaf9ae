"""Similarity of a few targets to each of many active users."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from likeminded.arrays import Float32, Float64, Int32, Sparse, UInt32, marked, tidy
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.kernels.runtime import csr, spans
from likeminded.kernels.scoring import Side, Terms, dot_all, score_all
from likeminded.ranking import Ranked
from likeminded.similarity.features import OVERLAPS, Features
from likeminded.similarity.hybrid import HybridScorer

_BLOCK = 2_000_000
"""The most scores that one thread holds at a time, unless a single target has more."""


@dataclass(frozen=True)
class SearchIndex:
    """Active users, laid out for scoring one target against them all."""

    user_rows: Int32
    widths: dict[str, int]  # How many rows of the postings each half has.
    postings: Sparse  # (keys, users): the users' halves, transposed and stacked.
    vectors: Float32  # (dimensions, users)
    masks: UInt32  # Their side of the regression model.
    offsets: Float64

    @classmethod
    def of(cls, model: HybridScorer, features: Features, who: Snapshot) -> Self:
        others = features.others(who)
        widths = {name: int(half.shape[1]) for name, half in others.halves.items()}
        postings = tidy(sp.vstack([tidy(half.T) for half in others.halves.values()], "csr"))
        return cls(who.user_rows, widths, postings, others.vectors.T.copy(), *model.others(others.values))

    def check(self) -> None:
        sizes = {
            len(self.user_rows),
            self.postings.shape[1],
            self.vectors.shape[1],
            len(self.masks),
            len(self.offsets),
        }
        require(len(sizes) == 1 and (np.diff(self.user_rows) > 0).all(), "active users")
        require(
            self.postings.shape[0] == sum(self.widths.values()) and min(self.widths.values()) >= 0, "features"
        )
        require(np.bitwise_and.reduce(self.masks, axis=None) >> 31, "trees")


@dataclass(frozen=True)
class Search:
    """Measures the similarity where the target is active too, and otherwise predicts it."""

    model: HybridScorer
    features: Features
    index: SearchIndex

    def neighbours(self, who: Snapshot, k: int, handicaps: Float32 | None = None) -> Ranked:
        """The k most similar for each of `who`, less `handicaps` on (predicted, measured) scores."""

        def rank(part: Snapshot) -> Ranked:
            scores = self.against_all(part)
            if handicaps is not None:
                scores -= handicaps[part.active.astype(int)]
            return Ranked.of_dense(scores, k, self._selves(part))

        blocks = spans(len(who), max(_BLOCK // max(len(self.index.user_rows), 1), 1))
        parts = [who] if len(blocks) == 1 else (who.take(np.arange(len(who))[block]) for block in blocks)
        ranked = Ranked.joined([rank(part) for part in parts])
        return replace(ranked, rows=self.index.user_rows[ranked.rows])

    def against_all(self, who: Snapshot) -> Float32:
        """(who, users in the index) similarities."""
        if who.active.all():
            return self.measured(who)
        if not who.active.any():
            return self.predicted(who)
        scores = np.empty((len(who), len(self.index.user_rows)), np.float32)
        scores[who.active] = self.measured(who.take(np.flatnonzero(who.active)))
        scores[~who.active] = self.predicted(who.take(np.flatnonzero(~who.active)))
        return scores

    def measured(self, who: Snapshot) -> Float32:
        terms = self._terms([("recent", self.features.population.recent.units(who.recent))], len(who))
        scores = dot_all(terms, csr(self.index.postings), len(self.index.user_rows))
        return np.minimum(scores, 1, out=scores)

    def predicted(self, who: Snapshot) -> Float32:
        targets, model, index = self.features.targets(who), self.model, self.index
        terms = self._terms([(OVERLAPS[name].half, half) for name, half in targets.halves.items()], len(who))
        require(index.masks.shape[1] == len(model.pair.leaf_values), "trees")
        require(targets.vectors.shape[2] == len(index.vectors), "vectors")
        scores = score_all(
            model.pair,
            model.targets(targets.values),
            terms,
            targets.vectors,
            Side(index.masks, index.offsets),
            csr(index.postings),
            index.vectors,
        )
        return np.clip(scores, 0, 1, out=scores)

    def _terms(self, halves: list[tuple[str, Sparse]], count: int) -> Terms:
        """The targets' halves end to end, with each column renamed to its row of the postings."""
        starts = np.empty((len(halves), count + 1), np.int32)
        keys, weights = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for feature, (name, half) in enumerate(halves):
            require(half.shape == (count, self.index.widths[name]), "features")
            starts[feature] = half.indptr + sum(map(len, keys))
            keys.append(half.indices + self._first_keys[name])
            weights.append(half.data)
        return Terms(starts, np.concatenate(keys), np.concatenate(weights))

    def _selves(self, who: Snapshot) -> Sparse:
        rows = self.index.user_rows
        places = np.searchsorted(rows, who.user_rows)
        found = np.flatnonzero(np.searchsorted(rows, who.user_rows, side="right") > places)
        return marked(found, places[found], (len(who), len(rows)))

    @cached_property
    def _first_keys(self) -> dict[str, int]:
        widths = self.index.widths
        return dict(zip(widths, np.cumsum([0, *widths.values()]).tolist(), strict=False))
