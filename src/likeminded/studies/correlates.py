"""Sections 4.1 and 4.2: what attributes and social ties say about similarity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from likeminded.core.arrays import Array, Float32, Sparse, l2_normalize
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.data.evidence import Attribute
from likeminded.studies import statistics
from likeminded.studies.cohort import Cohort, Measured, Trend, contrasts
from likeminded.studies.profiles import breadth
from likeminded.studies.statistics import (
    MOST_BANDS,
    Bands,
    Comparison,
    Entry,
    Figure,
    Omission,
    Row,
    Sample,
    number,
    rounded,
)

# SECTION: Section 4.1: what gender, age, location and any other attribute say about similarity (table 1, fig. 2).


_MOST_LEVELS = 256
_FEW_LEVELS = 3
_LARGEST_BREADTH_SAMPLE = 1000
_PRIOR_USERS = 20
"""A cell's mean is drawn towards the overall one as if this many average users were in it too."""


@dataclass(frozen=True)
class Levels:
    """An attribute over the cohort: its categories, commonest first, or the bands of a number."""

    name: str
    values: Float32
    codes: Array  # -1 where the value is missing, or too rare to be named.
    labels: tuple[str, ...]
    numeric: bool

    @classmethod
    def of(cls, attribute: Attribute, cohort: Cohort) -> Self:
        values, numeric = attribute.values[cohort.batch.user_rows], attribute.categories is None
        if np.isnan(values).all():
            return cls(attribute.name, values, np.full(len(values), -1), (), numeric)
        if attribute.categories is None:
            bands = Bands.even(values)
            codes, names = bands.codes(values), list(bands.labels)
        else:
            codes, names = np.nan_to_num(values, nan=-1).astype(int), attribute.categories.series.to_list()
        sizes = np.bincount(codes[codes >= 0], minlength=len(names))
        if not numeric:  # A rare category's pairs could be had by subtracting the named ones from all.
            values = np.where(np.append(sizes, 0)[codes] < SMALLEST_CELL, np.float32(np.nan), values)
        order = np.arange(len(sizes)) if numeric else np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
        order = order[sizes[order] >= SMALLEST_CELL]
        places = np.full(len(names) + 1, -1)
        places[order] = np.arange(len(order))
        return cls(attribute.name, values, places[codes], tuple(names[code] for code in order), numeric)

    def gaps(self, sample: Sample) -> Array:
        """How far apart each pair is: 0 or 1 for a category. NaN unless both values are known."""
        gaps = np.abs(self.values[sample.first].astype(np.float64) - self.values[sample.second])
        return gaps if self.numeric else np.minimum(gaps, 1)

    def pair_codes(self, sample: Sample, most: int) -> Array:
        """Lower level times `most`, plus the higher one. -1 for a pair beyond the first `most` levels."""
        low, high = np.sort([self.codes[sample.first], self.codes[sample.second]], axis=0)
        return np.where((low < 0) | (high >= most), -1, low * most + high)


def attributes(cohort: Cohort, anyone: Measured, friends: Measured) -> Iterator[Entry]:
    if not cohort.world.evidence.attributes:
        yield Omission("attributes", "A users table, with gender, age, location or the like, would bring it.")
    elif not len(friends.sample):
        yield Omission("attributes", "A friends or follows table would show how local friendships are.")
    for attribute in cohort.world.evidence.attributes:
        levels = Levels.of(attribute, cohort)
        if len(levels.labels) < 2:
            reason = f"fewer than two of its values or bands have {SMALLEST_CELL} active users each"
            yield Omission("attributes", f"The attribute {attribute.name} is left out: {reason}.")
            continue
        for entry in _attribute(levels, cohort, anyone, friends):
            yield replace(entry, attribute=levels.name) if isinstance(entry, Comparison) else entry


def _attribute(levels: Levels, cohort: Cohort, anyone: Measured, friends: Measured) -> Iterator[Entry]:
    gaps = levels.gaps(anyone.sample)
    if np.isnan(gaps).all():  # So few have a value that no pair of them was drawn.
        return
    bands = Bands.even(gaps) if levels.numeric else Bands(np.ones(1), ("same", "different"))
    neighbourhood = _nearness(levels, gaps)
    yield from anyone.by_band("attribute_gaps", (levels.name,), bands, gaps)
    yield from _homophily(levels, anyone, gaps, neighbourhood)
    yield from _level_pairs(levels, anyone)
    yield from _breadths(levels, cohort)
    yield from _codings(levels, anyone, bands.codes(gaps))
    yield from _locality(levels, anyone.sample, friends.sample, neighbourhood)


