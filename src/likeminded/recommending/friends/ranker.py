"""Friend suggestions: a fixed mix of ties, corrected by trees where there were links to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from likeminded.arrays import Float32, with_values
from likeminded.errors import require
from likeminded.ranking import Ranked
from likeminded.recommending.friends.ties import Ties
from likeminded.trees.forest import Forest

_MIX = {
    "Adamic-Adar": 0.7,
    "three hops": 30.0,
    "items": 2.0,
    "tags": 0.5,
    "groups": 2.0,
    "attributes in common": 0.1,
    "already a contact": 1.0,
    "messages": 0.2,
    "admirers": 0.001,
}
"""The score is the sum of log(1 + weight times signal)."""

_ADMIRED = 100
"""Candidates for any k up to this, so that a shorter list is the start of a longer one."""


@dataclass(frozen=True)
class FriendRanker:
    names: tuple[str, ...]  # The trees' features.
    forest: Forest

    def suggest(self, ties: Ties, k: int) -> Ranked:
        cells = ties.candidates(max(k, _ADMIRED))
        signals = ties.signals(cells)
        learned = self.forest.scores(np.column_stack([signals[name] for name in self.names]))
        return Ranked.of_sparse(with_values(cells, mix(signals) + learned), k)

    def check(self) -> None:
        require(self.forest.category_counts.shape == (len(self.names),), "trees")


def mix(signals: Mapping[str, Float32]) -> Float32:
    return np.asarray(sum(np.log1p(np.float32(weight) * signals[name]) for name, weight in _MIX.items()))
