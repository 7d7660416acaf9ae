"""Who votes for a user: their circles, group mates, like-minded users, and peers with items in common."""

from dataclasses import dataclass

import numpy as np

from likeminded.arrays import (
    Sparse,
    unit_rows,
    with_values,
)
from likeminded.data.snapshot import Snapshot
from likeminded.products import largest_products
from likeminded.ranking import largest
from likeminded.recommending.ballot import Ballot
from likeminded.recommending.panel import Panel
from likeminded.recommending.popularity import Popularity
from likeminded.recommending.roll import Roll
from likeminded.recommending.sources import Sources, latest
from likeminded.similarity.circle_features import Surroundings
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
        near, own = (
            Surroundings.of(population.required_space, population.recent, who),
            latest(who, _OWN_ITEMS),
        )
        shares_of_users = sources.facts["popularity"][own.indices]
        rare = with_values(own, (shares_of_users > 0) * (shares_of_users + np.float32(1e-9)) ** -0.25)

        def nearest(mine: Sparse, holders: Sparse, count: int) -> Sparse:
            found = without_self(largest_products(mine, holders, count + 1), who.user_rows)
            found = without_self(found, near.lone)
            return with_values(found, found.data**2)

        peers = nearest(unit_rows(rare), sources.viewers, _PEERS)
        voters = {
            **near.around.voters,
            "group mates": nearest(near.around.blocks["groups"], sources.members, _GROUP_MATES),
            "like-minded": without_self(self.panel.voters(self.model, self.features, who, near), near.lone),
            "peers": peers,
            "close peers": largest(peers, _CLOSE_PEERS),
        }
        return Ballot(
            sources, population, self.popularity, who, near, Roll.of(voters, sources.tastes.trust), own
        )
