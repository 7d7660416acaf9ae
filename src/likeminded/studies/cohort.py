"""The active users, whose similarity can be measured, and comparisons between sets of their pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from likeminded.core.arrays import Array, Bool, Float32, Float64, Int32, Sparse, row_sums
from likeminded.data.user_matrices import UserMatrices
from likeminded.evaluation.backtest import World
from likeminded.similarity.profiles import Profiler
from likeminded.studies import statistics
from likeminded.studies.statistics import (
    Bands,
    Comparison,
    Entry,
    Figure,
    Row,
    Sample,
    Topic,
    deal,
    number,
    rounded,
)

MOST_PAIRS = 1_000_000
"""In each analysis of section 4."""


@dataclass(frozen=True)
class Profiles:
    """The cohort's profiles of one kind."""

    profiler: Profiler
    units: Sparse
    reach: Float64  # Each user's mean similarity to the others.

    @classmethod
    def of(cls, world: World, name: str, viewed: Sparse) -> Self:
        profiler = Profiler.build(world.evidence, name, viewed)
        units = profiler.units(viewed)
        totals = units @ np.bincount(units.indices, units.data, units.shape[1]) - row_sums(
            units, units.data**2
        )
        return cls(profiler, units, np.maximum(totals, 0) / (units.shape[0] - 1))


@dataclass(frozen=True)
class Measured:
    """Pairs with their similarity under each profile.

    Keen users with mainstream taste resemble everyone, and tend to have more friends and groups too, so a
    tie can seem to matter when it does not. `expected` is the similarity that follows from each user's mean
    alone. Adjusted comparisons are of the measured similarity over that.
    """

    sample: Sample
    similarity: dict[str, Float32]
    expected: dict[str, Float64]

    def means(self, keep: Bool | None = None) -> dict[str, tuple[Figure, Figure]]:
        """For each profile, the mean similarity of the marked pairs, and its ratio to the expected one."""
        cell = self.sample.only(keep)
        return {
            profile: (cell.means(values)[0], cell.ratios(values, self.expected[profile])[0])
            for profile, values in self.similarity.items()
        }

    def by_band(self, frame: str, keys: tuple[object, ...], bands: Bands, values: Array) -> Iterator[Row]:
        """Rows whose keys go on with the profile and the band."""
        cells = self.sample.cells(bands.codes(values), len(bands))
        for profile, similarity in self.similarity.items():
            for label, figure in zip(bands.labels, cells.means(similarity), strict=True):
                yield Row(frame, (*keys, profile, label), figure)


def contrasts(
    topic: Topic,
    name: str,
    words: tuple[str, str],
    subject: dict[str, tuple[Figure, Figure]],
    reference: dict[str, tuple[Figure, Figure]],
) -> Iterator[Comparison]:
    """How much more alike one set of pairs is than another, given `Measured.means` of each."""
    for profile, (mean, ratio) in subject.items():
        raw, adjusted = mean.above(reference[profile][0]), ratio.above(reference[profile][1])
        yield Comparison(topic, name, profile, *words, "similarity", raw, adjusted)


@dataclass(frozen=True)
class Cohort:
    """Its users are numbered by their place among the active ones."""

    world: World
    batch: UserMatrices
    groups: Int32
    profiles: dict[str, Profiles]  # PTP and RTP, or without tags, by item.

    @classmethod
    def of(cls, world: World, rng: np.random.Generator) -> Self:
        batch = world.all_users.take(np.flatnonzero(world.all_users.active))
        names = ("item",) if world.evidence.item_tags is None else ("ptp", "rtp")
        return cls(
            world, batch, deal(len(batch), rng), {n: Profiles.of(world, n, batch.recent) for n in names}
        )

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def each(self) -> Sample:
        return Sample.of_users(self.groups, np.arange(len(self)))

    @property
    def held(self) -> Sparse:
        """(users, tags) with a cell for each tag in a user's profile."""
        return next(iter(self.profiles.values())).units

    def among(self, links: Sparse) -> Sparse:
        """A matrix of `batch`, cut down to links within the cohort."""
        return links[:, self.batch.user_rows]

    def measure(self, sample: Sample) -> Measured:
        similarity, expected = {}, {}
        for name, profiles in self.profiles.items():
            similarity[name], reach = (
                np.minimum(statistics.overlaps(profiles.units, sample), 1),
                profiles.reach,
            )
            expected[name] = reach[sample.first] * reach[sample.second] / (reach.mean() or 1)
        return Measured(sample, similarity, expected)

    def linked(self, links: Sparse, rng: np.random.Generator) -> Measured:
        return self.measure(statistics.linked_pairs(self.groups, self.among(links), MOST_PAIRS, rng))


# SECTION: Similarity against an amount that each pair has: the shape of figures 3, 4, 5 and 7.


@dataclass(frozen=True)
class Trend:
    feature: str
    among: str
    pairs: Measured
    amounts: Array
    counted: bool  # Counts are skewed, so it is their logarithm that is correlated.

    @cached_property
    def correlations(self) -> dict[str, Figure]:
        cell, amounts = self.pairs.sample.only(), np.log1p(self.amounts) if self.counted else self.amounts
        return {name: cell.correlations(amounts, values)[0] for name, values in self.pairs.similarity.items()}

    def rows(self, bands: Bands | None = None) -> Iterator[Row]:
        keys = self.feature, self.among
        yield from self.pairs.by_band("trends", keys, bands or Bands.widening(self.amounts), self.amounts)
        yield from (Row("correlations", (*keys, name), figure) for name, figure in self.correlations.items())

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
        for profile, figure in self.correlations.items():
            yield Comparison(
                "ties", name, profile, *words, "correlation", figure.minus(other.correlations[profile])
            )


def individuality(cohort: Cohort, anyone: Measured) -> Iterator[Entry]:
    """Section 4.4: similarity against the product of the two individualities (fig. 7).

    Both come from the same profiles and rise together even in noise, so no comparison is made of it.
    """
    for name, profiles in cohort.profiles.items():
        values, sample = profiles.profiler.individuality(profiles.units), anyone.sample
        pairs = Measured(sample, {name: anyone.similarity[name]}, {name: anyone.expected[name]})
        trend = Trend(
            "individuality", "all pairs", pairs, values[sample.first] * values[sample.second], False
        )
        yield from trend.rows(Bands.even(trend.amounts))
