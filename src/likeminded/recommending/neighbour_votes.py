"""The paper's recommender (section 6): what is most popular among a user's most similar active users."""

from dataclasses import dataclass

from likeminded.arrays import Float32, Sparse, kept, ones, tidy, with_values
from likeminded.data.snapshot import Snapshot
from likeminded.products import values_at
from likeminded.ranking import Ranked
from likeminded.recommending.offers import Offer
from likeminded.recommending.popularity import FEWEST_USERS, Popularity
from likeminded.similarity.search import Search

_NEIGHBOURS = 15


@dataclass(frozen=True)
class NeighbourVotes:
    """An item's score is how many neighbours viewed it in the window, plus its popularity (under 1)."""

    search: Search
    everyone: Snapshot
    popularity: Popularity
    trust: Float32

    def recommend(self, who: Snapshot, offer: Offer, k: int) -> Ranked:
        votes = self.votes(who)
        candidates = tidy(offer.keep(votes) + offer.first(self.popularity.order, k))
        scores = values_at(votes, candidates) + self.popularity.scores[candidates.indices]
        return Ranked.of_sparse(with_values(candidates, scores), k)

    def voters(self, who: Snapshot) -> Sparse:
        return ones(self.search.voters(who, _NEIGHBOURS, self.trust))

    def votes(self, who: Snapshot) -> Sparse:
        votes = tidy(self.voters(who) @ self.everyone.recent)
        return kept(votes, votes.data >= FEWEST_USERS)
