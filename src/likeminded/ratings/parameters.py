"""The factor model's parameters, and the users' vectors and scores that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float32,
    Float64,
    Int32,
    Sparse,
    cell_rows,
    l1_normalize,
    row_sizes,
    row_sums,
    take,
    with_values,
)
from likeminded.core.errors import require
from likeminded.data.evidence import Evidence
from likeminded.data.vocabulary import Vocabulary
from likeminded.ratings.adoption import Adoption
from likeminded.ratings.raters import (
    COUNTS,
    FOLLOWEES,
    FOLLOWERS,
    SEEN,
    THROUGH_LINKS,
    USER_COUNTS,
    CountScaler,
    Raters,
    Scale,
    user_terms,
)
from likeminded.ratings.uncertainty import Intervals


@dataclass(frozen=True)
class Profiles:
    """The paper's unknowns: x, v, and w = g a / followees. For `best`, those near its last sample."""

    own: Float32  # (users, facets)
    items: Float32  # (items + 1, facets). The last row, which `NOBODY` picks, is an unknown item's.
    g: Float64  # (facets,)
    a: Float32  # (facets, links), by follower and then followee.
    own_variances: Float64  # (facets,): the prior variance of x.
    item_variances: Float64  # And that of v.
    link_term_variances: Float64  # And that of the sum of a user's terms of followees and followers.
    noise_variances: Float64  # (facets,): that of the error with which one rating shows a user's value.


@dataclass(frozen=True)
class Predictor:
    """What predicts a rating: the item's baseline, plus its vector times the user's `UserEmbeddings`."""

    baselines: Float32  # (items + 1,)
    items: Float32  # (items + 1, rank)
    own: Float32  # (users, rank). NaN for a user who was not trained on.
    to_followers: Float32  # (users, rank): g x, which each passes to their followers.
    a: Float32  # (rank, links), or (1, links) for a mean over the facets.
    own_covariance: Float64  # (rank, rank): the prior covariance of `own`, over `noise`.
    noise: float  # The variance of a rating about its true value.
    terms: dict[str, Float32] = field(default_factory=dict)
    """(terms, rank) of each kind in `user_terms`. The paper's method has none, and so no scaler."""

    count_scaler: CountScaler | None = None


class Learned(NamedTuple):
    """What a method adds to the parameters."""

    profiles: Profiles
    predictor: Predictor
    intervals: Intervals | None  # The paper's method has none.
    chosen: dict[str, float]  # The settings that the fit settled on.


@dataclass(frozen=True)
class Parameters:
    """All that training learned, by these users, items and links. The last fields are those of `Learned`."""

    users: Vocabulary
    items: Vocabulary
    links: Sparse  # (followers, followees)
    scale: Scale
    adoption: Adoption
    link_tests: dict[str, float]  # See `Agreement.tests`.
    profiles: Profiles
    predictor: Predictor
    intervals: Intervals | None
    chosen: dict[str, float]

    def aligned(self, evidence: Evidence, links: Sparse) -> Self:
        """The parameters matched by id to the evidence's users, items and links. No other row is kept."""
        users = self.users.rows(evidence.users.series)
        items = np.append(self.items.rows(evidence.items.series), NOBODY)
        aligned = replace(self, users=evidence.users, items=evidence.items, links=links)
        same_ids = _is_whole(users, self.users) and _is_whole(items[:-1], self.items)
        if same_ids and not (links != self.links).nnz:
            return aligned
        cells, old, predictor = _link_places(self.links, links, users), self.profiles, self.predictor
        rows = {SEEN: items[:-1], FOLLOWEES: users, FOLLOWERS: users, COUNTS: np.arange(USER_COUNTS)}
        profiles = replace(
            old, own=take(old.own, users, 0), items=old.items[items], a=take(old.a.T, cells, 1).T
        )
        predictor = replace(
            predictor,
            baselines=predictor.baselines[items],
            items=predictor.items[items],
            own=take(predictor.own, users, np.nan),
            to_followers=take(predictor.to_followers, users, 0),
            a=take(predictor.a.T, cells, 1).T,
            terms={name: take(terms, rows[name], 0) for name, terms in predictor.terms.items()},
        )
        return replace(aligned, profiles=profiles, predictor=predictor)

    def check(self) -> None:
        users, items, links = len(self.users), len(self.items) + 1, self.links.nnz
        profiles, predictor = self.profiles, self.predictor
        facets, rank = len(profiles.g), len(predictor.own_covariance)
        heights = {SEEN: len(self.items), FOLLOWEES: users, FOLLOWERS: users, COUNTS: USER_COUNTS}
        terms = {name: (rows, rank) for name, rows in heights.items()} if predictor.count_scaler else {}
        require(self.links.shape == (users, users) and profiles.a.shape == (facets, links), "links")
        require(predictor.a.shape in ((1, links), (rank, links)), "links")
        require((profiles.own.shape, profiles.items.shape) == ((users, facets), (items, facets)), "facets")
        variances = profiles.own_variances, profiles.item_variances, profiles.link_term_variances
        require({one.shape for one in (*variances, profiles.noise_variances)} == {(facets,)}, "facets")
        require(predictor.own.shape == predictor.to_followers.shape == (users, rank), "users")
        require(predictor.items.shape == (items, rank) and predictor.baselines.shape == (items,), "items")
        require({name: part.shape for name, part in predictor.terms.items()} == terms, "terms")
        require(predictor.own_covariance.shape == (rank, rank), "vectors")


