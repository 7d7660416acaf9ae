"""What training learned, and how it is carried over to evidence with other users, items or links."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from likeminded.arrays import NOBODY, Array, Float32, Float64, Int32, Sparse, cell_rows, take
from likeminded.data.evidence import Evidence
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import require
from likeminded.ratings.adoption import Adoption
from likeminded.ratings.intervals import Intervals
from likeminded.ratings.scale import Scale
from likeminded.ratings.terms import COUNTS, FOLLOWEES, FOLLOWERS, SEEN, USER_COUNTS, Counts


@dataclass(frozen=True)
class Profiles:
    """The paper's unknowns: x, v, and w = g a / followees. Of the default method, one sample of them."""

    own: Float32  # (users, facets)
    items: Float32  # (items + 1, facets). The last row, which `NOBODY` picks, is an unknown item's.
    g: Float64  # (facets,)
    a: Float32  # (facets, links), by follower and then followee.


@dataclass(frozen=True)
class Predictor:
    """A rating is an item's baseline plus its vector times the user's. `tastes` adds up the user's."""

    baselines: Float32  # (items + 1,)
    items: Float32  # (items + 1, rank)
    own: Float32  # (users, rank). NaN for a user who was not trained on.
    lent: Float32  # (users, rank): g x, which each passes to their followers.
    a: Float32  # (rank, links), or (1, links) for a mean over the facets.
    terms: dict[str, Float32]  # (terms, rank) of each kind in `user_terms`. The paper's method has none.
    counts: Counts | None
    freedom: Float64  # (rank, rank): the prior covariance of `own`, over the variance of a rating.


class Learned(NamedTuple):
    """What a method adds to the parameters."""

    profiles: Profiles
    predictor: Predictor
    intervals: Intervals | None  # The paper's method has none.
    chosen: dict[str, float]  # The settings that the fit settled on.


@dataclass(frozen=True)
class Parameters:
    """Rows are by these users, items and links. The last fields are those of `Learned`."""

    users: Vocabulary
    items: Vocabulary
    links: Sparse  # (followers, followees)
    scale: Scale
    adoption: Adoption
    profiles: Profiles
    predictor: Predictor
    intervals: Intervals | None
    chosen: dict[str, float]

    def aligned(self, evidence: Evidence, links: Sparse) -> Self:
        """Matched by id to the users, items and links of the evidence. No row of any other is kept."""
        users = self.users.rows(evidence.users.series)
        items = np.append(self.items.rows(evidence.items.series), NOBODY)
        if (
            _is_whole(users, self.users)
            and _is_whole(items[:-1], self.items)
            and not (links != self.links).nnz
        ):
            return replace(self, users=evidence.users, items=evidence.items, links=links)
        cells, old, predictor = _cells(self.links, links, users), self.profiles, self.predictor
        rows = {SEEN: items[:-1], FOLLOWEES: users, FOLLOWERS: users, COUNTS: np.arange(USER_COUNTS)}
        return replace(
            self,
            users=evidence.users,
            items=evidence.items,
            links=links,
            profiles=Profiles(take(old.own, users, 0), old.items[items], old.g, take(old.a.T, cells, 1).T),
            predictor=replace(
                predictor,
                baselines=predictor.baselines[items],
                items=predictor.items[items],
                own=take(predictor.own, users, np.nan),
                lent=take(predictor.lent, users, 0),
                a=take(predictor.a.T, cells, 1).T,
                terms={name: take(terms, rows[name], 0) for name, terms in predictor.terms.items()},
            ),
        )

    def check(self) -> None:
        users, items, links = len(self.users), len(self.items), self.links.nnz
        profiles, predictor = self.profiles, self.predictor
        facets, rank = len(profiles.g), len(predictor.freedom)
        heights = {SEEN: items, FOLLOWEES: users, FOLLOWERS: users, COUNTS: USER_COUNTS}
        terms = {} if predictor.counts is None else {name: (rows, rank) for name, rows in heights.items()}
        require(self.links.shape == (users, users) and profiles.a.shape == (facets, links), "links")
        require(predictor.a.shape in ((1, links), (rank, links)), "links")
        require(
            (profiles.own.shape, profiles.items.shape) == ((users, facets), (items + 1, facets)), "facets"
        )
        require(predictor.own.shape == predictor.lent.shape == (users, rank), "users")
        require(
            predictor.items.shape == (items + 1, rank) and predictor.baselines.shape == (items + 1,), "items"
        )
        require({name: part.shape for name, part in predictor.terms.items()} == terms, "terms")
        require(predictor.freedom.shape == (rank, rank), "vectors")


def _is_whole(rows: Array, ids: Vocabulary) -> bool:
    return np.array_equal(rows, np.arange(len(ids)))


def _cells(old: Sparse, new: Sparse, user_rows: Int32) -> Array:
    """For each new link, its place among the old, or `NOBODY`. `user_rows` gives each user's old row."""
    width = np.int64(old.shape[1])
    keys = np.append(cell_rows(old) * width + old.indices, np.iinfo(np.int64).max)
    followers, followees = user_rows[cell_rows(new)], user_rows[new.indices]
    wanted = np.where((followers == NOBODY) | (followees == NOBODY), -1, followers * width + followees)
    places = np.searchsorted(keys, wanted)
    return np.where(keys[places] == wanted, places, NOBODY)
