"""Neighbour search: each user's most similar active users."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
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
    row_sums,
    starts_of,
    take_rows,
    union,
    with_values,
    within,
)
from likeminded.core.errors import require
from likeminded.core.kernels import LANES, csr
from likeminded.core.kernels.cosines import Viewers
from likeminded.core.kernels.trees import Side, Terms, add_tastes, dot_all, score_all, score_listed
from likeminded.core.products import all_dots, largest_products, paired_dots, values_at
from likeminded.core.ranking import Ranked, largest
from likeminded.core.threads import spans, spread
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.clusters import Clusters
from likeminded.similarity.embeddings import Neighbourhood, lone_sources
from likeminded.similarity.features import OVERLAPS, PairFeatures, Targets
from likeminded.similarity.graph import without_user
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.measured import most_similar, viewers_of

_PREDICTED, _MEASURED = 0, 1


@dataclass(frozen=True)
class SearchSettings:
    most_exact: int = 4000
    """Up to this many active users, predicting for all of them takes about a millisecond a target."""

    scores_at_once: int = 2_000_000
    """The most that one thread holds at a time, unless a single target has more."""

    # Of the `ApproximateIndex`.
    anchors: int = 96
    users_for_weights: int = 1000
    residual_dimensions: int = 31
    probes: int = 128
    candidates: int = 240
    candidates_per_neighbour: int = 16
    reads_per_candidate: int = 40
    """How many users' coordinates are read, in the best clusters, for each candidate that they offer."""

    candidates_per_overlap: int = 32
    most_keys: int = 32
    """Of a target's friends, groups or past tags, the heaviest are looked up."""

    most_per_key: int = 200
    least_gain: float = 0.004
    """An overlap is looked up if it alone finds this share of the neighbours of the anchors who have it."""

    fewest_anchors: int = 20
    """Or if fewer have it."""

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

    def best_measured(self, units: Sparse, user_rows: Int32, k: int) -> Ranked:
        """The places of the k largest cosines with each target's recent profile, other than their own."""
        places = self.user_rows.searchsorted(user_rows)
        is_indexed = self.user_rows.searchsorted(user_rows, "right") > places
        return most_similar(units, np.where(is_indexed, places, NOBODY).astype(np.int32), self._by_key, k)

    def predicted(self, model: HybridScorer, targets: Targets) -> Float32:
        """(targets, users) predicted similarities."""
        own, others = self._sides(model, targets)
        terms, postings = self._terms(targets), csr(self._postings)
        scores = score_all(model.pair, own, terms, targets.vectors, others, postings, self.vectors)
        return np.clip(scores, 0, 1, out=scores)

    def predicted_at(self, model: HybridScorer, targets: Targets, cells: Sparse) -> Float32:
        """As `predicted`, to the bit, for the stored cells of a (targets, users) matrix alone."""
        sides, rows = self._sides(model, targets), cell_rows(cells)
        require(cells.shape == (len(targets.values), len(self)), "active users")
        pair = np.zeros((len(model.pair.slopes), cells.nnz), np.float32)
        for values, (name, half), is_read in zip(pair, targets.halves.items(), _is_read(model), strict=False):
            if is_read and half.nnz:
                values[:] = paired_dots(half, self.halves[OVERLAPS[name].half], rows, cells.indices)
        add_tastes(targets.vectors, self.vectors, cells.indptr, cells.indices, pair)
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
        require(targets.vectors.shape[1] <= min(LANES, len(model.pair.slopes)), "vectors")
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
    def _by_key(self) -> Viewers:
        return viewers_of(self.halves["recent"])


