"""Sections 4.1, 4.2 and 4.4: what attributes, social ties and individuality say about similarity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import Array, Bool, Float32, Sparse, l2_normalize
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.data.evidence import Attribute
from likeminded.studies.cohort import Cohort, Measured, breadth, contrasts
from likeminded.studies.statistics import (
    MOST_BANDS,
    Bands,
    Comparison,
    Entry,
    Omission,
    Row,
    Sample,
    Statistic,
    by_overlap,
    number,
    overlaps,
    rounded,
)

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
    def from_attribute(cls, attribute: Attribute, cohort: Cohort) -> Self:
        values, numeric = attribute.values[cohort.users.user_rows], attribute.categories is None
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
        """A code for each pair's two levels: the lower times `most`, plus the higher. -1 beyond `most`."""
        low, high = np.sort([self.codes[sample.first], self.codes[sample.second]], axis=0)
        return np.where((low < 0) | (high >= most), -1, low * most + high)


@dataclass(frozen=True)
class Trend:
    """Similarity against an amount that each pair has: the shape of figures 3, 4, 5 and 7."""

    feature: str
    among: str
    pairs: Measured
    amounts: Array
    counted: bool = False  # Counts are skewed, so it is their logarithm that is correlated.

    @cached_property
    def correlations(self) -> dict[str, Statistic]:
        cell, amounts = self.pairs.sample.only(), np.log1p(self.amounts) if self.counted else self.amounts
        return {name: cell.correlations(amounts, values)[0] for name, values in self.pairs.similarity.items()}

    def rows(self, bands: Bands | None = None) -> Iterator[Row]:
        """The mean similarity in each band of the amount, and the correlation of the two."""
        keys = self.feature, self.among
        yield from self.pairs.by_band("trends", keys, bands or Bands.widening(self.amounts), self.amounts)
        yield from (Row("correlations", (*keys, name), found) for name, found in self.correlations.items())

    def halves(self, words: tuple[str, str], within: Bool | None = None) -> Iterator[Comparison]:
        """The pairs above the median against the rest. The first of `words` has a `{}` for the amount."""
        within = np.ones(len(self.amounts), bool) if within is None else within
        if not within.any():
            return
        amounts, weights = self.amounts[within], self.pairs.sample.weights[within]
        median = rounded(np.quantile(amounts, 0.5, weights=weights, method="inverted_cdf"))
        if median >= amounts.max():  # Most are at the top, as with a group that holds everyone.
            median = rounded(amounts[amounts < amounts.max()].max(initial=0))
        amount = f"{median + 1:.0f} or more" if self.counted else f"above {number(median)}"
        subject = words[0].format(amount)
        sides = (self.pairs.means(within & side) for side in (self.amounts > median, self.amounts <= median))
        name = self.feature if self.among != "friends" else f"{self.feature} among friends"
        yield from contrasts("ties", name, (subject, words[1]), *sides)

    def against(self, other: "Trend", words: tuple[str, str]) -> Iterator[Comparison]:
        """Whether similarity follows this amount more closely than the other."""
        name = f"{self.feature} against {other.feature}"
        for profile, statistic in self.correlations.items():
            lead = statistic.minus(other.correlations[profile])
            yield Comparison("ties", name, profile, *words, "correlation", lead)


def attributes(cohort: Cohort, random_pairs: Measured, friends: Measured) -> Iterator[Entry]:
    """Section 4.1: every analysis of gender, age, location and any other attribute (table 1, fig. 2)."""
    if not cohort.evidence.attributes:
        yield Omission("attributes", "A users table, with gender, age, location or the like, would bring it.")
    elif not len(friends.sample):
        yield Omission("attributes", "A friends or follows table would show if friends match in each.")
    for attribute in cohort.evidence.attributes:
        levels = Levels.from_attribute(attribute, cohort)
        if len(levels.labels) < 2:
            reason = f"fewer than two of its values or bands have {SMALLEST_CELL} active users each"
            yield Omission("attributes", f"The attribute {attribute.name} is left out: {reason}.")
            continue
        for entry in _attribute(levels, cohort, random_pairs, friends):
            yield replace(entry, attribute=levels.name) if isinstance(entry, Comparison) else entry


def _attribute(levels: Levels, cohort: Cohort, random_pairs: Measured, friends: Measured) -> Iterator[Entry]:
    gaps = levels.gaps(random_pairs.sample)
    if np.isnan(gaps).all():  # So few have a value that no pair of them was drawn.
        return
    bands = Bands.even(gaps) if levels.numeric else Bands(np.ones(1), ("same", "different"))
    widest, nearness = _nearness(levels, gaps)
    yield from random_pairs.by_band("attribute_gaps", (levels.name,), bands, gaps)
    sides = random_pairs.means(gaps <= widest), random_pairs.means(gaps > widest)
    name = f"{'similar' if widest else 'same'} {levels.name}"
    yield from contrasts("attributes", name, (f"users {nearness}", "other pairs"), *sides)
    yield from _level_pairs(levels, random_pairs)
    yield from _breadths(levels, cohort)
    yield from _codings(levels, random_pairs, bands.codes(gaps))
    yield from _locality(levels, random_pairs.sample, friends.sample, widest, nearness)