@dataclass(frozen=True)
class UserEmbeddings:
    """Each user's vector, in two parts: their own taste, and the taste that comes through their links."""

    individual: Float32  # (users, rank)
    shared: Float32

    @classmethod
    def build(cls, batch: Raters, predictor: Predictor, a: Float32 | None = None) -> Self:
        """Add up each user's terms, and fold in the own vector of any who was not trained on.

        `a` is by the cells of `batch.followees`. Without it, every link has the prior, 1.
        """
        own = take(predictor.own, batch.user_rows, np.nan)
        individual, shared = np.zeros_like(own), _through_links(batch.followees, a, predictor.to_followers)
        designs = user_terms(batch, predictor.count_scaler) if predictor.count_scaler else {}
        for name, design in designs.items():
            part = shared if name in THROUGH_LINKS else individual
            part += design @ predictor.terms[name]
        # Without ratings, an own vector is only what followers' ratings or chance made it.
        own[row_sizes(batch.ratings) == 0] = 0
        for row in np.flatnonzero(np.isnan(own[:, 0])).tolist():
            own[row] = _folded_in(batch.ratings, row, individual[row] + shared[row], predictor)
        return cls(individual + own, shared)

    def take(self, rows: Array) -> Self:
        return type(self)(take(self.individual, rows, 0), take(self.shared, rows, 0))

    @property
    def whole(self) -> Float32:
        return self.individual + self.shared


@dataclass(frozen=True)
class Score:
    """A score: clip(vector·v + size * m, 0, size), with ratings scaled to [0, 1] and m their mean."""

    vectors: Array  # (users, facets)
    sizes: Float64  # (users,)

    def scores(self, users: Array, item: Array, scale: Scale) -> Float64:
        """These users' scores for an item. `item` is its v, or a v for each of the users."""
        sizes = self.sizes[users]
        dots = (self.vectors[users] * item).sum(axis=1)
        return np.asarray(sizes * scale.fractions(dots / np.where(sizes > 0, sizes, 1)))


@dataclass(frozen=True)
class Equations:
    """The paper's scores for every user: φ (eq. 28), η (eq. 29) and θ (eq. 30).

    Its appendix gives their form and the sizes. The vectors are our reconstruction.
    """

    profiles: Profiles
    links: Sparse  # (followers, followees)

    @cached_property
    def phi(self) -> Score:
        """rho = Σ w ⊙ x and L = Σ ‖w‖₁ / K, over the user's followers."""
        count = self.links.shape[0]
        weights = np.column_stack([np.bincount(self.links.indices, w, count) for w in self._weights()])
        return Score(weights * self.profiles.own, weights.mean(axis=1))

    @cached_property
    def eta(self) -> Score:
        """T = Σ 1 / the follower's followees, over the user's followers, and t = T u."""
        totals = np.bincount(self.links.indices, l1_normalize(self.links).data, self.links.shape[0])
        return Score(totals[:, None] * self._users, totals.astype(np.float64))

    @cached_property
    def theta(self) -> Score:
        """p = Σ h ⊙ w ⊙ u and P = Σ h·w / K, over the user's followees. h marks opposite signs."""
        followers, followees, signs = cell_rows(self.links), self.links.indices, np.sign(self._users.T)
        h = (sign[followers] * sign[followees] < 0 for sign in signs)
        opposed = np.column_stack([row_sums(self.links, w) for w in map(np.multiply, self._weights(), h)])
        return Score(opposed * self._users, opposed.mean(axis=1))

    @cached_property
    def _users(self) -> Float32:
        """u = x + Σ w ⊙ x, over the user's followees."""
        own = self.profiles.own
        return own + _through_links(self.links, self.profiles.a, own * self.profiles.g.astype(np.float32))

    def _weights(self) -> Iterator[Array]:
        """w of every link, a facet at a time."""
        parts = l1_normalize(self.links).data
        return (g * a * parts for g, a in zip(self.profiles.g, self.profiles.a, strict=True))


def _through_links(followees: Sparse, a: Float32 | None, to_followers: Float32) -> Float32:
    """For each follower, the mean over their followees of a ⊙ g ⊙ x, where `to_followers` is g ⊙ x."""
    weights = l1_normalize(followees)
    if a is None or len(a) == 1:
        return np.asarray(
            (weights if a is None else with_values(weights, weights.data * a[0])) @ to_followers
        )
    by_facet = zip(a, to_followers.T, strict=True)
    return np.column_stack([with_values(weights, weights.data * part) @ column for part, column in by_facet])


def _folded_in(ratings: Sparse, row: int, rest: Float32, predictor: Predictor) -> Array:
    """The user's own vector, by ridge regression on what their other terms leave of their ratings."""
    cells = slice(*ratings.indptr[row : row + 2])
    items = ratings.indices[cells]
    vectors, own_covariance = predictor.items[items].astype(np.float64), predictor.own_covariance
    residuals = ratings.data[cells] - predictor.baselines[items] - np.einsum("ij,j", vectors, rest)
    gram, target = np.einsum("ij,ik", vectors, vectors), np.einsum("ij,i", vectors, residuals)
    return np.linalg.solve(np.eye(len(rest)) + own_covariance @ gram, own_covariance @ target)


def _is_whole(rows: Array, ids: Vocabulary) -> bool:
    return np.array_equal(rows, np.arange(len(ids)))


def _link_places(old: Sparse, new: Sparse, user_rows: Int32) -> Array:
    """For each new link, its place among the old, or `NOBODY`. `user_rows` gives each user's old row."""
    width = np.int64(old.shape[1])
    keys = np.append(cell_rows(old) * width + old.indices, np.iinfo(np.int64).max)
    followers, followees = user_rows[cell_rows(new)], user_rows[new.indices]
    wanted = np.where((followers == NOBODY) | (followees == NOBODY), -1, followers * width + followees)
    places = np.searchsorted(keys, wanted)
    return np.where(keys[places] == wanted, places, NOBODY)
