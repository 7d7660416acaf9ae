"""Sections 5 and 6 in order: the models are fitted and marked, and then they choose neighbours."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from likeminded import progress
from likeminded.kernels.threads import in_threads
from likeminded.similarity.hybrid_fit import CLASSIFICATION, REGRESSION
from likeminded.similarity.linear import quiet_solvers
from likeminded.similarity.training import worlds_at_once
from likeminded.studying.cohort import Cohort
from likeminded.studying.contests import model_comparisons
from likeminded.studying.entries import Entry, Omission
from likeminded.studying.exams import Exam, Split
from likeminded.studying.lists import lists
from likeminded.studying.models import Marks, Sitting
from likeminded.studying.protocol import Protocol

_FEWEST_USERS = 50
_MOST_AT_ONCE = 4
"""Each fit holds its encoded pairs, so memory limits their number."""


def experiments(cohort: Cohort, protocol: Protocol, seed: int, threads: int) -> Iterator[Entry]:
    if len(cohort) < _FEWEST_USERS:
        reason = f"It takes {_FEWEST_USERS} active users, and there are {len(cohort)}."
        yield from (Omission("models", reason), Omission("lists", reason))
        return
    rng, threads = np.random.default_rng(seed), min(threads, _MOST_AT_ONCE)
    splits = Split.by_user(cohort, protocol, rng), Split.by_pair(cohort, protocol, rng)
    # Table 6 needs the profile by item as well, but only for the hybrid model.
    methods = {"item": "paper"} | dict.fromkeys(cohort.profiles, "best")
    jobs = [
        (split, name, methods[name]) for name in dict.fromkeys([*cohort.profiles, "item"]) for split in splits
    ]
    exams = in_threads(lambda job: Exam.of(*job), jobs, worlds_at_once(cohort.world.everyone, threads))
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
