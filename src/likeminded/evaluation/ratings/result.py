"""What a backtest of ratings found."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from likeminded.evaluation.account import Account
from likeminded.evaluation.result import estimate
from likeminded.validation.intervals import Estimate, Verdict

DEFAULT = "best"
BASELINES = ("biases", "mean")
FEW_RATINGS = 5
ALL, FEW = "all", "few"
GROUPS = {ALL: "all test users", FEW: f"users with under {FEW_RATINGS} known ratings"}
LABELS = {
    DEFAULT: "the default",
    "paper": "the paper's method",
    "no_links": "without links",
    "biases": "biases",
    "mean": "the mean",
    "followers": "follower count",
    "coverage": "distinct followers",
    "phi": "φ (eq. 28)",
    "eta": "η (eq. 29)",
}


@dataclass(frozen=True)
class Setup:
    """What was hidden, and how the models were fitted."""

    k: int
    seed: int
    cut: str | None  # None where pairs were hidden at random.
    dated: bool
    known_ratings: int
    links: int
    hidden_ratings: int
    test_users: int
    new_user_share: float  # Of the hidden ratings, the share by users without a known rating.
    new_item_share: float
    undated_links: tuple[str, ...]  # Tables that a time cut could not cut.
    chosen: dict[str, dict[str, float]]  # What each method settled on.


@dataclass(frozen=True, eq=False)
class Figures:
    """Every frame ends in `value, low, high`: a figure and its 95% interval.

    The first three start with `group, users, ratings`, and the last two with `items`.
    """

    setup: Setup
    errors: pl.DataFrame  # `method, metric`
    gains: pl.DataFrame  # `method, metric`: that method's error minus the default's.
    coverage: pl.DataFrame  # `level, width`: the share of hidden ratings within the default's intervals.
    influence: pl.DataFrame  # `method, metric`
    influence_leads: pl.DataFrame  # `method, metric`: the default minus that method.

    def best_baseline(self, group: str = ALL) -> str:
        return min(BASELINES, key=lambda name: self.rmse(name, group).value)

    def rmse(self, method: str, group: str = ALL) -> Estimate:
        return estimate(self.errors, group=group, method=method, metric="rmse")

    def gain(self, method: str | None = None, group: str = ALL) -> Estimate:
        """How much lower the default's RMSE is than that of the method, or of the best baseline."""
        return estimate(self.gains, group=group, method=method or self.best_baseline(group), metric="rmse")

    @property
    def verdict(self) -> Verdict:
        """The default against the best baseline, over all test users: "better", "worse" or "unclear"."""
        return self.gain().verdict


@dataclass(frozen=True, eq=False, repr=False)
class RatingsEvaluation(Account, Figures):
    """The figures of a backtest of ratings, and what they say."""

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, with each frame as a list of rows."""
        return self._plain(self.setup, vars(self), verdict=self.verdict, best_baseline=self.best_baseline())

    def __repr__(self) -> str:
        return f"<RatingsEvaluation of {self.setup.hidden_ratings:,} ratings: {self.verdict}>"