@dataclass(frozen=True)
class ApproximateIndex:
    """A cheap guess at whom the pair model will score highest, so that only those need to be scored.

    The guess is a dot product, fitted to the scores of some anchor targets against everyone:

        score ≈ (Σ weight · target's taste) · user's embedding + user's mean + target's place · user's place

    Places stand in for tastes in a model that has none. The users' come from an SVD of the anchors' scores,
    and a target's by least squares from their scores against some probe users (a CUR decomposition).
    Rare ties leave no trace in any of this, so they are looked up in postings.
    """

    clusters: Clusters  # Of each user's embedding, mean and place, end to end.
    taste_weights: Float32  # (tastes,)
    probes: Int32  # Places in the search index, sorted.
    projection: Float32  # (probes, dimensions) From a target's scores of the probes to their place.
    centre: Float32  # (probes,) What is taken off those scores first.
    candidates: int  # It offers about this many,
    per_neighbour: int  # or this many for each neighbour that is asked for.
    postings: dict[str, Sparse] = field(default_factory=dict)
    """By overlap, (keys, users): for each friend, group or past tag, the few users who have most of it."""

    @classmethod
    def build(cls, search: "NeighbourSearch", all_users: UserMatrices) -> Self | None:
        """Index all of a search's users. None where scoring everyone is quick enough."""
        index, model = search.index, search.model
        if len(index) <= SETTINGS.most_exact:
            return None
        shuffled = np.random.default_rng(0).permutation(len(all_users))
        # Those whose similarity is predicted come first.
        rows = shuffled[np.argsort(all_users.active[shuffled], kind="stable")[: SETTINGS.anchors]]
        anchors, places = search.features.targets(all_users.take(np.sort(rows))), np.arange(len(rows))
        jobs = spans(len(rows), SETTINGS.anchors // 4)
        scores = np.vstack(spread(lambda span: index.predicted(model, anchors.take(places[span])), jobs))
        counts = SETTINGS.candidates, SETTINGS.candidates_per_neighbour
        if anchors.vectors.shape[1]:
            guess = cls.from_tastes(scores, anchors.vectors, index.vectors, *counts)
        else:
            guess = cls.fit(scores, SETTINGS.probes, *counts)
        return replace(guess, postings=guess._useful_postings(search, anchors, scores))

    @classmethod
    def from_tastes(
        cls, scores: Float32, tastes: Float32, vectors: Float32, candidates: int, per_neighbour: int
    ) -> Self:
        """An index with no postings, from (anchors, users) scores and the embeddings of both sides."""
        sample = np.random.default_rng(0).permutation(len(vectors))[: SETTINGS.users_for_weights]
        vectors = vectors - vectors.mean(axis=0)
        # Only what differs both by anchor and by user is left to the tastes.
        design = ((tastes - tastes.mean(axis=0)) @ vectors[sample].T).swapaxes(1, 2)
        wanted = scores[:, sample] - scores.mean(axis=1, keepdims=True)
        weights = np.linalg.lstsq(design.reshape(wanted.size, -1), wanted.ravel(), rcond=1e-3)[0]
        mixed = weights @ tastes
        means = scores.mean(axis=0) - scores.mean() - vectors @ mixed.mean(axis=0)
        clusters = _clustered(np.column_stack([vectors, means]), mixed)
        no_probes = np.empty(0, np.int32), np.empty((0, 0), np.float32), np.empty(0, np.float32)
        return cls(clusters, weights, *no_probes, candidates, per_neighbour)

    @classmethod
    def fit(cls, scores: Float32, probe_count: int, candidates: int, per_neighbour: int) -> Self:
        """An index with no postings, from (anchors, users) scores alone."""
        count, means = scores.shape[1], scores.mean(axis=0)
        rest = scores - means
        rest -= rest.mean(axis=1, keepdims=True)
        squares, rotation = np.linalg.eigh((rest @ rest.T).astype(np.float64))
        leading = np.flatnonzero(squares > max(1e-6 * squares.max(initial=0), 1e-12))
        leading = leading[-SETTINGS.residual_dimensions :]
        places = rest.T @ (rotation[:, leading] * np.sqrt(count / squares[leading])).astype(np.float32)
        probes = np.sort(np.random.default_rng(0).permutation(count)[:probe_count]).astype(np.int32)
        known = places[probes] - places[probes].mean(axis=0, dtype=np.float64)
        projection = np.linalg.solve(known.T @ known + np.eye(len(leading)), known.T).T.astype(
            np.float32, "C"
        )
        clusters = _clustered(np.column_stack([places, means - means.mean()]), rest[:, probes] @ projection)
        no_tastes = np.empty(0, np.float32)
        return cls(clusters, no_tastes, probes, projection, means[probes], candidates, per_neighbour)

    def candidate_count(self, k: int) -> int:
        return max(self.candidates, self.per_neighbour * k)

    def find(self, targets: Targets, score: Callable[[Sparse], Float32], k: int) -> Sparse:
        """(targets, users): the cells worth scoring. `score` scores any cells as the anchors were scored."""
        rows, count = len(targets.values), self.candidate_count(k)
        require(targets.vectors.shape[1] == len(self.taste_weights) or len(self.probes), "features")
        if len(self.probes):
            probed = score(_as_cells(np.tile(self.probes, (rows, 1)), self.clusters.count))
            queries = all_dots(probed.reshape(rows, len(self.probes)) - self.centre, self.projection)
        else:
            queries = sum(weight * targets.vectors[:, at] for at, weight in enumerate(self.taste_weights))
        cells = self.clusters.best(_with_ones(queries), count, SETTINGS.reads_per_candidate * count)
        halves = (
            (half, self.postings[name]) for name, half in targets.halves.items() if name in self.postings
        )
        return union([cells, *(_tied(half, postings) for half, postings in halves if half.nnz)])

    def _useful_postings(
        self, search: "NeighbourSearch", anchors: Targets, scores: Float32
    ) -> dict[str, Sparse]:
        """The postings of the overlaps that find neighbours of the anchors whom the guess misses."""
        k, useful = self.candidates // self.per_neighbour, {}
        floors = np.partition(scores, -k, axis=1)[:, -k]

        def share_found(cells: Sparse) -> Float64:
            is_best = scores[cell_rows(cells), cells.indices] >= floors[cell_rows(cells)]
            return np.minimum(row_sums(cells, is_best) / k, 1)

        guessed = self.find(anchors, lambda cells: scores[cell_rows(cells), cells.indices], k)
        for (name, half), is_read in zip(anchors.halves.items(), _is_read(search.model), strict=False):
            if is_read:
                postings = largest(
                    canonical(search.index.halves[OVERLAPS[name].half].T), SETTINGS.most_per_key
                )
                gains = share_found(union([guessed, _tied(half, postings)])) - share_found(guessed)
                gains = gains[row_sizes(half) > 0]
                if len(gains) < SETTINGS.fewest_anchors or gains.mean() >= SETTINGS.least_gain:
                    useful[name] = postings
        return useful

    def check(self) -> None:
        width = self.clusters.count
        require(within(self.probes, width) and len(self.probes) + len(self.taste_weights), "active users")
        require(len(self.projection) == len(self.centre) == len(self.probes), "active users")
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
        parts = [self._best_measured(batch, active, k)]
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
        units = self.features.population.recent.units(take_rows(batch.recent, rows))
        if self.mean_scores is None:
            return index.best_measured(units, user_rows, k)
        scores = index.measured(units)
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

        require(approximate.clusters.count == len(index), "active users")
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


def _is_read(model: HybridScorer) -> Bool:
    """Which pair features can change a score. One that no tree splits on has one bin, and one for missing."""
    return np.asarray((np.diff(model.pair.bins.starts) > 2) | (model.pair.slopes != 0))


def _tied(half: Sparse, postings: Sparse) -> Sparse:
    """(targets, users): those who share most of an overlap with each target."""
    return largest_products(largest(half, SETTINGS.most_keys), postings, SETTINGS.candidates_per_overlap)


def _with_ones(queries: Float32) -> Float32:
    """Queries with a last column that weighs the users' means."""
    return np.column_stack([queries, np.ones(len(queries), np.float32)])


def _clustered(vectors: Float32, queries: Float32) -> Clusters:
    """Clusters of users who score alike for queries like these."""
    queries = _with_ones(queries)
    squares, rotation = np.linalg.eigh((queries.T @ queries).astype(np.float64))
    return Clusters.build(vectors, (rotation * np.sqrt(np.abs(squares))).astype(np.float32))


def _as_cells(columns: Int32, width: int) -> Sparse:
    """A matrix with 1 at the columns in each row of `columns`."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return from_rows(starts, columns.ravel(), np.ones(columns.size, np.float32), width)
