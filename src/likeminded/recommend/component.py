"""What a component of the item recommender is, and what it is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Int32,
    Int64,
    Sparse,
    binarize,
    cell_rows,
    column_sizes,
    filter_cells,
    from_rows,
    indicator,
    l1_normalize,
    row_sizes,
    take_rows,
    with_values,
    within,
)
from likeminded.core.errors import require
from likeminded.core.products import all_dots, largest_products, truncated_svd
from likeminded.core.ranker import Feature
from likeminded.core.ranking import Ranked, among_largest, largest
from likeminded.core.threads import cached
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.data.query import ItemFilter
from likeminded.data.user_matrices import UserMatrices
from likeminded.recommend.cooccurrence import FEWEST_USERS, Sequences
from likeminded.recommend.item_content import content_blocks
from likeminded.similarity.embeddings import Neighbourhood, ProfileEmbeddings
from likeminded.similarity.features import AMOUNTS, PairFeatures
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.reasons import tag_names

SUPPORT = "support"
"""Under this name, a component may mark the candidates for which it has the word of at least two users."""

LONGEST_HISTORY = 500
_LAST_ITEMS = 300
_SHORT_HISTORY = 5
_WELL_KNOWN = 5
_DIMENSIONS = 64

T = TypeVar("T")
C = TypeVar("C", bound="Component")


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

    def candidates(self, request: "Request", item_filter: ItemFilter) -> Iterable[Sparse]:
        """(users, items) matrices whose stored cells are worth scoring. The filter drops any that it bars."""
        return ()

    @abstractmethod
    def features(self, request: "Request", candidates: Sparse) -> dict[str, Array]:
        """For `FEATURES`, a value for each stored cell of `candidates`, whatever the others are.

        A feature that is left out is 0.
        """

    def details(self, request: "Request", item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        """Words for its reasons, for one user and item, given each reason's part in the score.

        A reason with none counts as lack of evidence.
        """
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

    The cached matrices are as large as the data, and are for `build` alone.
    """

    all_users: UserMatrices
    periods: Periods
    popularity: Popularity
    pair_features: PairFeatures
    pair_model: HybridScorer | None = None  # None until it has been trained.
    tuned: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    built: dict[str, Component] = field(default_factory=dict)

    @property
    def evidence(self) -> Evidence:
        """For its ids and what describes items. In training, what users did is only in `all_users`."""
        return self.pair_features.evidence

    @property
    def profile_embeddings(self) -> ProfileEmbeddings:
        return self.pair_features.population.required_embeddings

    def component(self, kind: type[C]) -> C:
        """The component of that kind. In `build`, it must be one that comes earlier in the pipeline."""
        return cast(C, self.built[kind.NAME])

    @cached
    def well_known(self) -> Bool:
        """The items with so many viewers that their embeddings are no one person's."""
        return (
            self.popularity.shares * np.count_nonzero(row_sizes(self.all_users.strengths)) > _WELL_KNOWN - 0.5
        )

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
    def content(self) -> dict[str, Sparse]:
        return content_blocks(self.evidence)

    @cached
    def item_svd(self) -> tuple[Float32, Float32]:
        """The items' embeddings, and their singular values."""
        return truncated_svd([self.eligible_history], _DIMENSIONS)

    @cached
    def sequences(self) -> Sequences:
        return Sequences.build(self.all_users.steps)


