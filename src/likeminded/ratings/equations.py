"""The paper's scores for every user and one item: φ (eq. 28), η (eq. 29) and θ (eq. 30).

Each is clip(vector·v + size * m, 0, size), with ratings scaled to [0, 1] and m their mean. The appendix
gives that form and the sizes. The vectors are our reconstruction.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.arrays import Array, Float32, Float64, Sparse, cell_rows, row_sums, shares
from likeminded.ratings.parameters import Profiles
from likeminded.ratings.scale import Scale
from likeminded.ratings.tastes import through_links


@dataclass(frozen=True)
class Score:
    vectors: Array  # (users, facets)
    sizes: Float64  # (users,)

    def of(self, users: Array, item: Array, scale: Scale) -> Float64:
        """`item` is v, or a v for each of the users."""
        sizes = self.sizes[users]
        dots = (self.vectors[users] * item).sum(axis=1)
        return np.asarray(sizes * scale.fractions(dots / np.where(sizes > 0, sizes, 1)))


@dataclass(frozen=True)
class Equations:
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
        trust = np.bincount(self.links.indices, shares(self.links).data, self.links.shape[0])
        return Score(trust[:, None] * self._users, trust.astype(np.float64))

    @cached_property
    def theta(self) -> Score:
        """p = Σ h ⊙ w ⊙ u and P = Σ h·w / K, over the user's followees. h marks opposite signs."""
        followers, followees, signs = cell_rows(self.links), self.links.indices, np.sign(self._users.T)
        contested = np.column_stack(
            [
                row_sums(self.links, w * (sign[followers] * sign[followees] < 0))
                for w, sign in zip(self._weights(), signs, strict=True)
            ]
        )
        return Score(contested * self._users, contested.mean(axis=1))

    @cached_property
    def _users(self) -> Float32:
        """u = x + Σ w ⊙ x, over the user's followees."""
        own = self.profiles.own
        return own + through_links(self.links, self.profiles.a, own * self.profiles.g.astype(np.float32))

    def _weights(self) -> Iterator[Array]:
        """w of every link, a facet at a time."""
        parts = shares(self.links).data
        return (g * a * parts for g, a in zip(self.profiles.g, self.profiles.a, strict=True))
