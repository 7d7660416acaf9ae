"""Each target's most similar active users."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float32, Sparse, from_rows, kept, starts_of, take_rows, with_values
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.kernels.threads import spans
from likeminded.kernels.workspace import spread
from likeminded.ranking import Ranked
from likeminded.similarity.circle_features import Surroundings
from likeminded.similarity.circles import without_self
from likeminded.similarity.features import Features, Targets
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.index import SearchIndex
from likeminded.similarity.sketch import ANCHORS, Sketch, leaders_of, tied
from likeminded.similarity.tastes import lone_sources

_BLOCK = 2_000_000
"""The most scores that one thread holds at a time, unless a single target has more."""

MOST_EXACT = 4000
"""Up to this many active users, predicting for all of them takes about a millisecond a target."""

_PROBES = 128
_CANDIDATES = 600
_CANDIDATES_PER_NEIGHBOUR = 6


@dataclass(frozen=True)
class Shortcut:
    """How a search narrows its field."""

    sketch: Sketch
    leaders: dict[str, Sparse]  # Empty where ties are not looked for.
    candidates: int  # At least,
    per_neighbour: int  # and this many for each that is asked for.

    @classmethod
    def of(cls, search: "Search", everyone: Snapshot) -> Self | None:
        """None where scoring everyone is quick enough."""
        if len(search.index) <= MOST_EXACT:
            return None
        anchors = np.sort(np.random.default_rng(0).permutation(len(everyone))[:ANCHORS])
        parts = spread(
            lambda span: search.predicted(everyone.take(anchors[span])), spans(ANCHORS, ANCHORS // 4)
        )
        return cls(
            Sketch.of(np.vstack(parts), _PROBES),
            leaders_of(search.index),
            _CANDIDATES,
            _CANDIDATES_PER_NEIGHBOUR,
        )

    def check(self) -> None:
        widths = {users.shape[1] for users in self.leaders.values()}
        require(min(self.candidates, self.per_neighbour) > 0, "settings")
        require(widths <= {self.sketch.coordinates.shape[1]}, "active users")


@dataclass(frozen=True)
class Search:
    """Measures the similarity where the target is active too, and otherwise predicts it.

    Measuring is so cheap that it always covers everyone. Predicting does too, unless there is a shortcut.
    """

    model: HybridScorer
    features: Features
    index: SearchIndex
    shortcut: Shortcut | None = None
    handicaps: Float32 | None = None  # (2, users) To be taken off predicted and off measured scores.

    def neighbours(self, who: Snapshot, k: int, near: Surroundings | None = None) -> Ranked:
        """The k most similar for each of `who`, whose surroundings `near` may give."""
        active, inactive = np.flatnonzero(who.active), np.flatnonzero(~who.active)
        parts = [self._best_measured(who, active[block], k) for block in self._blocks(len(active))]
        if len(inactive):
            targets = self.features.targets
            parts += self._best_predicted(
                targets(who, near).take(inactive) if near else targets(who.take(inactive)), k
            )
        ranked = Ranked.joined(parts).take(np.argsort(np.concatenate([active, inactive])))
        return replace(ranked, rows=self.index.user_rows[ranked.rows])

    def voters(self, who: Snapshot, k: int, trust: Float32) -> Sparse:
        """(who, all users): the similarities of those of the k most similar who may speak for each user.

        A lone contact may not (see `lone_sources`). Nor may someone with nothing in common, who is a
        neighbour only by the order of the ids.
        """
        found = self.neighbours(who, k).as_matrix(len(trust))
        return without_self(kept(found, found.data > 0), lone_sources(who.contacts, trust))

    def measured(self, who: Snapshot) -> Float32:
        """(who, users in the index)"""
        return self.index.measured(self.features.population.recent.units(who.recent))

    def predicted(self, who: Snapshot) -> Float32:
        """(who, users in the index)"""
        return self.index.predicted(self.model, self.features.targets(who))

    def _best_measured(self, who: Snapshot, rows: Array, k: int) -> Ranked:
        if not len(rows):
            return Ranked(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        scores = self.index.measured(self.features.population.recent.units(take_rows(who.recent, rows)))
        first, last = (
            np.searchsorted(self.index.user_rows, who.user_rows[rows], side) for side in ("left", "right")
        )
        selves = from_rows(
            starts_of(last - first), first[last > first], np.ones((last > first).sum()), len(self.index)
        )
        return Ranked.of_dense(scores if self.handicaps is None else scores - self.handicaps[1], k, selves)

    def _best_predicted(self, targets: Targets, k: int) -> list[Ranked]:
        index, shortcut, rows = self.index, self.shortcut, np.arange(len(targets.values))
        handicaps = None if self.handicaps is None else self.handicaps[0]
        count = 0 if shortcut is None else max(shortcut.candidates, shortcut.per_neighbour * k)
        if shortcut is None or 2 * count > len(index):
            scores = (
                index.predicted(self.model, targets.take(rows[block])) for block in self._blocks(len(rows))
            )
            return [Ranked.of_dense(part if handicaps is None else part - handicaps, k) for part in scores]
        cells = shortcut.sketch.likeliest(index, self.model, targets, count, handicaps)
        cells = sum(tied(targets, shortcut.leaders) if shortcut.leaders else [], cells)
        found = index.predicted_at(self.model, targets, cells)
        return [
            Ranked.of_sparse(
                with_values(cells, found if handicaps is None else found - handicaps[cells.indices]), k
            )
        ]

    def _blocks(self, count: int) -> list[slice]:
        return spans(count, max(_BLOCK // max(len(self.index), 1), 1))