def _nearness(levels: Levels, gaps: Array) -> tuple[float, str]:
    """The widest gap that counts as near, about the median for a number, and the words for it."""
    known = gaps[~np.isnan(gaps)]
    widest = rounded(np.quantile(known, 0.5, method="lower")) if levels.numeric else 0
    if 0 < widest < known.max():
        return widest, f"within {number(widest)} of each other in {levels.name}"
    return 0, f"of the same {levels.name}"


def _level_pairs(levels: Levels, random_pairs: Measured) -> Iterator[Entry]:
    """The mean similarity for each pair of levels, and with few levels, which is more alike within."""
    labels, sample = levels.labels[:MOST_BANDS], random_pairs.sample
    sample = sample.turned(levels.codes[sample.first] > levels.codes[sample.second])  # A side for each level.
    cells = sample.cells(levels.pair_codes(sample, len(labels)), len(labels) ** 2)
    for profile, similarity in random_pairs.similarity.items():
        means = cells.means(similarity)
        for low, high in combinations_with_replacement(range(len(labels)), 2):
            keys = levels.name, profile, labels[low], labels[high]
            yield Row("attribute_pairs", keys, means[low * len(labels) + high])
        if len(labels) <= _FEW_LEVELS:
            first, second = (f"pairs whose {levels.name} is {label}" for label in labels[:2])
            name, lead = f"likeness within each {levels.name}", means[0].above(means[len(labels) + 1])
            yield Comparison("attributes", name, profile, first, second, "cohesion", lead)


