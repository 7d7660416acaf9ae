"""Order: which items tend to follow the user's last ones. Low-rank factors of the counts fill the gaps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Sparse,
    canonical,
    filter_cells,
    row_sums,
    scaled_columns,
    scaled_rows,
    unit_rows,
    with_values,
    without_noise,
)
from likeminded.core.products import cell_dots, matmul, products_at, truncated_svd
from likeminded.core.ranker import Feature
from likeminded.core.ranking import largest
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import (
    SUPPORT,
    Component,
    Context,
    Request,
    best_products,
    strongest_titles,
)


@dataclass(frozen=True)
class TransitionSettings:
    reach: int = 15
    next_span: float = 1.0
    soon_span: float = 6.0
    """The steps in which the weight of a later item falls by e, in each table."""

    counted: int = 400
    kept: int = 200
    """Of each item's largest counts, so many go into the factors, and so many into the tables."""

    prior_count: float = 3.0
    """An item's row is divided by its sum plus this, so that a rare item's says less."""

    dimensions: int = 128
    spans: tuple[tuple[str, float], ...] = (("last", 0.1), ("short", 2.0), ("long", 10.0))
    """Ways to weigh a user's items, by the steps in which the weight falls by e."""

    least_weight: float = 0.005
    """An item whose weight is less in every way is passed over."""

    candidates: int = 80


SETTINGS = TransitionSettings()
_TABLES = "next", "soon", "before"
_order = partial(Feature, reason="order", contrast=True)


@dataclass(frozen=True)
class Transitions(Component):
    NAME = "transitions"
    FEATURES = (
        *(
            _order(f"{table}, {way}", prior=0.3 * (way == "short" and table != "before"))
            for table in _TABLES
            for way, _ in SETTINGS.spans
        ),
        *(_order(f"order factors, {way}") for way, _ in SETTINGS.spans),
        _order("forwards"),
        _order("soon, lift"),
    )

    tables: dict[str, Sparse]  # (items, items): the share of what came next, soon after and shortly before.
    sources: Float32  # (items, dimensions), as the earlier item
    targets: Float32  # and as the later one.

    @classmethod
    def build(cls, context: Context) -> Self:
        users, items = context.all_users.history.shape
        if not context.all_users.is_dated:
            return cls({}, np.zeros((items, 0), np.float32), np.zeros((items, 0), np.float32))
        offsets = np.arange(-SETTINGS.reach, SETTINGS.reach + 1)
        near, far = (
            np.exp((1 - np.abs(offsets)) / span) * (offsets > 0)
            for span in (SETTINGS.next_span, SETTINGS.soon_span)
        )
        counts = {
            name: context.sequences.counts(by_offset, np.ones(users), np.ones(items), SETTINGS.counted)
            for name, by_offset in zip(_TABLES, (near * (offsets <= 3), far, far[::-1]), strict=True)
        }
        both = canonical(2 * counts["next"] + counts["soon"] + counts["before"] / 2)
        both = with_values(both, np.sqrt(both.data))
        row_scales, column_scales = (np.maximum(both.sum(axis=axis), 1) ** -0.5 for axis in (1, 0))
        both = scaled_rows(scaled_columns(both, column_scales), row_scales)
        right, values = truncated_svd([both], SETTINGS.dimensions)
        roots: Array = np.sqrt(np.maximum(values, 1e-9))
        tables = {
            name: largest(scaled_rows(one, 1 / (row_sums(one) + SETTINGS.prior_count)), SETTINGS.kept)
            for name, one in counts.items()
        }
        return cls(tables, unit_rows(matmul(both, right * np.reciprocal(roots))), unit_rows(right * roots))

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        if self.tables and request.last_items.nnz:
            recent, (_, short, long) = request.once(self._recent)
            count = SETTINGS.candidates // (1 if request.in_visit else 3)
            lately, latest = (
                with_values(recent, short + long / 2),
                with_values(recent, short * (short > 0.05)),
            )
            yield best_products(lately, self.tables["soon"], item_filter, count)
            yield best_products(latest, self.tables["next"], item_filter, count // 3)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        if not (self.tables and request.last_items.nnz):
            return {}
        (recent, weights), ways = request.once(self._recent), [way for way, _ in SETTINGS.spans]
        vectors = [matmul(with_values(recent, one), self.sources) for one in weights]
        found = {
            name: products_at(recent, weights, table, candidates).sum(0)
            for name, table in self.tables.items()
        }
        found["order factors"] = without_noise(cell_dots(vectors, self.targets, candidates))
        values: dict[str, Array] = {
            f"{name}, {way}": sums
            for name, by_way in found.items()
            for way, sums in zip(ways, by_way, strict=True)
        }
        values[SUPPORT] = values["soon, long"] + values["before, long"] > 0
        if not request.in_visit:  # After a pause, the exact order of their last items is noise.
            return {name: values[name] for name in ("soon, long", "order factors, long", SUPPORT)}
        soon, before = values["soon, short"], values["before, short"]
        values["forwards"] = soon / (soon + before + np.float32(1e-4))
        values["soon, lift"] = soon / (
            request.context.popularity.shares[candidates.indices] + np.float32(1e-6)
        )
        return values

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        if not (self.tables and request.last_items.nnz):
            return {}
        if parts.get("order", 0) <= 0:
            return {"order": "it seldom follows their last items"}
        recent, (_, short, long) = request.once(self._recent)
        titles = strongest_titles(request, with_values(recent, short + long), self.tables["soon"], item_row)
        return {
            "order": f"often watched after {titles}" if titles else "it is like what follows their last items"
        }

    def fits(self, users: int, items: int) -> bool:
        shapes = {table.shape for table in self.tables.values()}
        return shapes <= {(items, items)} and len(self.sources) == len(self.targets) == items

    def _recent(self, request: Request) -> tuple[Sparse, list[Float32]]:
        """The users' last items, and for each of `spans` a weight for each."""
        weights = [request.lately(span) for _, span in SETTINGS.spans]
        # Where a history is one instant, its items all have the same small weight.
        keep = (weights[-1] > SETTINGS.least_weight) | (weights[0] > 1e-3)
        return filter_cells(request.last_items, keep), [one[keep] for one in weights]
