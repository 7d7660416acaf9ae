"""Training the default method: short chains choose the number of facets, and the best runs on with all."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from likeminded import progress
from likeminded.arrays import Float32, Sparse, column_sizes, row_sizes
from likeminded.ratings.averaging import WHOLE, RunningMean
from likeminded.ratings.chain import Chain
from likeminded.ratings.holdout import Holdout
from likeminded.ratings.intervals import Intervals, error_causes
from likeminded.ratings.parameters import Learned, Predictor, Profiles
from likeminded.ratings.raters import Raters
from likeminded.ratings.scale import Scale
from likeminded.ratings.solver import OWN, Problem, Unknowns
from likeminded.ratings.spreads import Spreads
from likeminded.ratings.terms import INTERCEPT, Counts, intercept, item_terms, user_terms, with_blank_item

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


def train_best(everyone: Raters, tags: Sparse, scale: Scale, rng: Generator) -> Learned:
    """`tags` has a row for the blank item too."""
    trial, intervals = _validated(everyone, tags, scale, rng)
    counts = Counts.of_users(everyone)
    problem = problem_of(everyone, counts, tags)
    facets = _FACETS[0] if trial is None else trial.facets
    chain = (
        Chain.start(problem, facets, rng) if trial is None else Chain(problem, trial.users, trial.items, rng)
    )
    sweeps = _sweeps(problem, facets)
    predictor = _averaged(chain, everyone, counts, sweeps, sweeps // (3 if trial is None else 10))
    chain.solver.sweep()  # Without noise, so that a link's weights show the evidence and not a draw.
    solver = chain.solver
    own, items = solver.users.terms[OWN][1:].T.copy(), solver.item_values[1:].T.copy()
    profiles = Profiles(own, items, solver.users.g[1:], problem.users.by_follower(solver.users.a[1:]))
    return Learned(profiles, predictor, intervals, {"facets": float(facets), "sweeps": float(sweeps)})


def problem_of(everyone: Raters, counts: Counts, tags: Sparse) -> Problem:
    ratings = with_blank_item(everyone.ratings)
    terms = {INTERCEPT: intercept(len(everyone)), **user_terms(everyone, counts)}
    return Problem.of(ratings, everyone.followees, terms, item_terms(ratings, tags))


def _validated(
    everyone: Raters, tags: Sparse, scale: Scale, rng: Generator
) -> tuple[_Trial | None, Intervals]:
    if (holdout := Holdout.of(everyone, scale, rng)) is None:
        return None, Intervals.untested()
    known = holdout.known
    problem = problem_of(known, Counts.of_users(known), tags)
    best = min(
        (_trial(problem, facets, holdout, rng) for facets in _choices(known)), key=lambda one: one.error
    )
    users, items = Spreads.of_users(known.ratings), Spreads.of_items(known.ratings)
    causes = error_causes(
        users.take(holdout.users), items.take(holdout.items), scale.fractions(best.predictions)
    )
    return best, Intervals.of(causes, holdout.errors(best.predictions))


def _choices(everyone: Raters) -> list[int]:
    ratings = everyone.ratings
    rated = np.count_nonzero(row_sizes(ratings)) + np.count_nonzero(column_sizes(ratings))
    most = min(
        _MOST_UNKNOWNS / (sum(ratings.shape) + everyone.followees.nnz),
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


def _averaged(chain: Chain, everyone: Raters, counts: Counts, sweeps: int, settling: int) -> Predictor:
    solver, users = chain.solver, chain.solver.users
    rank = _RANK_PER_FACET * (len(users.g) - 1)
    mean = RunningMean(row_sizes(everyone.ratings), column_sizes(with_blank_item(everyone.ratings)), rank)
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
