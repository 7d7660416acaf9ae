"""What the components of the item recommender are built from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar, cast

import numpy as np

from likeminded.core.arrays import (
    Bool,
    Float32,
    Int32,
    Int64,
    Sparse,
    column_sizes,
    filter_cells,
    row_sizes,
    within,
)
from likeminded.core.errors import require
from likeminded.core.kernels import LANES, Csr
from likeminded.core.products import truncated_svd
from likeminded.core.ranking import among_largest
from likeminded.core.threads import cached
from likeminded.data.changes import Changes, Earlier
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import UserMatrices, as_matrix
from likeminded.recommend.cooccurrence import FEWEST_USERS, Sequences
from likeminded.recommend.item_content import content_blocks
from likeminded.similarity.embeddings import shrinkage_of
from likeminded.similarity.graph import SocialGraph

LONGEST_HISTORY = 500
_RECENCY = 0.05
"""The share of all events over which a recent view fades by a factor of e."""

_WELL_KNOWN = 5


class _Named(Protocol):
    NAME: ClassVar[str]


C = TypeVar("C", bound=_Named)


@dataclass(frozen=True)
class Popularity:
    """How many have seen each item. An item that too few have seen is like one that nobody has."""

    scores: Float32  # In [0, 1): about the share of active users who viewed it; older viewers break ties.
    shares: Float32  # The share of all users with history who ever viewed it.
    order: Int32  # All items, by falling score.

    @classmethod
    def count(cls, all_users: UserMatrices) -> Self:
        recent, ever = map(known_counts, (all_users.recent, all_users.history))
        scores = ((recent + ever / (ever.max() + 1)) / (all_users.active.sum() + 1)).astype(np.float32)
        shares = ever / max(int(np.count_nonzero(row_sizes(all_users.history))), 1)
        return cls(scores, shares.astype(np.float32), np.argsort(-scores, kind="stable").astype(np.int32))

    @cached
    def eligible(self) -> Bool:
        """The items that enough users have seen to be offered unasked."""
        return self.scores > 0

    def check(self) -> None:
        require(within(self.order, len(self.scores)) and self.shares.shape == self.scores.shape, "items")


@dataclass(frozen=True)
class Context:
    """What components are built from: all the evidence, or in training only a fold's.

    The cached histories and sequences are as large as the data, and are for `build` alone.
    """

    evidence: Evidence
    """For its ids and what describes items. In training, what users did is only in `all_users`."""

    all_users: UserMatrices
    periods: Periods
    popularity: Popularity
    graph: SocialGraph
    tuned: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    built: dict[str, Any] = field(default_factory=dict)  # The components, by name.
    earlier: Earlier[Mapping[str, Any]] | None = None
    """After a small change, the components as they were. They must be renewed for the `stale` items."""

    stale: Bool | None = None

    def carried(self, kind: type[C]) -> tuple[C, Changes, Bool] | None:
        """After a small change: the component as it was, the changes, and the stale items."""
        if self.earlier is None or self.stale is None:
            return None
        return self.earlier.state[kind.NAME], self.earlier.changes, self.stale

    def component(self, kind: type[C]) -> C:
        """The component of that kind. In `build`, it must be one that comes earlier in the pipeline."""
        return cast(C, self.built[kind.NAME])

    @cached
    def shrinkage(self) -> Float32:
        return shrinkage_of(self.all_users.strengths)

    @cached_property  # It is as large as the data, and with `cached` each thread could make a copy.
    def recency(self) -> Float32:
        """For each cell of `all_users.history`, 1 if it is new, and towards 0 as it ages."""
        faded: Float32 = self.all_users.ages.data * np.float32(-1 / _RECENCY)
        return np.exp(faded, out=faded)

    @cached
    def every_item(self) -> Float32:
        """1 for each item."""
        return np.ones(len(self.evidence.items), np.float32)

    @cached
    def identity(self) -> Csr:
        """(items, items)"""
        places = np.arange(len(self.every_item) + 1, dtype=np.int32)
        return places, places[:-1], self.every_item

    @cached
    def well_known(self) -> Float32:
        """1 for the items with so many viewers that their embeddings are no one person's."""
        viewers = self.popularity.shares * np.count_nonzero(self.shrinkage)
        return (viewers > _WELL_KNOWN - 0.5).astype(np.float32)

    @cached
    def history_cells(self) -> Bool:
        """Which cells of `all_users.history` are in `history`."""
        return last_cells(self.all_users, LONGEST_HISTORY)

    @cached
    def history(self) -> Sparse:
        """(all users, items): 1 for each user's last items, so that a bot costs no more than a keen user."""
        return filter_cells(self.all_users.history, self.history_cells)

    @cached
    def eligible_history(self) -> Sparse:
        """`history` without the items that too few have seen."""
        return filter_cells(self.history, known_counts(self.history)[self.history.indices] > 0)

    @cached
    def item_tags(self) -> Sparse:
        return as_matrix(self.evidence.item_tags, len(self.evidence.items), len(self.evidence.tags))

    @cached
    def content(self) -> dict[str, Sparse]:
        return content_blocks(self.evidence)

    @cached
    def broad_vectors(self) -> Float32:
        """The leading dimensions of the items' embeddings, which are enough to tune by."""
        return truncated_svd([self.eligible_history], LANES)[0]

    @cached
    def sequences(self) -> Sequences:
        return Sequences.build(self.all_users.steps)


def known_counts(matrix: Sparse) -> Int64:
    """How many users have each column, with 0 where they are too few to be spoken of."""
    counts = column_sizes(matrix)
    return np.where(counts < FEWEST_USERS, 0, counts)


def last_cells(users: UserMatrices, count: int) -> Bool:
    """Which cells of `users.history` are among each user's last `count` items."""
    return among_largest(users.steps, count, sign=-1.0)
