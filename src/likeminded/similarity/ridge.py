"""Ridge regression from what users belong to onto their taste vectors, at a cost in proportion to the data.

    taste ≈ intercept + first hop · N · W_network + groups · W_groups + segments · W_segments

Each block has its own penalty, relative to the mean squared length of its rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from likeminded.arrays import Array, Float32, Sparse, tidy

PENALTIES = (3000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
_STEPS = 15
_TUNING_COLUMNS = 16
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
        steps: Sparse,
        tastes: Float32,
        trust: Float32,
        penalties: Mapping[str, float],
    ) -> Self:
        """Learn from each user in proportion to `trust`, with the blocks that have a penalty."""
        known = np.flatnonzero(trust)
        trust = trust[known] / trust[known].mean() if len(known) else trust[known]
        parts = {
            name: _Block.of(blocks[name][known], trust, steps, name, penalty)
            for name, penalty in penalties.items()
        }
        parts = {name: part for name, part in parts.items() if part.rows.nnz}
        mean = _means(tastes[known], trust)
        found = _solve(list(parts.values()), tastes[known] - mean, trust)
        weights = {name: part.spread(w) for (name, part), w in zip(parts.items(), found, strict=True)}
        for name, part in parts.items():
            mean -= _means(part.rows @ weights[name], trust)
        return cls(mean, weights)

    def predict(self, blocks: Mapping[str, Sparse]) -> Float32:
        tastes = np.tile(self.intercept, (blocks["network"].shape[0], 1))
        for name, weights in self.weights.items():
            tastes += blocks[name] @ weights
        return tastes


def choose_penalties(
    blocks: Mapping[str, Sparse], steps: Sparse, tastes: Float32, trust: Float32
) -> dict[str, float]:
    """For each block alone, weaken the penalty for as long as that helps held-out users."""
    tastes = np.ascontiguousarray(tastes[:, :_TUNING_COLUMNS])
    folds = np.random.default_rng(0).integers(_TUNING_FOLDS + 2, size=len(trust))
    count = 1 if np.count_nonzero(trust) > _ENOUGH_HELD_OUT * _TUNING_FOLDS else _TUNING_FOLDS

    def error(name: str, penalty: float) -> float:
        total = 0.0
        for fold in range(count):
            ridge = Ridge.fit(blocks, steps, tastes, trust * (folds != fold), {name: penalty})
            total += np.square(ridge.predict(blocks) - tastes).sum(axis=1, dtype=float) @ (
                trust * (folds == fold)
            )
        return total

    chosen = {}
    for name in (name for name, block in blocks.items() if block.nnz):
        least = np.inf
        for penalty in PENALTIES:
            if (found := error(name, penalty)) >= least:
                break
            least, chosen[name] = found, penalty
    return chosen


@dataclass(frozen=True)
class _Block:
    rows: Sparse
    steps: Sparse | None
    penalty: float
    diagonal: Float32  # Of the normal equations, or near it: the preconditioner.

    @classmethod
    def of(cls, rows: Sparse, trust: Float32, steps: Sparse, name: str, penalty: float) -> Self:
        squares = rows.power(2).T @ trust
        through = steps if name == "network" else None
        if through is not None:
            squares = through.power(2).T @ squares
        penalty *= squares.sum() / max(np.count_nonzero(np.diff(rows.indptr)), 1)
        return cls(tidy(rows), through, float(penalty), (squares + penalty).astype(np.float32)[:, None])

    def spread(self, weights: Float32) -> Float32:
        return weights if self.steps is None else np.asarray(self.steps @ weights)

    def gather(self, errors: Float32) -> Float32:
        gathered = self.rows.T @ errors
        return np.asarray(gathered if self.steps is None else self.steps.T @ gathered)


def _means(values: Float32, trust: Float32) -> Float32:
    return np.asarray(trust @ values / max(len(trust), 1), np.float32)


def _solve(blocks: list[_Block], centred: Float32, trust: Float32) -> list[Float32]:
    """Preconditioned conjugate gradients on all columns at once, which SciPy's solvers do not offer."""

    def inner(a: list[Array], b: list[Array]) -> Array:
        products = (np.einsum("ij,ij->j", x, y) for x, y in zip(a, b, strict=True))
        return np.asarray(sum(products, np.float32(1e-30)))

    residuals = [block.gather(centred * trust[:, None]) for block in blocks]
    weights = [np.zeros_like(residual) for residual in residuals]
    directions = [residual / block.diagonal for residual, block in zip(residuals, blocks, strict=True)]
    size = inner(residuals, directions)
    for _ in range(_STEPS if blocks else 0):
        fitted: Any = sum(block.rows @ block.spread(d) for block, d in zip(blocks, directions, strict=True))
        fitted = (fitted - _means(fitted, trust)) * trust[:, None]
        images = [
            block.gather(fitted) + block.penalty * d for block, d in zip(blocks, directions, strict=True)
        ]
        step = size / inner(directions, images)
        for weight, residual, direction, image in zip(weights, residuals, directions, images, strict=True):
            weight += step * direction
            residual -= step * image
        scaled = [residual / block.diagonal for residual, block in zip(residuals, blocks, strict=True)]
        last, size = size, inner(residuals, scaled)
        directions = [s + size / last * d for s, d in zip(scaled, directions, strict=True)]
    return weights
