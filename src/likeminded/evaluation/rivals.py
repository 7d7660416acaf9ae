"""The rivals of a backtest of lists: which run in each task, and with what settings.

Every choice is made in an earlier backtest, within the known events, so the test has no say in any.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import Sparse
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.core.progress import track
from likeminded.core.threads import one_blas_thread
from likeminded.data.fold import BacktestFolds
from likeminded.data.periods import DAY
from likeminded.evaluation.backtest import Backtest
from likeminded.evaluation.baselines import Counting
from likeminded.evaluation.standard_models import ALS, EASE, StandardModel, has_steps_to_goal
from likeminded.evaluation.tasks import ListTask, Recommender

_TREND_SPANS = (DAY // 24, DAY // 4, *(days * DAY for days in (1, 3, 7, 14, 30, 90, 365)))


@dataclass(frozen=True)
class Fitted:
    """How a standard model was fitted."""

    settings: dict[str, float]
    tuning_users: int  # 0 if there were too few to tune on, and the settings are the usual ones.
    users: int
    items: int
    event_share: float  # Below 1 if it was cut down.


@dataclass(frozen=True)
class Rivals:
    counting: Counting
    trend_span: int | None  # None without a time cut.
    fallback: str
    """The simple baseline that does best for users without history. It fills any rival's short lists."""

    models: Mapping[str, Recommender]
    fitted: dict[str, Fitted]

    @classmethod
    def fit(cls, backtest: Backtest, k: int, seed: int, rng: Generator) -> Self:
        evidence, periods, folds = backtest.evidence, backtest.periods, BacktestFolds()
        fold = folds.by_time(evidence, periods, rng) or folds.by_users(evidence, periods, rng)
        earlier = Counting(fold.training_evidence(), fold.user_matrices(), fold.periods.as_of)
        task = ListTask.at_cut(fold, earlier.all_users, k)
        warm, cold = task.for_users(task.has_history), task.for_users(~task.has_history)
        span = _trend_span(backtest, earlier, task)
        simple = _simple(earlier, span)
        fallback = "trending" if "trending" in simple else "popularity"
        if len(cold.users) >= SMALLEST_CELL:
            fallback = max(simple, key=lambda name: cold.ndcg(simple[name](cold)))
        models, fitted = {}, {}
        tuning_users = len(warm.users) if len(warm.users) >= SMALLEST_CELL else 0
        for name, model in track("Tuning ALS and EASE", standard_models(seed).items()):
            with one_blas_thread():
                settings = model.tune(earlier.all_users, warm) if tuning_users else model.START
                sample = model.sample(backtest.all_users)
                models[name] = model.fit(sample, settings)
            sizes = len(sample.user_rows), len(sample.item_rows)
            fitted[name] = Fitted(dict(settings), tuning_users, *sizes, sample.event_share)
        return cls(Counting(evidence, backtest.all_users, periods.as_of), span, fallback, models, fitted)

    def lists(self, task: ListTask, given: Mapping[str, Sparse]) -> dict[str, Sparse]:
        """Each rival's ranks, and the `given` ones, all filled."""
        full = {name: method(task) for name, method in _simple(self.counting, self.trend_span).items()}
        methods = dict(self.models)
        if has_steps_to_goal(self.counting.all_users):
            methods["reminders"] = self.counting.reminders
        if task.fresh is not None:
            methods["sequence"] = self.counting.sequence
        with one_blas_thread():
            short = {name: method(task) for name, method in methods.items()} | dict(given)
        return full | {name: task.filled(ranks, full[self.fallback]) for name, ranks in short.items()}

    def new_item_lists(self, task: ListTask, rng: Generator) -> dict[str, Sparse]:
        """The ranks of the rivals that need no event of an item, which rules out all others."""
        evidence, lists = self.counting.evidence, {"random": self.counting.random(task, rng)}
        if evidence.item_tags is not None and task.catalogue[evidence.item_tags.left].any():
            lists["tags"] = self.counting.tags(task)
        if evidence.published is not None and np.isfinite(evidence.published[task.catalogue]).any():
            lists["newest"] = self.counting.newest(task)
        return lists


def standard_models(seed: int) -> dict[str, StandardModel]:
    return {"als": ALS(seed=seed), "ease": EASE(seed=seed)}


def _simple(counting: Counting, trend_span: int | None) -> dict[str, Recommender]:
    """The baselines that the data allows, of those that fill their own lists."""
    methods: dict[str, Recommender] = {"popularity": counting.popularity}
    if trend_span is not None:
        methods["trending"] = partial(counting.trending, span=trend_span)
    if counting.all_users.friends.nnz:
        methods["friends"] = counting.friends
    return methods


def _trend_span(backtest: Backtest, earlier: Counting, task: ListTask) -> int | None:
    """The span that does best in the earlier task, or failing that the window. None without a time cut."""
    cut, times = backtest.fold.cut, backtest.evidence.events.time
    if cut is None or times is None:
        return None
    # A span of most of the history would only repeat popularity.
    lengths = [span for span in _TREND_SPANS if span <= (cut - times.min()) / 2]
    if not lengths or np.ptp(times) == 0 or len(task.users) < SMALLEST_CELL:
        return backtest.periods.window
    # Of equals, the longest rests on the most events.
    return max(reversed(lengths), key=lambda span: task.ndcg(earlier.trending(task, span)))
