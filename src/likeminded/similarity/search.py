"""Neighbour search: each user's most similar active users."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
from likeminded.core.kernels.old import largest_dots
from likeminded.core.kernels.trees import Side, Terms, add_tastes, dot_all, score_all, score_listed
from likeminded.core.products import all_dots, largest_products, paired_dots, values_at
from likeminded.core.ranking import Ranked, largest
from likeminded.core.threads import spans, spread
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.embeddings import Neighbourhood, lone_sources
from likeminded.similarity.features import OVERLAPS, PairFeatures, Targets
from likeminded.similarity.graph import without_user
from likeminded.similarity.hybrid import HybridScorer

_PREDICTED, _MEASURED = 0, 1


@dataclass(frozen=True)
class SearchSettings:
    most_exact: int = 4000
    """Up to this many active users, predicting for all of them takes about a millisecond a target."""

    scores_at_once: int = 2_000_000
    """The most that one thread holds at a time, unless a single target has more."""

    # Of the `ApproximateIndex`.
    anchors: int = 192
    dimensions: int = 32
    probes: int = 128
    candidates: int = 600
    candidates_per_neighbour: int = 6
    candidates_per_overlap: int = 32
    most_keys: int = 32
    """Of a target's friends, groups or past tags, the heaviest are looked up."""

    most_per_key: int = 200

    interest_neighbours: int = 30
    fewest_holders: int = 2
    """A predicted interest needs this many neighbours behind it."""


SETTINGS = SearchSettings()


@dataclass(frozen=True)
class SearchIndex:
    """Active users, laid out for scoring targets against all of them or against some.

    It holds each user's half of every pair feature, and their `Side` of the regression model.
    """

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
        """(targets, users) predicted similarities."""
        own, others = self._sides(model, targets)
        terms, postings = self._terms(targets), csr(self._postings)
        scores = score_all(model.pair, own, terms, targets.vectors, others, postings, self._columns)
        return np.clip(scores, 0, 1, out=scores)

    def predicted_at(self, model: HybridScorer, targets: Targets, cells: Sparse) -> Float32:
        """As `predicted`, to the bit, for the stored cells of a (targets, users) matrix alone."""
        sides, rows = self._sides(model, targets), cell_rows(cells)
        require(cells.shape == (len(targets.values), len(self)), "active users")
        pair = np.zeros((len(model.pair.slopes), cells.nnz), np.float32)
        for values, (name, half) in zip(pair, targets.halves.items(), strict=False):
            # Most targets have no messages, and many no groups.
            some = slice(None) if row_sizes(half).all() else np.repeat(row_sizes(half) > 0, row_sizes(cells))
            theirs = self.halves[OVERLAPS[name].half]
            values[some] = paired_dots(half, theirs, rows[some], cells.indices[some])
        add_tastes(targets.vectors, self.vectors, cells.indptr, cells.indices, pair[len(targets.halves) :])
        scores = score_listed(model.pair, *sides, cells.indptr, cells.indices, pair)
        return np.clip(scores, 0, 1, out=scores)

    def check(self) -> None:
        parts: list[Any] = [self.vectors, self.masks, self.offsets, *self.halves.values()]
        require({part.shape[0] for part in parts} == {len(self)}, "active users")
        require((np.diff(self.user_rows) > 0).all(), "active users")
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

    # These are as large as the data, and with `cached` several threads could each make a copy.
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


