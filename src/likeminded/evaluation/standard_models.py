"""ALS and EASE, the models that a team is most likely to run or to try first, each tuned for the data.

Both learn from who has which item, and place a user by their history when asked. Past its limits, each learns
from the most viewed items and a random sample of users. Every fit runs on one thread, since sums depend on
how many there are, and threads try settings side by side.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Sparse,
    canonical,
    column_sizes,
    row_sizes,
    varies,
    with_values,
)
from likeminded.core.process import passive_openmp
from likeminded.core.threads import spans, spread
from likeminded.data.user_matrices import UserMatrices
from likeminded.evaluation.tasks import ListTask, Recommender

Settings: TypeAlias = Mapping[str, float]
_Scorer: TypeAlias = Callable[[Sparse], Array]
"""From some users' rows of interactions to their scores for the same items."""

_GOAL_WEIGHTS = (1, 2, 4, 8)  # Of an item that led to a goal, beside one that was only looked at.
_STRENGTH_POWERS = (0, 0.5, 1)  # How far ratings and weights count.
_ITEMS_PER_BLOCK = 1000


@dataclass(frozen=True)
class Sample:
    """The users and items that a model learns from."""

    users: UserMatrices
    user_rows: Int32
    item_rows: Int32
    event_share: float  # Of the pairs of a user and an item that it could have used.


@dataclass(frozen=True)
class StandardModel(ABC):
    """A kind of model, with its limits."""

    GRID: ClassVar[Mapping[str, Sequence[float]]]
    START: ClassVar[Settings]

    most_items: int
    most_tuning_items: int
    most_work: float  # The sum of `work` over the users.
    seed: int = 0
    most_trials: int = 16

    def sample(self, users: UserMatrices, *, tuning: bool = False) -> Sample:
        """The items with the most viewers, and as many random users as the limit on work allows."""
        viewers = column_sizes(users.history)
        usable = np.argsort(-viewers, kind="stable")[: np.count_nonzero(viewers > 1)].astype(np.int32)
        lengths = row_sizes(users.history[:, np.sort(usable[: self.most_items])]).astype(np.float64)
        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(lengths)).astype(np.int32)
        count = max(np.searchsorted(np.cumsum(self.work(lengths[order])), self.most_work, "right"), 1)
        item_rows = usable[: self.most_tuning_items if tuning else self.most_items]
        share = float(lengths[order[:count]].sum() / viewers[usable].sum()) if len(usable) else 1.0
        return Sample(users, np.sort(order[:count]), np.sort(item_rows), share)

    def fit(self, sample: Sample, settings: Settings) -> Recommender:
        """Fit it, while BLAS has one thread. Users with none of its items get empty lists."""

        def interactions(users: UserMatrices, rows: Array | slice) -> Sparse:
            history = users.strengths[rows]
            history = with_values(history, history.data ** settings.get("strength_power", 0))
            extra = (settings.get("goal_weight", 1) - 1) * history.multiply(users.seen[rows])
            return canonical((history + extra)[:, sample.item_rows])

        known = interactions(sample.users, sample.user_rows)
        scorer = self.scorer(known, settings) if known.nnz else Sparse.toarray

        def recommend(task: ListTask) -> Sparse:
            def scores(rows: slice) -> Array:
                own = interactions(task.users, rows)
                return np.where(row_sizes(own)[:, None] > 0, scorer(own), -np.inf)

            return task.ranks_among(sample.item_rows, scores)

        return recommend

    def tune(self, users: UserMatrices, task: ListTask) -> Settings:
        """Climb the grid from `START`, one setting at a time, to the best NDCG in the task."""
        sample, grid, best = self.sample(users, tuning=True), dict(self.GRID), dict(self.START)
        if has_steps_to_goal(users):
            grid["goal_weight"], best["goal_weight"] = _GOAL_WEIGHTS, _GOAL_WEIGHTS[1]
        if varies(users.strengths.data):
            grid["strength_power"], best["strength_power"] = _STRENGTH_POWERS, _STRENGTH_POWERS[0]
        found: dict[tuple[float, ...], float] = {}

        def ndcg(values: tuple[float, ...]) -> float:
            return task.ndcg(self.fit(sample, dict(zip(grid, values, strict=True)))(task))

        point, previous = tuple(best[name] for name in grid), None
        while point != previous:
            previous = point
            for axis, values in enumerate(grid.values()):
                at = values.index(point[axis])
                near = [(*point[:axis], one, *point[axis + 1 :]) for one in values[max(at - 1, 0) : at + 2]]
                untried = [one for one in dict.fromkeys([point, *near]) if one not in found]
                untried = untried[: self.most_trials - len(found)]
                found |= zip(untried, spread(ndcg, untried), strict=True)
                point = max(found, key=found.__getitem__)
        return dict(zip(grid, point, strict=True))

    @abstractmethod
    def work(self, lengths: Array) -> Array:
        """What users with histories of these lengths add to the cost of a fit."""

    @abstractmethod
    def scorer(self, interactions: Sparse, settings: Settings) -> _Scorer: ...


