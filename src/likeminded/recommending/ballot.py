"""Candidate items for some users, and the signals that describe each, in training and in answering."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.arrays import (
    Array,
    Float32,
    Sparse,
    cell_rows,
    ones,
    row_sizes,
    row_sums,
    shares,
    tidy,
    unit_rows,
    with_values,
)
from likeminded.data.snapshot import Snapshot
from likeminded.products import product_at, row_dots, values_at
from likeminded.ranking import largest
from likeminded.recommending.offers import Offer
from likeminded.recommending.popularity import FEWEST_USERS, Popularity
from likeminded.recommending.sources import Sources, latest
from likeminded.similarity.circles import Around
from likeminded.similarity.features import Population

_LAST_ITEMS = 8
_FROM_EACH = 60
_BANDS = {"broad leaning": range(8), "finer leaning": range(8, 24), "finest leaning": range(24, 64)}
"""Finer directions of taste are predicted less reliably, so the ranker weighs each band for itself."""


@dataclass(frozen=True)
class Ballot:
    """Who votes for some users, and what their own history says."""

    sources: Sources
    population: Population
    popularity: Popularity
    who: Snapshot
    around: Around
    voters: dict[str, Sparse]  # Users with history, by kind, with weights that add up to 1.
    weights: dict[str, Array]  # What each kind's weights added up to before.
    own: Sparse

    def candidates(self, offer: Offer, k: int) -> Sparse:
        """A few hundred items for each user: the best by each source, and enough popular ones to fill k."""
        sources, voters, count = self.sources, self.voters, _FROM_EACH
        circle = sum(voters[name] for name in voters if "peers" not in name)
        head = sources.links.items
        predicted = tidy(self._predicted + sources.tastes.mean) @ np.ascontiguousarray(
            sources.item_vectors[head].T
        )
        linked = self._links["item links"]
        found = [
            largest(offer.keep(circle @ sources.history), count),
            largest(offer.keep(voters["peers"] @ sources.history), count),
            offer.best(predicted, head, count),
            offer.best(np.where(linked > 0, linked, -np.inf), head, count),
            offer.first(sources.trending, count),
            offer.first(self.popularity.order, k),
        ]
        return ones(tidy(sum(map(ones, found))))

    def signals(self, items: Sparse) -> dict[str, Float32]:
        """A value for each stored cell of `items` (users, items). None depends on the other cells."""
        users = cell_rows(items)
        backed = self._count(ones(tidy(sum(self.voters.values()))), items) >= FEWEST_USERS
        profiles = self.population.required_space.vectors(self.population.recent.units(self.own))
        personal = {**self._votes(items), **self._tastes(items)}
        return {
            **{name: np.where(backed, values, np.float32(0)) for name, values in personal.items()},
            "own tags": row_dots(profiles, self.sources.tag_vectors, users, items.indices),
            **{name: fact[items.indices] for name, fact in self.sources.facts.items()},
            **{name: amount.astype(np.float32)[users] for name, amount in self._amounts().items()},
        }

    def _count(self, voters: Sparse, items: Sparse) -> Float32:
        """How many of the voters have seen each item."""
        return product_at(ones(voters), self.sources.history, items)

    def _votes(self, items: Sparse) -> dict[str, Float32]:
        sources, voters = self.sources, self.voters
        votes = {name: product_at(weights, sources.history, items) for name, weights in voters.items()}
        liked = product_at(voters["contacts"], sources.liked, items)
        return {
            **votes,
            "friend count": self._count(voters["friends"], items),
            "contacts, liked": liked,
            "contacts, liked more": liked - votes["contacts"],
            "contacts, lately": product_at(voters["contacts"], sources.fresh, items),
            "two hops, liked": product_at(voters["two hops"], sources.liked, items),
            "two hops, lately": product_at(voters["two hops"], sources.fresh, items),
            "peers, lately": product_at(voters["peers"], sources.fresh, items),
        }

    def _tastes(self, items: Sparse) -> dict[str, Float32]:
        sources, users = self.sources, cell_rows(items)
        own = unit_rows(self.own) @ sources.item_vectors
        dimensions = np.arange(own.shape[1])
        vectors = {
            "predicted taste": self._predicted + sources.tastes.mean,
            **{name: self._predicted * np.isin(dimensions, band) for name, band in _BANDS.items()},
            "groups": sources.tastes.of_block(self.around, "groups"),
            "segments": sources.tastes.of_block(self.around, "segments"),
            "own taste": own,
            "own broad taste": own * sources.importance,
        }
        signals = {
            name: row_dots(v, sources.item_vectors, users, items.indices) for name, v in vectors.items()
        }
        signals["circle's tags"] = row_dots(
            self.population.required_space.tastes.predicted(self.around),
            sources.tag_vectors,
            users,
            items.indices,
        )
        places = np.full(items.shape[1], -1)
        places[sources.links.items] = np.arange(len(sources.links.items))
        linked = places[items.indices] >= 0
        for name, scores in self._links.items():
            signals[name] = np.zeros(items.nnz, np.float32)
            signals[name][linked] = scores[users[linked], places[items.indices[linked]]]
        return signals

    def _amounts(self) -> dict[str, Array]:
        who = self.who
        idle = largest(with_values(who.ages, 2 - who.ages.data), 1)
        return {
            "items seen": row_sizes(who.seen),
            "items seen lately": row_sizes(who.recent),
            "idle": 2 - row_sums(idle),
            "own popularity": shares(self.own) @ self.sources.facts["popularity"],
            "contacts with history": row_sizes(self.voters["contacts"]),
            "groups joined": row_sizes(who.groups),
            "closeness of peers": self.weights["close peers"],
            "closeness of like-minded": self.weights["like-minded"],
        }

    @cached_property
    def _predicted(self) -> Float32:
        return self.sources.tastes.predicted(self.around)

    @cached_property
    def _links(self) -> dict[str, Float32]:
        histories = {
            "item links": self.own,
            "item links, liked": with_values(self.own, values_at(self.who.strengths, self.own)),
            "item links, lately": latest(self.who, _LAST_ITEMS),
        }
        return {name: self.sources.links.scores(unit_rows(history)) for name, history in histories.items()}