def _breadths(levels: Levels, cohort: Cohort) -> Iterator[Entry]:
    """How many different tags the users of each level hold, in samples of one size."""
    members = [np.flatnonzero(levels.codes == code) for code in range(len(levels.labels[:MOST_BANDS]))]
    size = min(min(map(len, members)) // 2, _LARGEST_BREADTH_SAMPLE)
    statistics = [breadth(cohort, users, size) for users in members]
    for label, statistic in zip(levels.labels, statistics, strict=False):
        yield Row("breadth", (levels.name, label, size), statistic)
    if len(statistics) <= _FEW_LEVELS:
        first, second = (f"users whose {levels.name} is {label}" for label in levels.labels[:2])
        lead = statistics[0].above(statistics[1])
        yield Comparison("attributes", f"breadth by {levels.name}", None, first, second, "breadth", lead)


def _codings(levels: Levels, random_pairs: Measured, gap_codes: Array) -> Iterator[Entry]:
    """Whether the two values say more than their gap does. Half the users train, and the others test."""
    sample, gap = random_pairs.sample, "difference" if levels.numeric else "sameness"
    halves = sample.groups[sample.first] % 2 + sample.groups[sample.second] % 2
    codings = {"pair": levels.pair_codes(sample, len(levels.labels)) + 1, gap: gap_codes + 1}
    train, test = (halves == 0) & (gap_codes >= 0), sample.only((halves == 2) & (gap_codes >= 0))
    if not train.any():
        return
    train_users = len(np.union1d(sample.first[train], sample.second[train]))
    prior = _PRIOR_USERS**2 * train.sum() / (train_users**2 / 2)
    for profile, similarity in random_pairs.similarity.items():
        found: dict[str, Statistic] = {}
        for coding, codes in codings.items():
            above = similarity[train] - similarity[train].mean()
            sums, counts = (np.bincount(codes[train], part, codes.max() + 1) for part in (above, None))
            (found[coding],) = test.correlations((sums / (counts + prior))[codes], similarity)
            yield Row("attribute_codings", (levels.name, profile, coding), found[coding])
        words = f"the pair of {levels.name} values", f"their {gap} alone"
        name, lead = f"{levels.name} pair against {gap}", found["pair"].minus(found[gap])
        yield Comparison("attributes", name, profile, *words, "correlation", lead)


def _locality(levels: Levels, random: Sample, friends: Sample, widest: float, near: str) -> Iterator[Entry]:
    """The share of friends whose gap is at most `widest`, against that of random pairs."""
    shares = {}
    for among, sample in ("friends", friends), ("random pairs", random):
        gaps = levels.gaps(sample)
        (shares[among],) = sample.only(~np.isnan(gaps)).means(gaps <= widest)
    if shares["friends"].shown:
        yield from (Row("locality", (levels.name, near, among), share) for among, share in shares.items())
        name, lead = f"friends' {levels.name}", shares["friends"].above(shares["random pairs"])
        yield Comparison("attributes", name, None, near, "random pairs", "locality", lead)


def friendship(cohort: Cohort, random_pairs: Measured, friends: Measured, rng: Generator) -> Iterator[Entry]:
    """Table 2: the similarity of friends, and of message partners, against that of random pairs."""
    if not cohort.all_users.friends.nnz:
        yield Omission("ties", "A friends or follows table would bring friendship and common friends.")
    random, partners = random_pairs.means(), cohort.linked(cohort.users.message_counts, rng)
    for among, pairs in ("friends", friends), ("message partners", partners):
        means = pairs.means()
        yield from (Row("ties", (among, profile), mean) for profile, (mean, _) in means.items())
        yield from contrasts("ties", among, (among, "random pairs"), means, random)
    yield from (Row("ties", ("random pairs", profile), mean) for profile, (mean, _) in random.items())


def messages(cohort: Cohort, rng: Generator) -> Iterator[Entry]:
    """Fig. 3: similarity by messages, among pairs who are friends or wrote to each other."""
    batch, table = cohort.users, cohort.evidence.messages
    if table is None:
        yield Omission("ties", "A messages table would bring message count and messaging days.")
        return
    if not cohort.among(batch.message_counts).nnz:
        yield Omission("ties", "No two active users wrote to each other in the span before the window.")
        return
    pairs = cohort.linked(batch.friends + batch.message_counts, rng)

    def amounts(matrix: Sparse) -> Array:
        return np.asarray(cohort.among(matrix)[pairs.sample.first, pairs.sample.second])

    count = Trend("message count", "linked pairs", pairs, amounts(batch.message_counts), counted=True)
    yield from count.rows()
    words = "partners who exchanged {} messages", "other partners"
    yield from count.halves(words, count.amounts > 0)
    if table.time is None:
        yield Omission("ties", "A time column in messages would bring messaging days.")
        return
    days = Trend("messaging days", "linked pairs", pairs, amounts(batch.message_days), counted=True)
    yield from days.rows()
    yield from days.halves(("partners who wrote on {} days", "other partners"), days.amounts > 0)
    yield from days.against(count, ("the number of messaging days", "the number of messages"))


def common_friends(cohort: Cohort, random_pairs: Measured, rng: Generator) -> Iterator[Entry]:
    """Fig. 4: similarity by common friends."""
    if cohort.users.friends.nnz:
        pairs = cohort.measure(by_overlap(random_pairs.sample, cohort.users.friends, rng))
        yield from _in_common("friends", cohort.users.friends, "all pairs", pairs)


def common_groups(
    cohort: Cohort, random_pairs: Measured, friends: Measured, rng: Generator
) -> Iterator[Entry]:
    """Fig. 5: similarity by common groups, among friends and among all pairs."""
    groups = cohort.users.groups
    if cohort.evidence.groups is None:
        yield Omission("ties", "A groups table would bring common groups.")
        return
    pairs = cohort.measure(by_overlap(random_pairs.sample, groups, rng))
    yield from _in_common("groups", groups, "all pairs", pairs)
    if len(friends.sample):
        yield from _in_common("groups", groups, "friends", friends)


def _in_common(things: str, keys: Sparse, among: str, pairs: Measured) -> Iterator[Entry]:
    """What pairs share, as a count and as a share of the geometric mean of what each has."""
    count = Trend(f"common {things}", among, pairs, overlaps(keys, pairs.sample), counted=True)
    ratio = Trend(f"ratio of common {things}", among, pairs, overlaps(l2_normalize(keys), pairs.sample))
    who = "friends" if among == "friends" else "pairs"
    yield from count.rows()
    yield from ratio.rows()
    yield from count.halves((f"{who} who have {{}} {things} in common", f"other {who}"))
    words = f"{who} whose ratio of common {things} is {{}}", f"other {who} who share any"
    yield from ratio.halves(words, ratio.amounts > 0)
    if among != "friends":
        yield from ratio.against(count, (f"the ratio of common {things}", "their number"))


def individuality(cohort: Cohort, random_pairs: Measured) -> Iterator[Entry]:
    """Section 4.4: similarity against the product of the two individualities (fig. 7).

    Both come from the same profiles and rise together even in noise, so no comparison is made of it.
    """
    for name, profiles in cohort.profiles.items():
        values, sample = profiles.profiler.individuality(profiles.units), random_pairs.sample
        pairs = Measured(sample, {name: random_pairs.similarity[name]}, {name: random_pairs.expected[name]})
        products = values[sample.first] * values[sample.second]
        yield from Trend("individuality", "all pairs", pairs, products).rows(Bands.even(products))
