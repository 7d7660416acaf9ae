"""Conjugate gradients for ridge regression on sparse blocks, with many columns of targets at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import Array, Float32, Sparse, row_sizes, with_values
from likeminded.core.kernels import LANES
from likeminded.core.products import matmul, transposed_matmul
from likeminded.core.threads import aligned_zeros, spans, spread

_TINY = np.float32(1e-30)


@dataclass(frozen=True)
class SolverSettings:
    step_range: tuple[int, int] = (5, 15)
    """Predictions settle long before the weights do: five steps give 99% of what held-out users gain."""

    most_visits: int = 30_000_000
    """Within that range, the steps times the stored cells stay below this."""

    most_rows_at_once: int = 500_000
    """With more, the columns are solved a few at a time, to save memory."""

    tolerance: float = 3e-3
    """The solver stops after a step that gains only this share of what all steps have."""


SETTINGS = SolverSettings()


@dataclass(frozen=True)
class _Block:
    """One block of the design matrix: `rows`, times `steps` if there are any."""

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

    @property
    def cells(self) -> int:
        return int(self.rows.nnz + (0 if self.steps is None else self.steps.nnz))

    def propagate(self, weights: Float32) -> Float32:
        """`steps @ weights`: the weights of the columns of `rows`."""
        return weights if self.steps is None else matmul(self.steps, weights)

    def gradient(self, errors: Float32) -> Float32:
        """The block's transpose times `errors`."""
        sums = transposed_matmul(self.rows, errors)
        return sums if self.steps is None else transposed_matmul(self.steps, sums)


@dataclass(frozen=True)
class Design:
    """The ridge's design matrix, which is never formed."""

    blocks: dict[str, _Block]  # Those in which some user of nonzero weight has a cell.
    user_weights: Float32  # With a mean of 1 among those above zero.

    @classmethod
    def build(cls, blocks: Mapping[str, Sparse], steps: Sparse | None, weights: Float32) -> Self:
        """The block that is named "network" is multiplied by `steps`."""
        weights = weights / weights[weights > 0].mean() if weights.any() else weights
        parts = {
            name: _Block.build(rows, steps if name == "network" else None, weights)
            for name, rows in blocks.items()
        }
        return cls({name: part for name, part in parts.items() if part.unit > 0}, weights)

    @property
    def cells(self) -> int:
        """The stored cells, which the cost of a step is in proportion to."""
        return sum(block.cells for block in self.blocks.values())

    def solve(
        self, vectors: Float32, penalties: Mapping[str, float | Float32]
    ) -> tuple[Float32, dict[str, Float32]]:
        """The intercept and each block's weights. A penalty is one number, or one for each column."""
        width, intercept = vectors.shape[1], self._means(vectors)
        weights = {name: aligned_zeros(block.rows.shape[1], width) for name, block in self.blocks.items()}
        strengths = [np.full(width, penalties[name] * b.unit, np.float32) for name, b in self.blocks.items()]
        # Columns are independent problems. A cache line of them at a time wastes no fetch and little memory.
        parts = spans(width, LANES) if self.blocks else []
        variances = [self._variance(vectors[:, part] - intercept[part]) for part in parts]

        def solve_columns(job: tuple[slice, float]) -> None:
            columns, variance = job
            # Columns that vary little matter little to a prediction.
            tolerance = SETTINGS.tolerance * max(variances) / variance
            centred = vectors[:, columns] - intercept[columns]
            found = self._conjugate_gradients(centred, [one[columns] for one in strengths], tolerance)
            for (name, block), part in zip(self.blocks.items(), found, strict=True):
                weights[name][:, columns] = part = block.propagate(part)
                intercept[columns] -= block.means @ part

        jobs = list(zip(parts, variances, strict=True))
        for some in spans(len(jobs), 1 if len(vectors) > SETTINGS.most_rows_at_once else max(len(jobs), 1)):
            spread(solve_columns, jobs[some])
        return intercept, weights

    def _means(self, values: Float32) -> Float32:
        return np.asarray(self.user_weights @ values / max(self.user_weights.sum(), 1), np.float32)

    def _variance(self, centred: Float32) -> float:
        return float(np.einsum("ij,ij->i", centred, centred) @ self.user_weights + _TINY)

    def _conjugate_gradients(
        self, errors: Float32, strengths: list[Float32], tolerance: float
    ) -> list[Float32]:
        """Each block's weights for the centred columns of `errors`, which is overwritten.

        It is preconditioned by the diagonal, and takes many columns at once, which SciPy's solvers do not.
        """
        blocks, user_weights, width = list(self.blocks.values()), self.user_weights[:, None], errors.shape[1]
        weights, directions = ([aligned_zeros(len(b.diagonal), width) for b in blocks] for _ in range(2))
        errors *= user_weights
        last, gained = np.full(width, np.inf, np.float32), 0.0
        for _ in range(np.clip(SETTINGS.most_visits // self.cells, *SETTINGS.step_range)):
            size, descents = np.full(width, _TINY), []
            for block, strength, part in zip(blocks, strengths, weights, strict=True):
                gradient = block.gradient(errors)
                gradient -= strength * part
                descents.append(block.diagonal + strength)
                size += _inner(gradient, np.divide(gradient, descents[-1], out=descents[-1]))
                del gradient  # Each of these arrays may have a row for every user.
            for direction in directions:
                direction *= size / last
                direction += descents.pop(0)
            fitted = self._fitted(directions)
            change = fitted * user_weights
            curvature = sum(s * _inner(d, d) for s, d in zip(strengths, directions, strict=True))
            step, last = size / (_inner(fitted, change) + curvature + _TINY), size
            change *= step
            errors -= change
            del fitted, change
            for part, direction in zip(weights, directions, strict=True):
                part += step * direction
            gain = float(step @ size)
            gained += gain
            if gain <= tolerance * gained:
                break
        return weights

    def _fitted(self, weights: list[Float32]) -> Float32:
        """The centred design matrix times each block's weights."""
        parts = (matmul(b.rows, b.propagate(w)) for b, w in zip(self.blocks.values(), weights, strict=True))
        fitted = next(parts)
        for part in parts:
            fitted += part
        fitted -= self._means(fitted)
        return fitted


def _inner(a: Float32, b: Float32) -> Array:
    """The dot product of each column of two matrices."""
    return np.asarray(np.einsum("ij,ij->j", a, b))
