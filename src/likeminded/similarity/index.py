"""Active users, laid out for scoring targets against all of them, or against some."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from likeminded.arrays import Float32, Float64, Int32, Sparse, UInt32, cell_rows, row_sizes, starts_of, tidy
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.kernels.runtime import csr
from likeminded.kernels.scoring import Side, Terms, add_tastes, dot_all, score_all, score_listed
from likeminded.products import paired_dots
from likeminded.similarity.features import OVERLAPS, Features, Targets
from likeminded.similarity.hybrid import HybridScorer


@dataclass(frozen=True)
class SearchIndex:
    """Each user's half of every pair feature, and their side of the regression model."""

    user_rows: Int32
    halves: dict[str, Sparse]  # As in `Others`.
    vectors: Float32  # (users, dimensions)
    masks: UInt32
    offsets: Float64

    @classmethod
    def of(cls, model: HybridScorer, features: Features, who: Snapshot) -> Self:
        others = features.others(who)
        return cls(who.user_rows, others.halves, others.vectors, *model.others(others.values))

    def __len__(self) -> int:
        return len(self.user_rows)

    def measured(self, units: Sparse) -> Float32:
        """(targets, users) cosines with the targets' recent profiles."""
        require(units.shape[1] == self._viewers.shape[0], "features")
        scores = dot_all(Terms(units.indptr[None], units.indices, units.data), csr(self._viewers), len(self))
        return np.minimum(scores, 1, out=scores)

    def predicted(self, model: HybridScorer, targets: Targets) -> Float32:
        """(targets, users)"""
        sides = self._sides(model, targets)
        terms, postings = self._terms(targets), csr(self._postings)
        scores = score_all(model.pair, sides[0], terms, targets.vectors, sides[1], postings, self._columns)
        return np.clip(scores, 0, 1, out=scores)

    def predicted_at(self, model: HybridScorer, targets: Targets, cells: Sparse) -> Float32:
        """The same, to the bit, for the stored cells of a (targets, users) matrix alone."""
        sides, rows = self._sides(model, targets), cell_rows(cells)
        require(cells.shape == (len(targets.values), len(self)), "active users")
        pair = np.zeros((len(model.pair.slopes), cells.nnz), np.float32)
        for values, (name, half) in zip(pair, targets.halves.items(), strict=False):
            # Most targets have no messages, and many no groups.
            some = slice(None) if row_sizes(half).all() else np.repeat(row_sizes(half) > 0, row_sizes(cells))
            values[some] = paired_dots(
                half, self.halves[OVERLAPS[name].half], rows[some], cells.indices[some]
            )
        add_tastes(targets.vectors, self.vectors, cells.indptr, cells.indices, pair[len(targets.halves) :])
        scores = score_listed(model.pair, *sides, cells.indptr, cells.indices, pair)
        return np.clip(scores, 0, 1, out=scores)

    def check(self) -> None:
        parts: list[Any] = [self.vectors, self.masks, self.offsets, *self.halves.values()]
        require(
            {part.shape[0] for part in parts} == {len(self)} and (np.diff(self.user_rows) > 0).all(),
            "active users",
        )
        require(np.bitwise_and.reduce(self.masks, axis=None) >> 31, "trees")

    def _sides(self, model: HybridScorer, targets: Targets) -> tuple[Side, Side]:
        require(self.masks.shape[1] == model.model.forest.mask_width, "trees")
        require(targets.vectors.shape[2] == self.vectors.shape[1], "vectors")
        return model.targets(targets.values), Side(self.masks, self.offsets)

    def _terms(self, targets: Targets) -> Terms:
        """The targets' halves end to end, with each column renamed to its row of the postings."""
        starts = np.empty((len(targets.halves), len(targets.values) + 1), np.int32)
        keys, weights = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        widths = np.array([half.shape[1] for half in self.halves.values()])
        firsts = dict(zip(self.halves, starts_of(widths).tolist(), strict=False))
        for feature, (name, half) in enumerate(targets.halves.items()):
            require(half.shape[1] == self.halves[OVERLAPS[name].half].shape[1], "features")
            starts[feature] = half.indptr + sum(map(len, keys))
            keys.append(half.indices + firsts[OVERLAPS[name].half])
            weights.append(half.data)
        return Terms(starts, np.concatenate(keys), np.concatenate(weights))

    @cached_property
    def _postings(self) -> Sparse:
        """(keys, users): all the halves, transposed and stacked."""
        return tidy(sp.vstack([tidy(half.T) for half in self.halves.values()], "csr"))

    @cached_property
    def _viewers(self) -> Sparse:
        return tidy(self.halves["recent"].T)

    @cached_property
    def _columns(self) -> Float32:
        return self.vectors.T.copy()
