"""The data as a fit is allowed to see it."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import polars as pl

from likeminded.data.dataset import Dataset, subset
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods, cut, instant
from likeminded.data.snapshot import Snapshot


@dataclass(frozen=True)
class World:
    """Holds no row from `periods.as_of` or later, so nothing that is given a world can look ahead."""

    data: Dataset
    evidence: Evidence
    periods: Periods
    everyone: Snapshot

    @classmethod
    def of(cls, data: Dataset, asked: Periods) -> Self:
        evidence, periods = cut(data, asked)
        if periods.as_of is not None:
            data = data.before(instant(periods.as_of))
        if evidence.events.time is None:  # The cut is made, and a fit without the dated tables refuses one.
            periods = replace(periods, as_of=None)
        return cls(data, evidence, periods, Snapshot.of(evidence, periods))

    @property
    def events(self) -> pl.DataFrame:
        """Row for row with `evidence.events`."""
        return self.data.tables["events"]

    @property
    def side_tables(self) -> list[str]:
        """The tables that a model could learn from and could do without."""
        present = (name for name, table in self.data.tables.items() if table.height)
        return [name for name in present if name not in ("events", "items")]

    @property
    def period_arguments(self) -> dict[str, Any]:
        """The settled periods, for a model. Left to itself, it could choose others once rows are gone."""
        as_of, window, past = self.periods.as_of, self.periods.window, self.periods.past
        if as_of is None or window is None or past is None:
            return {}
        spans = {"window": timedelta(microseconds=window), "past": timedelta(microseconds=past)}
        return {"as_of": instant(as_of), **spans}

    def with_events(self, events: pl.DataFrame) -> Self:
        return self.of(subset(self.data, {**self.data.tables, "events": events}), self.periods)

    def data_without(self, table: str) -> Dataset:
        return subset(self.data, {name: rows for name, rows in self.data.tables.items() if name != table})
