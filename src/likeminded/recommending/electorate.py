"""Who votes for a user: their circles, group mates, like-minded users, and peers with items in common."""

from dataclasses import dataclass

import numpy as np

from likeminded.arrays import (
    Bool,
    Sparse,
    cell_rows,
    kept,
    row_sizes,
    row_sums,
    shares,
    unit_rows,
    with_values,
)
from likeminded.data.snapshot import Snapshot
from likeminded.products import values_at
from likeminded.ranking import largest
from likeminded.recommending.ballot import Ballot
from likeminded.recommending.panel import Panel
from likeminded.recommending.popularity import FEWEST_USERS, Popularity
from likeminded.recommending.sources import Sources, latest
from likeminded.similarity.circles import without_self
from likeminded.similarity.features import Features
from likeminded.similarity.hybrid import HybridScorer

_OWN_ITEMS = 300
_GROUP_MATES = 200
_PEERS = 100
_CLOSE_PEERS = 20


@dataclass(frozen=True)
class Electorate:
    """Everyone who can vote, and the means to find each user's voters among them."""

    features: Features
    model: HybridScorer
    panel: Panel
    sources: Sources
    popularity: Popularity

    def ballot(self, who: Snapshot) -> Ballot:
        sources, population = self.sources, self.features.population
        around, own = population.required_space.circles.around(who), latest(who, _OWN_ITEMS)
        shares_of_users = sources.facts["popularity"][own.indices]
        rare = with_values(own, (shares_of_users > 0) * (shares_of_users + np.float32(1e-9)) ** -0.25)

        def nearest(mine: Sparse, holders: Sparse, count: int) -> Sparse:
            found = without_self(largest(mine @ holders, count + 1), who.user_rows)
            return with_values(found, found.data**2)

        peers = nearest(unit_rows(rare), sources.viewers, _PEERS)
        voters = {
            **around.voters,
            "group mates": nearest(around.blocks["groups"], sources.members, _GROUP_MATES),
            "like-minded": self.panel.voters(self.model, self.features, who),
            "peers": peers,
            "close peers": largest(peers, _CLOSE_PEERS),
        }
        voters = _without_lone_voters({name: sources.tastes.informed(some) for name, some in voters.items()})
        totals = {name: row_sums(weights) for name, weights in voters.items()}
        voters = {name: shares(weights) for name, weights in voters.items()}
        return Ballot(sources, population, self.popularity, who, around, voters, totals, own)


def _without_lone_voters(voters: dict[str, Sparse]) -> dict[str, Sparse]:
    """A vote of one would show that person's history. An only contact is a bridge, and never a voter."""

    def enough(weights: Sparse) -> Bool:
        return (row_sizes(weights) >= FEWEST_USERS)[cell_rows(weights)]

    lone = kept(voters["contacts"], ~enough(voters["contacts"]))
    others = {name: kept(weights, values_at(lone, weights) == 0) for name, weights in voters.items()}
    return {name: kept(weights, enough(weights)) for name, weights in others.items()}
