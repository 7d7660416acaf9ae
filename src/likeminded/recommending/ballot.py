"""Candidate items for some users, and the signals that describe each, in training and in answering."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.arrays import (
    NOBODY,
    Array,
    Float32,
    Sparse,
    cell_rows,
    from_rows,
    ones,
    row_sizes,
    row_sums,
    shares,
    starts_of,
    union,
    unit_rows,
    with_values,
    without_noise,
)
from likeminded.data.snapshot import Snapshot
from likeminded.products import all_dots, cell_dots, largest_products, times
from likeminded.ranking import Ranked, largest
from likeminded.recommending.offers import Offer
from likeminded.recommending.popularity import FEWEST_USERS, Popularity
from likeminded.recommending.roll import ANYONE, Roll
from likeminded.recommending.sources import Sources, latest
from likeminded.similarity.circle_features import Surroundings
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
    near: Surroundings
    roll: Roll
    own: Sparse  # The strengths of their last items.

    def candidates(self, offer: Offer, k: int) -> Sparse:
        """A few hundred items for each user: the best by each source, and enough popular ones to fill k."""
        sources, links, count = self.sources, self.sources.links, _FROM_EACH
        if offer.listed is not None:
            return ones(offer.keep(offer.listed))
        found = [offer.first(sources.trending, count), offer.first(self.popularity.order, k)]
        for kinds in [kind for kind in self.roll.totals if "peers" not in kind], ["peers"]:
            voters = self.roll.weights(kinds)
            found.append(largest_products(voters, sources.history, count, offer.allowed, offer.excluded))
        predicted, linked = all_dots(self._predicted + sources.tastes.mean, sources.head_vectors), self._links
        for scores in predicted, np.where(linked > 0, linked, -np.inf):
            scores[:, ~offer.allowed[links.items]] = -np.inf
            best = Ranked.of_dense(scores, count, links.narrowed(offer.excluded))
            found.append(from_rows(best.starts, links.items[best.rows], best.scores, len(offer.allowed)))
        return union(found)

    def signals(self, items: Sparse) -> dict[str, Float32]:
        """A value for each stored cell of `items` (users, items). None depends on the other cells."""
        personal = {**self._votes(items), **self._tastes(items), **self._linked(items)}
        backed, sizes = (personal.pop(ANYONE) >= FEWEST_USERS).astype(np.float32), row_sizes(items)
        profiles = self.near.space.vectors(self.population.recent.units(ones(self.own)))
        own_tags, personal["circle's tags"] = without_noise(
            cell_dots([profiles, self.near.predicted], self.sources.tag_vectors, items)
        )
        return {
            **{name: values * backed for name, values in personal.items()},
            "own tags": own_tags,
            **{name: fact[items.indices] for name, fact in self.sources.facts.items()},
            **{name: np.repeat(amount.astype(np.float32), sizes) for name, amount in self._amounts().items()},
        }

    def _votes(self, items: Sparse) -> dict[str, Float32]:
        sources, roll = self.sources, self.roll
        votes = roll.votes(sources.history, items)
        liked = roll.votes(sources.liked, items, ("contacts", "two hops"))
        fresh = roll.votes(sources.fresh, items, ("contacts", "two hops", "peers"))
        return {
            **votes,
            **{f"{kind}, liked": values for kind, values in liked.items()},
            **{f"{kind}, lately": values for kind, values in fresh.items()},
            "contacts, liked more": without_noise(liked["contacts"] - votes["contacts"]),
        }

    def _tastes(self, items: Sparse) -> dict[str, Float32]:
        sources, around = self.sources, self.near.around
        own = times(unit_rows(ones(self.own)), sources.item_vectors)
        dimensions = np.arange(own.shape[1])
        vectors = {
            "predicted taste": self._predicted + sources.tastes.mean,
            **{
                name: self._predicted * ((dimensions >= b.start) & (dimensions < b.stop))
                for name, b in _BANDS.items()
            },
            "groups": sources.tastes.of_block(around, "groups"),
            "segments": sources.tastes.of_block(around, "segments"),
            "own taste": own,
            "own broad taste": own * sources.importance,
        }
        scores = without_noise(cell_dots(list(vectors.values()), sources.item_vectors, items))
        return dict(zip(vectors, scores, strict=True))

    def _linked(self, items: Sparse) -> dict[str, Float32]:
        links, signals = self.sources.links, {}
        places = links.places[items.indices]
        inside = np.flatnonzero(places != NOBODY)
        cells = cell_rows(items)[inside] * len(links.items) + places[inside]
        for name, scores in (
            ("item links", self._links),
            ("item links, liked", links.scores(unit_rows(self.own))),
            ("item links, lately", links.scores(unit_rows(ones(latest(self.who, _LAST_ITEMS))))),
        ):
            signals[name] = np.zeros(items.nnz, np.float32)
            signals[name][inside] = scores.ravel()[cells]
        return signals

    def _amounts(self) -> dict[str, Array]:
        who, contacts = self.who, self.roll.weights(["contacts"])
        idle = largest(with_values(who.ages, 2 - who.ages.data), 1)
        return {
            "items seen": row_sizes(who.ages),
            "items seen lately": row_sizes(who.recent),
            "idle": 2 - row_sums(idle),
            "own popularity": shares(ones(self.own)) @ self.sources.facts["popularity"],
            "contacts with history": np.diff(starts_of(contacts.data > 0)[contacts.indptr]),
            "groups joined": row_sizes(who.groups),
            "closeness of peers": self.roll.totals["close peers"],
            "closeness of like-minded": self.roll.totals["like-minded"],
        }

    @cached_property
    def _predicted(self) -> Float32:
        return self.sources.tastes.predicted(self.near.around)

    @cached_property
    def _links(self) -> Float32:
        return self.sources.links.scores(unit_rows(ones(self.own)))
