"""What a backtest found."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from likeminded.evaluation.account import Account
from likeminded.evaluation.baselines import BASELINES
from likeminded.validation.intervals import Estimate, Verdict


@dataclass(frozen=True)
class Setup:
    """What was hidden, and how the models were fitted."""

    default: str
    k: int
    seed: int
    profile: str
    periods: str  # Of the fits that made the lists.
    cut: str | None  # None where users were held out.
    end: str | None
    trend_span: str | None
    known_events: int
    catalogue: int
    test_users: int
    hidden_items: int  # Each counts once for every test user who viewed it.
    new_item_share: float  # Of those, the share that has no known event.
    side_tables: tuple[str, ...]
    undated_links: tuple[str, ...]  # Tables that a time cut could not cut.


@dataclass(frozen=True, eq=False)
class Figures:
    """Every frame ends in `value, low, high`: a figure and its 95% interval.

    The first three start with `by, group, users`, where `by` is "all", "basis" or "friends".
    """

    setup: Setup
    scores: pl.DataFrame  # `method, metric`
    leads: pl.DataFrame  # `method, metric`: the default minus that method.
    contributions: pl.DataFrame  # `table, metric`: the default minus the default without that table.
    pairs: pl.DataFrame  # `method, users, pairs, metric`
    calibration: pl.DataFrame  # `method, users, pairs, predicted`

    def best_baseline(self, by: str = "all", group: str = "all") -> str:
        """The baseline with the highest NDCG among those users."""
        rows = self.scores.filter(pl.col("method").is_in(BASELINES), by=by, group=group, metric="ndcg")
        return str(rows.sort("value", descending=True, maintain_order=True)["method"][0])

    def lead(self, by: str = "all", group: str = "all") -> Estimate:
        """The default's NDCG minus that of the best baseline among those users."""
        return estimate(self.leads, by=by, group=group, metric="ndcg", method=self.best_baseline(by, group))

    @property
    def verdict(self) -> Verdict:
        """The default against the best baseline, over all test users: "better", "worse" or "unclear"."""
        return self.lead().verdict

    def label(self, method: str) -> str:
        """A method's name in a sentence."""
        names = {"paper": "the paper's method", "friends": "friends' items"}
        return "the default" if method == self.setup.default else names.get(method, method)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Account, Figures):
    """The figures of a backtest, and what they say."""

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, with each frame as a list of rows."""
        return self._plain(self.setup, vars(self), verdict=self.verdict, best_baseline=self.best_baseline())

    def __repr__(self) -> str:
        return f"<Evaluation of {self.setup.test_users:,} users: {self.verdict}>"


def estimate(frame: pl.DataFrame, **key: object) -> Estimate:
    """The figure in the one row that has these values."""
    return Estimate(*frame.filter(**key).select("value", "low", "high").row())


def groups(frame: pl.DataFrame, by: str) -> list[tuple[str, int]]:
    """The name and size of each group of that kind."""
    return list(frame.filter(by=by).select("group", "users").unique(maintain_order=True).iter_rows())


def group_label(by: str, group: str) -> str:
    """A group's name in a sentence."""
    return {"all": "everyone", "friends": f"{group} friends"}.get(by, group)
