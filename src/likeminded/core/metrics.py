"""Metrics of predictions and of ranked lists, and their confidence intervals.

Intervals resample users, by the jackknife. A statistic's replicates are its value over all users, then its
value with each user, or each group of users, left out in turn. Subtracting the replicates of two statistics
over the same users pairs them.

The bootstrap would not do for every statistic: a user drawn twice agrees with themselves and adds no new
item, which drags diversification and coverage down in every sample.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy.special import betaincinv, stdtrit

from likeminded.core.arrays import Array, Float64, Sparse, canonical, column_sizes, row_sizes, row_sums

SMALLEST_CELL = 10
"""No statistic is given for fewer users than this, since it could describe one of them."""

Verdict: TypeAlias = Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Estimate:
    """A statistic and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_replicates(
        cls, replicates: Array, least: float = 0.0, most: float = 1.0, risk: float = 0.05
    ) -> Self:
        """The first replicate, with a Student's t interval from the others.

        `least` and `most` bound the statistic, and are the interval where a replicate is undefined. `risk` is
        the chance that the interval misses the truth.
        """
        value, others = float(replicates[0]), replicates[1:]
        margin = float(stdtrit(len(others) - 1, 1 - risk / 2) * np.sqrt((len(others) - 1) * np.var(others)))
        margin = np.inf if np.isnan(margin) else margin
        return cls(value, max(value - margin, least), min(value + margin, most))

    @property
    def verdict(self) -> Verdict:
        """What a difference shows."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "unclear"

    def texts(self, sign: str = "") -> tuple[str, str]:
        """The value and the interval, as text. `sign` is "+" for a difference."""
        form = f"{sign}.{4 if sign or abs(self.value) < 0.03 else 3}f"
        return f"{self.value:{form}}", f"{self.low:{form}} to {self.high:{form}}"

    def text(self, sign: str = "") -> str:
        return "{} ({})".format(*self.texts(sign))


def sum_replicates(parts: Array, total: float | None = None) -> Float64:
    """The replicates of a total that would fall by `parts[i]` without user i. By default, it is their sum."""
    return np.asarray((parts.sum(dtype=np.float64) if total is None else total) - np.r_[0.0, parts])


def pair_masks(user_groups: Array, other_groups: Array, count: int) -> Array:
    """(count + 1, pairs): the pairs in each replicate. A user who is left out takes all their pairs along."""
    left_out = np.arange(-1, count)[:, None]
    return np.asarray((user_groups != left_out) & (other_groups != left_out))


def share_interval(hits: Array, count: int) -> tuple[Float64, Float64]:
    """The exact 95% interval (Clopper and Pearson) of each share `hits / count`, however small the count."""
    low, high = betaincinv(hits, count - hits + 1, 0.025), betaincinv(hits + 1, count - hits, 0.975)
    return np.where(hits > 0, low, 0), np.where(hits < count, high, 1)


def squared_error(labels: Array, predictions: Array, weights: Array) -> float:
    """The weighted mean squared error."""
    return float(np.average((labels - predictions) ** 2, weights=weights))


def log_loss(labels: Array, logits: Array, weights: Array) -> float:
    """The weighted mean cross-entropy of labels of 0 and 1, given log-odds."""
    return float(np.average(np.logaddexp(0, logits) - labels * logits, weights=weights))


def aucs(labels: Array, scores: Array, weightings: Iterable[Array]) -> Float64:
    """Under each weighting, the chance that a true case outscores a false one, a tie counting half.

    It is NaN without both kinds.
    """
    levels = np.unique(scores, return_inverse=True)[1]
    return np.array([_auc(labels, levels, weights) for weights in weightings])


def _auc(labels: Array, levels: Array, weights: Array) -> float:
    true, false = np.bincount(levels, weights * labels), np.bincount(levels, weights * (1 - labels))
    comparisons = true.sum() * false.sum()
    return float(true @ (np.cumsum(false) - false / 2) / comparisons) if comparisons else np.nan


def list_metrics(ranks: Sparse, truth: Sparse, k: int, catalogue: int) -> dict[str, Float64]:
    """The replicates of the paper's metrics (section 6.2), NDCG and coverage, leaving out a user at a time.

    Both matrices are (users, items). `ranks` holds each listed item's rank, from 1 to k. `truth` holds 1 for
    what the user went on to view, which is never nothing. Coverage is a share of `catalogue` items.
    """
    found = canonical(ranks.multiply(truth))
    hits, listed, relevant = (sum_replicates(row_sizes(matrix)) for matrix in (found, ranks, truth))
    users = sum_replicates(np.ones(truth.shape[0]))
    ideal = np.cumsum(_discount(np.arange(1, k + 1)))[np.minimum(row_sizes(truth), k) - 1]
    lists_per_item = column_sizes(ranks)
    other_lists = lists_per_item[ranks.indices] - 1
    items = sum_replicates(row_sums(ranks, other_lists == 0), int(np.count_nonzero(lists_per_item)))
    overlaps = sum_replicates(row_sums(ranks, other_lists), other_lists.sum() / 2)
    return {
        "ndcg": sum_replicates(row_sums(found, _discount(found.data)) / ideal) / users,
        "precision": hits / np.maximum(listed, 1),
        "recall": hits / relevant,
        "f_measure": 2 * hits / (listed + relevant),
        "coverage": items / catalogue,
        # The paper's formula has no k, but its table lies between 0 and 1 for every list length.
        "diversification": 1 - 2 * overlaps / (k * users * (users - 1)),
    }


def _discount(ranks: Array) -> Float64:
    return np.asarray(1 / np.log2(ranks.astype(np.float64) + 1))
