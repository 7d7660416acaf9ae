"""The active users, whose similarity can be measured, and comparisons between sets of their pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Array, Bool, Float32, Float64, Int32, Sparse, row_sums
from likeminded.data.snapshot import Snapshot
from likeminded.evaluation.world import World
from likeminded.similarity.profiles import Profiler
from likeminded.studying import draws
from likeminded.studying.bands import Bands
from likeminded.studying.entries import Comparison, Figure, Row, Topic
from likeminded.studying.samples import Sample, deal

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
        profiler = Profiler.of(world.evidence, name, viewed)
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
    who: Snapshot
    groups: Int32
    profiles: dict[str, Profiles]  # PTP and RTP, or without tags, by item.

    @classmethod
    def of(cls, world: World, rng: np.random.Generator) -> Self:
        who = world.everyone.take(np.flatnonzero(world.everyone.active))
        names = ("item",) if world.evidence.item_tags is None else ("ptp", "rtp")
        return cls(world, who, deal(len(who), rng), {n: Profiles.of(world, n, who.recent) for n in names})

    def __len__(self) -> int:
        return len(self.who)

    @property
    def each(self) -> Sample:
        return Sample.of_users(self.groups, np.arange(len(self)))

    @property
    def held(self) -> Sparse:
        """(users, tags) with a cell for each tag in a user's profile."""
        return next(iter(self.profiles.values())).units

    def among(self, links: Sparse) -> Sparse:
        """A matrix of `who`, cut down to links within the cohort."""
        return links[:, self.who.user_rows]

    def measure(self, sample: Sample) -> Measured:
        similarity, expected = {}, {}
        for name, profiles in self.profiles.items():
            similarity[name], reach = np.minimum(draws.overlaps(profiles.units, sample), 1), profiles.reach
            expected[name] = reach[sample.first] * reach[sample.second] / (reach.mean() or 1)
        return Measured(sample, similarity, expected)

    def linked(self, links: Sparse, rng: np.random.Generator) -> Measured:
        return self.measure(draws.linked_pairs(self.groups, self.among(links), MOST_PAIRS, rng))
