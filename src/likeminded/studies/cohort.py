"""The cohort: the active users, whose similarity can be measured.

Sections 3 and 4.3 are here too: what their profiles hold, and how those move over time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from likeminded.core.arrays import (
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Sparse,
    canonical,
    cell_rows,
    indicator,
    row_sizes,
    row_sums,
)
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.feedback import Feedback
from likeminded.data.periods import DAY, Periods, cut, span_text
from likeminded.data.user_matrices import UserMatrices
from likeminded.evaluation.backtest import Keys
from likeminded.similarity.profiles import Profiler
from likeminded.studies.statistics import (
    Bands,
    Comparison,
    Entry,
    Omission,
    Row,
    Sample,
    Statistic,
    Topic,
    assign_groups,
    linked_pairs,
    number,
    overlaps,
    rounded,
)

MOST_PAIRS = 1_000_000
"""In each analysis of section 4."""

_RANKS = 24
_PAST_WINDOWS = (1, 7, 30)
"""The paper's day, week and month."""

_FEWEST_GAPS, _MOST_GAPS = 8, 30
_DISTRIBUTIONS = 3
"""The gaps at which fig. 6 is drawn: the first, the last, and about their geometric mean."""

_THRESHOLDS = np.arange(10) / 10

Means: TypeAlias = dict[str, tuple[Statistic, Statistic]]
"""By profile, some pairs' mean similarity, and its ratio to the expected one."""


@dataclass(frozen=True)
class Cohort:
    """The active users. Samples number them by their place in `users`."""

    evidence: Evidence
    periods: Periods
    all_users: UserMatrices
    users: UserMatrices
    groups: Int32  # Each user's jackknife group.

    @classmethod
    def build(cls, data: Dataset, asked: Periods, rng: Generator) -> Self:
        """Cut the data, and find who is active in its window."""
        evidence, periods = cut(data, asked, Feedback(all_goals=True))
        periods = Periods() if evidence.events.time is None else periods
        all_users = UserMatrices.build(evidence, periods)
        users = all_users.take(np.flatnonzero(all_users.active))
        return cls(evidence, periods, all_users, users, groups=assign_groups(len(users), rng))

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def profiles(self) -> dict[str, "Profiles"]:
        """PTP and RTP, or without tags, by item."""
        names = ("item",) if self.evidence.item_tags is None else ("ptp", "rtp")
        return {name: Profiles.build(self.evidence, name, self.users.recent) for name in names}

    @property
    def each(self) -> Sample:
        """The sample for statistics about single users."""
        return Sample.from_pairs(self.groups, np.arange(len(self)), np.arange(len(self)))

    @property
    def held(self) -> Sparse:
        """(users, tags) with a cell for each tag in a user's profile."""
        return next(iter(self.profiles.values())).units

    def among(self, links: Sparse) -> Sparse:
        """A (users, all users) matrix, cut down to links within the cohort."""
        return links[:, self.users.user_rows]

    def measure(self, sample: Sample) -> "Measured":
        """Compute the pairs' similarity under each profile, and what would be expected of them."""
        similarity, expected = {}, {}
        for name, profiles in self.profiles.items():
            means = profiles.mean_similarity
            similarity[name] = np.minimum(overlaps(profiles.units, sample), 1)
            expected[name] = means[sample.first] * means[sample.second] / (means.mean() or 1)
        return Measured(sample, similarity, expected)

    def linked(self, links: Sparse, rng: Generator) -> "Measured":
        """Measure the pairs that a (users, all users) matrix links."""
        return self.measure(linked_pairs(self.groups, self.among(links), MOST_PAIRS, rng))


@dataclass(frozen=True)
class Profiles:
    """The cohort's profiles of one kind."""

    profiler: Profiler
    units: Sparse
    mean_similarity: Float64  # Of each user to the others.

    @classmethod
    def build(cls, evidence: Evidence, name: str, viewed: Sparse) -> Self:
        profiler = Profiler.build(evidence, name, viewed)
        units = profiler.units(viewed)
        to_all = units @ np.bincount(units.indices, units.data, units.shape[1])
        to_others = np.maximum(to_all - row_sums(units, units.data**2), 0)
        return cls(profiler, units, to_others / (units.shape[0] - 1))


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

    def means(self, keep: Bool | None = None) -> Means:
        """The means of the marked pairs, or of all."""
        cell = self.sample.only(keep)
        return {
            profile: (cell.means(values)[0], cell.ratios(values, self.expected[profile])[0])
            for profile, values in self.similarity.items()
        }

    def by_band(self, frame: str, keys: Keys, bands: Bands, values: Array) -> Iterator[Row]:
        """The mean similarity in each band of `values`. The keys go on with the profile and the band."""
        cells = self.sample.cells(bands.codes(values), len(bands))
        for profile, similarity in self.similarity.items():
            for label, statistic in zip(bands.labels, cells.means(similarity), strict=True):
                yield Row(frame, (*keys, profile, label), statistic)


