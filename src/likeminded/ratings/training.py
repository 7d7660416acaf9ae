"""Training the factor model, by the default method or the paper's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from likeminded.core import progress
from likeminded.core.arrays import Array, Float32, Float64, Int32, Sparse, cell_rows, column_sizes, row_sizes
from likeminded.core.threads import in_threads
from likeminded.ratings.parameters import Learned, Predictor, Profiles
from likeminded.ratings.raters import (
    INTERCEPT,
    Counts,
    Raters,
    Scale,
    intercept,
    item_terms,
    user_terms,
    with_blank_item,
)
from likeminded.ratings.solver import OWN, Chain, Problem, Solver, Unknowns
from likeminded.ratings.uncertainty import Intervals, Spreads, error_causes

# SECTION: The ratings on which a fit chooses its settings.


_SHARE = 0.1
_FEWEST, _MOST = 50, 200_000


@dataclass(frozen=True)
class Holdout:
    known: Raters  # Everyone, without these ratings or any sign of their items.
    users: Int32
    items: Int32
    ratings: Float32
    bounds: Float32  # The lowest and highest rating, as fitted.

    @classmethod
    def of(cls, all_users: Raters, scale: Scale, rng: Generator) -> Self | None:
        """None where so few could be spared that any choice would be luck."""
        ratings = all_users.ratings
        if (count := min(int(_SHARE * ratings.nnz), _MOST)) < _FEWEST:
            return None
        hidden = np.zeros(ratings.nnz, bool)
        hidden[rng.choice(ratings.nnz, count, replace=False)] = True
        cells = cell_rows(ratings)[hidden], ratings.indices[hidden], ratings.data[hidden]
        return cls(all_users.without(hidden), *cells, scale.bounds)

    def errors(self, predictions: Float32) -> Float32:
        return np.asarray(self.ratings - predictions.clip(*self.bounds))


# SECTION: The mean prediction of many samples, kept at a fixed rank.
#
# Facets have no fixed identity, so their mean is worthless. The sum of the samples' predictions is one model
# with all their facets side by side. Every few samples, that is turned to the directions that matter most over
# the rated users and items, and the rest are dropped. Predictions are linear in each kind of user term, so all
# kinds are turned alike, and can still be told apart.


WHOLE = "whole"
"""The user term that is the sum of all, by which directions are judged."""

_SAMPLES_PER_TURN = 2


class RunningMean:
    """Arrays are (facets, rows). Facet 0 holds the biases, which keep their identity."""

    def __init__(self, user_counts: Array, item_counts: Array, rank: int) -> None:
        self._user_roots, self._item_roots = (
            np.sqrt(n, dtype=np.float32) for n in (user_counts, item_counts)
        )
        self._rank, self._count = rank, 0
        self._items: list[Float32] = []
        self._terms: dict[str, list[Float32]] = {}
        self._covariances: list[Float64] = []
        self._item_biases = np.zeros(len(item_counts))
        self._biases: dict[str, Float64] = {}
        self._bias_variance = 0.0

    def add(self, terms: dict[str, Float32], items: Float32, variances: Float64) -> None:
        """`variances` is the prior of a user's own terms, by facet."""
        self._count += 1
        self._item_biases += items[0]
        self._items.append(items[1:].copy())
        for name, part in terms.items():
            self._biases[name] = self._biases.get(name, np.zeros(1)) + part[0]
            self._terms.setdefault(name, []).append(part[1:].copy())
        self._bias_variance += variances[0]
        self._covariances.append(np.diag(variances[1:]))
        if len(self._items) > _SAMPLES_PER_TURN:
            self._turn()

    def result(self) -> tuple[Float32, Float32, dict[str, Float32], Float64]:
        """The items' biases, their vectors and the terms as (rows, rank), and the own terms' covariance."""
        self._turn()
        count = self._count
        items = np.vstack([np.ones(len(self._item_biases), np.float32), *self._items])
        terms = {
            name: np.vstack([self._biases[name].astype(np.float32), *part]) / np.float32(count)
            for name, part in self._terms.items()
        }
        return (
            (self._item_biases / count).astype(np.float32),
            np.ascontiguousarray(items.T),
            {name: np.ascontiguousarray(part.T) for name, part in terms.items()},
            block_diag(self._bias_variance, *self._covariances) / count,
        )

    def _turn(self) -> None:
        items = np.vstack(self._items)
        squares, axes = np.linalg.eigh(_gram(items, self._item_roots))
        real = squares > 1e-6 * squares[-1]  # Few items span few directions.
        roots, axes = np.sqrt(squares[real]), axes[:, real]
        users = _gram(np.vstack(self._terms[WHOLE]), self._user_roots)
        best = np.linalg.eigh((axes * roots).T @ users @ (axes * roots))[1][:, ::-1][:, : self._rank]
        for_items, for_users = ((axes / roots) @ best).T, ((axes * roots) @ best).T
        self._items = [for_items.astype(np.float32) @ items]
        for name, parts in self._terms.items():
            self._terms[name] = [for_users.astype(np.float32) @ np.vstack(parts)]
        self._covariances = [for_users @ block_diag(*self._covariances) @ for_users.T]


