"""What a component of the item recommender is, and the ways in which it can offer candidates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from likeminded.core.arrays import Bfloat16, Float32, Int32, Sparse, indicator
from likeminded.core.feature_table import WHOLE_TABLE_ROWS, FeatureTable
from likeminded.core.kernels import LANES, Csr, Links
from likeminded.core.ranker import Feature
from likeminded.core.selection import Selection, Shortlist
from likeminded.data.item_filter import ItemFilter
from likeminded.recommend.context import Context
from likeminded.recommend.request import Request
from likeminded.similarity.features import AMOUNTS


class Offer(NamedTuple):
    """Some candidates for each user. They are the best that the filter allows and no earlier offer gave."""

    add: Callable[..., None]  # A method of `Selection`,
    source: tuple[Any, ...]  # and what it reads.
    size: int
    fills: bool
    """It is the main source for these users: it comes last, and gives as many more as their lists need."""


def by_products(
    size: int,
    links: Links,
    lane: int,
    table: Csr,
    *,
    depth: int = WHOLE_TABLE_ROWS,
    shared: bool = False,
    fills: bool = False,
) -> Offer:
    """The best items by the product of a lane of links and a table: see `Selection.add_products`."""
    return Offer(Selection.add_products, (links, lane, table, depth, shared), size, fills)


def by_dots(size: int, users: Float32, shortlist: Shortlist) -> Offer:
    """The items of a shortlist with the largest products with (users, dimensions) vectors."""
    return Offer(Selection.add_dots, (users, shortlist), size, False)


def by_order(size: int, order: Int32) -> Offer:
    """The first items of an order that is the same for everyone."""
    return Offer(Selection.add_first, (order,), size, False)


class Component(ABC):
    """One source of evidence: its settings, state, candidates, features and reasons.

    A subclass is a frozen dataclass whose fields are its state: arrays, sparse matrices, numbers, and other
    such dataclasses. The model file stores them by their type annotations.
    """

    NAME: ClassVar[str]
    """Its key in a model file."""

    FEATURES: ClassVar[tuple[Feature, ...]]

    @classmethod
    def tune(cls, context: Context) -> dict[str, float]:
        """Choose any hyperparameters, once for each fit. `build` finds them in `context.tuned[NAME]`."""
        return {}

    @classmethod
    @abstractmethod
    def build(cls, context: Context) -> Self:
        """Compute the state. This runs for every training fold, and again on each `update` and `forget`."""

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterable[Offer]:
        """What is worth scoring. Sizes may depend on the kind of user, but not on who is in the request."""
        return ()

    def unexplored(self, request: Request, count: int) -> Iterable[Offer]:
        """More candidates, from among the items with little history, where a list needs `count` of those."""
        return ()

    @abstractmethod
    def features(self, request: Request, table: FeatureTable) -> None:
        """Add `FEATURES` to the table. A candidate's values must not depend on what the others are."""

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        """Words for its reasons, for one user and item, given each reason's part in the score.

        A reason with none counts as lack of evidence.
        """
        return {}

    def fits(self, users: int, items: int) -> bool:
        """Whether state from a file suits this many users and items. Kernels check no bounds."""
        return True


def user_feature(name: str) -> Feature:
    """A feature of the user alone. It only helps the trees to decide which other features to trust."""
    return Feature(name, AMOUNTS, monotone=False, fixed=True, needs_support=False)


def one_item(item_row: int, item_count: int) -> Sparse:
    """(1, items): the item as a single user's only candidate."""
    return indicator(np.array([0]), np.array([item_row]), (1, item_count))


def has_vectors(vectors: Bfloat16, count: int) -> bool:
    """Whether there are so many, and as wide as kernels take them to be."""
    return vectors.ndim == 2 and len(vectors) == count and vectors.shape[1] % (2 * LANES) == 0