def contrasts(
    topic: Topic, name: str, words: tuple[str, str], subject: Means, reference: Means
) -> Iterator[Comparison]:
    """How much more alike one set of pairs is than another, as measured and as adjusted."""
    for profile, (mean, ratio) in subject.items():
        raw, adjusted = mean.above(reference[profile][0]), ratio.above(reference[profile][1])
        yield Comparison(topic, name, profile, *words, "similarity", raw, adjusted)


def tag_counts(cohort: Cohort) -> Iterator[Entry]:
    """Fig. 1a: the share of users by how many tags they hold."""
    if cohort.evidence.item_tags is None:
        yield Omission("tags", "An item_tags table would bring PTP and RTP. Here each item is its own tag.")
    sizes, each = row_sizes(cohort.held), cohort.each
    bands, total = Bands.widening(sizes), each.only().sums(np.ones(len(cohort)))
    cells = each.cells(bands.codes(sizes), len(bands))
    shares = cells.statistics(cells.sums(np.ones(len(cohort))) / total)
    for band, share in zip(bands.labels, shares, strict=True):
        yield Row("tags_per_user", (band,), share)


def tag_ranks(cohort: Cohort) -> Iterator[Entry]:
    """Fig. 1b: the share of users who hold the tag of each rank. Tags are not named."""
    holders, users = _holders(cohort, np.arange(len(cohort)))
    order = np.argsort(-holders[0], kind="stable")
    for rank in np.unique(np.geomspace(1, len(order), _RANKS).round().astype(int)) if len(order) else ():
        counts = holders[:, order[rank - 1]]
        yield Row("tag_popularity", (int(rank),), Statistic(counts / users, users=int(counts[0])))


def breadth(cohort: Cohort, members: Array, size: int) -> Statistic:
    """How many different tags `size` of the members hold between them, over all ways to choose those."""
    holders, users = _holders(cohort, members)
    counts = []
    for held, count in zip(holders, users, strict=True):
        without = np.arange(count + 1)  # Of the members, how many lack a tag.
        ways = gammaln(without + 1) - gammaln(np.maximum(without - size, 0) + 1)
        missed = np.where(without < size, 0, np.exp(ways - ways[-1]))
        counts.append(np.sum(1 - missed[count - held]) if count >= size else np.nan)
    return Statistic(np.array(counts, float), (0.0, np.inf), users=len(members))


def _holders(cohort: Cohort, members: Array) -> tuple[Array, Array]:
    """In each replicate, how many members hold each tag that any of them does, and how many there are."""
    held: Sparse = cohort.held[members]
    groups, count = cohort.groups[members], cohort.each.group_count
    tags, columns = np.unique(held.indices, return_inverse=True)
    cells = groups[cell_rows(held)] * np.int64(len(tags)) + columns
    by_group = np.bincount(cells, minlength=count * len(tags))
    return _replicates(by_group.reshape(count, -1)), _replicates(np.bincount(groups, minlength=count))


def _replicates(by_group: Array) -> Float64:
    total = by_group.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_group])


class _Timeline(NamedTuple):
    """The events by their age, from which the cohort's profiles of any earlier span are made."""

    cohort: Cohort
    ages: Array  # Of each event: how long before the window it came, which is 0 or less inside it.
    window: int

    def viewed(self, nearest: float, farthest: float) -> Sparse:
        """(all users, items) for the events of that age."""
        events, inside = self.cohort.evidence.events, (self.ages > nearest) & (self.ages <= farthest)
        return indicator(events.left[inside], events.right[inside], self.cohort.all_users.recent.shape)

    def units(self, profile: str, viewed: Sparse) -> Sparse:
        """The cohort's profiles then, with tags weighed as they were then."""
        profiler = Profiler.build(self.cohort.evidence, profile, viewed)
        return profiler.units(viewed[self.cohort.users.user_rows])


def evolution(cohort: Cohort, random_pairs: Measured) -> Iterator[Entry]:
    """Section 4.3: how a user's profile moves over time (fig. 6), and what the past is worth (table 3)."""
    times, periods = cohort.evidence.events.time, cohort.periods
    if times is None or periods.as_of is None or periods.window is None:
        yield Omission("time", "A time column in events would bring it.")
    elif not cohort.users.older.nnz:
        reason = "No active user has an event before the window."
        yield Omission("time", f"{reason} A shorter window may bring it.")
    else:
        timeline = _Timeline(cohort, periods.as_of - periods.window - times, periods.window)
        yield from _self_similarity(timeline)
        yield from _past(timeline, random_pairs)