def _gram(vectors: Float32, roots: Float32) -> Float64:
    weighted = vectors * roots
    return np.asarray(weighted @ weighted.T, np.float64)


# SECTION: Training the default method: short chains choose the number of facets, and the best runs on with all.


_FACETS = (5, 10, 20)
_MOST_UNKNOWNS = 150_000_000
"""More facets are tried only while those of all users, items and links stay below this, to bound memory."""

_FACETS_PER_RATING = 2
"""And only while those of the rated items and their raters are at most this many for each rating."""

_EFFORT, _FEWEST_SWEEPS, _MOST_SWEEPS = 160_000, 30, 200
_TRIAL_SHARE, _FEWEST_TRIAL_SWEEPS = 0.3, 20
_RANK_PER_FACET = 2
_LENT = "lent"


@dataclass(frozen=True)
class _Trial:
    facets: int
    users: Unknowns
    items: Unknowns
    predictions: Float32
    error: float


def train_best(all_users: Raters, tags: Sparse, scale: Scale, rng: Generator) -> Learned:
    """`tags` has a row for the blank item too."""
    trial, intervals = _validated_chain(all_users, tags, scale, rng)
    counts = Counts.of_users(all_users)
    problem = best_problem(all_users, counts, tags)
    facets = _FACETS[0] if trial is None else trial.facets
    chain = (
        Chain.start(problem, facets, rng) if trial is None else Chain(problem, trial.users, trial.items, rng)
    )
    sweeps = _sweeps(problem, facets)
    predictor = _averaged(chain, all_users, counts, sweeps, sweeps // (3 if trial is None else 10))
    chain.solver.sweep()  # Without noise, so that a link's weights show the evidence and not a draw.
    solver = chain.solver
    own, items = solver.users.terms[OWN][1:].T.copy(), solver.item_values[1:].T.copy()
    profiles = Profiles(own, items, solver.users.g[1:], problem.users.by_follower(solver.users.a[1:]))
    return Learned(profiles, predictor, intervals, {"facets": float(facets), "sweeps": float(sweeps)})


def best_problem(all_users: Raters, counts: Counts, tags: Sparse) -> Problem:
    ratings = with_blank_item(all_users.ratings)
    terms = {INTERCEPT: intercept(len(all_users)), **user_terms(all_users, counts)}
    return Problem.of(ratings, all_users.followees, terms, item_terms(ratings, tags))


def _validated_chain(
    all_users: Raters, tags: Sparse, scale: Scale, rng: Generator
) -> tuple[_Trial | None, Intervals]:
    if (holdout := Holdout.of(all_users, scale, rng)) is None:
        return None, Intervals.untested()
    known = holdout.known
    problem = best_problem(known, Counts.of_users(known), tags)
    best = min(
        (_trial(problem, facets, holdout, rng) for facets in _choices(known)), key=lambda one: one.error
    )
    users, items = Spreads.of_users(known.ratings), Spreads.of_items(known.ratings)
    causes = error_causes(
        users.take(holdout.users), items.take(holdout.items), scale.fractions(best.predictions)
    )
    return best, Intervals.of(causes, holdout.errors(best.predictions))


def _choices(all_users: Raters) -> list[int]:
    ratings = all_users.ratings
    rated = np.count_nonzero(row_sizes(ratings)) + np.count_nonzero(column_sizes(ratings))
    most = min(
        _MOST_UNKNOWNS / (sum(ratings.shape) + all_users.followees.nnz),
        _FACETS_PER_RATING * ratings.nnz / rated,
    )
    return [facets for facets in _FACETS if facets <= max(most, _FACETS[0])]


def _trial(problem: Problem, facets: int, holdout: Holdout, rng: Generator) -> _Trial:
    chain = Chain.start(problem, facets, rng)
    sweeps = max(round(_TRIAL_SHARE * _sweeps(problem, facets)), _FEWEST_TRIAL_SWEEPS)
    thirds, sizes = np.zeros((3, len(holdout.ratings)), np.float32), np.zeros((3, 1), np.float32)
    for sweep in progress.track(f"Trying {facets} facets", range(sweeps)):
        chain.step()
        thirds[3 * sweep // sweeps] += chain.solver.predictions(holdout.users, holdout.items)
        sizes[3 * sweep // sweeps] += 1
    _, early, late = thirds / sizes
    # The mean of a few samples is noisy, and more so with more facets. The noise of two means cancels in the
    # product of their errors, which so foretells the squared error of a long chain.
    error = float(np.mean(holdout.errors(early) * holdout.errors(late), dtype=np.float64))
    return _Trial(facets, chain.solver.users, chain.solver.items, (early + late) / 2, error)


def _sweeps(problem: Problem, facets: int) -> int:
    """Fewer as the data grows, and no more than there are ratings to learn from."""
    affordable = min(_EFFORT / np.sqrt(problem.size * (facets + 1)), len(problem.ratings) / 20)
    return int(np.clip(affordable, _FEWEST_SWEEPS, _MOST_SWEEPS))


def _averaged(chain: Chain, all_users: Raters, counts: Counts, sweeps: int, settling: int) -> Predictor:
    solver, users = chain.solver, chain.solver.users
    rank = _RANK_PER_FACET * (len(users.g) - 1)
    mean = RunningMean(row_sizes(all_users.ratings), column_sizes(with_blank_item(all_users.ratings)), rank)
    a, noise, samples = np.zeros(users.a.shape[1], np.float32), 0.0, sweeps - settling
    for sweep in progress.track("Sampling", range(sweeps)):
        chain.step()
        if sweep >= settling:
            lent = users.g.astype(np.float32)[:, None] * users.terms[OWN]
            terms = {**users.terms, _LENT: lent, WHOLE: solver.user_values}
            mean.add(terms, solver.item_means, 1 / users.penalties[OWN])
            a += users.a.mean(axis=0) / samples
            noise += 1 / chain.precision / samples
    biases, items, terms, covariance = mean.result()
    del terms[WHOLE]
    # What all users have in common is the item's, not anyone's own.
    baselines = biases + items @ terms.pop(INTERCEPT)[0]
    a = solver.problem.users.by_follower(a[None])
    return Predictor(baselines, items, terms.pop(OWN), terms.pop(_LENT), a, terms, counts, covariance / noise)


# SECTION: Training the paper's method: exact coordinate updates, with λ and g chosen on held-out ratings.


FACETS, SWEEPS, LINK_PENALTY = 10, 10, 0.6
_PENALTIES = (0.06, 0.12, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_SHARINGS = (0.0, 0.1, 0.25, 0.5, 1.0)
_UNTESTED = (1.0, 0.5)
"""λ and g where too few ratings can be held out."""

_MOST_AT_ONCE = 4


def train_paper(all_users: Raters, scale: Scale, seed: int, threads: int) -> Learned:
    holdout = Holdout.of(all_users, scale, np.random.default_rng(seed))
    penalty, g = _UNTESTED if holdout is None else _validated_fit(holdout, seed, min(threads, _MOST_AT_ONCE))
    solver = solver_of(paper_problem(all_users), penalty, g, seed)
    for _ in progress.track("Solving", range(SWEEPS)):
        solver.sweep()
    own, items = solver.users.terms[OWN].T.copy(), solver.items.terms[OWN].T.copy()
    a, baselines = solver.problem.users.by_follower(solver.users.a), np.zeros(len(items), np.float32)
    predictor = Predictor(baselines, items, own, np.float32(g) * own, a, {}, None, np.eye(FACETS) / penalty)
    chosen = {"facets": float(FACETS), "sweeps": float(SWEEPS), "penalty": penalty, "sharing": g}
    return Learned(Profiles(own, items, solver.users.g, a), predictor, None, chosen)


def paper_problem(all_users: Raters) -> Problem:
    return Problem.of(with_blank_item(all_users.ratings), all_users.followees, {}, {})


def solver_of(problem: Problem, penalty: float, g: float, seed: int) -> Solver:
    rng = np.random.default_rng(seed)
    users, items = (
        Unknowns.start(side, FACETS, {OWN: penalty}, g, rng) for side in (problem.users, problem.items)
    )
    return Solver(problem, users, items, LINK_PENALTY, biased=False)


def _validated_fit(holdout: Holdout, seed: int, threads: int) -> tuple[float, float]:
    problem = paper_problem(holdout.known)

    def squared_errors(settings: tuple[float, float]) -> Array:
        solver = solver_of(problem, *settings, seed)
        for _ in range(SWEEPS):
            solver.sweep()
        return np.square(holdout.errors(solver.predictions(holdout.users, holdout.items)), dtype=np.float64)

    def tried(task: str, choices: list[tuple[float, float]]) -> Array:
        return np.array(
            list(progress.track(task, in_threads(squared_errors, choices, threads), len(choices)))
        )

    # First without sharing, or links would be chosen just to make up for too high a penalty.
    alone = tried("Choosing the penalty", [(penalty, 0.0) for penalty in _PENALTIES])
    best = int(alone.mean(axis=1).argmin())
    if not problem.users.followers.nnz:
        return _PENALTIES[best], 0.0
    sharing = tried("Choosing how much is shared", [(_PENALTIES[best], g) for g in _SHARINGS[1:]])
    return _PENALTIES[best], _SHARINGS[_first_near_best(np.vstack([alone[best], sharing]))]


def _first_near_best(squares: Array) -> int:
    """The first row whose mean is within a standard error of the lowest, so that chance shows no sharing."""
    gaps = squares - squares[squares.mean(axis=1).argmin()]
    return int(np.argmax(gaps.mean(axis=1) <= gaps.std(axis=1) / np.sqrt(gaps.shape[1])))
