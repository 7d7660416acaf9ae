"""The default recommender: candidates from many sources, put in order by the learned ranker."""

from dataclasses import dataclass

from likeminded.arrays import with_values
from likeminded.data.snapshot import Snapshot
from likeminded.ranking import Ranked
from likeminded.recommending.electorate import Electorate
from likeminded.recommending.offers import Offer
from likeminded.recommending.ranker import Ranker

_POPULAR = 100
"""Popular candidates for any k up to this, so that a shorter list is the start of a longer one."""


@dataclass(frozen=True)
class Blend:
    electorate: Electorate
    ranker: Ranker

    def recommend(self, who: Snapshot, offer: Offer, k: int) -> Ranked:
        ballot = self.electorate.ballot(who)
        items = ballot.candidates(offer, max(k, _POPULAR))
        return Ranked.of_sparse(with_values(items, self.ranker.scores(ballot.signals(items))), k)
