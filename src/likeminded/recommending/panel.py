"""Like-minded voters, chosen by the pair model from a panel of bounded size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Sparse, from_rows, kept, row_sizes
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.similarity.circle_features import Surroundings
from likeminded.similarity.features import Features
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.index import SearchIndex
from likeminded.similarity.search import Search, Shortcut
from likeminded.similarity.sketch import ANCHORS, Sketch

_SIZE = 2000
_PROBES = 64
_CANDIDATES = 80
_VOTERS = 60


@dataclass(frozen=True)
class Panel:
    """The same mainstream users are closest to everyone, so each member's mean similarity is taken off."""

    index: SearchIndex
    means: Float32  # (2, members) Their mean predicted and mean measured similarity.
    sketch: Sketch

    @classmethod
    def of(cls, model: HybridScorer, features: Features, everyone: Snapshot) -> Self:
        active = np.random.default_rng(0).permutation(np.flatnonzero(everyone.active))
        # Those with a few events say more than those with one.
        order = np.argsort(-np.minimum(row_sizes(everyone.recent)[active], 5), kind="stable")
        index = SearchIndex.of(model, features, everyone.take(np.sort(active[order[:_SIZE]])))
        search, anchors = Search(model, features, index), everyone.take(active[:ANCHORS])
        scores = search.predicted(anchors), search.measured(anchors)
        means = np.sum(scores, axis=1) / np.float32(max(len(anchors), 1))
        return cls(index, means, Sketch.of(scores[0] - means[0], _PROBES))

    def voters(self, model: HybridScorer, features: Features, who: Snapshot, near: Surroundings) -> Sparse:
        """With columns in no order."""
        search = Search(model, features, self.index, Shortcut(self.sketch, {}, _CANDIDATES, 1), self.means)
        ranked = search.neighbours(who, _VOTERS, near)
        return kept(
            from_rows(ranked.starts, ranked.rows, ranked.scores, who.friends.shape[1]), ranked.scores > 0
        )

    def check(self) -> None:
        require(self.means.shape == (2, len(self.index)), "active users")
