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
    filter_cells,
    l1_normalize,
    row_sizes,
    row_sums,
    scaled_columns,
    scaled_rows,
    with_values,
    without_noise,
)
from likeminded.core.kernels import LANES
from likeminded.core.products import chained_matmul, matmul, transposed_matmul, truncated_svd
from likeminded.core.threads import aligned_zeros, spans, spread
from likeminded.data.evidence import Evidence
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.graph import SocialGraph, without_user
from likeminded.similarity.profiles import Profiler

Blocks: TypeAlias = Mapping[str, Sparse]
"""What some users belong to: see `SocialGraph.blocks`."""

Penalties: TypeAlias = Mapping[str, float]
"""The ridge's penalty for each block."""


@dataclass(frozen=True)
class UserEmbeddingSettings:
    dimensions: int = 48
    half_shrinkage: int = 10
    """The length of history whose shrinkage factor is a half."""

    lone_share: float = 2 / 3
    """A neighbour with more than this share of the neighbours' history is a lone source."""

    least_members: int = 2
    """A group or segment needs this sum of shrinkage factors. That takes three members, none with half."""

    prior_members: int = 10
    """A group or segment is drawn towards the mean as if it had this many average members too."""

    penalties: tuple[float, ...] = (3000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
    tuning_folds: int = 3
    enough_held_out: int = 2000
    """With this many users for each tuning fold, one fold is enough."""

    solver_steps: int = 15
    tolerance: float = 1e-3
    """The solver stops at this share of its first squared residual."""


SETTINGS = UserEmbeddingSettings()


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
        design = _Design.build({name: blocks[name] for name in penalties}, steps, weights)
        return cls(*design.solve(vectors, penalties))

    def predict(self, blocks: Blocks) -> Float32:
        vectors = np.tile(self.intercept, (next(iter(blocks.values())).shape[0], 1))
        for name, weights in self.weights.items():
            vectors += matmul(blocks[name], weights)
        return vectors


def choose_penalties(
    blocks: Blocks, steps: Sparse | None, vectors: Float32, user_weights: Float32
) -> dict[str, float]:
    """The ridge's penalty for each block alone, weakened for as long as that helps held-out users."""
    vectors, count = np.ascontiguousarray(vectors[:, :LANES]), SETTINGS.tuning_folds
    folds = np.random.default_rng(0).integers(count + 2, size=len(user_weights))
    if np.count_nonzero(user_weights) > SETTINGS.enough_held_out * count:
        count = 1

    def held_out_error(design: _Design, fold: int, penalties: dict[str, float]) -> float:
        errors = Ridge(*design.solve(vectors, penalties)).predict(blocks) - vectors
        return float(_inner(errors, errors, "i") @ (user_weights * (folds == fold)).astype(float))

    def choose(name: str) -> float:
        block = {name: blocks[name]}
        designs = [_Design.build(block, steps, user_weights * (folds != fold)) for fold in range(count)]
        least, chosen = np.inf, SETTINGS.penalties[0]
        for penalty in SETTINGS.penalties:
            error = sum(held_out_error(design, fold, {name: penalty}) for fold, design in enumerate(designs))
            if error >= least:
                break
            least, chosen = error, penalty
        return chosen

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
        cls, vectors: Float32, all_users: UserMatrices, graph: SocialGraph, penalties: Penalties | None
    ) -> Self:
        """Fit to all users' embeddings. Without `penalties` for the ridge, they are chosen here."""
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
        ridge = Ridge.fit(blocks, graph.steps, vectors, shrinkage, penalties)
        return cls(mean, block_means, ridge, dict(penalties))

    def predict(self, blocks: Blocks) -> Float32:
        """(users, dimensions): the centred embedding that all the blocks predict together."""
        return without_noise(self.ridge.predict(blocks) - self.mean)

    def block_mean(self, blocks: Blocks, name: str) -> Float32:
        """(users, dimensions): the mean centred embedding of each user's "groups" or "segments"."""
        return without_noise(matmul(l1_normalize(blocks[name]), self.block_means[name]))


@dataclass(frozen=True)
class ProfileEmbeddings:
    """A truncated SVD of all users' unit profiles, in which a dot product is nearly their cosine."""

    directions: Float32  # (tags, dimensions)
    centred: Float32  # (all users, dimensions) Each user's centred embedding, over all of their history.
    shrinkage: Float32  # (all users,) See `shrinkage_of`.
    graph: SocialGraph
    predictor: EmbeddingPredictor

    @classmethod
    def fit(
        cls, evidence: Evidence, all_users: UserMatrices, profiler: Profiler, penalties: Penalties | None
    ) -> Self:
        """Embed all users and fit the predictor. Without `penalties` for its ridge, they are chosen."""
        graph, units = SocialGraph.build(evidence, all_users), profiler.unit_factors(all_users.history)
        directions, _ = truncated_svd(units, SETTINGS.dimensions)
        vectors = chained_matmul(units, directions)
        predictor = EmbeddingPredictor.fit(vectors, all_users, graph, penalties)
        vectors -= predictor.mean
        return cls(directions, vectors, shrinkage_of(all_users.history), graph, predictor)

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
        return without_noise(matmul(shares, embeddings.centred))

    def block_mean(self, name: str) -> Float32:
        """The mean centred embedding of the target's "groups" or "segments"."""
        return self.embeddings.predictor.block_mean(self.blocks, name)

    def count_with_history(self, kind: str) -> Int32:
        """How many neighbours of a kind have history."""
        return row_sizes(self.embeddings.with_history(self.neighbours[kind]))


