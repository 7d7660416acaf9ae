"""Neighbour search: each user's most similar active users."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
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
    stacked,
    starts_of,
    take_rows,
    transposed,
)
from likeminded.core.errors import require
from likeminded.core.kernels import LANES, csr
from likeminded.core.kernels.cosines import Viewers
from likeminded.core.kernels.trees import Side, Terms, add_tastes, score_all, score_listed
from likeminded.core.products import paired_dots, values_at
from likeminded.core.ranking import Ranked
from likeminded.core.threads import spans, spread
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.embeddings import lone_sources
from likeminded.similarity.features import OVERLAPS, PairFeatures, Targets
from likeminded.similarity.graph import without_user
from likeminded.similarity.guess import ScoreGuess
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.measured import ProfileClusters, most_similar, viewers_of


@dataclass(frozen=True)
class SearchSettings:
    most_exact: int = 4000
    """Up to this many active users, predicting for all of them takes about a millisecond a target."""

    scores_at_once: int = 4_000_000
    """The most that one thread holds at a time, unless a single target has more."""

    anchors: int = 96
    """The targets whose scores against everyone an approximate index is fitted to."""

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

    def places(self, user_rows: Int32) -> Int32:
        """Each user's place in the index, or `NOBODY`."""
        places = self.user_rows.searchsorted(user_rows)
        is_indexed = self.user_rows.searchsorted(user_rows, "right") > places
        return np.where(is_indexed, places, NOBODY).astype(np.int32)

    def predicted(self, model: HybridScorer, targets: Targets) -> Float32:
        """(targets, users) predicted similarities."""
        own, others = self._sides(model, targets)
        terms, postings = self._terms(targets), csr(self._postings)
        scores = score_all(model.pair, own, terms, targets.vectors, others, postings, self.vectors)
        return np.clip(scores, 0, 1, out=scores)

    def predicted_at(self, model: HybridScorer, targets: Targets, cells: Sparse) -> Float32:
        """As `predicted`, to the bit, for the stored cells of a (targets, users) matrix alone.

        An overlap that the targets lack counts as 0.
        """
        sides, rows = self._sides(model, targets), cell_rows(cells)
        require(cells.shape == (len(targets.values), len(self)), "active users")
        pair = np.zeros((len(model.pair.slopes), cells.nnz), np.float32)
        for values, name, is_read in zip(pair, model.features.overlaps, _is_read(model), strict=False):
            if is_read and name in targets.halves and (half := targets.halves[name]).nnz:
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
        return stacked([transposed(half) for half in self.halves.values()])

    @cached_property
    def viewers(self) -> Viewers:
        return viewers_of(self.halves["recent"])


@dataclass(frozen=True)
class ApproximateIndex:
    """Where to look for neighbours, so that a search costs much the same for any number of users."""

    predicted: ScoreGuess
    measured: ProfileClusters | None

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
        overlaps = compress(anchors.halves, _is_read(model))
        halves = {name: index.halves[OVERLAPS[name].half] for name in overlaps}
        guess = ScoreGuess.fit(anchors, scores, partial(index.predicted_at, model), index.vectors, halves)
        return cls(guess, ProfileClusters.build(index.halves["recent"], index.vectors))

    def check(self) -> None:
        require(self.measured is None or len(self.measured.order) == len(self.predicted), "active users")


@dataclass(frozen=True)
class NeighbourSearch:
    """Finds neighbours by measured similarity where the target is active too, and otherwise by predicted.

    Without an approximate index, it scores everyone. With one, it scores likely candidates in the same way.
    """

    model: HybridScorer
    features: PairFeatures
    index: SearchIndex
    approximate_index: ApproximateIndex | None = None

    def __post_init__(self) -> None:
        approximate = self.approximate_index
        require(approximate is None or len(approximate.predicted) == len(self.index), "active users")

    def neighbours(self, batch: UserMatrices, k: int) -> Ranked:
        """Each user's k most similar users."""
        active, inactive = batch.active.nonzero()[0], (~batch.active).nonzero()[0]
        if not len(inactive):
            ranked = self._best_measured(batch.recent, batch.user_rows, k)
        elif not len(active):
            ranked = self._best_predicted(batch, k)
        else:
            measured = self._best_measured(take_rows(batch.recent, active), batch.user_rows[active], k)
            ranked = Ranked.joined([measured, self._best_predicted(batch.take(inactive), k)])
            ranked = ranked.take(np.argsort(np.concatenate([active, inactive])))
        return Ranked(ranked.starts, self.index.user_rows[ranked.rows], ranked.scores)

    def eligible_neighbours(self, batch: UserMatrices, k: int, shrinkage: Float32) -> Sparse:
        """(batch, all users): the similarities of those of the k most similar whose history may be used.

        That of a lone contact may not (see `lone_sources`). Nor may that of someone with nothing in common,
        who is a neighbour only by the order of the ids.
        """
        found = self.neighbours(batch, k).as_matrix(len(shrinkage))
        return without_user(filter_cells(found, found.data > 0), lone_sources(batch.contacts, shrinkage))

    def predicted(self, batch: UserMatrices) -> Float32:
        """(batch, users in the index) predicted similarities."""
        return self.index.predicted(self.model, self.features.targets(batch))

    def _best_measured(self, recent: Sparse, user_rows: Int32, k: int) -> Ranked:
        """The best places in the index for active users, other than their own."""
        population, selves = self.features.population, self.index.places(user_rows)
        units = population.recent.units(recent)
        clusters = self.approximate_index.measured if self.approximate_index else None
        if clusters and clusters.saves_work(k):
            return clusters.most_similar(units, population.required_embeddings.embed(units), selves, k)
        return most_similar(units, selves, self.index.viewers, k)

    def _best_predicted(self, batch: UserMatrices, k: int) -> Ranked:
        """The best places in the index for users who are not active."""
        index, approximate = self.index, self.approximate_index
        guess = approximate.predicted if approximate and approximate.predicted.saves_work(k) else None

        def best(targets: Targets) -> Ranked:
            if guess is None:
                return Ranked.from_dense(index.predicted(self.model, targets), k)
            cells = guess.candidates(targets, partial(index.predicted_at, self.model), k)
            return Ranked.from_cells(cells, index.predicted_at(self.model, targets, cells), k)

        targets, rows = self.features.targets(batch), np.arange(len(batch))
        scores_each = max(len(index) if guess is None else min(guess.reads(k), len(index)), 1)
        blocks = spans(len(rows), max(SETTINGS.scores_at_once // scores_each, 1))
        return Ranked.joined([best(targets.take(rows[block])) for block in blocks])


def interests(
    search: NeighbourSearch, batch: UserMatrices, k: int, shrinkage: Float32, barred: Bool | None = None
) -> Ranked:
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
    is_listed = (found.data > 0) & (True if barred is None else ~barred[found.indices])
    return Ranked.from_sparse(filter_cells(found, is_listed), k)


def _is_read(model: HybridScorer) -> Bool:
    """Which pair features can change a score. One that no tree splits on has one bin, and one for missing."""
    return np.asarray((np.diff(model.pair.bins.starts) > 2) | (model.pair.slopes != 0))
