"""The paper's recommender (section 6): what is most popular among a user's most similar active users."""

from likeminded.arrays import kept, marked, tidy, with_values
from likeminded.data.snapshot import Snapshot
from likeminded.ranking import Ranked
from likeminded.recommending.popularity import FEWEST_USERS, Popularity
from likeminded.similarity.scorer import Scorer

NEIGHBOURS = 15


def recommend(scorer: Scorer, popularity: Popularity, who: Snapshot, k: int) -> Ranked:
    """An item's score is how many neighbours viewed it in the window, plus its popularity (under 1)."""
    everyone, neighbours = scorer.features.everyone, scorer.neighbours(who, NEIGHBOURS)
    alike = (
        neighbours.scores > 0
    )  # Users with nothing in common are in the list only by the order of their ids.
    voters = marked(neighbours.owners[alike], neighbours.rows[alike], (len(who), len(everyone)))
    votes = voters @ everyone.recent
    votes = kept(votes, votes.data >= FEWEST_USERS)
    candidates = tidy(votes + popularity.leaders(k, who.seen))
    return Ranked.of_sparse(
        votes + with_values(candidates, popularity.scores[candidates.indices]), k, who.seen
    )
