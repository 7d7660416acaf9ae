"""What is known of each item, whoever asks: its popularity, trend, age and reception."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    cell_rows,
    column_sizes,
    row_sizes,
    within,
    without_noise,
)
from likeminded.core.errors import counted
from likeminded.core.feature_table import FeatureTable
from likeminded.core.ranker import Feature
from likeminded.core.threads import cached
from likeminded.data.item_filter import ItemFilter
from likeminded.data.user_matrices import UserMatrices
from likeminded.recommend.component import Component, Offer, by_order
from likeminded.recommend.context import Context, known_counts
from likeminded.recommend.cooccurrence import FEWEST_USERS
from likeminded.recommend.request import Request


@dataclass(frozen=True)
class StatisticsSettings:
    trends: tuple[tuple[str, float], ...] = (
        ("trend, sharp", 0.004),
        ("trend", 0.015),
        ("trend, broad", 0.06),
        ("trend, slow", 0.25),
    )
    """For each, the share of all events over which a view fades by a factor of e."""

    candidates: int = 8
    many_candidates: tuple[int, int] = (15, 70)
    """The range for users whose own history says less: those with hardly any, or who have been away."""

    plausible: float = 0.45
    """Within it, the items count whose trend is this share of the first ten's. A flat top has more."""

    prior_views: int = 5
    """An item's reception is shrunk as if it had this many neutral views too."""


SETTINGS = StatisticsSettings()
_statistic = partial(Feature, reason="popularity", contrast=True, needs_support=False)


@dataclass(frozen=True)
class ItemStatistics(Component):
    """An item that too few have seen is like one that nobody has."""

    NAME = "item statistics"
    FEATURES = (
        _statistic("popularity", prior=0.4),
        _statistic("popularity with light users"),
        _statistic("viewers' activity", reason="audience", monotone=False),
        _statistic("reception", reason="reception", contrast=False),
        _statistic("few dislikes", reason="others' dislikes", contrast=False, prior=0.2),
        _statistic("trend, sharp"),
        _statistic("trend"),
        _statistic("trend, broad", prior=0.1),
        _statistic("trend, slow"),
        _statistic("age", reason="audience", monotone=False),
    )

    names: tuple[str, ...]
    values: Float32  # (items, names)
    trending: Int32  # All items, by falling trend.

    @classmethod
    def build(cls, context: Context) -> Self:
        ages, strengths = context.all_users.ages, context.all_users.strengths
        viewers, users = column_sizes(ages), max(int(np.count_nonzero(row_sizes(ages))), 1)
        history_lengths = row_sizes(ages)[cell_rows(ages)]

        def by_item(values: Array) -> Array:
            return np.bincount(ages.indices, values, ages.shape[1])

        oldest_view = np.zeros(len(viewers), np.float32)
        np.maximum.at(oldest_view, ages.indices, ages.data)
        found: dict[str, Array] = {
            "popularity": context.popularity.shares,
            "popularity with light users": by_item(1 / history_lengths) / users,
            "reception": without_noise(by_item(np.log(strengths.data)) / (viewers + SETTINGS.prior_views)),
            "viewers' activity": by_item(np.log(history_lengths)) / np.maximum(viewers, 1),
        }
        for name, span in SETTINGS.trends if context.all_users.is_dated else ():
            found["age"] = oldest_view
            weights = np.exp(-ages.data / span)
            found[name] = by_item(weights) / max(weights.sum(), 1e-30) * ages.nnz / users
        values = {
            name: np.where(viewers < FEWEST_USERS, 0, one).astype(np.float32) for name, one in found.items()
        }
        if (dislikes := known_counts(context.all_users.disliked)).any():
            values["few dislikes"] = (-dislikes / (dislikes + viewers + SETTINGS.prior_views)).astype(
                np.float32
            )
        trending = np.argsort(-values.get("trend", values["popularity"]), kind="stable").astype(np.int32)
        return cls(tuple(values), np.column_stack(list(values.values())), trending)

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Offer]:
        is_away = request.is_dated and not request.in_visit
        size = (
            self._plausible + SETTINGS.candidates * request.is_cold
            if is_away or request.is_cold
            else SETTINGS.candidates
        )
        yield by_order(size, self.trending)
        if request.is_dated:
            yield by_order(size // 3, request.context.popularity.order)

    def features(self, request: Request, table: FeatureTable) -> None:
        table.add_by_item(self.names, self.values)

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        all_users = request.context.all_users
        discount = "" if parts.get("popularity", 0) >= 0 else ", which is marked down against their own taste"
        received = "better" if parts.get("reception", 0) > 0 else "less well"
        return {
            "popularity": popularity_text(all_users, item_row) + discount,
            "audience": "from how long it has had viewers, and how much else they watch",
            "reception": f"its viewers liked it {received} than their other items",
            "others' dislikes": f"{counted(int(all_users.item_counts[2, item_row]), 'user')} disliked it",
        }

    def fits(self, users: int, items: int) -> bool:
        return self.values.shape == (items, len(self.names)) and within(self.trending, items)

    @cached
    def _plausible(self) -> int:
        fewest, most = SETTINGS.many_candidates
        trends = self.values[
            self.trending[:most], self.names.index("trend" if "trend" in self.names else "popularity")
        ]
        return max(int(np.count_nonzero(trends >= SETTINGS.plausible * trends[:10].mean())), fewest)


def popularity_text(all_users: UserMatrices, item_row: int) -> str:
    """How many watched the item, in words."""
    ever, recent = all_users.item_counts[:2, item_row].tolist()
    text = f"{recent:,} of {counted(int(all_users.active.sum()), 'active user')} watched it"
    return f"{text} in the window, and {counted(ever, 'user')} ever" if all_users.older.nnz else text
