"""Each user's individual and shared vector, from their evidence and the parameters, with no training."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float32, Sparse, row_sizes, shares, take, with_values
from likeminded.ratings.parameters import Predictor
from likeminded.ratings.raters import Raters
from likeminded.ratings.terms import THROUGH_LINKS, user_terms


@dataclass(frozen=True)
class Tastes:
    individual: Float32  # (users, rank)
    shared: Float32

    @classmethod
    def of(cls, who: Raters, predictor: Predictor, a: Float32 | None = None) -> Self:
        """`a` is by the cells of `who.followees`. Links that were not trained on have the prior, 1."""
        own = take(predictor.own, who.user_rows, np.nan)
        individual, shared = np.zeros_like(own), through_links(who.followees, a, predictor.lent)
        for name, design in user_terms(who, predictor.counts).items() if predictor.counts else ():
            part = shared if name in THROUGH_LINKS else individual
            part += design @ predictor.terms[name]
        # Without ratings, an own vector is only what followers' ratings or chance made it.
        own[row_sizes(who.ratings) == 0] = 0
        for row in np.flatnonzero(np.isnan(own[:, 0])).tolist():
            own[row] = _folded_in(who.ratings, row, individual[row] + shared[row], predictor)
        return cls(individual + own, shared)

    def take(self, rows: Array) -> Self:
        return type(self)(take(self.individual, rows, 0), take(self.shared, rows, 0))

    @property
    def whole(self) -> Float32:
        return self.individual + self.shared


def through_links(followees: Sparse, a: Float32 | None, lent: Float32) -> Float32:
    """For each follower, the mean over their followees of a ⊙ lent."""
    weights = shares(followees)
    if a is None or len(a) == 1:
        return np.asarray((weights if a is None else with_values(weights, weights.data * a[0])) @ lent)
    return np.column_stack(
        [with_values(weights, weights.data * part) @ column for part, column in zip(a, lent.T, strict=True)]
    )


def _folded_in(ratings: Sparse, row: int, rest: Float32, predictor: Predictor) -> Array:
    """The own vector that best explains what the user's other terms leave of their ratings."""
    cells = slice(*ratings.indptr[row : row + 2])
    items = ratings.indices[cells]
    vectors, freedom = predictor.items[items].astype(np.float64), predictor.freedom
    left = ratings.data[cells] - predictor.baselines[items] - np.einsum("ij,j", vectors, rest)
    gram, pull = np.einsum("ij,ik", vectors, vectors), np.einsum("ij,i", vectors, left)
    return np.linalg.solve(np.eye(len(rest)) + freedom @ gram, freedom @ pull)
