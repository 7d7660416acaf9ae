"""Coordinate updates of a factor model: to its minimum, or as a Gibbs sampler.

A rating is Σ u_k v_k over the facets k. A user's value is u_k = x_uk + Σ w_ufk x_fk + side terms, over their
followees f, with w_ufk = g_k a_ufk / followees. An item's is its own plus side terms. With biases, facet 0 of
each side is multiplied by 1 and not by the other side.

The kernels update one facet of one side, through `sums`, which is (owners, 4). For each user or item it holds
A = Σ τ v² and B = Σ τ v e over its ratings, where v is the other side's value, τ the precision and e the
residual; how far its own value has moved since they were summed; and, once links are updated, Σ a x /
followees, which is the coefficient of g.

A parameter z with prior mean z₀ and penalty λ, which enters each owner's value with coefficient c, becomes

    (Σ c B + q z + λ z₀) / (q + λ) + ε / √(q + λ),  where q = Σ c² A.

`noise` holds each parameter's ε: standard normal for a Gibbs draw, and zero for the exact minimum.
"""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import (
    Array,
    Float32,
    Float64,
    Int32,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    l1_normalize,
    with_values,
)
from likeminded.core.kernels import Csr, csr, inlined, kernel, prefetch
from likeminded.ratings.raters import COUNTS, INTERCEPT, THROUGH_LINKS


@dataclass(frozen=True)
class PriorSettings:
    """The default method's priors. A spread is a standard deviation, or where that is drawn, its start."""

    own_spread: float = 0.25
    side_spread: float = 0.1
    link_term_spread: float = 0.03
    """On sparse data the chain stays near its start, which must show no shared part without evidence."""

    link_weight_spread: float = 0.5
    sharing_spread: float = 0.15
    start_sharing: float = 0.05
    precision_shape: float = 10
    """Shape and rate of the Gamma prior on a user's noise precision, which multiplies one shared by all."""

    def penalty(self, kind: str) -> float:
        """The prior precision of a kind of term."""
        spread = self.link_term_spread if kind in THROUGH_LINKS else self.side_spread
        return (self.own_spread if kind == OWN else spread) ** -2


PRIORS = PriorSettings()
OWN = "own"
_START_SPREAD = 0.1
_SHARING_TRIES = 16
_AHEAD = 64

Designs: TypeAlias = dict[str, Sparse]  # For each kind of side term, (rows, terms).


@dataclass(frozen=True)
class Side:
    """The users or the items of a problem."""

    rows: Int32  # Of each rating.
    followers: Sparse  # (followees, followers), holding 1 / the follower's followees. Items have none.
    priors: Float32  # The prior mean of a, by the cells of `followers`.
    members: dict[str, Sparse]  # For each kind of side term, (terms, rows): their coefficients.

    @classmethod
    def build(cls, rows: Int32, followees: Sparse, designs: Designs) -> Self:
        """`followees` holds the prior mean of each link's a."""
        members = {name: canonical(part.T) for name, part in designs.items()}
        shares = canonical(l1_normalize(binarize(followees)).T)
        return cls(rows, shares, canonical(followees.T).data, members)

    def __len__(self) -> int:
        return int(self.followers.shape[0])

    def by_follower(self, values: Float32) -> Float32:
        """(any, links) in the order of `followers`, turned into the order by follower and then followee."""
        links = self.followers
        cells = Sparse((np.arange(links.nnz), links.indices, links.indptr), links.shape)
        return np.asarray(values.take(cells.T.tocsr().data, axis=1))


@dataclass(frozen=True)
class Problem:
    """The ratings to fit, and what makes up the value of each one's user and item."""

    ratings: Float32
    users: Side
    items: Side

    @classmethod
    def build(cls, ratings: Sparse, followees: Sparse, user_terms: Designs, item_terms: Designs) -> Self:
        users = Side.build(cell_rows(ratings), followees, user_terms)
        items = Side.build(ratings.indices, canonical(Sparse((ratings.shape[1],) * 2)), item_terms)
        return cls(ratings.data, users, items)

    @property
    def size(self) -> int:
        """What a sweep has to visit for each facet."""
        parts = self.users.followers, *self.users.members.values(), *self.items.members.values()
        return len(self.ratings) + sum(int(part.nnz) for part in parts)


