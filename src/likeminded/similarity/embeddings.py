"""User embeddings, and predicting them from a user's links, groups and attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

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
from likeminded.core.products import matmul, transposed_matmul
from likeminded.core.threads import aligned_zeros, spans, spread
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.graph import Circles, SocialGraph

# SECTION: Ridge regression from what users belong to onto their taste vectors, at a cost in proportion to the data.
#
#     taste ≈ intercept + first hop · N · W_network + groups · W_groups + segments · W_segments
#
# Each block has its own penalty, relative to the mean squared length of its rows.


PENALTIES = (3000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
_STEPS = 15
_TOLERANCE = 1e-3
"""Of the squared residual, beside the first."""

_TUNING_FOLDS = 3
_ENOUGH_HELD_OUT = 2000


@dataclass(frozen=True)
class Ridge:
    intercept: Float32
    weights: dict[str, Float32]  # By block. The network's are already multiplied by N.

    @classmethod
    def fit(
        cls,
        blocks: Mapping[str, Sparse],
        steps: Sparse | None,
        tastes: Float32,
        shrinkage: Float32,
        penalties: Mapping[str, float],
    ) -> Self:
        """Learn from each user in proportion to `shrinkage`, with the blocks that have a penalty."""
        return cls._fit(
            _Design.of({name: blocks[name] for name in penalties}, steps, shrinkage), tastes, penalties
        )

    @classmethod
    def _fit(cls, design: "_Design", tastes: Float32, penalties: Mapping[str, float]) -> Self:
        width = tastes.shape[1]
        weights = {name: aligned_zeros(block.rows.shape[1], width) for name, block in design.blocks.items()}
        intercept = design.means(tastes)

        def solve(columns: slice) -> None:
            found = _solve(design, penalties, tastes[:, columns] - intercept[columns])
            for (name, block), part in zip(design.blocks.items(), found, strict=True):
                weights[name][:, columns] = part = block.spread(part)
                intercept[columns] -= block.means @ part

        # Columns are independent problems. A cache line of them at a time wastes no fetch and little memory.
        spread(solve, spans(width, LANES))
        return cls(intercept, weights)

    def predict(self, blocks: Mapping[str, Sparse]) -> Float32:
        tastes = np.tile(self.intercept, (blocks["network"].shape[0], 1))
        for name, weights in self.weights.items():
            tastes += matmul(blocks[name], weights)
        return tastes


def choose_penalties(
    blocks: Mapping[str, Sparse], steps: Sparse, tastes: Float32, shrinkage: Float32
) -> dict[str, float]:
    """For each block alone, weaken the penalty for as long as that helps held-out users."""
    tastes = np.ascontiguousarray(tastes[:, :LANES])
    folds = np.random.default_rng(0).integers(_TUNING_FOLDS + 2, size=len(shrinkage))
    count = 1 if np.count_nonzero(shrinkage) > _ENOUGH_HELD_OUT * _TUNING_FOLDS else _TUNING_FOLDS

    def choose(name: str) -> tuple[str, float]:
        designs = [
            _Design.of({name: blocks[name]}, steps, shrinkage * (folds != fold)) for fold in range(count)
        ]
        least, chosen = np.inf, PENALTIES[0]
        for penalty in PENALTIES:
            errors = (
                Ridge._fit(design, tastes, {name: penalty}).predict(blocks) - tastes for design in designs
            )
            found = sum(
                _inner(e, e, "i") @ (shrinkage * (folds == fold)).astype(float)
                for fold, e in enumerate(errors)
            )
            if found >= least:
                break
            least, chosen = found, penalty
        return name, chosen

    return dict(choose(name) for name, block in blocks.items() if block.nnz)


@dataclass(frozen=True)
class _Block:
    rows: Sparse
    steps: Sparse | None
    means: Float32  # Of the rows' columns, by trust.
    squares: Float32  # The diagonal of the normal equations without a penalty, or near it.
    unit: float  # The mean squared length of a row.

    @classmethod
    def of(cls, rows: Sparse, steps: Sparse | None, shrinkage: Float32) -> Self:
        squares = with_values(rows, rows.data**2).T @ shrinkage
        if steps is not None:
            squares = with_values(steps, steps.data**2).T @ squares
        unit = squares.sum() / max(np.count_nonzero(row_sizes(rows) * shrinkage), 1)
        return cls(rows, steps, rows.T @ shrinkage / max(shrinkage.sum(), 1), squares[:, None], float(unit))

    def spread(self, weights: Float32) -> Float32:
        return weights if self.steps is None else matmul(self.steps, weights)

    def gather(self, errors: Float32) -> Float32:
        gathered = transposed_matmul(self.rows, errors)
        return gathered if self.steps is None else transposed_matmul(self.steps, gathered)


@dataclass(frozen=True)
class _Design:
    blocks: dict[str, _Block]  # Those that some trusted user has a cell in.
    shrinkage: Float32  # With a mean of 1 among those who have any.

    @classmethod
    def of(cls, blocks: Mapping[str, Sparse], steps: Sparse | None, shrinkage: Float32) -> Self:
        shrinkage = shrinkage / shrinkage[shrinkage > 0].mean() if shrinkage.any() else shrinkage
        parts = {
            name: _Block.of(rows, steps if name == "network" else None, shrinkage)
            for name, rows in blocks.items()
        }
        return cls({name: part for name, part in parts.items() if part.unit > 0}, shrinkage)

    def means(self, values: Float32) -> Float32:
        return np.asarray(self.shrinkage @ values / max(self.shrinkage.sum(), 1), np.float32)


def _inner(a: Float32, b: Float32, keep: str = "j") -> Array:
    return np.asarray(np.einsum(f"ij,ij->{keep}", a, b))


def _solve(design: _Design, penalties: Mapping[str, float], centred: Float32) -> list[Float32]:
    """Preconditioned conjugate gradients on many columns at once, which SciPy's solvers do not offer."""
    blocks, shrinkage = list(design.blocks.values()), design.shrinkage[:, None]
    strengths = [penalties[name] * block.unit for name, block in design.blocks.items()]
    inverses = [1 / (block.squares + strength) for block, strength in zip(blocks, strengths, strict=True)]
    centred *= shrinkage
    residuals = [block.gather(centred) for block in blocks]
    weights, directions = ([aligned_zeros(*part.shape) for part in residuals] for _ in range(2))
    tiny = np.full(centred.shape[1], 1e-30, np.float32)
    first = last = tiny
    for number in range(_STEPS):
        scaled = [residual * inverse for residual, inverse in zip(residuals, inverses, strict=True)]
        size = sum(map(_inner, residuals, scaled), tiny)
        first = first if number else size
        if not blocks or (size <= _TOLERANCE * first + tiny).all():
            break
        for direction, part in zip(directions, scaled, strict=True):
            direction *= size / last if number else 0
            direction += part
        fitted, *more = (matmul(b.rows, b.spread(d)) for b, d in zip(blocks, directions, strict=True))
        for part in more:
            fitted += part
        fitted -= design.means(fitted)
        fitted *= shrinkage
        images = [block.gather(fitted) for block in blocks]
        for image, strength, direction in zip(images, strengths, directions, strict=True):
            image += strength * direction
        step, last = size / sum(map(_inner, directions, images), tiny), size
        for weight, residual, direction, image in zip(weights, residuals, directions, images, strict=True):
            weight += step * direction
            residual -= step * image
    return weights


