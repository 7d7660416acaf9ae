"""Training the factor model: by Gibbs sampling, which is the default, or by exact updates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from likeminded.core import progress
from likeminded.core.arrays import (
    Array,
    Float32,
    Float64,
    Int32,
    Sparse,
    column_sizes,
    no_cells,
    row_sizes,
    with_values,
)
from likeminded.core.threads import in_threads
from likeminded.data.evidence import Evidence
from likeminded.data.fold import Fold
from likeminded.data.periods import Periods
from likeminded.ratings.agreement import Agreement, shuffled
from likeminded.ratings.parameters import Learned, Predictor, Profiles
from likeminded.ratings.raters import (
    INTERCEPT,
    THROUGH_LINKS,
    CountScaler,
    Raters,
    Scale,
    intercept,
    item_terms,
    latest_ratings,
    pair_numbers,
    user_terms,
    with_blank_item,
)
from likeminded.ratings.solver import OWN, PRIORS, GibbsSampler, Problem, Solver, Unknowns
from likeminded.ratings.uncertainty import Intervals, RatingMoments, error_features


@dataclass(frozen=True)
class HoldoutSettings:
    share: float = 0.1
    fewest: int = 50
    most: int = 200_000


@dataclass(frozen=True)
class BestSettings:
    """Of the default method. Its priors are in `solver.PriorSettings`."""

    facets: tuple[int, ...] = (5, 10, 20)
    most_unknowns: int = 150_000_000
    """To bound memory, more facets are tried only while all users, items and links have fewer in all."""

    facets_per_rating: int = 2
    """And only while those of the rated items and their raters are at most this many for each rating."""

    effort: int = 160_000
    """The number of sweeps is this over the root of one sweep's cost, within `sweep_range`."""

    sweep_range: tuple[int, int] = (30, 200)
    trial_share: float = 0.3
    fewest_trial_sweeps: int = 20
    rank_per_facet: int = 2
    settling_sweeps: int = 8


