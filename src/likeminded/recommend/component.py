"""What a component of the item recommender is, and what it is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from likeminded.core.arrays import (
    Array,
    Bool,
    Float32,
    Int32,
    Sparse,
    canonical,
    column_sizes,
    filter_cells,
    from_rows,
    indicator,
    row_sizes,
    scaled_rows,
    with_columns,
    with_values,
    within,
)
from likeminded.core.errors import require
from likeminded.core.ranker import Feature
from likeminded.core.ranking import Ranked, among_largest, largest
from likeminded.core.threads import cached
from likeminded.data.evidence import Evidence
from likeminded.data.query import ItemFilter
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.embeddings import Neighbourhood, ProfileEmbeddings
from likeminded.similarity.features import AMOUNTS, PairFeatures
from likeminded.similarity.hybrid import HybridScorer

FEWEST_USERS = 2
"""An item needs this many users behind it, or a list could give away one person's history."""

SUPPORT = "support"
"""One component gives, under this name, how many of the user's neighbours have seen each candidate."""

CANDIDATES_EACH = 60
"""How many candidates a source offers."""

LONGEST_HISTORY = 500
_LAST_ITEMS = 300
_HEAD_ITEMS = 3000
_MOST_VIEWERS = 500

T = TypeVar("T")


class Component(ABC):
    """One source of evidence: its settings, state, candidates, features and reasons.

    A subclass is a frozen dataclass whose fields are its state: arrays, sparse matrices, numbers, and other
    such dataclasses. The model file stores them by their type annotations.
    """

    NAME: ClassVar[str]
    """Its key in a model file."""

    FEATURES: ClassVar[tuple[Feature, ...]]

    @classmethod
    def tune(cls, context: "Context") -> dict[str, float]:
        """Choose any hyperparameters, once for each fit. `build` finds them in `context.tuned[NAME]`."""
        return {}

    @classmethod
    @abstractmethod
    def build(cls, context: "Context") -> Self:
        """Compute the state. This runs for every training fold, and again on each `update` and `forget`."""

    def with_pair_model(self, context: "Context") -> Self:
        """The state for a context that differs only in its pair model. Training uses several."""
        return self

    def candidates(self, request: "Request", item_filter: ItemFilter, k: int) -> Iterable[Sparse]:
        """(users, items) matrices whose stored cells are worth scoring. The filter drops any that it bars."""
        return ()

    @abstractmethod
    def features(self, request: "Request", candidates: Sparse) -> dict[str, Array]:
        """For each of `FEATURES`, a value for each stored cell of `candidates`, whatever the others are."""

    def details(self, request: "Request", item_row: int) -> dict[str, str]:
        """Words for its reasons, for one user and item. A reason with none counts as lack of evidence."""
        return {}

    def fits(self, users: int, items: int) -> bool:
        """Whether state from a file suits this many users and items. Kernels check no bounds."""
        return True


