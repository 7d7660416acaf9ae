"""A cheap guess at whom the pair model will score highest, so that only those need to be scored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Float32,
    Float64,
    Int32,
    Sparse,
    cell_rows,
    from_rows,
    ones,
    row_sizes,
    row_sums,
    transposed,
    union,
    within,
)
from likeminded.core.errors import require
from likeminded.core.products import all_dots, largest_products
from likeminded.core.ranking import largest
from likeminded.similarity.clusters import Clusters
from likeminded.similarity.features import Targets


@dataclass(frozen=True)
class GuessSettings:
    users_for_weights: int = 1000
    probes: int = 128
    probed_dimensions: int = 31

    usual_k: int = 15
    counts: tuple[int, ...] = (160, 240, 360, 540, 800)
    """The candidates for a list of that length: the fewest that hold `wanted_share` of the anchors' lists."""

    wanted_share: float = 0.975
    least_with_probes: int = 540
    """Places fit the anchors far better than they fit other targets."""

    growth: float = 0.6
    """For longer lists, candidates grow as this power of k."""

    reads_per_candidate: int = 40
    """How many users' vectors are read, in the best clusters, for each candidate."""

    candidates_per_tie: int = 8
    """For every so many candidates, each overlap offers one more."""

    most_keys: int = 32
    """Of a target's friends, groups or past tags, the heaviest are looked up."""

    most_per_key: int = 200
    least_gain: float = 0.004
    """An overlap is looked up if it adds this share of the lists of the anchors who have it,"""

    fewest_anchors: int = 20
    """or if fewer than this have it."""


SETTINGS = GuessSettings()


