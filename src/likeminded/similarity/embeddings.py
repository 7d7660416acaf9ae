"""User embeddings, the neighbourhood that they are averaged over, and a regression that predicts them.

A user with history has an embedding: their profile in a space of few dimensions. For any user, the mean
embedding of their friends or groups, and the one that a ridge regression predicts, can stand in for it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float32,
    Int32,
    Sparse,
    cell_rows,
    column_sizes,
    filter_cells,
    l1_normalize,
    row_sizes,
    row_sums,
    scaled_columns,
    scaled_rows,
    take_rows,
    without_noise,
)
from likeminded.core.compact import CompactVectors
from likeminded.core.kernels import LANES
from likeminded.core.products import chained_matmul, matmul, transposed_matmul, truncated_svd
from likeminded.data.changes import Earlier
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.graph import SocialGraph, without_user
from likeminded.similarity.profiles import Profiler
from likeminded.similarity.ridge_solver import Design

Blocks: TypeAlias = Mapping[str, Sparse]
"""What some users belong to: see `SocialGraph.blocks`."""

Penalties: TypeAlias = Mapping[str, float]
"""The ridge's penalty for each block."""


@dataclass(frozen=True)
class UserEmbeddingSettings:
    dimensions: int = 48
    many_users: int = 50_000
    """With more, the ridge predicts only the first `LANES` dimensions, which hold 95% of what it can."""

    half_shrinkage: int = 10
    """The length of history whose shrinkage factor is a half."""

    lone_share: float = 2 / 3
    """A neighbour with more than this share of the neighbours' history is a lone source."""

    least_members: int = 2
    """A group or segment needs this sum of shrinkage factors. That takes three members, none with half."""

    prior_members: int = 10
    """A group or segment is drawn towards the mean as if it had this many average members too."""

    penalties: tuple[float, ...] = (3000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
    most_to_carry: int = 100_000
    """When a ridge is carried over, its few other weights are fitted on so many users."""

    tuning_folds: int = 3
    enough_held_out: int = 2000
    """With this many users for each tuning fold, one fold is enough."""

    most_tuning_visits: int = 10_000_000
    """Penalties are tried on fewer columns, down to two, to keep columns times cells and users below this."""


SETTINGS = UserEmbeddingSettings()
_ROUNDING = 1e-6
_VOCABULARIES = {"network": "users", "groups": "group_ids"}
"""What the columns of a block stand for. Segments have no lasting ids."""


def shrinkage_of(viewed: Sparse) -> Float32:
    """Each user's shrinkage factor: 0 without history, and towards 1 as it grows long enough to rely on."""
    lengths = row_sizes(viewed).astype(np.float32)
    return lengths / (lengths + SETTINGS.half_shrinkage)


def lone_sources(neighbours: Sparse, shrinkage: Float32) -> Int32:
    """For each row of (users, all users), the neighbour who has most of the row's history, or `NOBODY`.

    The mean of such a row would show the taste of one person, whom the user can name.
    """
    weights = shrinkage[neighbours.indices]
    is_lone = weights > SETTINGS.lone_share * row_sums(neighbours, weights).repeat(row_sizes(neighbours))
    lone = np.full(neighbours.shape[0], NOBODY, np.int32)
    lone[cell_rows(neighbours)[is_lone]] = neighbours.indices[is_lone]
    return lone


@dataclass(frozen=True)
class Ridge:
    """Ridge regression from `SocialGraph.blocks` onto vectors, at a cost in proportion to the data.

        vector ≈ intercept + network · N · W_network + groups · W_groups + segments · W_segments

    Each block has its own penalty, relative to the mean squared length of its rows.
    """

    intercept: Float32
    weights: dict[str, Float32]  # By block. The network's are already multiplied by N.

    @classmethod
    def fit(
        cls, blocks: Blocks, steps: Sparse | None, vectors: Float32, weights: Float32, penalties: Penalties
    ) -> Self:
        """Fit to `vectors` with a weight for each user, from the blocks that have a penalty. `steps` is N."""
        design = Design.build({name: blocks[name] for name in penalties}, steps, weights)
        return cls(*design.solve(vectors, penalties))

    @classmethod
    def carry_over(
        cls,
        earlier: Earlier["Ridge"],
        blocks: Blocks,
        vectors: Float32,
        weights: Float32,
        penalties: Penalties,
    ) -> Self:
        """Keep the weights of users and groups, and fit only the intercept and the segments again."""
        kept, changes = {}, earlier.changes
        for name, kind in _VOCABULARIES.items():
            if name in earlier.state.weights:
                stays = column_sizes(blocks[name]) > 0  # As in a fit, what a block leaves out has no weight.
                kept[name] = np.where(stays[:, None], changes.carried(earlier.state.weights[name], kind), 0)
        if len(vectors) > SETTINGS.most_to_carry:
            rows = np.linspace(0, len(vectors) - 1, SETTINGS.most_to_carry).astype(np.int32)
            blocks, vectors, weights = (
                {n: take_rows(b, rows) for n, b in blocks.items()},
                vectors[rows],
                weights[rows],
            )
        rest = vectors - cls(np.zeros_like(earlier.state.intercept), kept).predict(blocks)
        others = {name: penalty for name, penalty in penalties.items() if name not in _VOCABULARIES}
        fitted = cls.fit(blocks, None, rest, weights, others)
        return cls(fitted.intercept, kept | fitted.weights)

    def predict(self, blocks: Blocks) -> Float32:
        vectors = np.tile(self.intercept, (next(iter(blocks.values())).shape[0], 1))
        for name, weights in self.weights.items():
            vectors += matmul(blocks[name], weights)
        return vectors


def choose_penalties(
    blocks: Blocks, steps: Sparse | None, vectors: Float32, user_weights: Float32
) -> dict[str, float]:
    """The ridge's penalty for each block alone, weakened for as long as that helps held-out users.

    All penalties are tried in one solve, each on its own copy of some columns. On large data those are a few
    sums of the leading columns, with random signs, whose errors are expected to add up to the same.
    """
    rng, penalties = np.random.default_rng(0), np.array(SETTINGS.penalties, np.float32)
    vectors, count = vectors[:, :LANES], SETTINGS.tuning_folds
    folds, width = rng.integers(count + 2, size=len(user_weights)), vectors.shape[1]
    signs = np.diag(rng.choice(np.array([-1, 1], np.float32), width))
    if np.count_nonzero(user_weights) > SETTINGS.enough_held_out * count:
        count = 1

    def held_out_errors(name: str, fold: int) -> Array:
        affordable = SETTINGS.most_tuning_visits // (count * (blocks[name].nnz + len(vectors)))
        size = min(max(affordable - affordable % 2, 2), width)
        sums = vectors @ (signs @ np.eye(size, dtype=np.float32)[np.arange(width) % size])
        copies, held_out = np.tile(sums, len(penalties)), np.flatnonzero(folds == fold)
        design = Design.build({name: blocks[name]}, steps, user_weights * (folds != fold))
        ridge = Ridge(*design.solve(copies, {name: penalties.repeat(size)}))
        errors = ridge.predict({name: blocks[name][held_out]}) - copies[held_out]
        return np.asarray((user_weights[held_out].astype(float) @ errors**2).reshape(-1, size).sum(axis=1))

    def choose(name: str) -> float:
        errors = np.sum([held_out_errors(name, fold) for fold in range(count)], axis=0)
        helps = errors[1:] < errors[:-1] * (1 - _ROUNDING)
        return SETTINGS.penalties[int(np.argmin([*helps, False]))]

    return {name: choose(name) for name, block in blocks.items() if block.nnz}


@dataclass(frozen=True)
class EmbeddingPredictor:
    """Predicts a user's embedding from their links, groups and attributes, with no history of their own."""

    mean: Float32  # The mean user's embedding. A centred embedding is one minus this.
    block_means: dict[str, Float32]  # The centred embedding of each group, and of each segment.
    ridge: Ridge
    penalties: dict[str, float]

    @classmethod
    def fit(
        cls,
        vectors: Float32,
        all_users: UserMatrices,
        graph: SocialGraph,
        penalties: Penalties | None,
        dimensions: int | None = None,
        earlier: Earlier[Ridge] | None = None,
    ) -> Self:
        """Fit to all users' embeddings.

        Args:
            penalties: Of the ridge. By default they are chosen here.
            dimensions: How many of the leading ones the ridge predicts. By default, all.
            earlier: A ridge in the same space, to carry over.
        """
        shrinkage, blocks = shrinkage_of(all_users.history), graph.blocks(all_users)
        mean, block_means = shrinkage @ vectors / max(shrinkage.sum(), np.float32(1e-9)), {}
        for name, members in ("groups", all_users.groups), ("segments", blocks["segments"]):
            sizes = (members.T @ shrinkage)[:, None]
            large_enough = sizes >= SETTINGS.least_members
            sums = transposed_matmul(scaled_rows(members, shrinkage), vectors)
            block_means[name] = (sums - sizes * mean) / (sizes + SETTINGS.prior_members) * large_enough
            blocks[name] = filter_cells(blocks[name], large_enough[blocks[name].indices, 0])
        if penalties is None:
            penalties = choose_penalties(blocks, graph.steps, vectors, shrinkage)
        if earlier is None:
            ridge = Ridge.fit(blocks, graph.steps, vectors[:, :dimensions], shrinkage, penalties)
        else:
            ridge = Ridge.carry_over(earlier, blocks, vectors[:, :dimensions], shrinkage, penalties)
        return cls(mean, block_means, ridge, dict(penalties))

    def predict(self, blocks: Blocks) -> Float32:
        """(users, dimensions): the centred embedding that all the blocks predict together."""
        leading = self.ridge.predict(blocks)
        count, centred = leading.shape[1], np.zeros((len(leading), len(self.mean)), np.float32)
        centred[:, :count] = without_noise(leading - self.mean[:count])
        return centred

    def block_mean(self, blocks: Blocks, name: str) -> Float32:
        """(users, dimensions): the mean centred embedding of each user's "groups" or "segments"."""
        return without_noise(matmul(l1_normalize(blocks[name]), self.block_means[name]))


@dataclass(frozen=True)
class ProfileEmbeddings:
    """A truncated SVD of all users' unit profiles, in which a dot product is nearly their cosine."""

    directions: Float32  # (tags, dimensions)
    centred: CompactVectors  # Each user's centred embedding, over all of their history.
    shrinkage: Float32  # (all users,) See `shrinkage_of`.
    graph: SocialGraph
    predictor: EmbeddingPredictor

    @classmethod
    def fit(
        cls,
        graph: SocialGraph,
        all_users: UserMatrices,
        profiler: Profiler,
        penalties: Penalties | None,
        earlier: Earlier["ProfileEmbeddings"] | None = None,
    ) -> Self:
        """Embed all users and fit the predictor. Without `penalties` for its ridge, they are chosen.

        The directions and the ridge's weights of `earlier` are carried over, and all else is counted again.
        """
        units = profiler.unit_factors(all_users.history)
        if earlier is None:
            (directions, _), ridge = truncated_svd(units, SETTINGS.dimensions), None
            predicted = LANES if len(all_users) > SETTINGS.many_users else SETTINGS.dimensions
        else:
            state, changes = earlier
            directions = changes.carried(state.directions, "items" if profiler.item_tags is None else "tags")
            ridge, predicted = Earlier(state.predictor.ridge, changes), len(state.predictor.ridge.intercept)
        vectors = chained_matmul(units, directions)
        del units
        predictor = EmbeddingPredictor.fit(vectors, all_users, graph, penalties, predicted, ridge)
        vectors -= predictor.mean
        centred = CompactVectors.encode(vectors)
        return cls(directions, centred, shrinkage_of(all_users.history), graph, predictor)

    def embed(self, units: Sparse) -> Float32:
        """(users, dimensions) from (users, tags) unit profiles."""
        return matmul(units, self.directions)

    def typicality(self, vectors: Float32) -> Float32:
        """Each embedding's similarity to the mean user."""
        return without_noise((vectors * self.predictor.mean).sum(axis=1))

    def with_history(self, neighbours: Sparse) -> Sparse:
        """Only the neighbours who have history, each weighted by their shrinkage factor."""
        informative = filter_cells(neighbours, self.shrinkage[neighbours.indices] > 0)
        return scaled_columns(informative, self.shrinkage)


@dataclass(frozen=True)
class Neighbourhood:
    """Some targets' neighbours, groups, segments and older history. Their recent events are no part of it.

    A lone contact is a bridge to others, and their own history is no part of it either.
    """

    embeddings: ProfileEmbeddings
    neighbours: dict[str, Sparse]  # See `SocialGraph.neighbours`.
    blocks: dict[str, Sparse]  # See `SocialGraph.blocks`.
    lone: Int32  # Each target's lone contact: see `lone_sources`.
    predicted: Float32  # The centred embedding that the blocks predict.
    earlier: Float32  # The centred embedding of the history before the window, or 0 without any.
    history_lengths: Int32  # Of that history.

    @classmethod
    def find(cls, embeddings: ProfileEmbeddings, profiler: Profiler, batch: UserMatrices) -> Self:
        graph, predictor = embeddings.graph, embeddings.predictor
        blocks, lone = graph.blocks(batch), lone_sources(batch.contacts, embeddings.shrinkage)
        network, lengths = blocks["network"], row_sizes(batch.older)
        neighbours = graph.neighbours(batch, network)
        blocks["network"] = filter_cells(network, lone[cell_rows(network)] == NOBODY)
        earlier = embeddings.embed(profiler.units(batch.older)) - predictor.mean
        return cls(
            embeddings=embeddings,
            neighbours={kind: without_user(some, lone) for kind, some in neighbours.items()},
            blocks=blocks,
            lone=lone,
            predicted=predictor.predict(blocks),
            earlier=without_noise((lengths[:, None] > 0) * earlier),
            history_lengths=lengths,
        )

    def neighbour_mean(self, kind: str) -> Float32:
        """The weighted mean centred embedding of the neighbours of a kind, and of one more who is average."""
        embeddings, neighbours = self.embeddings, self.neighbours[kind]
        lone = lone_sources(neighbours, embeddings.shrinkage)
        weights = embeddings.with_history(without_user(neighbours, lone))
        counts = row_sizes(weights)
        shares = scaled_rows(l1_normalize(weights), counts / (counts + 1))
        return without_noise(embeddings.centred.sums(shares))

    def block_mean(self, name: str) -> Float32:
        """The mean centred embedding of the target's "groups" or "segments"."""
        return self.embeddings.predictor.block_mean(self.blocks, name)

    def count_with_history(self, kind: str) -> Int32:
        """How many neighbours of a kind have history."""
        return row_sizes(self.embeddings.with_history(self.neighbours[kind]))
