"""Synthetic ratings whose individual and shared parts are known, to test that a model tells them apart."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.data.dataset import Dataset
from likeminded.data.synthetic.catalogue import Floats, Ints, weighted, zipf

FACETS = 3
RATINGS_PER_USER, FOLLOWS_PER_USER, USERS_PER_ITEM = 25, 3, 4
FAME_EXPONENT, POPULARITY_EXPONENT = 0.7, 0.5
MEAN, BIAS_SPREAD, FACET_SPREAD, NOISE = 3.0, 0.3, 0.6, 0.4


@dataclass(frozen=True)
class Planted:
    """Synthetic ratings and follows, with the vectors that made them.

    A user's taste is their own vector plus the mean over their followees of weight ⊙ own vector. Users and
    items have their row numbers as ids.
    """

    data: Dataset
    individual: Floats  # (users, facets)
    shared: Floats
    items: Floats  # (items, facets)
    links: Ints  # (2, links): follower and followee.
    weights: Floats  # (links, facets)

    @classmethod
    def draw(
        cls,
        user_count: int,
        *,
        sharing: float = 1.0,
        seed: int = 0,
        ratings_per_user: int = RATINGS_PER_USER,
        copying: float = 0.0,
    ) -> Self:
        """Draw the data. Weights are spread evenly from 0 to twice `sharing`, so 0 plants no shared part.

        With `copying`, a link also shows in what its users rate: the follower takes up each of the followee's
        items with that chance, times the link's mean weight.
        """
        rng, item_count = np.random.default_rng(seed), user_count // USERS_PER_ITEM
        own, items = (rng.normal(0, FACET_SPREAD, (count, FACETS)) for count in (user_count, item_count))
        links = _pairs(rng, user_count, FOLLOWS_PER_USER, zipf(user_count, FAME_EXPONENT))
        links = links[:, links[0] != links[1]]
        weights, shared = rng.uniform(0, 2 * sharing, (links.shape[1], FACETS)), np.zeros_like(own)
        np.add.at(shared, links[0], weights * own[links[1]] / np.bincount(links[0])[links[0], None])
        users, rated = _pairs(rng, user_count, ratings_per_user, zipf(item_count, POPULARITY_EXPONENT))
        if copying:
            users, rated = _with_copies(rng, users, rated, links, copying * weights.mean(axis=1))
        biases = rng.normal(0, BIAS_SPREAD, user_count)[users] + rng.normal(0, BIAS_SPREAD, item_count)[rated]
        ratings = rng.normal(MEAN + biases + ((own + shared)[users] * items[rated]).sum(axis=1), NOISE)
        events = pl.DataFrame({"user_id": users, "item_id": rated, "rating": ratings})
        data = Dataset(events, follows=pl.DataFrame({"user_id": links[0], "followee_id": links[1]}))
        return cls(data=data, individual=own, shared=shared, items=items, links=links, weights=weights)

    @property
    def shares(self) -> Floats:
        """How much of each user's taste is shared, by variance."""
        own, shared = (np.square(part).sum(axis=1) for part in (self.individual, self.shared))
        return np.asarray(shared / (own + shared))

    def shared_part(self, users: Ints, items: Ints) -> Floats:
        """The part of each pair's rating that comes from the user's followees."""
        return np.asarray((self.shared[users] * self.items[items]).sum(axis=1))


def _pairs(rng: Generator, user_count: int, per_user: int, appeal: Floats) -> Ints:
    """(2, pairs): distinct pairs of any user and a weighted choice."""
    count = user_count * per_user
    keys = np.unique(rng.integers(user_count, size=count) * len(appeal) + weighted(rng, appeal, count))
    return np.array(np.divmod(keys, len(appeal)))


def _with_copies(rng: Generator, users: Ints, items: Ints, links: Ints, chances: Floats) -> Ints:
    """(2, pairs): these pairs of user and item, and those that followers copy, with each link's chance."""
    own = pl.DataFrame({"user": users, "item": items})
    follows = pl.DataFrame({"follower": links[0], "user": links[1], "chance": chances})
    offered = follows.join(own, on="user", maintain_order="left_right")
    copied = offered.filter(rng.random(offered.height) < offered["chance"].to_numpy())
    pairs = pl.concat([own, copied.select(user="follower", item="item")])
    return pairs.unique().sort("user", "item").to_numpy().T
