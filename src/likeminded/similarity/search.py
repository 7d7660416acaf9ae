"""Neighbour search: each user's most similar active users."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import (
    Array,
    Float32,
    Float64,
    Int32,
    Sparse,
    UInt32,
    binarize,
    canonical,
    cell_rows,
    filter_cells,
    from_rows,
    l2_normalize,
    row_sizes,
    starts_of,
    take_rows,
    with_values,
    within,
)
from likeminded.core.errors import require
from likeminded.core.kernels import csr
from likeminded.core.kernels.selection import largest_dots
from likeminded.core.kernels.trees import Side, Terms, add_tastes, dot_all, score_all, score_listed
from likeminded.core.products import all_dots, largest_products, paired_dots, values_at
from likeminded.core.ranking import Ranked, largest
from likeminded.core.threads import spans, spread
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.embeddings import lone_sources
from likeminded.similarity.features import OVERLAPS, Neighbourhood, PairFeatures, Targets
from likeminded.similarity.graph import without_user
from likeminded.similarity.hybrid import HybridScorer

# SECTION: Active users, laid out for scoring targets against all of them, or against some.


@dataclass(frozen=True)
class SearchIndex:
    """Each user's half of every pair feature, and their side of the regression model."""

    user_rows: Int32
    halves: dict[str, Sparse]  # As in `Others`.
    vectors: Float32  # (users, dimensions)
    masks: UInt32
    offsets: Float64

    @classmethod
    def build(cls, model: HybridScorer, features: PairFeatures, batch: UserMatrices) -> Self:
        others = features.others(batch)
        return cls(batch.user_rows, others.halves, others.vectors, *model.others(others.values))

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
        return canonical(sp.vstack([canonical(half.T) for half in self.halves.values()], "csr"))

    @cached_property
    def _viewers(self) -> Sparse:
        return canonical(self.halves["recent"].T)

    @cached_property
    def _columns(self) -> Float32:
        return self.vectors.T.copy()


# SECTION: A cheap guess at who the pair model will score highest, so that only those need to be scored.
#
# The model's scores of targets against users form a matrix that is close to one of low rank. Some anchor
# targets are scored against everyone, once, which places each user in a space of few dimensions. A new target
# is scored against some probe users, and least squares puts them in the same space (a CUR decomposition).


ANCHORS = 192
_DIMENSIONS = 32
_MOST_KEYS = 32
_MOST_PER_KEY = 200
_TIED = 32


@dataclass(frozen=True)
class Sketch:
    coordinates: Float32  # (dimensions, users)
    probes: Int32  # Places in the index, sorted.
    reading: Float32  # (probes, dimensions) From a target's scores of the probes to their place.

    @classmethod
    def fit(cls, scores: Float32, probe_count: int) -> Self:
        """From (anchors, users) scores."""
        count, coordinates = scores.shape[1], np.zeros((_DIMENSIONS, scores.shape[1]), np.float32)
        squares, turn = np.linalg.eigh((scores @ scores.T).astype(np.float64))
        leading = np.flatnonzero(squares > max(1e-6 * squares.max(initial=0), 1e-12))[-_DIMENSIONS:]
        coordinates[: len(leading)] = (turn[:, leading] * np.sqrt(count / squares[leading])).T.astype(
            np.float32
        ) @ scores
        probes = np.sort(np.random.default_rng(0).permutation(count)[:probe_count]).astype(np.int32)
        known = coordinates[:, probes].astype(np.float64)
        reading = np.linalg.solve(known @ known.T + np.eye(_DIMENSIONS), known)
        return cls(coordinates, probes, np.ascontiguousarray(reading.T, np.float32))

    def likeliest(
        self,
        index: SearchIndex,
        model: HybridScorer,
        targets: Targets,
        count: int,
        mean_scores: Float32 | None,
    ) -> Sparse:
        """(targets, users) with `count` cells a row. `mean_scores` are those taken off the anchors' scores."""
        rows = len(targets.values)
        require(self.coordinates.shape[1] == len(index) >= count, "active users")
        probed = index.predicted_at(model, targets, _in_rows(np.tile(self.probes, (rows, 1)), len(index)))
        probed = probed.reshape(rows, len(self.probes)) - (
            0 if mean_scores is None else mean_scores[self.probes]
        )
        return _in_rows(largest_dots(all_dots(probed, self.reading), self.coordinates, count), len(index))

    def check(self) -> None:
        require(
            len(self.coordinates) == _DIMENSIONS and within(self.probes, self.coordinates.shape[1]),
            "active users",
        )
        require(self.reading.shape == (len(self.probes), _DIMENSIONS), "active users")