@dataclass(frozen=True)
class Unknowns:
    """One side's parameters, facet by facet. Sweeps change the arrays in place."""

    terms: dict[str, Float32]  # (facets, terms) for `OWN` and each kind of side term.
    penalties: dict[str, Float64]  # (facets,) for the same.
    a: Float32  # (facets, links)
    g: Float64  # (facets,). Where it is 0 it stays so, and nothing comes through links.

    @classmethod
    def start(cls, side: Side, penalties: dict[str, float], g: Float64, rng: Generator) -> Self:
        """A facet for each g, with small random own terms, and all else at its prior mean."""
        count = len(g)
        terms = {name: np.zeros((count, part.shape[0]), np.float32) for name, part in side.members.items()}
        terms[OWN] = np.float32(_START_SPREAD) * rng.standard_normal((count, len(side)), np.float32)
        by_facet = {name: np.full(count, penalties[name], np.float64) for name in terms}
        return cls(terms, by_facet, np.tile(side.priors, (count, 1)), g.copy())

    def values(self, side: Side) -> Float32:
        """(facets, rows): u or v."""
        values = self.terms[OWN].copy()
        for facet, own in enumerate(self.terms[OWN]):
            weights = with_values(side.followers, side.followers.data * self.a[facet])
            values[facet] += self.g[facet] * (own @ weights)
            for name, members in side.members.items():
                values[facet] += self.terms[name][facet] @ members
        return values


_SideState: TypeAlias = tuple[Side, Unknowns, Float32]  # The last is its (facets, rows) values.


class Solver:
    """Sweeps the unknowns. With residuals kept in step, a sweep costs facets * `Problem.size`."""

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
        users = self.problem.users, self.users, self.user_values
        items = self.problem.items, self.items, self.item_values
        for facet in range(len(self.item_values)):
            self._update(facet, users, items, rng)
            noise = self._update(facet, items, users, rng)
            self.item_means[facet] = self.item_values[facet] - noise

    def settle_users(self) -> None:
        """Update only the users' unknowns to their best values, so that the facets keep their meaning."""
        users = self.problem.users, self.users, self.user_values
        for facet in range(len(self.item_values)):
            self._update(facet, users, (self.problem.items, self.items, self.item_values), None)

    def _update(self, facet: int, this: _SideState, that: _SideState, rng: Generator | None) -> Array:
        """Update one facet of `this` side. For a side without links, return the noise in each own term."""
        (side, unknowns, values), (other, _, fixed) = this, that
        other_values = np.ones_like(fixed[0]) if self._biased and facet == 0 else fixed[facet]
        sums, links, a = np.empty((len(side), 4), np.float32), csr(side.followers), unknowns.a[facet]
        sum_ratings(side.rows, other.rows, other_values, self.precisions, self.residuals, sums)
        for name, members in side.members.items():
            if name in THROUGH_LINKS and not unknowns.g[facet]:
                continue
            terms, penalty = unknowns.terms[name][facet], unknowns.penalties[name][facet]
            update_terms(csr(members), terms, penalty, _noise(len(terms), rng), sums)
        own, penalty, g = unknowns.terms[OWN][facet], unknowns.penalties[OWN][facet], unknowns.g[facet]
        noise = _noise(len(own), rng)
        update_own(links, a, g, own, penalty, noise, sums)
        if len(a) and g:
            update_links(links, a, side.priors, g, own, self._link_penalty, _noise(len(a), rng), sums)
            if rng is not None:
                unknowns.g[facet] = _drawn_sharing(g, sums, rng)
                sums[:, 2] += (unknowns.g[facet] - g) * sums[:, 3]
        moves = sums[:, 2].copy()
        update_residuals(side.rows, other.rows, other_values, moves, self.residuals)
        values[facet] += moves
        return np.asarray(noise / np.sqrt(sums[:, 0] + np.float32(penalty)))


