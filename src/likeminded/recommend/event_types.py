"""What users did, type by type: to the item itself, to its neighbours, and how many did so to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Sparse,
    canonical,
    cell_rows,
    filter_cells,
    from_rows,
    row_sums,
    with_values,
    within,
    without_noise,
)
from likeminded.core.products import products_at, values_at
from likeminded.core.ranker import Feature
from likeminded.core.ranking import among_largest, largest
from likeminded.core.threads import cached
from likeminded.data.feedback import Role
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import (
    Component,
    Context,
    Request,
    best_products,
    for_each_candidate,
    known_counts,
    user_feature,
)
from likeminded.recommend.cooccurrence import FEWEST_USERS
from likeminded.recommend.item_neighbours import ItemNeighbours

_SLOTS = {
    Role.POSITIVE: ("positive 1", "positive 2", "positive 3", "positive 4"),
    Role.NEUTRAL: ("neutral 1", "neutral 2"),
}
"""The types of each role are numbered by how common they were at the fit. The rarest share the last slot."""

_NAMES = (*_SLOTS[Role.POSITIVE], *_SLOTS[Role.NEUTRAL])
_LAST_EVENTS = 500
_PRIOR_USERS = 10
_CANDIDATES = 60


def _features(slot: str) -> Iterator[Feature]:
    is_positive = slot in _SLOTS[Role.POSITIVE]  # What a neutral type means is learned.
    yield Feature(f"own {slot}", "own events", is_positive, prior=0.2 * is_positive, needs_support=False)
    yield Feature(f"near {slot}", "event types", is_positive, contrast=True, needs_support=False)
    yield Feature(f"users with {slot}", "popularity", is_positive, contrast=True, needs_support=False)
    yield user_feature(f"{slot} events")


@dataclass(frozen=True)
class EventTypes(Component):
    NAME = "event types"
    FEATURES = (
        *(feature for slot in _NAMES for feature in _features(slot)),
        Feature("goal rate", "goal rate", needs_support=False),
    )

    slots: Int32  # Each type's place in `_NAMES`.
    counts: Float32  # (slots, items) How many users did each.
    goal_rates: Float32  # (items,) The share of its viewers who reached a goal, as a log ratio to the usual.

    @classmethod
    def tune(cls, context: Context) -> dict[str, float]:
        """The slot of each of the most common types."""
        words = context.evidence.event_types.series
        found: dict[str, float] = {}
        counts = np.bincount(context.all_users.typed.indices % max(len(words), 1), minlength=len(words))
        for role, names in _SLOTS.items():
            order = np.argsort(-counts, kind="stable").tolist()[: len(words)]
            common = (words[at] for at in order if context.evidence.feedback.reading(words[at]) == role)
            found |= {word: float(_NAMES.index(name)) for word, name in zip(common, names[:-1], strict=False)}
        return found

    @classmethod
    def build(cls, context: Context) -> Self:
        evidence, all_users, tuned = context.evidence, context.all_users, context.tuned[cls.NAME]

        def slot(word: str) -> float:
            return tuned.get(word, _NAMES.index(_SLOTS.get(evidence.feedback.reading(word), _NAMES)[-1]))

        slots = np.array([slot(word) for word in evidence.event_types.series], np.int32)
        counts = np.zeros((len(_NAMES) * (len(slots) > 1), len(evidence.items)), np.float32)
        columns, users = np.unique(all_users.typed.indices, return_counts=True)
        items, types = np.divmod(columns, max(len(slots), 1))
        np.add.at(counts, (slots[types], items), users * (users >= FEWEST_USERS))
        viewers = known_counts(all_users.history)
        reached = known_counts(
            filter_cells(all_users.history, values_at(all_users.seen, all_users.history) > 0)
        )
        usual = max(reached.sum(), 1) / max(viewers.sum(), 1)
        rates = np.log((reached / usual + _PRIOR_USERS) / (viewers + _PRIOR_USERS))
        return cls(slots, counts, without_noise(rates))

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        if request.users.typed.nnz:
            items, slots = request.once(self._events)
            weights = with_values(items, self._rarity[slots] / (items.data + 0.05))
            weights = canonical(weights.copy())  # An item's cells are added up.
            yield largest(item_filter.keep(weights), _CANDIDATES)
            table = request.context.component(ItemNeighbours).weights
            yield best_products(weights, table, item_filter, _CANDIDATES // 3)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        if not len(self.counts):
            return {}
        (items, slots), used = request.once(self._events), np.unique(self.slots).tolist()
        sizes = [row_sums(items, slots == slot) for slot in used]
        weights = [
            (slots == slot) * np.maximum(size, 1)[cell_rows(items)] ** -0.5
            for slot, size in zip(used, sizes, strict=True)
        ]
        table = request.context.component(ItemNeighbours).weights
        near = products_at(items, weights, table, candidates).sum(axis=0)
        values: dict[str, Array] = {"goal rate": self.goal_rates[candidates.indices]}
        for slot, size, sums in zip(used, sizes, near, strict=True):
            name, own = _NAMES[slot], filter_cells(items, slots == slot)
            values[f"own {name}"] = values_at(with_values(own, 1 / (1 + 20 * own.data)), candidates)
            values[f"near {name}"] = sums
            values[f"users with {name}"] = self.counts[slot, candidates.indices] / len(
                request.context.all_users
            )
            values |= for_each_candidate({f"{name} events": size}, candidates)
        return values

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        often = "more" if parts.get("goal rate", 0) > 0 else "less"
        rate = {"goal rate": f"its viewers reach a goal {often} often than other items' do"}
        if not (typed := request.users.typed).nnz:
            return rate
        items, types = np.divmod(typed.indices, len(self.slots))
        words = request.context.evidence.event_types.texts(types[items == item_row]).replace("", "view")
        how = "for" if parts.get("event types", 0) > 0 else "against"
        return rate | {
            "event types": f"what they did with items like it speaks {how} it",
            "own events": f"their own events with it: {', '.join(words)}" if len(words) else "",
        }

    def fits(self, users: int, items: int) -> bool:
        return self.counts.shape[1] == len(self.goal_rates) == items and within(self.slots, len(_NAMES))

    @cached
    def _rarity(self) -> Array:
        """For each slot. A rare type, such as a cart, says more than a view."""
        return np.asarray((self.counts.sum(axis=1) + 1) ** -0.5)

    def _events(self, request: Request) -> tuple[Sparse, Int32]:
        """(users, items) ages of their last events, with a cell for each type, and those cells' slots."""
        typed = request.users.typed
        typed = filter_cells(typed, among_largest(with_values(typed, -typed.data), _LAST_EVENTS))
        items, types = np.divmod(typed.indices, len(self.slots))
        return from_rows(typed.indptr, items, typed.data, len(self.goal_rates)), self.slots[types]
