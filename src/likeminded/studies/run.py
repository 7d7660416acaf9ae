"""A whole study, section by section."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import product

import numpy as np

from likeminded.base_model import thread_count
from likeminded.core import progress
from likeminded.core.errors import DataError, UsageError, argument, seed_number
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.core.threads import in_threads, one_blas_thread, using
from likeminded.data.dataset import Dataset
from likeminded.data.periods import Instant, Periods, Span
from likeminded.evaluation.backtest import World
from likeminded.similarity.hybrid import CLASSIFICATION, REGRESSION, quiet_solvers
from likeminded.similarity.training import most_folds_at_once
from likeminded.studies import correlates, findings, profiles, statistics
from likeminded.studies.cohort import MOST_PAIRS, Cohort, individuality
from likeminded.studies.correlates import attributes
from likeminded.studies.findings import Figures, Setup, Study
from likeminded.studies.lists import lists
from likeminded.studies.models import Exam, Marks, Protocol, Sitting, Split, model_comparisons
from likeminded.studies.profiles import evolution
from likeminded.studies.statistics import Entry, Omission

# SECTION: Sections 5 and 6 in order: the models are fitted and marked, and then they choose neighbours.


_FEWEST_FOR_EXPERIMENTS = 50
_MOST_AT_ONCE = 4
"""Each fit holds its encoded pairs, so memory limits their number."""


def experiments(cohort: Cohort, protocol: Protocol, seed: int, threads: int) -> Iterator[Entry]:
    if len(cohort) < _FEWEST_FOR_EXPERIMENTS:
        reason = f"It takes {_FEWEST_FOR_EXPERIMENTS} active users, and there are {len(cohort)}."
        yield from (Omission("models", reason), Omission("lists", reason))
        return
    rng, threads = np.random.default_rng(seed), min(threads, _MOST_AT_ONCE)
    splits = Split.by_user(cohort, protocol, rng), Split.by_pair(cohort, protocol, rng)
    # Table 6 needs the profile by item as well, but only for the hybrid model.
    methods = {"item": "paper"} | dict.fromkeys(cohort.profiles, "best")
    jobs = [
        (split, name, methods[name]) for name in dict.fromkeys([*cohort.profiles, "item"]) for split in splits
    ]
    exams = in_threads(lambda job: Exam.of(*job), jobs, most_folds_at_once(cohort.world.all_users, threads))
    exams = progress.track("Describing pairs", exams, len(jobs))
    sittings = [Sitting(exam, task, seed) for exam, task in product(exams, (CLASSIFICATION, REGRESSION))]
    with quiet_solvers():
        marks: list[Marks] = list(
            progress.track("Fitting models", in_threads(Sitting.marks, sittings, threads), len(sittings))
        )
    rows = [row for found in marks for row in found.rows]
    yield from rows
    yield from model_comparisons(rows)
    yield from _missing_kinds(sittings[0].exam)
    models = {
        sitting.exam.features.chosen.profile: (sitting.exam.published.features, found.hybrid)
        for sitting, found in zip(sittings, marks, strict=True)
        if sitting.task is REGRESSION and sitting.exam.split.name == "user" and found.hybrid
    }
    yield from lists(splits[0], models, protocol, rng, threads)


def _missing_kinds(exam: Exam) -> Iterator[Omission]:
    chosen = exam.features.chosen
    if not chosen.attributes:
        yield Omission("models", "A users table would bring demographic features.")
    if not set(chosen.overlaps) - {"past similarity"}:
        yield Omission("models", "A friends, follows, messages or groups table would bring social features.")
    if "past similarity" not in chosen.overlaps:
        yield Omission("models", "Dated events from before the window would add past similarity to interest.")


_FEWEST_USERS = 2 * SMALLEST_CELL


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

    `full` gives its protocol: a million `pairs` and ten `folds`, where the defaults are 100,000 and one
    hold-out. Lists are made for 2,000 `targets` with 5,000 `candidates` each. The other settings are those of
    `LikeMinded`.
    """
    if not isinstance(data, Dataset):
        raise UsageError("study takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)")
    protocol = Protocol.of(full, pairs=pairs, folds=folds, targets=targets, candidates=candidates)
    seed = seed_number(seed)
    threads = thread_count(threads)
    world, rng = World.of(data, Periods.parse(as_of, window, past)), np.random.default_rng(seed)
    if (active := int(world.all_users.active.sum())) < _FEWEST_USERS:
        advice = (
            "Add events of more users"
            if world.periods.window is None
            else f"Try a longer {argument('window')}"
        )
        raise DataError(
            f"A study takes {_FEWEST_USERS} active users, and there are {active} ({world.periods}). {advice}."
        )
    with one_blas_thread(), using(threads):
        cohort = Cohort.of(world, rng)
        entries = [*analyses(cohort, rng, threads), *experiments(cohort, protocol, seed, threads)]
    setup = Setup(
        str(world.periods), len(world.all_users), active, tuple(cohort.profiles), seed, **asdict(protocol)
    )
    found = Figures.of(setup, entries)
    return Study(**vars(found), findings=findings.findings(found), notes=tuple(findings.notes(found)))


def analyses(cohort: Cohort, rng: np.random.Generator, threads: int) -> Iterator[Entry]:
    """Sections 3 and 4."""
    anyone = cohort.measure(statistics.any_pairs(cohort.groups, MOST_PAIRS, rng))
    friends, streams = cohort.linked(cohort.batch.friends, rng), iter(rng.spawn(4))
    parts = [
        profiles.tag_counts(cohort),
        profiles.tag_ranks(cohort),
        attributes(cohort, anyone, friends),
        correlates.friendship(cohort, anyone, friends, next(streams)),
        correlates.messages(cohort, next(streams)),
        correlates.common_friends(cohort, anyone, next(streams)),
        correlates.common_groups(cohort, anyone, friends, next(streams)),
        evolution(cohort, anyone),
        individuality(cohort, anyone),
    ]
    for entries in progress.track("Measuring pairs", in_threads(list, parts, threads), len(parts)):
        yield from entries
