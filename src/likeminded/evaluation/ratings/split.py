"""What the backtest of ratings hides."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.data.dataset import Dataset, subset
from likeminded.data.evidence import Relation
from likeminded.data.periods import Periods, instant
from likeminded.errors import DataError
from likeminded.ratings.fitting import rated_evidence
from likeminded.ratings.raters import latest_ratings
from likeminded.validation.intervals import SMALLEST_CELL

LINK_TABLES = ("friends", "follows")
_HIDDEN_SHARE = 0.2
_KEY = ["user_id", "item_id"]


@dataclass(frozen=True)
class Split:
    known: Dataset
    periods: Periods  # For a fit on `known`.
    cut: int | None  # None where pairs were hidden at random.
    hidden: pl.DataFrame  # `user_id, item_id, rating` of each pair without a known event. Some are unrated.

    @classmethod
    def of(cls, data: Dataset, asked: Periods, rng: Generator, *, by_time: bool) -> Self:
        """The latest fifth of the ratings if `by_time` and the dates allow, else a random fifth of pairs."""
        evidence, periods = rated_evidence(data, asked)
        data = data if periods.as_of is None else data.before(instant(periods.as_of))
        events = data.tables["events"]
        cut = _cut_time(latest_ratings(evidence.events)[0]) if by_time else None
        if cut is None:
            pairs = events.select(_KEY).unique(maintain_order=True)
            lost = pairs.filter(rng.permutation(pairs.height) < _HIDDEN_SHARE * pairs.height)
            kept = events.join(lost, on=_KEY, how="anti", maintain_order="left")
            known = subset(data, {**data.tables, "events": kept})
        else:
            known = data.before(instant(cut))
        later = events.join(known.tables["events"], on=_KEY, how="anti", maintain_order="left")
        hidden = later.group_by(_KEY, maintain_order=True).agg(pl.col("rating").drop_nulls().last())
        as_of = None if "time" not in events else periods.as_of if cut is None else cut
        return cls(known, Periods(as_of), cut, hidden)._checked()

    @property
    def ratings(self) -> pl.DataFrame:
        return self.hidden.drop_nulls("rating")

    @property
    def without_links(self) -> Dataset:
        return subset(
            self.known, {n: table for n, table in self.known.tables.items() if n not in LINK_TABLES}
        )

    def _checked(self) -> Self:
        if (users := self.ratings["user_id"].n_unique()) < SMALLEST_CELL:
            raise DataError(
                f"{self.known.sources['events'].name}: too few ratings for a backtest. It takes "
                f"{SMALLEST_CELL} test users, and hiding a fifth of the ratings gives {users}. Export more."
            )
        return self


def _cut_time(rated: Relation) -> int | None:
    """Strictly after the first rating, so that something is known."""
    if rated.time is None or np.ptp(rated.time) == 0:
        return None
    late = np.quantile(rated.time, 1 - _HIDDEN_SHARE, method="higher")
    return int(max(late, rated.time[rated.time > rated.time.min()].min()))