@dataclass(frozen=True)
class ScoreGuess:
    """A dot product that is fitted to the scores of some anchor targets against all active users:

        score ≈ (Σ weight · target's taste) · user's embedding + user's mean

    A model without tastes has places instead. The users' come from an SVD of the anchors' scores, and a
    target's by least squares from their scores against some probe users (a CUR decomposition).
    Rare ties leave no trace in either, so they are looked up in postings.
    """

    clusters: Clusters  # Of each user's embedding or place, and then their mean.
    taste_weights: Float32  # (tastes,)
    probes: Int32  # Places in the search index, sorted. There are none with tastes.
    projection: Float32  # (probes, dimensions) From a target's scores of the probes to their place,
    probe_means: Float32  # once these are taken off.
    count: int  # Of candidates, for a list of the usual length.
    postings: dict[str, Sparse] = field(default_factory=dict)
    """By overlap, (keys, users): for each friend, group or past tag, the few users who have most of it."""

    @classmethod
    def fit(cls, anchors: Targets, scores: Float32, vectors: Float32, halves: Mapping[str, Sparse]) -> Self:
        """Fit to (anchors, users) scores, given the users' embeddings and their half of each overlap."""
        has_tastes, k = anchors.vectors.shape[1] > 0, SETTINGS.usual_k
        guess = cls._from_tastes(scores, anchors.vectors, vectors) if has_tastes else cls._from_scores(scores)
        floors = np.array([np.partition(row, -k)[-k] for row in scores])

        def score(cells: Sparse) -> Float32:
            return np.asarray(scores[cell_rows(cells), cells.indices])

        def shares_found(guess: Self) -> Float64:
            cells = guess.candidates(anchors, score, k)
            return np.minimum(row_sums(cells, score(cells) >= floors[cell_rows(cells)]) / k, 1)

        useful, without = {}, shares_found(guess)
        for name, half in halves.items():
            postings = {name: largest(transposed(half), SETTINGS.most_per_key)}
            gains = shares_found(replace(guess, postings=postings)) - without
            gains = gains[row_sizes(anchors.halves[name]) > 0]
            if len(gains) < SETTINGS.fewest_anchors or gains.mean() >= SETTINGS.least_gain:
                useful |= postings
        for count in SETTINGS.counts:
            guess = replace(guess, count=max(count, guess.count), postings=useful)
            if shares_found(guess).mean() >= SETTINGS.wanted_share:
                break
        return guess

    def __len__(self) -> int:
        return self.clusters.count

    def saves_work(self, k: int) -> bool:
        return 2 * self._count(k) <= len(self)

    def reads(self, k: int) -> int:
        return SETTINGS.reads_per_candidate * self._count(k)

    def candidates(self, targets: Targets, score: Callable[[Sparse], Float32], k: int) -> Sparse:
        """(targets, users): the cells worth scoring. `score` scores any cells as the anchors were scored."""
        require(targets.vectors.shape[1] == len(self.taste_weights), "features")
        shape, count = (len(targets.values), len(self.probes)), self._count(k)
        if len(self.probes):
            starts, columns = np.arange(shape[0] + 1) * shape[1], np.tile(self.probes, shape[0])
            probed = score(from_rows(starts, columns, ones(len(columns)), len(self))).reshape(shape)
            queries = all_dots(probed - self.probe_means, self.projection)
        else:
            queries = (targets.vectors * self.taste_weights[:, None]).sum(axis=1)
        found = [self.clusters.best(_with_ones(queries), count, self.reads(k))]
        for name, half in targets.halves.items():
            if name in self.postings and half.nnz:
                keys = largest(half, SETTINGS.most_keys)
                found.append(
                    largest_products(keys, self.postings[name], count // SETTINGS.candidates_per_tie)
                )
        return union(found) if len(found) > 1 else found[0]

    def check(self) -> None:
        require(within(self.probes, len(self)) and len(self.probes) + len(self.taste_weights), "active users")
        require(len(self.projection) == len(self.probe_means) == len(self.probes), "active users")
        require(all(users.shape[1] == len(self) for users in self.postings.values()), "active users")
        require(self.count >= SETTINGS.candidates_per_tie, "settings")

    def _count(self, k: int) -> int:
        return max(int(self.count * max(k / SETTINGS.usual_k, 1) ** SETTINGS.growth), 2 * k)

    @classmethod
    def _from_tastes(cls, scores: Float32, tastes: Float32, vectors: Float32) -> Self:
        sample = np.random.default_rng(0).permutation(len(vectors))[: SETTINGS.users_for_weights]
        vectors = vectors - vectors.mean(axis=0)
        # Only what differs both by anchor and by user is left to the tastes.
        design = ((tastes - tastes.mean(axis=0)) @ vectors[sample].T).swapaxes(1, 2)
        wanted = scores[:, sample] - scores.mean(axis=1, keepdims=True)
        weights = np.linalg.lstsq(design.reshape(wanted.size, -1), wanted.ravel(), rcond=1e-3)[0]
        queries = weights @ tastes
        clusters = _clustered(vectors, scores.mean(axis=0) - vectors @ queries.mean(axis=0), queries)
        no_probes = np.empty(0, np.int32), np.empty((0, 0), np.float32), np.empty(0, np.float32)
        return cls(clusters, weights, *no_probes, SETTINGS.counts[0])

    @classmethod
    def _from_scores(cls, scores: Float32) -> Self:
        count, means = scores.shape[1], scores.mean(axis=0)
        rest = scores - means
        rest -= rest.mean(axis=1, keepdims=True)
        squares, rotation = np.linalg.eigh((rest @ rest.T).astype(np.float64))
        leading = np.flatnonzero(squares > max(1e-6 * squares.max(), 1e-12))[-SETTINGS.probed_dimensions :]
        places = rest.T @ (rotation[:, leading] * np.sqrt(count / squares[leading])).astype(np.float32)
        probes = np.sort(np.random.default_rng(0).permutation(count)[: SETTINGS.probes]).astype(np.int32)
        known = places[probes] - places[probes].mean(axis=0, dtype=np.float64)
        solved = np.linalg.solve(known.T @ known + np.eye(len(leading)), known.T)
        projection, no_tastes = solved.T.astype(np.float32, "C"), np.empty(0, np.float32)
        clusters = _clustered(places, means, rest[:, probes] @ projection)
        return cls(clusters, no_tastes, probes, projection, means[probes], SETTINGS.least_with_probes)


def _with_ones(queries: Float32) -> Float32:
    """Queries with a last column that weighs the users' means."""
    return np.column_stack([queries, ones(len(queries))])


def _clustered(vectors: Float32, means: Float32, queries: Float32) -> Clusters:
    """Clusters of users who score alike for queries like these."""
    queries = _with_ones(queries)
    squares, rotation = np.linalg.eigh((queries.T @ queries).astype(np.float64))
    metric = (rotation * np.sqrt(np.abs(squares))).astype(np.float32)
    return Clusters.build(np.column_stack([vectors, means - means.mean()]), metric)