def _self_similarity(timeline: _Timeline) -> Iterator[Entry]:
    """Compare the window with equal spans before it: windows, or less where few of those would fit."""
    cohort, history = timeline.cohort, np.quantile(timeline.ages[timeline.ages > 0], 0.99, method="higher")
    step = min(timeline.window, history / _FEWEST_GAPS)
    count = min(int(history / step + 1e-9), _MOST_GAPS)
    # By profile, then for the near and the far half of the gaps: each user's sums of `_Agreement`.
    sums = {profile: np.zeros((2, 3, len(cohort))) for profile in cohort.profiles}
    drawn = np.geomspace(1, count, _DISTRIBUTIONS).round()
    for gap in range(count):
        viewed = timeline.viewed(gap * step, (gap + 1) * step)
        for profile, now in cohort.profiles.items():
            found = _agreement(now.units, timeline.units(profile, viewed))
            sums[profile][int(gap >= count // 2)] += found
            cell, keys = cohort.each.only(found.present), (profile, (gap + 1) * step / DAY)
            yield Row("self_similarity", keys, cell.means(found.similarity)[0])
            for least in _THRESHOLDS.tolist() if gap + 1 in drawn else ():
                yield Row("self_similarity_shares", (*keys, least), cell.means(found.similarity >= least)[0])
    middle = f"{number(rounded(count // 2 * step / DAY))} days"
    for profile, halves in sums.items():
        words = f"their own profile of over {middle} before the window", "a later one"
        yield Comparison("time", "drift", profile, *words, "self-similarity", *_drift(cohort.each, halves))


class _Agreement(NamedTuple):
    """For each user, how alike their profiles of two spans are."""

    present: Array  # In both profiles.
    similarity: Array
    expected: Array  # As `Measured.expected`, so that it also allows for what everyone turned to.


def _agreement(now: Sparse, then: Sparse) -> _Agreement:
    present = (row_sizes(now) > 0) & (row_sizes(then) > 0)
    own, count = row_sums(canonical(now.multiply(then))), present.sum()
    forth, back = (a @ (b.T @ present.astype(float)) - own for a, b in ((now, then), (then, now)))
    mean = forth[present].sum() / max(count, 1)
    return _Agreement(present, np.minimum(own, 1), present * forth * back / max(count - 1, 1) / (mean or 1))


def _drift(each: Sample, halves: Array) -> tuple[Statistic, Statistic]:
    """Far gaps against near ones, for the same users: those who were there long ago are not like the rest."""
    cell = each.only((halves[0, 0] > 0) & (halves[1, 0] > 0))
    near, far = (half[1:] / np.maximum(half[0], 1) for half in halves)
    raw = cell.means(far[0])[0].above(cell.means(near[0])[0])
    return raw, cell.ratios(*far)[0].above(cell.ratios(*near)[0])


def _past(timeline: _Timeline, random_pairs: Measured) -> Iterator[Entry]:
    """Table 3: how well past similarity predicts today's, over the pairs who were both active then."""
    cohort, sample, history = timeline.cohort, random_pairs.sample, timeline.ages.max()
    spans = _PAST_WINDOWS[: 1 + sum(windows * timeline.window < history for windows in _PAST_WINDOWS)]
    if len(spans) < len(_PAST_WINDOWS):
        text = f"All history lies within {span_text(spans[-1] * timeline.window)} before the window"
        advice = "A shorter window would part them."
        yield Omission("time", f"{text}, so longer spans would show the same. {advice}")
    found: dict[str, list[Statistic]] = {profile: [] for profile in cohort.profiles}
    for windows in spans:
        viewed = timeline.viewed(0, windows * timeline.window)
        present = row_sizes(viewed)[cohort.users.user_rows] > 0
        yield Row("past_coverage", (windows,), cohort.each.only().means(present)[0])
        both = present[sample.first] & present[sample.second]
        cell = sample.only(both)
        for profile, statistics in found.items():
            then = overlaps(timeline.units(profile, viewed), sample)
            statistics += cell.correlations(then, random_pairs.similarity[profile])
            yield Row("past_correlation", (windows, profile), statistics[-1])
            if windows == spans[-1] and both.any():
                yield from _past_taste(random_pairs, profile, then, both)
    for profile, statistics in found.items():
        words = "that in the window before", "none"
        yield Comparison("time", "past", profile, *words, "persistence", statistics[0])
        if len(statistics) > 1:
            words = "that of the window before", f"that of the {spans[-1]} windows before"
            name, lead = "a short past against a long one", statistics[0].minus(statistics[-1])
            yield Comparison("time", name, profile, *words, "correlation", lead)


def _past_taste(random_pairs: Measured, profile: str, then: Array, both: Bool) -> Iterator[Comparison]:
    """Of the pairs who were `both` active then, those above the median similarity against the rest.

    That puts the past on the scale of attributes and ties.
    """
    close = then > np.median(then[both])
    sides = ({profile: random_pairs.means(both & side)[profile]} for side in (close, ~close))
    words = "pairs whose past taste was close", "other pairs with a past"
    return contrasts("time", "past taste", words, *sides)
