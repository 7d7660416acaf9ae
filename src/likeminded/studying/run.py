"""A whole study, section by section."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from likeminded import progress
from likeminded.answering import thread_count
from likeminded.arguments import seed_number
from likeminded.data.dataset import Dataset
from likeminded.data.periods import Instant, Periods, Span
from likeminded.errors import DataError, UsageError
from likeminded.evaluation.world import World
from likeminded.kernels.threads import in_threads
from likeminded.kernels.workspace import one_blas_thread, using
from likeminded.studying import draws, findings, tags, ties
from likeminded.studying.attributes import attributes
from likeminded.studying.cohort import MOST_PAIRS, Cohort
from likeminded.studying.entries import Entry
from likeminded.studying.evolution import evolution
from likeminded.studying.experiments import experiments
from likeminded.studying.protocol import Protocol
from likeminded.studying.result import Figures, Setup, Study
from likeminded.studying.trends import individuality
from likeminded.validation.intervals import SMALLEST_CELL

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
    if (active := int(world.everyone.active.sum())) < _FEWEST_USERS:
        advice = "Add events of more users" if world.periods.window is None else "Try a longer --window"
        raise DataError(
            f"A study takes {_FEWEST_USERS} active users, and there are {active} ({world.periods}). {advice}."
        )
    with one_blas_thread(), using(threads):
        cohort = Cohort.of(world, rng)
        entries = [*analyses(cohort, rng, threads), *experiments(cohort, protocol, seed, threads)]
    setup = Setup(
        str(world.periods), len(world.everyone), active, tuple(cohort.profiles), seed, **asdict(protocol)
    )
    found = Figures.of(setup, entries)
    return Study(**vars(found), findings=findings.findings(found), notes=tuple(findings.notes(found)))


def analyses(cohort: Cohort, rng: np.random.Generator, threads: int) -> Iterator[Entry]:
    """Sections 3 and 4."""
    anyone = cohort.measure(draws.any_pairs(cohort.groups, MOST_PAIRS, rng))
    friends, streams = cohort.linked(cohort.who.friends, rng), iter(rng.spawn(4))
    parts = [
        tags.tag_counts(cohort),
        tags.tag_ranks(cohort),
        attributes(cohort, anyone, friends),
        ties.friendship(cohort, anyone, friends, next(streams)),
        ties.messages(cohort, next(streams)),
        ties.common_friends(cohort, anyone, next(streams)),
        ties.common_groups(cohort, anyone, friends, next(streams)),
        evolution(cohort, anyone),
        individuality(cohort, anyone),
    ]
    for entries in progress.track("Measuring pairs", in_threads(list, parts, threads), len(parts)):
        yield from entries
