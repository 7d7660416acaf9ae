"""Errors of predicted ratings, and how often intervals hold the truth. Replicates leave out one user."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import polars as pl

from likeminded.arrays import Array, Bool, Float64, Int32, row_sizes, take
from likeminded.evaluation.figures import ESTIMATE
from likeminded.evaluation.ratings.result import ALL, DEFAULT, FEW, FEW_RATINGS
from likeminded.ratings.fitted import Fitted
from likeminded.ratings.predictions import predictions
from likeminded.validation.intervals import SMALLEST_CELL, Estimate, sum_replicates

LEVELS = (0.5, 0.8, 0.9, 0.95)
_CELL = {"group": pl.String, "users": pl.Int64, "ratings": pl.Int64}


@dataclass(frozen=True)
class Group:
    name: str
    members: Bool  # By hidden rating.
    users: Array  # Of each member, numbered from 0.

    @property
    def cell(self) -> tuple[str, int, int]:
        return self.name, int(self.users.max()) + 1, len(self.users)

    def mean(self, values: Array) -> Float64:
        sums, counts = np.bincount(self.users, values[self.members]), np.bincount(self.users)
        return np.maximum(sum_replicates(sums), 0) / sum_replicates(counts)


@dataclass(frozen=True)
class Accuracy:
    hidden: pl.DataFrame  # `user_id, item_id, rating`
    groups: tuple[Group, ...]

    @classmethod
    def of(cls, hidden: pl.DataFrame, fitted: Fitted) -> Self:
        counts = take(
            row_sizes(fitted.derived.everyone.ratings), fitted.evidence.users.rows(hidden["user_id"]), 0
        )
        users, groups = hidden["user_id"].rank("dense").to_numpy(), []
        for name, members in (ALL, counts >= 0), (FEW, counts < FEW_RATINGS):
            distinct, places = np.unique(users[members], return_inverse=True)
            if len(distinct) >= SMALLEST_CELL:
                groups.append(Group(name, members, places))
        return cls(hidden, tuple(groups))

    def rows(self, fitted: Fitted) -> tuple[Int32, Int32]:
        users, items = fitted.evidence.users, fitted.evidence.items
        return users.rows(self.hidden["user_id"]), items.rows(self.hidden["item_id"])

    def predicted(self, fitted: Fitted, level: float = LEVELS[0]) -> dict[str, Float64]:
        users, items = self.rows(fitted)
        distinct, places = np.unique(users, return_inverse=True)
        return predictions(
            fitted, fitted.derived.everyone.take(distinct), places.astype(np.int32), items, level
        )

    def errors(self, guesses: Mapping[str, Array]) -> pl.DataFrame:
        return _frame(
            [
                (*group.cell, method, metric, *astuple(Estimate.of(replicates, 0, np.inf)))
                for group in self.groups
                for method, ratings in guesses.items()
                for metric, replicates in self._metrics(group, ratings).items()
            ]
        )

    def gains(self, guesses: Mapping[str, Array]) -> pl.DataFrame:
        """Each other method's error minus the default's."""
        rows: list[tuple[object, ...]] = []
        for group in self.groups:
            ours = self._metrics(group, guesses[DEFAULT])
            rows += [
                (*group.cell, method, metric, *astuple(Estimate.of(theirs - ours[metric], -np.inf, np.inf)))
                for method, ratings in guesses.items()
                for metric, theirs in self._metrics(group, ratings).items()
                if method != DEFAULT
            ]
        return _frame(rows)

    def coverage(self, fitted: Fitted) -> pl.DataFrame:
        schema = {**_CELL, "level": pl.Float64, "width": pl.Float64, **ESTIMATE}
        return pl.DataFrame(list(self._coverage(fitted)), schema, orient="row")

    def _coverage(self, fitted: Fitted) -> Iterator[tuple[object, ...]]:
        truth = self.hidden["rating"].to_numpy()
        for level in LEVELS:
            columns = self.predicted(fitted, level)
            low, high = columns["low"], columns["high"]
            for group in self.groups:
                share = Estimate.of(group.mean((low <= truth) & (truth <= high)))
                yield *group.cell, level, group.mean(high - low)[0], *astuple(share)

    def _metrics(self, group: Group, ratings: Array) -> dict[str, Float64]:
        errors = np.abs(ratings - self.hidden["rating"].to_numpy())
        return {"rmse": np.sqrt(group.mean(errors**2)), "mae": group.mean(errors)}


def _frame(rows: list[tuple[object, ...]]) -> pl.DataFrame:
    return pl.DataFrame(rows, {**_CELL, "method": pl.String, "metric": pl.String, **ESTIMATE}, orient="row")