@dataclass(frozen=True)
class _Block:
    """One block of the ridge's design matrix: `rows`, times `steps` if there are any."""

    rows: Sparse
    steps: Sparse | None
    means: Float32  # Of the rows' columns, weighted by user.
    diagonal: Float32  # That of the normal equations without a penalty, or near it.
    unit: float  # The mean squared length of a row.

    @classmethod
    def build(cls, rows: Sparse, steps: Sparse | None, user_weights: Float32) -> Self:
        squares = with_values(rows, rows.data**2).T @ user_weights
        if steps is not None:
            squares = with_values(steps, steps.data**2).T @ squares
        unit = squares.sum() / max(np.count_nonzero(row_sizes(rows) * user_weights), 1)
        means = rows.T @ user_weights / max(user_weights.sum(), 1)
        return cls(rows, steps, means, diagonal=squares[:, None], unit=float(unit))

    def propagate(self, weights: Float32) -> Float32:
        """`steps @ weights`: the weights of the columns of `rows`."""
        return weights if self.steps is None else matmul(self.steps, weights)

    def gradient(self, errors: Float32) -> Float32:
        """The block's transpose times `errors`."""
        sums = transposed_matmul(self.rows, errors)
        return sums if self.steps is None else transposed_matmul(self.steps, sums)


@dataclass(frozen=True)
class _Design:
    """The ridge's design matrix, which is never formed, and its solver."""

    blocks: dict[str, _Block]  # Those in which some user of nonzero weight has a cell.
    user_weights: Float32  # With a mean of 1 among those above zero.

    @classmethod
    def build(cls, blocks: Blocks, steps: Sparse | None, weights: Float32) -> Self:
        weights = weights / weights[weights > 0].mean() if weights.any() else weights
        parts = {
            name: _Block.build(rows, steps if name == "network" else None, weights)
            for name, rows in blocks.items()
        }
        return cls({name: part for name, part in parts.items() if part.unit > 0}, weights)

    def solve(self, vectors: Float32, penalties: Penalties) -> tuple[Float32, dict[str, Float32]]:
        """The intercept and weights of a `Ridge`."""
        width, intercept = vectors.shape[1], self._means(vectors)
        weights = {name: aligned_zeros(block.rows.shape[1], width) for name, block in self.blocks.items()}

        def solve_columns(columns: slice) -> None:
            found = self._conjugate_gradients(vectors[:, columns] - intercept[columns], penalties)
            for (name, block), part in zip(self.blocks.items(), found, strict=True):
                weights[name][:, columns] = part = block.propagate(part)
                intercept[columns] -= block.means @ part

        # Columns are independent problems. A cache line of them at a time wastes no fetch and little memory.
        spread(solve_columns, spans(width, LANES))
        return intercept, weights

    def _means(self, values: Float32) -> Float32:
        return np.asarray(self.user_weights @ values / max(self.user_weights.sum(), 1), np.float32)

    def _conjugate_gradients(self, centred: Float32, penalties: Penalties) -> list[Float32]:
        """Each block's weights for the columns of `centred`, which is overwritten.

        It is preconditioned by the diagonal, and takes many columns at once, which SciPy's solvers do not.
        """
        blocks, user_weights = list(self.blocks.values()), self.user_weights[:, None]
        strengths = [penalties[name] * block.unit for name, block in self.blocks.items()]
        inverses = [1 / (block.diagonal + penalty) for block, penalty in zip(blocks, strengths, strict=True)]
        centred *= user_weights
        residuals = [block.gradient(centred) for block in blocks]
        weights, directions = ([aligned_zeros(*part.shape) for part in residuals] for _ in range(2))
        first = last = tiny = np.full(centred.shape[1], 1e-30, np.float32)
        for number in range(SETTINGS.solver_steps):
            scaled = [residual * inverse for residual, inverse in zip(residuals, inverses, strict=True)]
            size = sum(map(_inner, residuals, scaled), tiny)
            first = first if number else size
            if not blocks or (size <= SETTINGS.tolerance * first + tiny).all():
                break
            for direction, part in zip(directions, scaled, strict=True):
                direction *= size / last if number else 0
                direction += part
            fitted, *more = (matmul(b.rows, b.propagate(d)) for b, d in zip(blocks, directions, strict=True))
            for part in more:
                fitted += part
            fitted -= self._means(fitted)
            fitted *= user_weights
            images = [block.gradient(fitted) for block in blocks]
            for image, strength, direction in zip(images, strengths, directions, strict=True):
                image += strength * direction
            step, last = size / sum(map(_inner, directions, images), tiny), size
            for part, residual, direction, image in zip(weights, residuals, directions, images, strict=True):
                part += step * direction
                residual -= step * image
        return weights


def _inner(a: Float32, b: Float32, keep: str = "j") -> Array:
    """The dot product of each column of two matrices, or with `keep="i"` of each row."""
    return np.asarray(np.einsum(f"ij,ij->{keep}", a, b))
