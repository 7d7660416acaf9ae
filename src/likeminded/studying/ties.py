"""Section 4.2: friendship, messages, common friends and common groups (table 2, fig. 3 to 5)."""

from collections.abc import Iterator

import numpy as np

from likeminded.arrays import Array, Sparse, unit_rows
from likeminded.studying import draws
from likeminded.studying.cohort import Cohort, Measured, contrasts
from likeminded.studying.entries import Entry, Omission, Row
from likeminded.studying.trends import Trend


def friendship(
    cohort: Cohort, anyone: Measured, friends: Measured, rng: np.random.Generator
) -> Iterator[Entry]:
    """Table 2, with message partners beside friends."""
    if not cohort.world.everyone.friends.nnz:
        yield Omission("ties", "A friends or follows table would bring friendship and common friends.")
    random = anyone.means()
    for among, pairs in (
        ("friends", friends),
        ("message partners", cohort.linked(cohort.who.message_counts, rng)),
    ):
        means = pairs.means()
        yield from (Row("ties", (among, profile), mean) for profile, (mean, _) in means.items())
        yield from contrasts("ties", among, (among, "random pairs"), means, random)
    yield from (Row("ties", ("random pairs", profile), mean) for profile, (mean, _) in random.items())


def messages(cohort: Cohort, rng: np.random.Generator) -> Iterator[Entry]:
    """Fig. 3, among pairs who are friends or wrote to each other."""
    who, table = cohort.who, cohort.world.evidence.messages
    if table is None:
        yield Omission("ties", "A messages table would bring message count and messaging days.")
        return
    if not cohort.among(who.message_counts).nnz:
        yield Omission("ties", "No two active users wrote to each other in the span before the window.")
        return
    pairs = cohort.linked(who.friends + who.message_counts, rng)

    def amounts(matrix: Sparse) -> Array:
        return np.asarray(cohort.among(matrix)[pairs.sample.first, pairs.sample.second])

    count = Trend("message count", "linked pairs", pairs, amounts(who.message_counts), True)
    yield from count.rows()
    words = "partners who exchanged {} messages", "other partners"
    yield from count.halves(words, count.amounts > 0)
    if table.time is None:
        yield Omission("ties", "A time column in messages would bring messaging days.")
        return
    days = Trend("messaging days", "linked pairs", pairs, amounts(who.message_days), True)
    yield from days.rows()
    yield from days.halves(("partners who wrote on {} days", "other partners"), days.amounts > 0)
    yield from days.against(count, ("the number of messaging days", "the number of messages"))


def common_friends(cohort: Cohort, anyone: Measured, rng: np.random.Generator) -> Iterator[Entry]:
    """Fig. 4."""
    if cohort.who.friends.nnz:
        pairs = cohort.measure(draws.by_overlap(anyone.sample, cohort.who.friends, rng))
        yield from _in_common("friends", cohort.who.friends, "all pairs", pairs)


def common_groups(
    cohort: Cohort, anyone: Measured, friends: Measured, rng: np.random.Generator
) -> Iterator[Entry]:
    """Fig. 5, and the same among all pairs."""
    groups = cohort.who.groups
    if cohort.world.evidence.groups is None:
        yield Omission("ties", "A groups table would bring common groups.")
        return
    yield from _in_common(
        "groups", groups, "all pairs", cohort.measure(draws.by_overlap(anyone.sample, groups, rng))
    )
    if len(friends.sample):
        yield from _in_common("groups", groups, "friends", friends)


def _in_common(things: str, keys: Sparse, among: str, pairs: Measured) -> Iterator[Entry]:
    """What pairs share, as a count and as a share of the geometric mean of what each has."""
    count = Trend(f"common {things}", among, pairs, draws.overlaps(keys, pairs.sample), True)
    ratio = Trend(
        f"ratio of common {things}", among, pairs, draws.overlaps(unit_rows(keys), pairs.sample), False
    )
    who = "friends" if among == "friends" else "pairs"
    yield from count.rows()
    yield from ratio.rows()
    yield from count.halves((f"{who} who have {{}} {things} in common", f"other {who}"))
    words = f"{who} whose ratio of common {things} is {{}}", f"other {who} who share any"
    yield from ratio.halves(words, ratio.amounts > 0)
    if among != "friends":
        yield from ratio.against(count, (f"the ratio of common {things}", "their number"))