def leaders_of(index: SearchIndex) -> dict[str, Sparse]:
    """(keys, users): for each friend, group or past tag, the few users who have most of it."""
    return {
        name: largest(canonical(half.T), _MOST_PER_KEY)
        for name, half in index.halves.items()
        if name != "recent"
    }


def tied(targets: Targets, leaders: dict[str, Sparse]) -> list[Sparse]:
    """The users who share most with each target, by each overlap. Rare ties leave no trace in a sketch."""
    return [
        largest_products(largest(half, _MOST_KEYS), leaders[OVERLAPS[name].half], _TIED)
        for name, half in targets.halves.items()
        if half.nnz
    ]


def _in_rows(columns: Int32, width: int) -> Sparse:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return from_rows(starts, columns.ravel(), np.ones(columns.size, np.float32), width)


# SECTION: Each target's most similar active users.


_BLOCK = 2_000_000
"""The most scores that one thread holds at a time, unless a single target has more."""

MOST_EXACT = 4000
"""Up to this many active users, predicting for all of them takes about a millisecond a target."""

_PROBES = 128
_CANDIDATES = 600
_CANDIDATES_PER_NEIGHBOUR = 6


@dataclass(frozen=True)
class ApproximateIndex:
    """How a search narrows its field."""

    sketch: Sketch
    leaders: dict[str, Sparse]  # Empty where ties are not looked for.
    candidates: int  # At least,
    per_neighbour: int  # and this many for each that is asked for.

    @classmethod
    def build(cls, search: "NeighbourSearch", all_users: UserMatrices) -> Self | None:
        """None where scoring everyone is quick enough."""
        if len(search.index) <= MOST_EXACT:
            return None
        anchors = np.sort(np.random.default_rng(0).permutation(len(all_users))[:ANCHORS])
        parts = spread(
            lambda span: search.predicted(all_users.take(anchors[span])), spans(ANCHORS, ANCHORS // 4)
        )
        return cls(
            Sketch.fit(np.vstack(parts), _PROBES),
            leaders_of(search.index),
            _CANDIDATES,
            _CANDIDATES_PER_NEIGHBOUR,
        )

    def check(self) -> None:
        widths = {users.shape[1] for users in self.leaders.values()}
        require(min(self.candidates, self.per_neighbour) > 0, "settings")
        require(widths <= {self.sketch.coordinates.shape[1]}, "active users")


@dataclass(frozen=True)
class NeighbourSearch:
    """Measures the similarity where the target is active too, and otherwise predicts it.

    Measuring is so cheap that it always covers everyone. Predicting does too, unless there is a shortcut.
    """

    model: HybridScorer
    features: PairFeatures
    index: SearchIndex
    approximate_index: ApproximateIndex | None = None
    mean_scores: Float32 | None = None  # (2, users) To be taken off predicted and off measured scores.

    def neighbours(self, batch: UserMatrices, k: int, neighbourhood: Neighbourhood | None = None) -> Ranked:
        """The k most similar for each of `batch`, whose surroundings `neighbourhood` may give."""
        active, inactive = np.flatnonzero(batch.active), np.flatnonzero(~batch.active)
        parts = [self._best_measured(batch, active[block], k) for block in self._blocks(len(active))]
        if len(inactive):
            targets = self.features.targets
            parts += self._best_predicted(
                targets(batch, neighbourhood).take(inactive)
                if neighbourhood
                else targets(batch.take(inactive)),
                k,
            )
        ranked = Ranked.joined(parts).take(np.argsort(np.concatenate([active, inactive])))
        return replace(ranked, rows=self.index.user_rows[ranked.rows])

    def trusted_neighbours(self, batch: UserMatrices, k: int, shrinkage: Float32) -> Sparse:
        """(who, all users): the similarities of those of the k most similar who may speak for each user.

        A lone contact may not (see `lone_sources`). Nor may someone with nothing in common, who is a
        neighbour only by the order of the ids.
        """
        found = self.neighbours(batch, k).as_matrix(len(shrinkage))
        return without_user(filter_cells(found, found.data > 0), lone_sources(batch.contacts, shrinkage))

    def measured(self, batch: UserMatrices) -> Float32:
        """(who, users in the index)"""
        return self.index.measured(self.features.population.recent.units(batch.recent))

    def predicted(self, batch: UserMatrices) -> Float32:
        """(who, users in the index)"""
        return self.index.predicted(self.model, self.features.targets(batch))

    def _best_measured(self, batch: UserMatrices, rows: Array, k: int) -> Ranked:
        if not len(rows):
            return Ranked(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        scores = self.index.measured(self.features.population.recent.units(take_rows(batch.recent, rows)))
        first, last = (
            np.searchsorted(self.index.user_rows, batch.user_rows[rows], side) for side in ("left", "right")
        )
        selves = from_rows(
            starts_of(last - first), first[last > first], np.ones((last > first).sum()), len(self.index)
        )
        return Ranked.from_dense(
            scores if self.mean_scores is None else scores - self.mean_scores[1], k, selves
        )

    def _best_predicted(self, targets: Targets, k: int) -> list[Ranked]:
        index, approximate_index, rows = self.index, self.approximate_index, np.arange(len(targets.values))
        mean_scores = None if self.mean_scores is None else self.mean_scores[0]
        count = (
            0
            if approximate_index is None
            else max(approximate_index.candidates, approximate_index.per_neighbour * k)
        )
        if approximate_index is None or 2 * count > len(index):
            scores = (
                index.predicted(self.model, targets.take(rows[block])) for block in self._blocks(len(rows))
            )
            return [
                Ranked.from_dense(part if mean_scores is None else part - mean_scores, k) for part in scores
            ]
        cells = approximate_index.sketch.likeliest(index, self.model, targets, count, mean_scores)
        cells = sum(tied(targets, approximate_index.leaders) if approximate_index.leaders else [], cells)
        found = index.predicted_at(self.model, targets, cells)
        return [
            Ranked.from_sparse(
                with_values(cells, found if mean_scores is None else found - mean_scores[cells.indices]), k
            )
        ]

    def _blocks(self, count: int) -> list[slice]:
        return spans(count, max(_BLOCK // max(len(self.index), 1), 1))


# SECTION: A user's profile as it is measured, or as their neighbours suggest it.


_NEIGHBOURS = 30
_FEWEST_HOLDERS = 2


def interests(search: NeighbourSearch, batch: UserMatrices, k: int, shrinkage: Float32) -> Ranked:
    """The k heaviest tags of each unit profile. A predicted tag needs two neighbours behind it."""
    profiler, index = search.features.population.recent, search.index
    neighbourhood, profiles = search.trusted_neighbours(batch, _NEIGHBOURS, shrinkage), index.halves["recent"]
    neighbourhood = filter_cells(neighbourhood, ~batch.active[cell_rows(neighbourhood)])
    weights = from_rows(
        neighbourhood.indptr,
        index.user_rows.searchsorted(neighbourhood.indices),
        neighbourhood.data,
        len(index),
    )
    predicted = canonical(weights @ profiles)
    holders = values_at(canonical(binarize(weights) @ binarize(profiles)), predicted)
    found = canonical(
        profiler.units(batch.recent) + l2_normalize(filter_cells(predicted, holders >= _FEWEST_HOLDERS))
    )
    return Ranked.from_sparse(filter_cells(found, found.data > 0), k)