class GibbsSampler:
    """The default method's chain: the solver's noisy sweeps, with draws of the precisions between them."""

    def __init__(self, problem: Problem, users: Unknowns, items: Unknowns, rng: Generator) -> None:
        self.solver = Solver(problem, users, items, PRIORS.link_weight_spread**-2, biased=True)
        self.precision, self._rng = 1.0, rng
        self._counts = np.bincount(problem.users.rows, minlength=len(problem.users))
        self._by_user = np.ones(len(self._counts))

    @classmethod
    def start(cls, problem: Problem, is_shared: list[bool], rng: Generator) -> Self:
        """`is_shared` says of the biases, and then of each facet, whether links may carry it."""
        sides, g = (problem.users, problem.items), PRIORS.start_sharing * np.array(is_shared)
        penalties = {name: PRIORS.penalty(name) for side in sides for name in (OWN, *side.members)}
        users, items = (Unknowns.start(side, penalties, g, rng) for side in sides)
        return cls(problem, users, items, rng)

    def step(self) -> None:
        self.solver.sweep(self._rng)
        self._draw_precisions()
        # Under a fixed prior that is too tight, links would be used as spare room for users' own taste, and
        # show a shared part where there is none. The items' taste facets stay fixed, which sets the scale.
        self._draw_penalties(self.solver.users, slice(None))
        self._draw_penalties(self.solver.items, slice(1))

    def _draw_precisions(self) -> None:
        rng, rows, shape = self._rng, self.solver.problem.users.rows, PRIORS.precision_shape
        squares = np.bincount(rows, np.square(self.solver.residuals), len(self._counts))
        self.precision = rng.gamma(1 + len(rows) / 2) / (1 + np.sum(self._by_user * squares) / 2)
        self._by_user = rng.gamma(shape + self._counts / 2) / (shape + self.precision * squares / 2)
        self.solver.precisions[:] = (self.precision * self._by_user).astype(np.float32)[rows]

    def _draw_penalties(self, side: Unknowns, facets: slice) -> None:
        for name, terms in side.terms.items():
            if name not in (INTERCEPT, COUNTS):
                rates = 1 / PRIORS.penalty(name) + np.square(terms[facets]).sum(axis=1, dtype=np.float64) / 2
                side.penalties[name][facets] = self._rng.gamma(1 + terms.shape[1] / 2, 1 / rates)


def _noise(count: int, rng: Generator | None) -> Float32:
    return np.zeros(count, np.float32) if rng is None else rng.standard_normal(count, np.float32)


def _drawn_sharing(g: float, sums: Float32, rng: Generator) -> float:
    """A draw of g on (0, 1), under a prior that leans towards no sharing."""
    c = sums[:, 3].astype(np.float64)
    q = np.sum(c * c * sums[:, 0])
    precision = q + PRIORS.sharing_spread**-2
    draws = rng.normal((np.sum(c * sums[:, 1]) + q * g) / precision, precision**-0.5, _SHARING_TRIES)
    # If every try misses, the mass lies hard against an end. The end itself would freeze the link weights.
    return float(np.clip(draws[np.argmax((draws > 0) & (draws < 1))], 1e-3, 1))