# SECTION: The taste of a user's circles, in a space of few dimensions where each user with history is a vector.


_HALF_TRUSTED = 10
_LONE_SHARE = 2 / 3
_LEAST_TRUST = 2
"""Of a group or segment in all. Nobody has 1, so it takes three members, and none of them has half."""

_PRIOR_MEMBERS = 10
"""A group or segment is drawn towards the mean as if it had this many average members too."""


def shrinkage_of(viewed: Sparse) -> Float32:
    """How well each user's history shows their taste: 0 without any, and towards 1 for a long one."""
    lengths = row_sizes(viewed).astype(np.float32)
    return lengths / (lengths + _HALF_TRUSTED)


def lone_sources(graph: Sparse, shrinkage: Float32) -> Int32:
    """For each row of (users, all users), the member who has nearly all of its history, or `NOBODY`.

    That circle's taste would be this one person's, whom the user can name.
    """
    weights = shrinkage[graph.indices]
    is_lone = weights > _LONE_SHARE * row_sums(graph, weights).repeat(row_sizes(graph))
    lone = np.full(graph.shape[0], NOBODY, np.int32)
    lone[cell_rows(graph)[is_lone]] = graph.indices[is_lone]
    return lone


@dataclass(frozen=True)
class Embeddings:
    shrinkage: Float32  # See `shrinkage_of`.
    mean: Float32
    shared: dict[str, Float32]  # How each group and each segment differs from the mean.
    ridge: Ridge
    penalties: dict[str, float]

    @classmethod
    def fit(
        cls,
        vectors: Float32,
        all_users: UserMatrices,
        graph: SocialGraph,
        penalties: Mapping[str, float] | None,
    ) -> Self:
        """Without `penalties` for the ridge, they are chosen here."""
        shrinkage, blocks = shrinkage_of(all_users.seen), graph.blocks(all_users)
        mean, shared = shrinkage @ vectors / max(shrinkage.sum(), np.float32(1e-9)), {}
        for name, members in ("groups", all_users.groups), ("segments", blocks["segments"]):
            sizes = (members.T @ shrinkage)[:, None]
            sums = transposed_matmul(scaled_rows(members, shrinkage), vectors)
            shared[name] = (sums - sizes * mean) / (sizes + _PRIOR_MEMBERS) * (sizes >= _LEAST_TRUST)
            blocks[name] = filter_cells(blocks[name], sizes[blocks[name].indices, 0] >= _LEAST_TRUST)
        if penalties is None:
            penalties = choose_penalties(blocks, graph.steps, vectors, shrinkage)
        ridge = Ridge.fit(blocks, graph.steps, vectors, shrinkage, penalties)
        return cls(shrinkage, mean, shared, ridge, dict(penalties))

    def informed(self, neighbours: Sparse) -> Sparse:
        """Only the voters who have history, each weighed by how much."""
        return scaled_columns(
            filter_cells(neighbours, self.shrinkage[neighbours.indices] > 0), self.shrinkage
        )

    def of_block(self, circles: Circles, name: str) -> Float32:
        """The mean leaning of a user's "groups" or "segments"."""
        return without_noise(matmul(l1_normalize(circles.blocks[name]), self.shared[name]))

    def predicted(self, circles: Circles) -> Float32:
        """The leaning that the network, groups and attributes predict together."""
        return without_noise(self.ridge.predict(circles.blocks) - self.mean)
