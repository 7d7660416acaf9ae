"""How well each ranking of users finds those whose followers went on to take up an item."""

from collections.abc import Iterator
from dataclasses import astuple

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.arrays import NOBODY, Array, Float64, Int32, row_sizes
from likeminded.evaluation.figures import ESTIMATE
from likeminded.evaluation.ratings.result import DEFAULT
from likeminded.progress import track
from likeminded.ranking import Ranked
from likeminded.ratings.fitted import Fitted
from likeminded.ratings.influence import Seeds, adoption_chances, item_vector
from likeminded.validation.intervals import SMALLEST_CELL, Estimate, sum_replicates
from likeminded.validation.metrics import aucs

FEWEST_ADOPTERS = 3
_MOST_ITEMS = 300
_SCHEMA = {"items": pl.Int64, "method": pl.String, "metric": pl.String, **ESTIMATE}


def influence_figures(
    fitted: Fitted, hidden: pl.DataFrame, k: int, rng: Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each ranking's figures as means over items, and the default's minus each other's."""
    cases, trial = _cases(fitted, hidden, rng), _Rankings(fitted, k)
    by_item = [dict(trial.figures(item, adopters)) for item, adopters in track("Testing influence", cases)]
    figures, leads = [], []
    for method, metric in by_item[0] if by_item else ():
        theirs, ours = (np.array([one[name, metric] for one in by_item]) for name in (method, DEFAULT))
        theirs, ours = theirs[~np.isnan(ours)], ours[~np.isnan(ours)]
        if len(ours) >= SMALLEST_CELL:
            figures.append((len(ours), method, metric, *astuple(Estimate.of(_mean(theirs)))))
            leads.append(
                (len(ours), method, metric, *astuple(Estimate.of_difference(_mean(ours), _mean(theirs))))
            )
    frames = (pl.DataFrame(rows, _SCHEMA, orient="row") for rows in (figures, leads))
    return next(frames), next(frames).filter(pl.col("method") != DEFAULT)


def _mean(values: Array) -> Float64:
    return sum_replicates(values) / sum_replicates(np.ones(len(values)))


def _cases(fitted: Fitted, hidden: pl.DataFrame, rng: Generator) -> list[tuple[int, Int32]]:
    """Some known items, each with its hidden adopters. One who is unknown, `NOBODY`, cannot be reached."""
    if not fitted.derived.everyone.followers.nnz:
        return []
    evidence = fitted.evidence
    rows = pl.DataFrame(
        {"item": evidence.items.rows(hidden["item_id"]), "user": evidence.users.rows(hidden["user_id"])}
    )
    items = rows.filter(pl.col("item") != NOBODY).group_by("item").agg("user").sort("item")
    items = items.filter(pl.col("user").list.len() >= FEWEST_ADOPTERS)
    chosen = items[rng.permutation(items.height)[:_MOST_ITEMS]]
    return [(item, np.array(users, np.int32)) for item, users in chosen.iter_rows()]


class _Rankings:
    """Of the users who have followers."""

    def __init__(self, fitted: Fitted, k: int) -> None:
        self._fitted, self._k, followers = fitted, k, fitted.derived.everyone.followers
        self._users = np.flatnonzero(row_sizes(followers))
        self._followers = followers[self._users]
        self._widest = Seeds.covering(self._followers, np.ones(followers.shape[0]), k).rows

    def figures(self, item: int, adopters: Int32) -> Iterator[tuple[tuple[str, str], float]]:
        fitted, followers = self._fitted, self._followers
        chances = adoption_chances(fitted, item)
        asked = self._users, item_vector(fitted, item), fitted.parameters.scale
        scores: dict[str, Array] = {
            "followers": row_sizes(followers),
            "phi": fitted.equations.phi.of(*asked),
            "eta": fitted.equations.eta.of(*asked),
        }
        seeds = {DEFAULT: Seeds.covering(followers, chances, self._k).rows, "coverage": self._widest}
        seeds |= {
            name: Ranked.of_dense(score.astype(np.float32)[None], self._k).rows
            for name, score in scores.items()
        }
        for name, rows in seeds.items():
            yield (name, "reach"), float(np.isin(adopters, followers[rows].indices).mean())
        followed = followers @ np.bincount(adopters[adopters != NOBODY], minlength=followers.shape[1]) > 0
        for name, score in {DEFAULT: followers @ chances, **scores}.items():
            yield (name, "auc"), float(aucs(followed, score, [np.ones(len(score))])[0])