@dataclass(frozen=True)
class ApproximateIndex:
    """A cheap guess at whom the pair model will score highest, so that only those need to be scored.

    The model's scores of targets against users form a matrix that is close to one of low rank. Some anchor
    targets are scored against everyone, once, which places each user in a space of few dimensions. A new
    target is scored against some probe users, and least squares puts them in the same space (a CUR
    decomposition). Rare ties leave no trace there, so they are looked up in postings.
    """

    coordinates: Float32  # (dimensions, users)
    probes: Int32  # Places in the search index, sorted.
    projection: Float32  # (probes, dimensions) From a target's scores of the probes to their coordinates.
    candidates: int  # It offers at least this many,
    per_neighbour: int  # and this many for each neighbour that is asked for.
    postings: dict[str, Sparse] = field(default_factory=dict)
    """By half, (keys, users): for each friend, group or past tag, the few users who have most of it."""

    @classmethod
    def build(cls, search: "NeighbourSearch", all_users: UserMatrices) -> Self | None:
        """Index all of a search's users. None where scoring everyone is quick enough."""
        if len(search.index) <= SETTINGS.most_exact:
            return None
        anchors = np.sort(np.random.default_rng(0).permutation(len(all_users))[: SETTINGS.anchors])
        jobs = spans(SETTINGS.anchors, SETTINGS.anchors // 4)
        scores = np.vstack(spread(lambda span: search.predicted(all_users.take(anchors[span])), jobs))
        low_rank = cls.fit(scores, SETTINGS.probes, SETTINGS.candidates, SETTINGS.candidates_per_neighbour)
        postings = {
            name: largest(canonical(half.T), SETTINGS.most_per_key)
            for name, half in search.index.halves.items()
            if name != "recent"
        }
        return replace(low_rank, postings=postings)

    @classmethod
    def fit(cls, scores: Float32, probe_count: int, candidates: int, per_neighbour: int) -> Self:
        """An index with no postings, from (anchors, users) scores."""
        count, dimensions = scores.shape[1], SETTINGS.dimensions
        squares, rotation = np.linalg.eigh((scores @ scores.T).astype(np.float64))
        leading = np.flatnonzero(squares > max(1e-6 * squares.max(initial=0), 1e-12))[-dimensions:]
        whitening = (rotation[:, leading] * np.sqrt(count / squares[leading])).T.astype(np.float32)
        coordinates = np.zeros((dimensions, count), np.float32)
        coordinates[: len(leading)] = whitening @ scores
        probes = np.sort(np.random.default_rng(0).permutation(count)[:probe_count]).astype(np.int32)
        known = coordinates[:, probes].astype(np.float64)
        projection = np.linalg.solve(known @ known.T + np.eye(dimensions), known).T.astype(np.float32, "C")
        return cls(coordinates, probes, projection, candidates, per_neighbour)

    def candidate_count(self, k: int) -> int:
        return max(self.candidates, self.per_neighbour * k)

    def find(self, targets: Targets, score: Callable[[Sparse], Float32], k: int) -> Sparse:
        """(targets, users): the cells worth scoring. `score` scores any cells as the anchors were scored."""
        rows, width, count = len(targets.values), self.coordinates.shape[1], self.candidate_count(k)
        require(width >= count, "active users")
        probed = score(_as_cells(np.tile(self.probes, (rows, 1)), width)).reshape(rows, len(self.probes))
        cells = _as_cells(largest_dots(all_dots(probed, self.projection), self.coordinates, count), width)
        for name, half in targets.halves.items():
            if self.postings and half.nnz:
                keys, postings = largest(half, SETTINGS.most_keys), self.postings[OVERLAPS[name].half]
                cells = cells + largest_products(keys, postings, SETTINGS.candidates_per_overlap)
        return cells

    def check(self) -> None:
        dimensions, width = len(self.coordinates), self.coordinates.shape[1]
        require(dimensions == SETTINGS.dimensions and within(self.probes, width), "active users")
        require(self.projection.shape == (len(self.probes), dimensions), "active users")
        require(all(users.shape[1] == width for users in self.postings.values()), "active users")
        require(min(self.candidates, self.per_neighbour) > 0, "settings")


@dataclass(frozen=True)
class NeighbourSearch:
    """Finds neighbours by measured similarity where the target is active too, and otherwise by predicted.

    Measuring is so cheap that it always covers everyone. So does predicting, without an approximate index.
    """

    model: HybridScorer
    features: PairFeatures
    index: SearchIndex
    approximate_index: ApproximateIndex | None = None
    mean_scores: Float32 | None = None  # (2, users) To be taken off predicted and off measured scores.

    def neighbours(self, batch: UserMatrices, k: int, neighbourhood: Neighbourhood | None = None) -> Ranked:
        """Each user's k most similar users. The batch's `neighbourhood` saves work, if it is at hand."""
        active, inactive = np.flatnonzero(batch.active), np.flatnonzero(~batch.active)
        parts = [self._best_measured(batch, active[block], k) for block in self._blocks(len(active))]
        if len(inactive) and neighbourhood:
            parts += self._best_predicted(self.features.targets(batch, neighbourhood).take(inactive), k)
        elif len(inactive):
            parts += self._best_predicted(self.features.targets(batch.take(inactive)), k)
        ranked = Ranked.joined(parts).take(np.argsort(np.concatenate([active, inactive])))
        return replace(ranked, rows=self.index.user_rows[ranked.rows])

    def eligible_neighbours(self, batch: UserMatrices, k: int, shrinkage: Float32) -> Sparse:
        """(batch, all users): the similarities of those of the k most similar whose history may be used.

        That of a lone contact may not (see `lone_sources`). Nor may that of someone with nothing in common,
        who is a neighbour only by the order of the ids.
        """
        found = self.neighbours(batch, k).as_matrix(len(shrinkage))
        return without_user(filter_cells(found, found.data > 0), lone_sources(batch.contacts, shrinkage))

    def measured(self, batch: UserMatrices) -> Float32:
        """(batch, users in the index) measured similarities."""
        return self.index.measured(self.features.population.recent.units(batch.recent))

    def predicted(self, batch: UserMatrices) -> Float32:
        """(batch, users in the index) predicted similarities."""
        return self.index.predicted(self.model, self.features.targets(batch))

    def _best_measured(self, batch: UserMatrices, rows: Array, k: int) -> Ranked:
        """The best places in the index for these rows of the batch, other than their own."""
        if not len(rows):
            return Ranked(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        index, user_rows = self.index, batch.user_rows[rows]
        scores = index.measured(self.features.population.recent.units(take_rows(batch.recent, rows)))
        places = index.user_rows.searchsorted(user_rows)
        indexed = index.user_rows.searchsorted(user_rows, "right") > places
        selves = from_rows(starts_of(indexed), places[indexed], np.ones(indexed.sum()), len(index))
        return Ranked.from_dense(self._centred(scores, _MEASURED), k, selves)

    def _best_predicted(self, targets: Targets, k: int) -> list[Ranked]:
        """The best places in the index for each target, in one or more parts."""
        index, approximate, rows = self.index, self.approximate_index, np.arange(len(targets.values))
        if approximate is None or 2 * approximate.candidate_count(k) > len(index):
            parts = (index.predicted(self.model, targets.take(rows[one])) for one in self._blocks(len(rows)))
            return [Ranked.from_dense(self._centred(scores, _PREDICTED), k) for scores in parts]

        def score(cells: Sparse) -> Float32:
            return self._centred(index.predicted_at(self.model, targets, cells), _PREDICTED, cells.indices)

        cells = approximate.find(targets, score, k)
        return [Ranked.from_sparse(with_values(cells, score(cells)), k)]

    def _centred(self, scores: Float32, kind: int, places: Array | slice = slice(None)) -> Float32:
        return scores if self.mean_scores is None else scores - self.mean_scores[kind, places]

    def _blocks(self, count: int) -> list[slice]:
        return spans(count, max(SETTINGS.scores_at_once // max(len(self.index), 1), 1))


def interests(search: NeighbourSearch, batch: UserMatrices, k: int, shrinkage: Float32) -> Ranked:
    """The k heaviest tags of each unit profile: an active user's own, and otherwise their neighbours'."""
    index, profiles = search.index, search.index.halves["recent"]
    neighbours = search.eligible_neighbours(batch, SETTINGS.interest_neighbours, shrinkage)
    neighbours = filter_cells(neighbours, ~batch.active[cell_rows(neighbours)])
    places = index.user_rows.searchsorted(neighbours.indices)
    weights = from_rows(neighbours.indptr, places, neighbours.data, len(index))
    predicted = canonical(weights @ profiles)
    holders = values_at(canonical(binarize(weights) @ binarize(profiles)), predicted)
    predicted = l2_normalize(filter_cells(predicted, holders >= SETTINGS.fewest_holders))
    found = canonical(search.features.population.recent.units(batch.recent) + predicted)
    return Ranked.from_sparse(filter_cells(found, found.data > 0), k)


def _as_cells(columns: Int32, width: int) -> Sparse:
    """A matrix with 1 at the columns in each row of `columns`."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return from_rows(starts, columns.ravel(), np.ones(columns.size, np.float32), width)
