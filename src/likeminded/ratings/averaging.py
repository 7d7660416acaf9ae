"""The mean prediction of many samples, kept at a fixed rank.

Facets have no fixed identity, so their mean is worthless. The sum of the samples' predictions is one model
with all their facets side by side. Every few samples, that is turned to the directions that matter most over
the rated users and items, and the rest are dropped. Predictions are linear in each kind of user term, so all
kinds are turned alike, and can still be told apart.
"""

import numpy as np
from scipy.linalg import block_diag

from likeminded.arrays import Array, Float32, Float64

WHOLE = "whole"
"""The user term that is the sum of all, by which directions are judged."""

_SAMPLES_PER_TURN = 2


class RunningMean:
    """Arrays are (facets, rows). Facet 0 holds the biases, which keep their identity."""

    def __init__(self, user_counts: Array, item_counts: Array, rank: int) -> None:
        self._user_roots, self._item_roots = (
            np.sqrt(n, dtype=np.float32) for n in (user_counts, item_counts)
        )
        self._rank, self._count = rank, 0
        self._items: list[Float32] = []
        self._terms: dict[str, list[Float32]] = {}
        self._covariances: list[Float64] = []
        self._item_biases = np.zeros(len(item_counts))
        self._biases: dict[str, Float64] = {}
        self._bias_variance = 0.0

    def add(self, terms: dict[str, Float32], items: Float32, variances: Float64) -> None:
        """`variances` is the prior of a user's own terms, by facet."""
        self._count += 1
        self._item_biases += items[0]
        self._items.append(items[1:].copy())
        for name, part in terms.items():
            self._biases[name] = self._biases.get(name, np.zeros(1)) + part[0]
            self._terms.setdefault(name, []).append(part[1:].copy())
        self._bias_variance += variances[0]
        self._covariances.append(np.diag(variances[1:]))
        if len(self._items) > _SAMPLES_PER_TURN:
            self._turn()

    def result(self) -> tuple[Float32, Float32, dict[str, Float32], Float64]:
        """The items' biases, their vectors and the terms as (rows, rank), and the own terms' covariance."""
        self._turn()
        count = self._count
        items = np.vstack([np.ones(len(self._item_biases), np.float32), *self._items])
        terms = {
            name: np.vstack([self._biases[name].astype(np.float32), *part]) / np.float32(count)
            for name, part in self._terms.items()
        }
        return (
            (self._item_biases / count).astype(np.float32),
            np.ascontiguousarray(items.T),
            {name: np.ascontiguousarray(part.T) for name, part in terms.items()},
            block_diag(self._bias_variance, *self._covariances) / count,
        )

    def _turn(self) -> None:
        items = np.vstack(self._items)
        squares, axes = np.linalg.eigh(_gram(items, self._item_roots))
        real = squares > 1e-6 * squares[-1]  # Few items span few directions.
        roots, axes = np.sqrt(squares[real]), axes[:, real]
        users = _gram(np.vstack(self._terms[WHOLE]), self._user_roots)
        best = np.linalg.eigh((axes * roots).T @ users @ (axes * roots))[1][:, ::-1][:, : self._rank]
        for_items, for_users = ((axes / roots) @ best).T, ((axes * roots) @ best).T
        self._items = [for_items.astype(np.float32) @ items]
        for name, parts in self._terms.items():
            self._terms[name] = [for_users.astype(np.float32) @ np.vstack(parts)]
        self._covariances = [for_users @ block_diag(*self._covariances) @ for_users.T]


def _gram(vectors: Float32, roots: Float32) -> Float64:
    weighted = vectors * roots
    return np.asarray(weighted @ weighted.T, np.float64)
