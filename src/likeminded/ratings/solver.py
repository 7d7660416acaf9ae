"""Sweeps of coordinate updates over a factor model: to its minimum, or as a Gibbs chain.

A rating is Σ u_k v_k over the facets k. A user's value is u_k = x_uk + Σ w_ufk x_fk + further terms, over
their followees f, with w_ufk = g_k a_ufk / followees. An item's is its own plus further terms. With biases,
facet 0 of each side is multiplied by 1 and not by the other side.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.arrays import Array, Float32, Float64, Int32, Sparse, cell_rows, shares, tidy, with_values
from likeminded.kernels import facets
from likeminded.kernels.runtime import csr

OWN = "own"
_START_SPREAD = 0.1
_SHARING_SPREAD = 0.15
_SHARING_TRIES = 16


@dataclass(frozen=True)
class Side:
    """The users or the items of a problem."""

    rows: Int32  # Of each rating.
    followers: Sparse  # (followees, followers), holding 1 / the follower's followees. Items have none.
    members: dict[str, Sparse]  # For each kind of further term, (terms, rows): their coefficients.

    @classmethod
    def of(cls, rows: Int32, followees: Sparse, designs: dict[str, Sparse]) -> Self:
        return cls(rows, tidy(shares(followees).T), {name: tidy(part.T) for name, part in designs.items()})

    def __len__(self) -> int:
        return int(self.followers.shape[0])

    def by_follower(self, values: Float32) -> Float32:
        """(any, links) in the order of `followers`, turned into the order by follower and then followee."""
        cells = Sparse(
            (np.arange(self.followers.nnz), self.followers.indices, self.followers.indptr), (len(self),) * 2
        )
        return np.asarray(values.take(cells.T.tocsr().data, axis=1))


@dataclass(frozen=True)
class Problem:
    ratings: Float32
    users: Side
    items: Side

    @classmethod
    def of(
        cls, ratings: Sparse, followees: Sparse, users: dict[str, Sparse], items: dict[str, Sparse]
    ) -> Self:
        unlinked = tidy(Sparse((ratings.shape[1],) * 2))
        return cls(
            ratings.data,
            Side.of(cell_rows(ratings), followees, users),
            Side.of(ratings.indices, unlinked, items),
        )

    @property
    def size(self) -> int:
        """What a sweep has to visit for each facet."""
        parts = (
            part for side in (self.users, self.items) for part in (side.followers, *side.members.values())
        )
        return len(self.ratings) + sum(int(part.nnz) for part in parts)


@dataclass(frozen=True)
class Unknowns:
    """One side's parameters, facet by facet. Sweeps change the arrays in place."""

    terms: dict[str, Float32]  # (facets, terms) for `OWN` and each kind of further term.
    penalties: dict[str, Float64]  # (facets,) for the same.
    a: Float32  # (facets, links)
    g: Float64  # (facets,)

    @classmethod
    def start(cls, side: Side, count: int, penalties: dict[str, float], g: float, rng: Generator) -> Self:
        terms = {name: np.zeros((count, part.shape[0]), np.float32) for name, part in side.members.items()}
        terms[OWN] = np.float32(_START_SPREAD) * rng.standard_normal((count, len(side)), np.float32)
        by_facet = {name: np.full(count, penalties[name], np.float64) for name in terms}
        return cls(terms, by_facet, np.ones((count, side.followers.nnz), np.float32), np.full(count, g))

    def values(self, side: Side) -> Float32:
        """(facets, rows): u or v."""
        values = self.terms[OWN].copy()
        for facet, own in enumerate(self.terms[OWN]):
            weights = with_values(side.followers, side.followers.data * self.a[facet])
            values[facet] += self.g[facet] * (own @ weights)
            for name, members in side.members.items():
                values[facet] += self.terms[name][facet] @ members
        return values


class Solver:
    """Keeps the residuals in step with the unknowns, so a sweep costs facets * (ratings + links + terms)."""

    def __init__(
        self, problem: Problem, users: Unknowns, items: Unknowns, link_penalty: float, *, biased: bool
    ) -> None:
        self.problem, self.users, self.items = problem, users, items
        self._link_penalty, self._biased = link_penalty, biased
        self.user_values, self.item_values = users.values(problem.users), items.values(problem.items)
        self.item_means = self.item_values.copy()
        """The items' values without the noise of their last draw, which a mean would have to cancel."""
        self.precisions = np.ones(len(problem.ratings), np.float32)
        self.residuals = problem.ratings - self.predictions(problem.users.rows, problem.items.rows)

    def predictions(self, users: Int32, items: Int32) -> Float32:
        total = np.zeros(len(users), np.float32)
        for facet, (u, v) in enumerate(zip(self.user_values, self.item_means, strict=True)):
            total += u[users] + v[items] if self._biased and facet == 0 else u[users] * v[items]
        return total

    def sweep(self, rng: Generator | None = None) -> None:
        """Update every unknown once: to its best value, or with `rng` to a draw, g included."""
        users, items = self.problem.users, self.problem.items
        for facet, (u, v) in enumerate(zip(self.user_values, self.item_values, strict=True)):
            is_bias = self._biased and facet == 0
            self._update(facet, users, self.users, u, items, np.ones_like(v) if is_bias else v, rng)
            noise = self._update(facet, items, self.items, v, users, np.ones_like(u) if is_bias else u, rng)
            self.item_means[facet] = v - noise

    def _update(
        self,
        facet: int,
        side: Side,
        unknowns: Unknowns,
        values: Float32,
        other: Side,
        other_values: Float32,
        rng: Generator | None,
    ) -> Array:
        """Returns the noise in each own term, for a side without links."""
        sums, links, a = np.empty((len(side), 4), np.float32), csr(side.followers), unknowns.a[facet]
        facets.sum_ratings(side.rows, other.rows, other_values, self.precisions, self.residuals, sums)
        for name, members in side.members.items():
            terms, penalty = unknowns.terms[name][facet], unknowns.penalties[name][facet]
            facets.update_terms(csr(members), terms, penalty, _noise(len(terms), rng), sums)
        own, penalty, g = unknowns.terms[OWN][facet], unknowns.penalties[OWN][facet], unknowns.g[facet]
        noise = _noise(len(own), rng)
        facets.update_own(links, a, g, own, penalty, noise, sums)
        if len(a):
            facets.update_links(links, a, g, own, self._link_penalty, _noise(len(a), rng), sums)
            if rng is not None:
                unknowns.g[facet] = _drawn_sharing(g, sums, rng)
                sums[:, 2] += (unknowns.g[facet] - g) * sums[:, 3]
        moves = sums[:, 2].copy()
        facets.carry(side.rows, other.rows, other_values, moves, self.residuals)
        values += moves
        return np.asarray(noise / np.sqrt(sums[:, 0] + np.float32(penalty)))


def _noise(count: int, rng: Generator | None) -> Float32:
    return np.zeros(count, np.float32) if rng is None else rng.standard_normal(count, np.float32)


def _drawn_sharing(g: float, sums: Float32, rng: Generator) -> float:
    """A draw of g on (0, 1), under a prior that leans towards no sharing."""
    lent = sums[:, 3].astype(np.float64)
    q = np.sum(lent * lent * sums[:, 0])
    precision = q + _SHARING_SPREAD**-2
    draws = rng.normal((np.sum(lent * sums[:, 1]) + q * g) / precision, precision**-0.5, _SHARING_TRIES)
    # If every try misses, the mass lies hard against an end. The end itself would freeze the link weights.
    return float(np.clip(draws[np.argmax((draws > 0) & (draws < 1))], 1e-3, 1))
