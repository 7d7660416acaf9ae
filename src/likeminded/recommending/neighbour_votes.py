"""The paper's recommender (section 6): what is most popular among a user's most similar active users."""

from dataclasses import dataclass

from likeminded.arrays import Sparse, kept, marked, tidy, with_values
from likeminded.data.snapshot import Snapshot
from likeminded.products import values_at
from likeminded.ranking import Ranked
from likeminded.recommending.offers import Offer
from likeminded.recommending.popularity import FEWEST_USERS, Popularity
from likeminded.similarity.search import Search

NEIGHBOURS = 15


@dataclass(frozen=True)
class NeighbourVotes:
    """An item's score is how many neighbours viewed it in the window, plus its popularity (under 1)."""

    search: Search
    everyone: Snapshot
    popularity: Popularity

    def recommend(self, who: Snapshot, offer: Offer, k: int) -> Ranked:
        votes = self.votes(who)
        candidates = tidy(offer.keep(votes) + offer.first(self.popularity.order, k))
        scores = values_at(votes, candidates) + self.popularity.scores[candidates.indices]
        return Ranked.of_sparse(with_values(candidates, scores), k)

    def votes(self, who: Snapshot) -> Sparse:
        neighbours = self.search.neighbours(who, NEIGHBOURS)
        alike = (
            neighbours.scores > 0
        )  # Users with nothing in common are listed only by the order of their ids.
        voters = marked(neighbours.owners[alike], neighbours.rows[alike], (len(who), len(self.everyone)))
        votes = tidy(voters @ self.everyone.recent)
        return kept(votes, votes.data >= FEWEST_USERS)
