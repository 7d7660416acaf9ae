"""A whole study, section by section."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, product

import numpy as np
from numpy.random import Generator

from likeminded.base_model import thread_count
from likeminded.core import progress
from likeminded.core.errors import DataError, argument, seed_number
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.core.threads import in_threads, one_blas_thread, using
from likeminded.data.dataset import Dataset
from likeminded.data.periods import Instant, Periods, Span
from likeminded.evaluation.backtest import check_dataset
from likeminded.similarity.hybrid import CLASSIFICATION, REGRESSION
from likeminded.similarity.linear import quiet_solvers
from likeminded.similarity.training import most_folds_at_once
from likeminded.studies import correlates
from likeminded.studies.cohort import MOST_PAIRS, Cohort, evolution, tag_counts, tag_ranks
from likeminded.studies.findings import Setup, Study
from likeminded.studies.lists import lists
from likeminded.studies.models import Experiment, ModelRun, Protocol, missing_kinds, model_comparisons
from likeminded.studies.statistics import Entry, Omission, any_pairs

_FEWEST_USERS = 2 * SMALLEST_CELL
_FEWEST_FOR_EXPERIMENTS = 50
_MOST_AT_ONCE = 4
"""Each fit holds its encoded pairs, so memory limits their number."""


def study(
    data: Dataset,
    *,
    full: bool = False,
    pairs: int | None = None,
    folds: int | None = None,
    targets: int | None = None,
    candidates: int | None = None,
    as_of: Instant | None = None,
    window: Span | None = None,
    past: Span | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Study:
    """Find what makes these users alike, by every analysis and experiment of the paper.

    Args:
        data: The tables. It takes 20 active users, and 50 for the experiments.
        full: Use the paper's protocol: a million `pairs` and ten `folds`.
        pairs: How many pairs the models are trained and tested on, split 70 to 30. By default, 100,000.
        folds: Of the cross-validation that chooses a model's settings. By default 1, which holds out a fifth.
        targets: How many users get lists. By default, 2,000.
        candidates: The size of each target's pool of neighbours. By default, 5,000.
        as_of: Use only what is strictly before this time. By default, everything.
        window: The span that counts as recent, as for `LikeMinded`.
        past: The span before the window, as for `LikeMinded`.
        seed: The same seed gives the same result.
        threads: By default, all cores. The result never depends on it.

    Returns:
        A result that prints as its findings, and gives each of its `frames` by name, as in
        `result["comparisons"]`. `save_report` makes a page of it.

    Example:
        >>> result = lm.study(lm.synthesize(100), pairs=1000, targets=10)
        >>> result["ties"].columns
        ['among', 'profile', 'users', 'pairs', 'value', 'low', 'high']
    """
    check_dataset("study", data)
    protocol = Protocol.parse(full, pairs=pairs, folds=folds, targets=targets, candidates=candidates)
    seed, threads = seed_number(seed), thread_count(threads)
    rng = np.random.default_rng(seed)
    cohort = Cohort.build(data, Periods.parse(as_of, window, past), rng)
    active, periods = len(cohort), cohort.periods
    if active < _FEWEST_USERS:
        advice = f"Try a longer {argument('window')}" if periods.window else "Add events of more users"
        problem = f"A study takes {_FEWEST_USERS} active users, and there are {active} ({periods})."
        raise DataError(f"{problem} {advice}.")
    with one_blas_thread(), using(threads):
        entries = [*analyses(cohort, rng, threads), *experiments(cohort, protocol, seed, threads)]
    sizes = {"users": len(cohort.all_users), "active_users": active, **asdict(protocol)}
    setup = Setup(periods=str(periods), profiles=tuple(cohort.profiles), seed=seed, **sizes)
    return Study.from_entries(setup, entries)


def analyses(cohort: Cohort, rng: Generator, threads: int) -> Iterator[Entry]:
    """Sections 3 and 4, which measure similarity and fit nothing."""
    random_pairs = cohort.measure(any_pairs(cohort.groups, MOST_PAIRS, rng))
    friends, streams = cohort.linked(cohort.users.friends, rng), iter(rng.spawn(4))
    parts = [
        tag_counts(cohort),
        tag_ranks(cohort),
        correlates.attributes(cohort, random_pairs, friends),
        correlates.friendship(cohort, random_pairs, friends, next(streams)),
        correlates.messages(cohort, next(streams)),
        correlates.common_friends(cohort, random_pairs, next(streams)),
        correlates.common_groups(cohort, random_pairs, friends, next(streams)),
        evolution(cohort, random_pairs),
        correlates.individuality(cohort, random_pairs),
    ]
    for entries in progress.track("Measuring pairs", in_threads(list, parts, threads), len(parts)):
        yield from entries


def experiments(cohort: Cohort, protocol: Protocol, seed: int, threads: int) -> Iterator[Entry]:
    """Sections 5 and 6: the models are fitted and scored, and then they choose neighbours."""
    if len(cohort) < _FEWEST_FOR_EXPERIMENTS:
        reason = f"It takes {_FEWEST_FOR_EXPERIMENTS} active users, and there are {len(cohort)}."
        yield from (Omission("models", reason), Omission("lists", reason))
        return
    rng, threads = np.random.default_rng(seed), min(threads, _MOST_AT_ONCE)
    by_user, by_pair = Experiment.by_user(cohort, protocol, rng), Experiment.by_pair(cohort, protocol, rng)
    methods = dict.fromkeys(cohort.profiles, "best")
    methods.setdefault("item", "paper")  # Table 6 needs the profile by item, but only for the hybrid model.
    at_once = most_folds_at_once(cohort.all_users, threads)
    splits = in_threads(lambda experiment: experiment.describe(methods), (by_user, by_pair), at_once)
    described = chain(*zip(*progress.track("Describing pairs", splits, 2), strict=True))
    runs = [ModelRun(data, task, seed) for data, task in product(described, (CLASSIFICATION, REGRESSION))]
    with quiet_solvers():
        fitted = list(progress.track("Fitting models", in_threads(ModelRun.fit, runs, threads), len(runs)))
    rows = [row for found, _ in fitted for row in found]
    yield from chain(rows, model_comparisons(rows), missing_kinds(runs[0].data.features.chosen))
    models = {
        run.data.features.chosen.profile: (run.data.published.features, hybrid)
        for run, (_, hybrid) in zip(runs, fitted, strict=True)
        if run.task is REGRESSION and run.data.experiment is by_user and hybrid
    }
    yield from lists(by_user, models, protocol, rng, threads)