@dataclass(frozen=True)
class Request:
    """A batch of users of one kind to recommend for, with the work on them that components share."""

    context: Context
    users: UserMatrices
    in_visit: bool
    is_cold: bool
    """They have hardly any history, so the time is better spent on their neighbours."""

    _done: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def split(cls, context: Context, users: UserMatrices) -> Iterator[tuple[Array, Self]]:
        """The rows of each kind among the users, and the request for them."""
        kinds = 2 * users.in_visit + (row_sizes(users.history) < _SHORT_HISTORY)
        for kind in (found := np.unique(kinds).tolist() or [0]):
            rows = np.flatnonzero(kinds == kind)
            yield rows, cls(context, users.take(rows) if len(found) > 1 else users, kind > 1, kind % 2 == 1)

    @cached
    def last_items(self) -> Sparse:
        """(users, items): the strengths of each user's last few hundred items."""
        return filter_cells(self.users.strengths, self._last_cells)

    @cached
    def steps(self) -> Sparse:
        """The same cells, with how many steps back each is: see `History.steps`."""
        return filter_cells(self.users.steps, self._last_cells)

    @cached
    def dislikes(self) -> Sparse:
        """(users, items): 1 for each user's last few hundred dislikes."""
        disliked = self.users.disliked
        return binarize(largest(with_values(disliked, -disliked.data), _LAST_ITEMS))

    @cached
    def neighbourhood(self) -> Neighbourhood:
        profiler = self.context.pair_features.population.recent
        return Neighbourhood.find(self.context.profile_embeddings, profiler, self.users)

    @property
    def kind(self) -> str:
        """Which ranker is theirs."""
        return "in visit" if self.in_visit else "cold" if self.is_cold else "warm"

    def lately(self, span: float) -> Float32:
        """For each cell of `last_items`, a weight that falls by e in `span` steps. A user's add up to 1."""
        steps = self.steps
        latest = np.minimum.reduceat(np.append(steps.data, np.inf), steps.indptr[:-1]).repeat(
            row_sizes(steps)
        )
        weights = with_values(steps, np.exp(np.maximum((latest - steps.data) / span, -30)))
        return np.asarray(l1_normalize(weights).data)

    def once(self, work: Callable[["Request"], T]) -> T:
        """The result of a component's method for this request, computed only the first time."""
        if work.__qualname__ not in self._done:
            self._done[work.__qualname__] = work(self)
        return cast(T, self._done[work.__qualname__])

    @cached
    def _last_cells(self) -> Bool:
        return last_cells(self.users, _LAST_ITEMS)


@dataclass(frozen=True)
class Shortlist:
    """Some items with their vectors, few enough to score them all for each user."""

    items: Int32  # Sorted.
    vectors: Float32  # (dimensions, items)

    @classmethod
    def build(cls, items: Array, vectors: Float32) -> Self:
        """From some items, and the (all items, dimensions) vectors."""
        items = np.sort(items).astype(np.int32)
        return cls(items, np.ascontiguousarray(vectors[items].T))

    def best(self, user_vectors: Float32, item_filter: ItemFilter, k: int) -> Sparse:
        """(users, all items): the k that each user may be offered whose dot product is largest."""
        scores, excluded = all_dots(user_vectors, self.vectors), item_filter.excluded
        scores[:, ~item_filter.allowed[self.items]] = -np.inf
        places = self.items.searchsorted(excluded.indices)
        listed = np.append(self.items, NOBODY)[places] == excluded.indices
        scores[cell_rows(excluded)[listed], places[listed]] = -np.inf
        best = Ranked.from_dense(scores, k)
        return from_rows(best.starts, self.items[best.rows], best.scores, excluded.shape[1])

    def check(self) -> None:
        require(self.vectors.shape[1:] == self.items.shape, "items")


def user_feature(name: str) -> Feature:
    """A feature of the user alone. It only helps the trees to decide which other features to trust."""
    return Feature(name, AMOUNTS, monotone=False, fixed=True, needs_support=False)


def for_each_candidate(by_user: Mapping[str, Array], candidates: Sparse) -> dict[str, Array]:
    """Repeat each user's values for each of their candidates."""
    sizes = row_sizes(candidates)
    return {name: values.astype(np.float32).repeat(sizes) for name, values in by_user.items()}


def known_counts(matrix: Sparse) -> Int64:
    """How many users have each column, with 0 where they are too few to be spoken of."""
    counts = column_sizes(matrix)
    return np.where(counts < FEWEST_USERS, 0, counts)


def last_cells(users: UserMatrices, count: int) -> Bool:
    """Which cells of `users.history` are among each user's last `count` items."""
    return among_largest(with_values(users.steps, -users.steps.data), count)


def best_products(left: Sparse, table: Sparse, item_filter: ItemFilter, k: int) -> Sparse:
    """(users, items): the k largest cells in each row of `left @ table` that may be offered."""
    return largest_products(left, table, k, item_filter.allowed, item_filter.excluded)


def one_item(item_row: int, item_count: int) -> Sparse:
    """(1, items): the item as a single user's only candidate."""
    return indicator(np.array([0]), np.array([item_row]), (1, item_count))


def strongest_titles(request: Request, weights: Sparse, table: Sparse, item_row: int) -> str:
    """The titles of the two items in `weights` (1, items) that give most to `weights @ table` at an item."""
    terms = weights.data * take_rows(table, weights.indices)[:, [item_row]].toarray()[:, 0]
    best = np.argsort(-terms, kind="stable")[: min(2, int((terms > 0).sum()))]
    return " and ".join(tag_names(request.context.evidence, "item").gather(weights.indices[best]))