def _nearness(levels: Levels, gaps: Array) -> tuple[float, str]:
    """The widest gap that counts as near, about the median for a number, and the words for it."""
    known = gaps[~np.isnan(gaps)]
    widest = rounded(np.quantile(known, 0.5, method="lower")) if levels.numeric else 0
    if 0 < widest < known.max():
        return widest, f"within {number(widest)} of each other in {levels.name}"
    return 0, f"of the same {levels.name}"


def _homophily(
    levels: Levels, anyone: Measured, gaps: Array, neighbourhood: tuple[float, str]
) -> Iterator[Entry]:
    words = f"users {neighbourhood[1]}", "other pairs"
    sides = anyone.means(gaps <= neighbourhood[0]), anyone.means(gaps > neighbourhood[0])
    yield from contrasts(
        "attributes", f"{'similar' if neighbourhood[0] else 'same'} {levels.name}", words, *sides
    )


def _level_pairs(levels: Levels, anyone: Measured) -> Iterator[Entry]:
    labels, sample = levels.labels[:MOST_BANDS], anyone.sample
    sample = sample.turned(levels.codes[sample.first] > levels.codes[sample.second])  # A side for each level.
    cells = sample.cells(levels.pair_codes(sample, len(labels)), len(labels) ** 2)
    for profile, similarity in anyone.similarity.items():
        means = cells.means(similarity)
        for low, high in combinations_with_replacement(range(len(labels)), 2):
            keys = levels.name, profile, labels[low], labels[high]
            yield Row("attribute_pairs", keys, means[low * len(labels) + high])
        if len(labels) <= _FEW_LEVELS:
            first, second = (f"pairs whose {levels.name} is {label}" for label in labels[:2])
            name, lead = f"likeness within each {levels.name}", means[0].above(means[len(labels) + 1])
            yield Comparison("attributes", name, profile, first, second, "cohesion", lead)