@inlined
def _fetch_ahead(sums: Float32, owners: Int32, cell: int) -> None:
    """Prefetch a later cell's sums: a million users' outgrow the cache, and links visit them at random."""
    owner = owners[np.uint32(min(cell + _AHEAD, len(owners) - 1))]
    prefetch(sums, owner * sums.strides[0] // sums.itemsize)


@inlined
def _drawn(target: float, precision: float, noise: float) -> np.float32:
    return np.float32((target + noise * np.sqrt(precision)) / precision)


@inlined
def _move(sums: Float32, owner: np.uint32, step: float) -> None:
    sums[owner, 1] -= sums[owner, 0] * step
    sums[owner, 2] += step


@kernel
def sum_ratings(
    owners: Int32, others: Int32, values: Float32, precisions: Float32, residuals: Float32, sums: Float32
) -> None:
    """Start `sums` afresh. `values` is by row of the other side; the other arrays are by rating."""
    sums[:] = 0
    for rating in range(len(owners)):
        owner, value = np.uint32(owners[rating]), np.float64(values[np.uint32(others[rating])])
        sums[owner, 0] += precisions[rating] * value * value
        sums[owner, 1] += precisions[rating] * value * residuals[rating]


@kernel
def update_residuals(
    owners: Int32, others: Int32, values: Float32, moves: Float32, residuals: Float32
) -> None:
    """Take each owner's move out of the residuals of its ratings."""
    for rating in range(len(owners)):
        residuals[rating] -= moves[np.uint32(owners[rating])] * values[np.uint32(others[rating])]


@kernel
def update_terms(members: Csr, terms: Float32, penalty: float, noise: Float32, sums: Float32) -> None:
    """Update parameters with z₀ = 0. `members` is (parameters, owners), and holds c."""
    starts, owners, coefficients = members
    for term in range(len(terms)):
        q = target = 0.0
        for cell in range(starts[term], starts[term + 1]):
            _fetch_ahead(sums, owners, cell)
            owner, c = np.uint32(owners[cell]), np.float64(coefficients[cell])
            q += c * c * sums[owner, 0]
            target += c * sums[owner, 1]
        old = np.float64(terms[term])
        terms[term] = _drawn(target + q * old, q + penalty, noise[term])
        step = terms[term] - old
        for cell in range(starts[term], starts[term + 1]):
            _move(sums, np.uint32(owners[cell]), coefficients[cell] * step)


@kernel
def update_own(
    followers: Csr, a: Float32, g: float, own: Float32, penalty: float, noise: Float32, sums: Float32
) -> None:
    """Update each x, which enters its owner's value whole, and each follower's times w = g a / followees.

    `followers` is (followees, followers) and holds 1 / the follower's followees. `a` is by its cells.
    """
    starts, owners, shares = followers
    for row in range(len(own)):
        q, target = np.float64(sums[row, 0]), np.float64(sums[row, 1])
        for link in range(starts[row], starts[row + 1]):
            _fetch_ahead(sums, owners, link)
            owner, c = np.uint32(owners[link]), g * a[link] * shares[link]
            q += c * c * sums[owner, 0]
            target += c * sums[owner, 1]
        old = np.float64(own[row])
        own[row] = _drawn(target + q * old, q + penalty, noise[row])
        step = own[row] - old
        _move(sums, np.uint32(row), step)
        for link in range(starts[row], starts[row + 1]):
            _move(sums, np.uint32(owners[link]), g * a[link] * shares[link] * step)


@kernel
def update_links(
    followers: Csr,
    a: Float32,
    priors: Float32,
    g: float,
    own: Float32,
    penalty: float,
    noise: Float32,
    sums: Float32,
) -> None:
    """Update each a, with z₀ in `priors`, and keep it from falling below 0."""
    starts, owners, shares = followers
    for row in range(len(own)):
        for link in range(starts[row], starts[row + 1]):
            _fetch_ahead(sums, owners, link)
            owner, part = np.uint32(owners[link]), np.float64(own[row]) * shares[link]
            c, old = g * part, np.float64(a[link])
            q = c * c * sums[owner, 0]
            new = _drawn(c * sums[owner, 1] + q * old + penalty * priors[link], q + penalty, noise[link])
            a[link] = max(new, np.float32(0))
            _move(sums, owner, c * (a[link] - old))
            sums[owner, 3] += part * a[link]
