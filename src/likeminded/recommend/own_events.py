"""What the user did with the item itself, so that repeats and viewed items are ranked like any others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import Float32, Sparse
from likeminded.core.feature_table import FeatureTable
from likeminded.core.products import values_at
from likeminded.core.ranker import Feature
from likeminded.data.item_filter import ItemFilter
from likeminded.recommend.component import Component, Offer, by_products
from likeminded.recommend.context import Context
from likeminded.recommend.last_items import AGAIN
from likeminded.recommend.request import Request

_CANDIDATES = 60
_again = partial(Feature, reason="seen before", needs_support=False)


@dataclass(frozen=True)
class OwnEvents(Component):
    NAME = "own events"
    FEATURES = (
        _again("seen", monotone=False),
        _again("own strength"),
        _again("own recency"),
        _again("own age", monotone=False),
        Feature("not disliked", "dislikes", prior=10, fixed=True, scale=1, needs_support=False),
    )

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls()

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Offer]:
        if request.has_history and request.may_repeat:
            yield by_products(_CANDIDATES, request.last_items, AGAIN, request.context.identity)

    def features(self, request: Request, table: FeatureTable) -> None:
        def own(matrix: Sparse) -> Float32:
            return values_at(matrix, table.candidates, request.rows)

        users = request.side.matrices
        if not request.may_repeat:
            return
        if request.has_history and np.count_nonzero(strengths := own(users.strengths)):
            table.add("seen", own(users.seen) * (strengths > 0))
            table.add("own strength", strengths)
            if request.is_dated:
                table.add("own recency", (strengths > 0) / np.maximum(own(users.steps), 1))
                table.add("own age", own(users.ages))
        if request.dislikes and np.count_nonzero(ages := own(users.disliked)):
            table.add("not disliked", -np.sign(ages))

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        if request.users.disliked[0, item_row]:
            return {"dislikes": "they disliked it"}
        if not request.users.history[0, item_row]:
            return {}
        how = "for" if parts.get("seen before", 0) > 0 else "against"
        return {"seen before": f"they have had it before, which here counts {how} it"}
