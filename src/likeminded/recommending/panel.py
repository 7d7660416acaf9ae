"""Like-minded voters, chosen by the pair model from a panel of bounded size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Sparse, kept, row_sizes
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.similarity.features import Features
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.search import Search, SearchIndex

_SIZE = 2000
_PROBES = 128
_VOTERS = 60


@dataclass(frozen=True)
class Panel:
    """The same mainstream users are closest to everyone, so each member's mean similarity is taken off."""

    index: SearchIndex
    means: Float32  # (2, members) Their mean predicted and mean measured similarity.

    @classmethod
    def of(cls, model: HybridScorer, features: Features, everyone: Snapshot) -> Self:
        active = np.random.default_rng(0).permutation(np.flatnonzero(everyone.active))
        # Those with a few events say more than those with one.
        members = active[np.argsort(-np.minimum(row_sizes(everyone.recent)[active], 5), kind="stable")][
            :_SIZE
        ]
        index = SearchIndex.of(model, features, everyone.take(np.sort(members)))
        search, probes = Search(model, features, index), everyone.take(active[:_PROBES])
        means = [
            scores.sum(axis=0) / max(len(probes), 1)
            for scores in (search.predicted(probes), search.measured(probes))
        ]
        return cls(index, np.array(means, np.float32))

    def voters(self, model: HybridScorer, features: Features, who: Snapshot) -> Sparse:
        ranked = Search(model, features, self.index).neighbours(who, _VOTERS, self.means)
        voters = ranked.as_matrix(who.friends.shape[1])
        return kept(voters, voters.data > 0)

    def check(self) -> None:
        require(self.means.shape == (2, len(self.index.user_rows)), "active users")