@dataclass(frozen=True)
class ALS(StandardModel):
    """Matrix factorisation for implicit feedback (Hu, Koren and Volinsky 2008), by the library implicit."""

    GRID: ClassVar = {
        "l2": (0.3, 1, 3, 10, 30, 100, 300, 1000),
        "alpha": (1, 3, 10, 30, 100),
        "factors": (8, 16, 32, 64, 128),
    }
    START: ClassVar = {"l2": 30, "alpha": 3, "factors": 32}

    most_items: int = 100_000
    most_tuning_items: int = 100_000
    most_work: float = 5e6
    iterations: int = 12

    def work(self, lengths: Array) -> Array:
        return lengths + 10  # Solving for a user costs about as much as ten of their events.

    def scorer(self, interactions: Sparse, settings: Settings) -> _Scorer:
        model = _implicit_als()(
            factors=int(settings["factors"]),
            regularization=settings["l2"],
            alpha=settings["alpha"],
            iterations=self.iterations,
            num_threads=1,
            random_state=self.seed,
        )
        model.fit(sp.csr_matrix(interactions), show_progress=False)

        def scores(own: Sparse) -> Array:
            factors = model.recalculate_user(np.arange(own.shape[0]), sp.csr_matrix(own))
            return np.asarray(factors @ model.item_factors.T)

        return scores


@dataclass(frozen=True)
class EASE(StandardModel):
    """A ridge regression of each item on all others (Steck 2019). Its cost is cubic in the items."""

    GRID: ClassVar = {"l2": (3, 10, 30, 100, 200, 400, 800, 1600, 5000, 15_000, 50_000)}
    START: ClassVar = {"l2": 200}

    most_items: int = 10_000
    most_tuning_items: int = 3000
    most_work: float = 1e9

    def work(self, lengths: Array) -> Array:
        return lengths**2

    def scorer(self, interactions: Sparse, settings: Settings) -> _Scorer:
        weights = ease_weights(interactions, settings["l2"])
        return lambda own: np.asarray(own @ weights)


def ease_weights(interactions: Sparse, l2: float) -> Float32:
    """(items, items): how much having the row's item speaks for the column's. No second matrix is held."""
    count, by_item = interactions.shape[1], interactions.T.tocsr()
    gram, blocks = np.empty((count, count), np.float32), spans(count, _ITEMS_PER_BLOCK)
    for rows in blocks:
        gram[rows] = (by_item[rows] @ interactions).toarray()
    gram[np.diag_indices(count)] += l2
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
    if failed:  # Beside counts of many millions, float32 loses a small penalty.
        del gram, factor
        return ease_weights(interactions, 10 * l2)
    weights: Float32 = lapack.spotri(factor, overwrite_c=True)[0].T
    for rows in blocks:  # LAPACK has filled only the lower triangle, and the rest is zero.
        weights[rows, rows.start :] += np.tril(weights[rows.start :, rows], -1).T
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


def has_steps_to_goal(users: UserMatrices) -> bool:
    """Whether histories hold items that have not led to a goal, such as those viewed but not bought."""
    return bool(users.history.nnz > users.history.multiply(users.seen).nnz)


@cache
def _implicit_als() -> Any:
    """The class. Importing it loads OpenMP, and in a notebook can warn about progress bars that we hide."""
    with passive_openmp(), warnings.catch_warnings(action="ignore"):
        from implicit.cpu.als import AlternatingLeastSquares  # type: ignore[import-untyped]
    return AlternatingLeastSquares
