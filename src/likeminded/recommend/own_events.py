"""What the user did with the item itself, so that repeats and viewed items are ranked like any others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

from likeminded.core.arrays import Array, Sparse, binarize, with_values
from likeminded.core.products import values_at
from likeminded.core.ranker import Feature
from likeminded.core.ranking import largest
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import Component, Context, Request

_CANDIDATES = 100
_LATELY = 5.0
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

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        history = request.last_items
        yield largest(
            item_filter.keep(with_values(history, history.data * (0.02 + request.lately(_LATELY)))),
            _CANDIDATES,
        )

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        users, strengths = request.users, values_at(request.users.strengths, candidates)
        values: dict[str, Array] = {}
        if strengths.any():
            values = {"seen": values_at(users.seen, candidates) * (strengths > 0), "own strength": strengths}
            if users.is_dated:
                values["own recency"] = values_at(with_values(users.steps, 1 / users.steps.data), candidates)
                values["own age"] = values_at(users.ages, candidates)
        if users.disliked.nnz:
            values["not disliked"] = -values_at(binarize(users.disliked), candidates)
        return values

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        if request.users.disliked[0, item_row]:
            return {"dislikes": "they disliked it"}
        if not request.users.history[0, item_row]:
            return {}
        how = "for" if parts.get("seen before", 0) > 0 else "against"
        return {"seen before": f"they have had it before, which here counts {how} it"}