def _breadths(levels: Levels, cohort: Cohort) -> Iterator[Entry]:
    members = [np.flatnonzero(levels.codes == code) for code in range(len(levels.labels[:MOST_BANDS]))]
    size = min(min(map(len, members)) // 2, _LARGEST_BREADTH_SAMPLE)
    figures = [breadth(cohort, users, size) for users in members]
    for label, figure in zip(levels.labels, figures, strict=False):
        yield Row("breadth", (levels.name, label, size), figure)
    if len(figures) <= _FEW_LEVELS:
        first, second = (f"users whose {levels.name} is {label}" for label in levels.labels[:2])
        lead = figures[0].above(figures[1])
        yield Comparison("attributes", f"breadth by {levels.name}", None, first, second, "breadth", lead)


def _codings(levels: Levels, anyone: Measured, gap_codes: Array) -> Iterator[Entry]:
    """Whether the two values say more than their gap does. Half the users teach, and the others judge."""
    sample, gap = anyone.sample, "difference" if levels.numeric else "sameness"
    halves = sample.groups[sample.first] % 2 + sample.groups[sample.second] % 2
    codings = {"pair": levels.pair_codes(sample, len(levels.labels)) + 1, gap: gap_codes + 1}
    teach, judges = (halves == 0) & (gap_codes >= 0), sample.only((halves == 2) & (gap_codes >= 0))
    if not teach.any():
        return
    teachers = len(np.union1d(sample.first[teach], sample.second[teach]))
    prior = _PRIOR_USERS**2 * teach.sum() / (teachers**2 / 2)
    for profile, similarity in anyone.similarity.items():
        found: dict[str, Figure] = {}
        for coding, codes in codings.items():
            above = similarity[teach] - similarity[teach].mean()
            sums, counts = (np.bincount(codes[teach], part, codes.max() + 1) for part in (above, None))
            (found[coding],) = judges.correlations((sums / (counts + prior))[codes], similarity)
            yield Row("attribute_codings", (levels.name, profile, coding), found[coding])
        words = f"the pair of {levels.name} values", f"their {gap} alone"
        lead = found["pair"].minus(found[gap])
        yield Comparison(
            "attributes", f"{levels.name} pair against {gap}", profile, *words, "correlation", lead
        )


def _locality(
    levels: Levels, anyone: Sample, friends: Sample, neighbourhood: tuple[float, str]
) -> Iterator[Entry]:
    shares = {}
    for among, sample in ("friends", friends), ("random pairs", anyone):
        gaps = levels.gaps(sample)
        (shares[among],) = sample.only(~np.isnan(gaps)).means(gaps <= neighbourhood[0])
    if shares["friends"].shown:
        yield from (
            Row("locality", (levels.name, neighbourhood[1], among), share) for among, share in shares.items()
        )
        lead = shares["friends"].above(shares["random pairs"])
        yield Comparison(
            "attributes", f"friends' {levels.name}", None, neighbourhood[1], "random pairs", "locality", lead
        )


# SECTION: Section 4.2: friendship, messages, common friends and common groups (table 2, fig. 3 to 5).


def friendship(
    cohort: Cohort, anyone: Measured, friends: Measured, rng: np.random.Generator
) -> Iterator[Entry]:
    """Table 2, with message partners beside friends."""
    if not cohort.world.all_users.friends.nnz:
        yield Omission("ties", "A friends or follows table would bring friendship and common friends.")
    random = anyone.means()
    for among, pairs in (
        ("friends", friends),
        ("message partners", cohort.linked(cohort.batch.message_counts, rng)),
    ):
        means = pairs.means()
        yield from (Row("ties", (among, profile), mean) for profile, (mean, _) in means.items())
        yield from contrasts("ties", among, (among, "random pairs"), means, random)
    yield from (Row("ties", ("random pairs", profile), mean) for profile, (mean, _) in random.items())


def messages(cohort: Cohort, rng: np.random.Generator) -> Iterator[Entry]:
    """Fig. 3, among pairs who are friends or wrote to each other."""
    batch, table = cohort.batch, cohort.world.evidence.messages
    if table is None:
        yield Omission("ties", "A messages table would bring message count and messaging days.")
        return
    if not cohort.among(batch.message_counts).nnz:
        yield Omission("ties", "No two active users wrote to each other in the span before the window.")
        return
    pairs = cohort.linked(batch.friends + batch.message_counts, rng)

    def amounts(matrix: Sparse) -> Array:
        return np.asarray(cohort.among(matrix)[pairs.sample.first, pairs.sample.second])

    count = Trend("message count", "linked pairs", pairs, amounts(batch.message_counts), True)
    yield from count.rows()
    words = "partners who exchanged {} messages", "other partners"
    yield from count.halves(words, count.amounts > 0)
    if table.time is None:
        yield Omission("ties", "A time column in messages would bring messaging days.")
        return
    days = Trend("messaging days", "linked pairs", pairs, amounts(batch.message_days), True)
    yield from days.rows()
    yield from days.halves(("partners who wrote on {} days", "other partners"), days.amounts > 0)
    yield from days.against(count, ("the number of messaging days", "the number of messages"))


def common_friends(cohort: Cohort, anyone: Measured, rng: np.random.Generator) -> Iterator[Entry]:
    """Fig. 4."""
    if cohort.batch.friends.nnz:
        pairs = cohort.measure(statistics.by_overlap(anyone.sample, cohort.batch.friends, rng))
        yield from _in_common("friends", cohort.batch.friends, "all pairs", pairs)


def common_groups(
    cohort: Cohort, anyone: Measured, friends: Measured, rng: np.random.Generator
) -> Iterator[Entry]:
    """Fig. 5, and the same among all pairs."""
    groups = cohort.batch.groups
    if cohort.world.evidence.groups is None:
        yield Omission("ties", "A groups table would bring common groups.")
        return
    yield from _in_common(
        "groups", groups, "all pairs", cohort.measure(statistics.by_overlap(anyone.sample, groups, rng))
    )
    if len(friends.sample):
        yield from _in_common("groups", groups, "friends", friends)


def _in_common(things: str, keys: Sparse, among: str, pairs: Measured) -> Iterator[Entry]:
    """What pairs share, as a count and as a share of the geometric mean of what each has."""
    count = Trend(f"common {things}", among, pairs, statistics.overlaps(keys, pairs.sample), True)
    ratio = Trend(
        f"ratio of common {things}",
        among,
        pairs,
        statistics.overlaps(l2_normalize(keys), pairs.sample),
        False,
    )
    who = "friends" if among == "friends" else "pairs"
    yield from count.rows()
    yield from ratio.rows()
    yield from count.halves((f"{who} who have {{}} {things} in common", f"other {who}"))
    words = f"{who} whose ratio of common {things} is {{}}", f"other {who} who share any"
    yield from ratio.halves(words, ratio.amounts > 0)
    if among != "friends":
        yield from ratio.against(count, (f"the ratio of common {things}", "their number"))