@dataclass(frozen=True)
class PaperSettings:
    facets: int = 10
    sweeps: int = 10
    penalties: tuple[float, ...] = (0.06, 0.12, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
    sharings: tuple[float, ...] = (0.0, 0.1, 0.25, 0.5, 1.0)
    untested_penalty: float = 1.0
    untested_sharing: float = 0.5
    """λ and g where too few ratings can be held out."""


HOLDOUT, BEST, PAPER = HoldoutSettings(), BestSettings(), PaperSettings()
WHOLE = "whole"
"""The user term that is the sum of all, by which `RunningMean` judges directions."""

_TO_FOLLOWERS = "to followers"
_SAMPLES_PER_TRUNCATION = 2
_MOST_THREADS = 4


@dataclass(frozen=True)
class Holdout:
    """Ratings that a trial fit does not see, on which settings are chosen and intervals calibrated."""

    known: Raters  # Everyone, without these ratings or any sign of their items.
    users: Int32
    items: Int32
    ratings: Float32
    scale: Scale

    @classmethod
    def draw(cls, evidence: Evidence, periods: Periods, scale: Scale, rng: Generator) -> Self | None:
        """Hide all events of some random rated pairs. None if so few that any choice would be luck."""
        events, pairs = evidence.events, pair_numbers(evidence.events)
        rated_pairs = np.flatnonzero(np.bincount(pairs, ~np.isnan(np.asarray(events.rating))))
        if (count := min(int(HOLDOUT.share * len(rated_pairs)), HOLDOUT.most)) < HOLDOUT.fewest:
            return None
        hidden = {"events": np.isin(pairs, rng.choice(rated_pairs, count, replace=False), kind="table")}
        held, ratings = latest_ratings(events.where(hidden["events"]))
        fold = Fold(evidence, periods, np.unique(held.left), hidden=hidden, positives=hidden)
        known = Raters.from_evidence(fold.training_evidence(), fold.periods, scale)
        return cls(known, users=held.left, items=held.right, ratings=scale.normalized(ratings), scale=scale)

    def errors(self, predictions: Float32) -> Float32:
        return np.asarray(self.ratings - predictions.clip(*self.scale.bounds))


DrawHoldout: TypeAlias = Callable[[Generator], Holdout | None]
"""A method draws its own hold-out, so that this copy of the data is freed before the final fit."""


def train_best(
    all_users: Raters, tags: Sparse, agreement: Agreement, draw_holdout: DrawHoldout, rng: Generator
) -> Learned:
    """Short chains choose the number of facets, and the best runs on with all the ratings.

    `tags` is (items + 1, tags), with a row for the blank item.
    """
    trial, intervals = _best_trial(draw_holdout(rng), tags, agreement, rng)
    problem = best_problem(all_users, tags, agreement)
    if trial is None:
        facets, chain = BEST.facets[0], start_chain(problem, BEST.facets[0], agreement, rng)
    else:
        facets, chain = trial.facets, GibbsSampler(problem, trial.users, trial.items, rng)
    sweeps, solver = _sweeps(problem, facets), chain.solver
    predictor = _posterior_mean(chain, all_users, sweeps, burn_in=sweeps // (3 if trial is None else 10))
    solver.sweep()  # Without noise, so that a link's weights show the evidence and not a draw.
    for _ in range(BEST.settling_sweeps if agreement.shares_taste else 0):
        solver.settle_users()
    profiles = _profiles(solver, slice(1, None), noise=1 / chain.precision, prior_unit=1)
    return Learned(profiles, predictor, intervals, {"facets": float(facets), "sweeps": float(sweeps)})


def best_problem(all_users: Raters, tags: Sparse, agreement: Agreement) -> Problem:
    """The ratings with all side terms of the default method."""
    ratings, links = with_blank_item(all_users.ratings), with_values(all_users.followees, agreement.priors)
    terms = {INTERCEPT: intercept(len(all_users)), **user_terms(all_users, CountScaler.fit_users(all_users))}
    return Problem.build(ratings, links, terms, item_terms(ratings, tags))


def start_chain(problem: Problem, facets: int, agreement: Agreement, rng: Generator) -> GibbsSampler:
    """A chain in which links carry only what they were found to share."""
    return GibbsSampler.start(problem, [agreement.shares_generosity] + [agreement.shares_taste] * facets, rng)


def train_paper(
    all_users: Raters, agreement: Agreement, draw_holdout: DrawHoldout, seed: int, threads: int
) -> Learned:
    """Exact coordinate updates, with λ and g chosen on held-out ratings."""
    links = with_values(all_users.followees, agreement.priors)
    holdout = draw_holdout(np.random.default_rng(seed))
    penalty, g = _best_penalty_and_sharing(holdout, links if agreement.shares_taste else None, seed, threads)
    del holdout
    solver = paper_solver(paper_problem(all_users.ratings, links), penalty, g, seed)
    for _ in progress.track("Solving", range(PAPER.sweeps)):
        solver.sweep()
    noise = float(np.square(solver.residuals, dtype=np.float64).mean())
    profiles = _profiles(solver, slice(None), noise=noise, prior_unit=noise)
    own, items, covariance = profiles.own, profiles.items, np.eye(PAPER.facets) / penalty
    baselines, to_followers = np.zeros(len(items), np.float32), np.float32(g) * own
    predictor = Predictor(baselines, items, own, to_followers, profiles.a, covariance, noise)
    chosen = {"facets": float(PAPER.facets), "sweeps": float(PAPER.sweeps), "penalty": penalty, "sharing": g}
    return Learned(profiles, predictor, None, chosen)


def paper_problem(ratings: Sparse, links: Sparse) -> Problem:
    """`links` holds the prior mean of each link's a."""
    return Problem.build(with_blank_item(ratings), links, {}, {})


def paper_solver(problem: Problem, penalty: float, g: float, seed: int) -> Solver:
    rng, sides = np.random.default_rng(seed), (problem.users, problem.items)
    users, items = (Unknowns.start(side, {OWN: penalty}, np.full(PAPER.facets, g), rng) for side in sides)
    variance = float(np.square(problem.ratings, dtype=np.float64).mean()) or 1.0
    return Solver(problem, users, items, variance / PRIORS.link_weight_spread**2, biased=False)


def _profiles(solver: Solver, facets: slice, *, noise: float, prior_unit: float) -> Profiles:
    """The solver's taste facets. `noise` is a rating's variance, and `prior_unit` that of a penalty of 1."""
    users, items = solver.users, solver.item_values[facets]
    counts = np.bincount(solver.problem.items.rows, minlength=items.shape[1])
    link_terms = (prior_unit / users.penalties[name][facets] for name in THROUGH_LINKS if name in users.terms)
    return Profiles(
        own=users.terms[OWN][facets].T.copy(),
        items=items.T.copy(),
        g=users.g[facets],
        a=solver.problem.users.by_follower(users.a[facets]),
        own_variances=prior_unit / users.penalties[OWN][facets],
        item_variances=prior_unit / solver.items.penalties[OWN][facets],
        link_term_variances=sum(link_terms, np.zeros(len(items))),
        noise_variances=noise / np.maximum(np.einsum("ij,j", np.square(items), counts) / counts.sum(), 1e-12),
    )


@dataclass(frozen=True)
class _Trial:
    """A short chain's last state, and how it did on the hold-out."""

    facets: int
    users: Unknowns
    items: Unknowns
    predictions: Float32
    error: float


def _best_trial(
    holdout: Holdout | None, tags: Sparse, agreement: Agreement, rng: Generator
) -> tuple[_Trial | None, Intervals]:
    """The trial with the lowest held-out error, and intervals calibrated on its errors."""
    if holdout is None:
        return None, Intervals.untested()
    known, problem = holdout.known, best_problem(holdout.known, tags, agreement)
    trials = (_run_trial(problem, facets, agreement, holdout, rng) for facets in _facets_to_try(known))
    best = min(trials, key=lambda trial: trial.error)
    users = RatingMoments.by_user(known.ratings).take(holdout.users)
    items = RatingMoments.by_item(known.ratings).take(holdout.items)
    features = error_features(users, items, holdout.scale.fractions(best.predictions))
    return best, Intervals.fit(features, holdout.errors(best.predictions))


def _facets_to_try(all_users: Raters) -> list[int]:
    ratings = all_users.ratings
    rated = np.count_nonzero(row_sizes(ratings)) + np.count_nonzero(column_sizes(ratings))
    by_memory = BEST.most_unknowns / (sum(ratings.shape) + all_users.followees.nnz)
    most = min(by_memory, BEST.facets_per_rating * ratings.nnz / rated)
    return [facets for facets in BEST.facets if facets <= max(most, BEST.facets[0])]


def _run_trial(
    problem: Problem, facets: int, agreement: Agreement, holdout: Holdout, rng: Generator
) -> _Trial:
    chain = start_chain(problem, facets, agreement, rng)
    sweeps = max(round(BEST.trial_share * _sweeps(problem, facets)), BEST.fewest_trial_sweeps)
    thirds, sizes = np.zeros((3, len(holdout.ratings)), np.float32), np.zeros((3, 1), np.float32)
    for sweep in progress.track(f"Trying {facets} facets", range(sweeps)):
        chain.step()
        thirds[3 * sweep // sweeps] += chain.solver.predictions(holdout.users, holdout.items)
        sizes[3 * sweep // sweeps] += 1
    _, early, late = thirds / sizes
    # The mean of a few samples is noisy, and more so with more facets. The noise of two means cancels in the
    # product of their errors, which so foretells the squared error of a long chain.
    error = float(np.mean(holdout.errors(early) * holdout.errors(late), dtype=np.float64))
    return _Trial(facets, chain.solver.users, chain.solver.items, predictions=(early + late) / 2, error=error)


def _sweeps(problem: Problem, facets: int) -> int:
    """A chain's sweeps: fewer as the data grows, and no more than there are ratings to learn from."""
    affordable = min(BEST.effort / np.sqrt(problem.size * (facets + 1)), len(problem.ratings) / 20)
    return int(np.clip(affordable, *BEST.sweep_range))


def _posterior_mean(chain: GibbsSampler, all_users: Raters, sweeps: int, burn_in: int) -> Predictor:
    """Run the chain on, and average the predictions of its samples."""
    solver, users = chain.solver, chain.solver.users
    rank = BEST.rank_per_facet * (len(users.g) - 1)
    mean = RunningMean(row_sizes(all_users.ratings), column_sizes(with_blank_item(all_users.ratings)), rank)
    a, noise, samples = np.zeros(users.a.shape[1], np.float32), 0.0, sweeps - burn_in
    for sweep in progress.track("Sampling", range(sweeps)):
        chain.step()
        if sweep >= burn_in:
            to_followers = users.g.astype(np.float32)[:, None] * users.terms[OWN]
            terms = {**users.terms, _TO_FOLLOWERS: to_followers, WHOLE: solver.user_values}
            mean.add(terms, solver.item_means, 1 / users.penalties[OWN])
            a += users.a.mean(axis=0) / samples
            noise += 1 / chain.precision / samples
    biases, items, terms, covariance = mean.result()
    own, to_followers, common, _ = map(terms.pop, (OWN, _TO_FOLLOWERS, INTERCEPT, WHOLE))
    baselines = biases + items @ common[0]  # What all users have in common is the item's, not anyone's own.
    a, scaler = solver.problem.users.by_follower(a[None]), CountScaler.fit_users(all_users)
    return Predictor(baselines, items, own, to_followers, a, covariance / noise, noise, terms, scaler)


def _best_penalty_and_sharing(
    holdout: Holdout | None, links: Sparse | None, seed: int, threads: int
) -> tuple[float, float]:
    """The λ and g with the lowest held-out error. Without `links`, g is 0."""
    if holdout is None:
        return PAPER.untested_penalty, 0.0 if links is None else PAPER.untested_sharing

    def squared_errors(problem: Problem, settings: tuple[float, float]) -> Array:
        solver = paper_solver(problem, *settings, seed)
        for _ in range(PAPER.sweeps):
            solver.sweep()
        return np.square(holdout.errors(solver.predictions(holdout.users, holdout.items)), dtype=np.float64)

    def tried(task: str, used: Sparse, choices: list[tuple[float, float]]) -> Array:
        work = partial(squared_errors, paper_problem(holdout.known.ratings, used))
        errors = in_threads(work, choices, min(threads, _MOST_THREADS))
        return np.array(list(progress.track(task, errors, len(choices))))

    # First without sharing, or links would be chosen just to make up for too high a penalty.
    no_links = no_cells(*holdout.known.followees.shape)
    alone = tried("Choosing the penalty", no_links, [(penalty, 0.0) for penalty in PAPER.penalties])
    best = int(alone.mean(axis=1).argmin())
    if links is None:
        return PAPER.penalties[best], 0.0
    choices = [(PAPER.penalties[best], g) for g in PAPER.sharings[1:]]
    sharing = tried("Choosing how much is shared", links, choices)
    # Without biases, any links help, as a way to tell the users' mean taste. That gain does not count.
    control = tried("Trying shuffled links", shuffled(links, np.random.default_rng(seed)), choices)
    sharing += np.maximum((alone[best] - control).mean(axis=1, keepdims=True), 0)
    return PAPER.penalties[best], PAPER.sharings[_first_near_best(np.vstack([alone[best], sharing]))]


def _first_near_best(squares: Array) -> int:
    """The first row whose mean is within a standard error of the lowest, so that chance shows no sharing."""
    gaps = squares - squares[squares.mean(axis=1).argmin()]
    return int(np.argmax(gaps.mean(axis=1) <= gaps.std(axis=1) / np.sqrt(gaps.shape[1])))


class RunningMean:
    """The mean prediction of many samples, kept at a fixed rank. Samples are (facets, rows).

    Only facet 0, the biases, has a fixed identity, so the mean of the others is worthless. But the sum of the
    samples' predictions is one model with all their facets side by side. Every few samples, a truncated SVD
    keeps the directions that matter most over the rated users and items. Predictions are linear in each kind
    of user term, so all kinds are projected alike, and can still be told apart.
    """

    def __init__(self, user_counts: Array, item_counts: Array, rank: int) -> None:
        self._user_roots = np.sqrt(user_counts, dtype=np.float32)
        self._item_roots = np.sqrt(item_counts, dtype=np.float32)
        self._rank, self._count = rank, 0
        self._items: list[Float32] = []
        self._terms: dict[str, list[Float32]] = {}
        self._covariances: list[Float64] = []
        self._item_biases = np.zeros(len(item_counts))
        self._biases: dict[str, Float64] = {}
        self._bias_variance = 0.0

    def add(self, terms: dict[str, Float32], items: Float32, variances: Float64) -> None:
        """Take in one sample. `variances` is the prior of a user's own terms, by facet."""
        self._count += 1
        self._item_biases += items[0]
        self._items.append(items[1:].copy())
        for name, part in terms.items():
            self._biases[name] = self._biases.get(name, np.zeros(1)) + part[0]
            self._terms.setdefault(name, []).append(part[1:].copy())
        self._bias_variance += variances[0]
        self._covariances.append(np.diag(variances[1:]))
        if len(self._items) > _SAMPLES_PER_TRUNCATION:
            self._truncate()

    def result(self) -> tuple[Float32, Float32, dict[str, Float32], Float64]:
        """The items' biases, their vectors and the terms as (rows, rank), and the own terms' covariance."""
        self._truncate()
        count = self._count
        items = np.vstack([np.ones(len(self._item_biases), np.float32), *self._items])
        terms = {
            name: np.vstack([self._biases[name].astype(np.float32), *part]) / np.float32(count)
            for name, part in self._terms.items()
        }
        terms = {name: np.ascontiguousarray(part.T) for name, part in terms.items()}
        covariance = block_diag(self._bias_variance, *self._covariances) / count
        return (
            (self._item_biases / count).astype(np.float32),
            np.ascontiguousarray(items.T),
            terms,
            covariance,
        )

    def _truncate(self) -> None:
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
