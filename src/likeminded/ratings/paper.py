"""Training the paper's method: exact coordinate updates, with λ and g chosen on held-out ratings."""

import numpy as np

from likeminded import progress
from likeminded.arrays import Array
from likeminded.kernels.threads import in_threads
from likeminded.ratings.holdout import Holdout
from likeminded.ratings.parameters import Learned, Predictor, Profiles
from likeminded.ratings.raters import Raters
from likeminded.ratings.scale import Scale
from likeminded.ratings.solver import OWN, Problem, Solver, Unknowns
from likeminded.ratings.terms import with_blank_item

FACETS, SWEEPS, LINK_PENALTY = 10, 10, 0.6
_PENALTIES = (0.06, 0.12, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_SHARINGS = (0.0, 0.1, 0.25, 0.5, 1.0)
_UNTESTED = (1.0, 0.5)
"""λ and g where too few ratings can be held out."""

_MOST_AT_ONCE = 4


def train_paper(everyone: Raters, scale: Scale, seed: int, threads: int) -> Learned:
    holdout = Holdout.of(everyone, scale, np.random.default_rng(seed))
    penalty, g = _UNTESTED if holdout is None else _validated(holdout, seed, min(threads, _MOST_AT_ONCE))
    solver = solver_of(problem_of(everyone), penalty, g, seed)
    for _ in progress.track("Solving", range(SWEEPS)):
        solver.sweep()
    own, items = solver.users.terms[OWN].T.copy(), solver.items.terms[OWN].T.copy()
    a, baselines = solver.problem.users.by_follower(solver.users.a), np.zeros(len(items), np.float32)
    predictor = Predictor(baselines, items, own, np.float32(g) * own, a, {}, None, np.eye(FACETS) / penalty)
    chosen = {"facets": float(FACETS), "sweeps": float(SWEEPS), "penalty": penalty, "sharing": g}
    return Learned(Profiles(own, items, solver.users.g, a), predictor, None, chosen)


def problem_of(everyone: Raters) -> Problem:
    return Problem.of(with_blank_item(everyone.ratings), everyone.followees, {}, {})


def solver_of(problem: Problem, penalty: float, g: float, seed: int) -> Solver:
    rng = np.random.default_rng(seed)
    users, items = (
        Unknowns.start(side, FACETS, {OWN: penalty}, g, rng) for side in (problem.users, problem.items)
    )
    return Solver(problem, users, items, LINK_PENALTY, biased=False)


def _validated(holdout: Holdout, seed: int, threads: int) -> tuple[float, float]:
    problem = problem_of(holdout.known)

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
