"""Coordinate updates of one facet of a factor model, for users or for items.

`sums` is (owners, 4). For each user or item it holds A = Σ τ v² and B = Σ τ v e over its ratings, where v is
the other side's value and e the residual; how far its own value has moved since they were summed; and, once
links are updated, Σ a x / followees, which is the coefficient of g.

A parameter z with prior mean z₀ and penalty λ, which enters each owner's value with coefficient c, becomes

    (Σ c B + q z + λ z₀) / (q + λ) + ε / √(q + λ),  where q = Σ c² A.

`noise` holds each parameter's ε: standard normal for a Gibbs draw, and zero for the exact minimum.
"""

import numpy as np

from likeminded.arrays import Float32, Int32
from likeminded.kernels.lanes import prefetch
from likeminded.kernels.runtime import Csr, inlined, kernel

_AHEAD = 64


@inlined
def _fetch_ahead(sums: Float32, owners: Int32, cell: int) -> None:
    """A million users' sums outgrow the cache, and links visit them at random."""
    owner = owners[np.uint32(min(cell + _AHEAD, len(owners) - 1))]
    prefetch(sums, owner * sums.strides[0] // sums.itemsize)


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
def carry(owners: Int32, others: Int32, values: Float32, moves: Float32, residuals: Float32) -> None:
    """Take each owner's move out of the residuals of its ratings."""
    for rating in range(len(owners)):
        residuals[rating] -= moves[np.uint32(owners[rating])] * values[np.uint32(others[rating])]


@inlined
def _drawn(pull: float, precision: float, noise: float) -> np.float32:
    return np.float32((pull + noise * np.sqrt(precision)) / precision)


@inlined
def _move(sums: Float32, owner: np.uint32, step: float) -> None:
    sums[owner, 1] -= sums[owner, 0] * step
    sums[owner, 2] += step


@kernel
def update_terms(members: Csr, terms: Float32, penalty: float, noise: Float32, sums: Float32) -> None:
    """Update parameters with z₀ = 0. `members` is (parameters, owners), and holds c."""
    starts, owners, coefficients = members
    for term in range(len(terms)):
        q = pull = 0.0
        for cell in range(starts[term], starts[term + 1]):
            _fetch_ahead(sums, owners, cell)
            owner, c = np.uint32(owners[cell]), np.float64(coefficients[cell])
            q += c * c * sums[owner, 0]
            pull += c * sums[owner, 1]
        old = np.float64(terms[term])
        terms[term] = _drawn(pull + q * old, q + penalty, noise[term])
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
        q, pull = np.float64(sums[row, 0]), np.float64(sums[row, 1])
        for link in range(starts[row], starts[row + 1]):
            _fetch_ahead(sums, owners, link)
            owner, c = np.uint32(owners[link]), g * a[link] * shares[link]
            q += c * c * sums[owner, 0]
            pull += c * sums[owner, 1]
        old = np.float64(own[row])
        own[row] = _drawn(pull + q * old, q + penalty, noise[row])
        step = own[row] - old
        _move(sums, np.uint32(row), step)
        for link in range(starts[row], starts[row + 1]):
            _move(sums, np.uint32(owners[link]), g * a[link] * shares[link] * step)


@kernel
def update_links(
    followers: Csr, a: Float32, g: float, own: Float32, penalty: float, noise: Float32, sums: Float32
) -> None:
    """Update each a, with z₀ = 1, in the box from 0 to the follower's followees, which keeps w in [0, g]."""
    starts, owners, shares = followers
    for row in range(len(own)):
        for link in range(starts[row], starts[row + 1]):
            _fetch_ahead(sums, owners, link)
            owner, part = np.uint32(owners[link]), np.float64(own[row]) * shares[link]
            c, old = g * part, np.float64(a[link])
            q = c * c * sums[owner, 0]
            new = _drawn(c * sums[owner, 1] + q * old + penalty, q + penalty, noise[link])
            a[link] = min(max(new, np.float32(0)), np.float32(1) / shares[link])
            _move(sums, owner, c * (a[link] - old))
            sums[owner, 3] += part * a[link]