@dataclass(frozen=True)
class Popularity:
    """How many have seen each item. An item that too few have seen is like one that nobody has."""

    scores: Float32  # In [0, 1): about the share of active users who viewed it; older viewers break ties.
    shares: Float32  # The share of all users with history who ever viewed it.
    order: Int32  # All items, by falling score.

    @classmethod
    def count(cls, all_users: UserMatrices) -> Self:
        recent, ever = (
            np.where(n < FEWEST_USERS, 0, n) for n in map(column_sizes, (all_users.recent, all_users.seen))
        )
        scores = ((recent + ever / (ever.max() + 1)) / (all_users.active.sum() + 1)).astype(np.float32)
        shares = ever / max(int(np.count_nonzero(row_sizes(all_users.seen))), 1)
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

    The cached matrices are as large as the data, and are for `build` alone.
    """

    all_users: UserMatrices
    popularity: Popularity
    pair_features: PairFeatures
    pair_model: HybridScorer | None = None  # None until it has been trained.
    tuned: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def evidence(self) -> Evidence:
        """For its ids, titles, tags and attributes. In training, what users did is only in `all_users`."""
        return self.pair_features.evidence

    @property
    def profile_embeddings(self) -> ProfileEmbeddings:
        return self.pair_features.population.required_embeddings

    @cached
    def history_cells(self) -> Bool:
        """Which cells of `all_users.seen` are in `history`."""
        return _last_cells(self.all_users, LONGEST_HISTORY)

    @cached
    def history(self) -> Sparse:
        """(all users, items): 1 for each user's last items, so that a bot costs no more than a keen user."""
        return filter_cells(self.all_users.seen, self.history_cells)

    @cached
    def eligible_history(self) -> Sparse:
        """`history` without the items that too few have seen."""
        return filter_cells(self.history, (column_sizes(self.history) >= FEWEST_USERS)[self.history.indices])

    @cached
    def head_items(self) -> Int32:
        """The most seen items, sorted: few enough for dense matrices."""
        viewers = column_sizes(self.eligible_history)
        top = np.argsort(-viewers, kind="stable")[:_HEAD_ITEMS]
        return np.sort(top[viewers[top] >= FEWEST_USERS]).astype(np.int32)

    @cached
    def viewers(self) -> Sparse:
        return item_viewers(self.history)


@dataclass(frozen=True)
class Request:
    """A batch of users to recommend for, with the work on them that components share."""

    context: Context
    users: UserMatrices
    _done: dict[object, Any] = field(default_factory=dict)

    @cached
    def last_items(self) -> Sparse:
        """(users, items): the strengths of each user's last few hundred items."""
        return last_items(self.users, _LAST_ITEMS)

    @cached
    def neighbourhood(self) -> Neighbourhood:
        profiler = self.context.pair_features.population.recent
        return Neighbourhood.find(self.context.profile_embeddings, profiler, self.users)

    def once(self, work: Callable[["Request"], T]) -> T:
        """The result of a component's method for this request, computed only the first time."""
        if work.__qualname__ not in self._done:
            self._done[work.__qualname__] = work(self)
        return cast(T, self._done[work.__qualname__])


def user_feature(name: str, *, needs_time: bool = False) -> Feature:
    """A feature of the user alone. It only helps the trees to decide which other features to trust."""
    return Feature(name, AMOUNTS, monotone=False, fixed=True, needs_time=needs_time, needs_support=False)


def for_each_candidate(by_user: Mapping[str, Array], candidates: Sparse) -> dict[str, Array]:
    """Repeat each user's values for each of their candidates."""
    sizes = row_sizes(candidates)
    return {name: values.astype(np.float32).repeat(sizes) for name, values in by_user.items()}


def last_items(users: UserMatrices, count: int) -> Sparse:
    """(users, items): the strengths of each user's last `count` items."""
    return filter_cells(users.strengths, _last_cells(users, count))


def item_viewers(history: Sparse) -> Sparse:
    """(items, all users): those of each item's viewers who saw least else, weighted by that."""
    return largest(
        canonical(scaled_rows(history, np.maximum(row_sizes(history), 1) ** -0.5).T), _MOST_VIEWERS
    )


def best_of_head(scores: Float32, head_items: Int32, places: Int32, item_filter: ItemFilter) -> Sparse:
    """(users, items): each user's best candidates by `scores` (users, head items), which is overwritten.

    `places` gives each item's place among the head items, or `NOBODY`.
    """
    scores[:, ~item_filter.allowed[head_items]] = -np.inf
    best = Ranked.from_dense(
        scores, CANDIDATES_EACH, with_columns(item_filter.excluded, places, len(head_items))
    )
    return from_rows(best.starts, head_items[best.rows], best.scores, len(places))


def one_item(item_row: int, item_count: int) -> Sparse:
    """(1, items): the item as a single user's only candidate."""
    return indicator(np.array([0]), np.array([item_row]), (1, item_count))


def _last_cells(users: UserMatrices, count: int) -> Bool:
    return among_largest(with_values(users.ages, -users.ages.data), count)
