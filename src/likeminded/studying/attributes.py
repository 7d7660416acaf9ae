"""Section 4.1: what gender, age, location and any other attribute say about similarity (table 1, fig. 2)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float32
from likeminded.data.evidence import Attribute
from likeminded.studying.bands import MOST_BANDS, Bands, number, rounded
from likeminded.studying.cohort import Cohort, Measured, contrasts
from likeminded.studying.entries import Comparison, Entry, Figure, Omission, Row
from likeminded.studying.samples import Sample
from likeminded.studying.tags import breadth
from likeminded.validation.intervals import SMALLEST_CELL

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
        values, numeric = attribute.values[cohort.who.user_rows], attribute.categories is None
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
    near = _nearness(levels, gaps)
    yield from anyone.by_band("attribute_gaps", (levels.name,), bands, gaps)
    yield from _homophily(levels, anyone, gaps, near)
    yield from _level_pairs(levels, anyone)
    yield from _breadths(levels, cohort)
    yield from _codings(levels, anyone, bands.codes(gaps))
    yield from _locality(levels, anyone.sample, friends.sample, near)


def _nearness(levels: Levels, gaps: Array) -> tuple[float, str]:
    """The widest gap that counts as near, about the median for a number, and the words for it."""
    known = gaps[~np.isnan(gaps)]
    widest = rounded(np.quantile(known, 0.5, method="lower")) if levels.numeric else 0
    if 0 < widest < known.max():
        return widest, f"within {number(widest)} of each other in {levels.name}"
    return 0, f"of the same {levels.name}"


def _homophily(levels: Levels, anyone: Measured, gaps: Array, near: tuple[float, str]) -> Iterator[Entry]:
    words = f"users {near[1]}", "other pairs"
    sides = anyone.means(gaps <= near[0]), anyone.means(gaps > near[0])
    yield from contrasts("attributes", f"{'similar' if near[0] else 'same'} {levels.name}", words, *sides)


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


def _locality(levels: Levels, anyone: Sample, friends: Sample, near: tuple[float, str]) -> Iterator[Entry]:
    shares = {}
    for among, sample in ("friends", friends), ("random pairs", anyone):
        gaps = levels.gaps(sample)
        (shares[among],) = sample.only(~np.isnan(gaps)).means(gaps <= near[0])
    if shares["friends"].shown:
        yield from (Row("locality", (levels.name, near[1], among), share) for among, share in shares.items())
        lead = shares["friends"].above(shares["random pairs"])
        yield Comparison(
            "attributes", f"friends' {levels.name}", None, near[1], "random pairs", "locality", lead
        )
