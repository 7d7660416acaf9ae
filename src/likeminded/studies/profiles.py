"""Sections 3 and 4.3: what profiles hold, and how they move over time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from likeminded.core.arrays import (
    Array,
    Float64,
    Sparse,
    canonical,
    cell_rows,
    indicator,
    row_sizes,
    row_sums,
)
from likeminded.data.periods import DAY, span_text
from likeminded.similarity.profiles import Profiler
from likeminded.studies import statistics
from likeminded.studies.cohort import Cohort, Measured
from likeminded.studies.statistics import (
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

# SECTION: Section 3: how many tags users hold, and how many users hold a tag (fig. 1).


_RANKS = 24


def tag_counts(cohort: Cohort) -> Iterator[Entry]:
    if cohort.world.evidence.item_tags is None:
        yield Omission("tags", "An item_tags table would bring PTP and RTP. Here each item is its own tag.")
    sizes, each = row_sizes(cohort.held), cohort.each
    bands, all_users = Bands.widening(sizes), each.only().sums(np.ones(len(cohort)))
    cells = each.cells(bands.codes(sizes), len(bands))
    shares = cells.figures(cells.sums(np.ones(len(cohort))) / all_users)
    yield from (
        Row("tags_per_user", (band,), share) for band, share in zip(bands.labels, shares, strict=True)
    )


def tag_ranks(cohort: Cohort) -> Iterator[Entry]:
    """The share of users who hold the tag of each rank. Tags are not named."""
    holders, users = _holders(cohort, np.arange(len(cohort)))
    order = np.argsort(-holders[0], kind="stable")
    for rank in np.unique(np.geomspace(1, len(order), _RANKS).round().astype(int)) if len(order) else ():
        counts = holders[:, order[rank - 1]]
        yield Row("tag_popularity", (int(rank),), Figure(counts / users, int(counts[0]), None))


def breadth(cohort: Cohort, members: Array, size: int) -> Figure:
    """How many different tags `size` of the members hold between them, over all ways to choose those."""
    holders, users = _holders(cohort, members)
    counts = []
    for held, count in zip(holders, users, strict=True):
        without = np.arange(count + 1)  # Of the members, how many lack a tag.
        ways = gammaln(without + 1) - gammaln(np.maximum(without - size, 0) + 1)
        missed = np.where(without < size, 0, np.exp(ways - ways[-1]))
        counts.append(np.sum(1 - missed[count - held]) if count >= size else np.nan)
    return Figure(np.array(counts, float), len(members), None, (0.0, np.inf))


def _holders(cohort: Cohort, members: Array) -> tuple[Array, Array]:
    """In each replicate, how many members hold each tag that any of them does, and how many there are."""
    held: Sparse = cohort.held[members]
    groups, count = cohort.groups[members], cohort.each.group_count
    tags, columns = np.unique(held.indices, return_inverse=True)
    by_group = np.bincount(
        groups[cell_rows(held)] * np.int64(len(tags)) + columns, minlength=count * len(tags)
    )
    return _replicates(by_group.reshape(count, -1)), _replicates(np.bincount(groups, minlength=count))


def _replicates(by_group: Array) -> Float64:
    total = by_group.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_group])


# SECTION: Section 4.3: how a user's profile moves over time (fig. 6), and what the past is worth (table 3).


_SPANS = (1, 7, 30)
"""In windows: the paper's day, week and month."""

_FEWEST_GAPS, _MOST_GAPS = 8, 30


class _Timeline(NamedTuple):
    cohort: Cohort
    ages: Array  # Of each event: how long before the window it came, which is 0 or less inside it.
    window: int

    def viewed(self, nearest: float, farthest: float) -> Sparse:
        """(everyone, items) for the events of that age."""
        world = self.cohort.world
        events, inside = world.evidence.events, (self.ages > nearest) & (self.ages <= farthest)
        return indicator(events.left[inside], events.right[inside], world.all_users.recent.shape)

    def units(self, profile: str, viewed: Sparse) -> Sparse:
        """The cohort's profiles then, with tags weighed as they were then."""
        return Profiler.build(self.cohort.world.evidence, profile, viewed).units(
            viewed[self.cohort.batch.user_rows]
        )


def evolution(cohort: Cohort, anyone: Measured) -> Iterator[Entry]:
    times, periods = cohort.world.evidence.events.time, cohort.world.periods
    if times is None or periods.as_of is None or periods.window is None:
        yield Omission("time", "A time column in events would bring it.")
    elif not cohort.batch.older.nnz:
        yield Omission(
            "time", "No active user has an event before the window. A shorter window may bring it."
        )
    else:
        timeline = _Timeline(cohort, periods.as_of - periods.window - times, periods.window)
        yield from _self_similarity(timeline)
        yield from _past(timeline, anyone)


def _self_similarity(timeline: _Timeline) -> Iterator[Entry]:
    """The window against each of the equal spans before it: windows, or less where few of those would fit."""
    cohort, history = timeline.cohort, np.quantile(timeline.ages[timeline.ages > 0], 0.99, method="higher")
    step = min(timeline.window, history / _FEWEST_GAPS)
    count = min(int(history / step + 1e-9), _MOST_GAPS)
    # By profile, then for the near and the far half of the gaps: each user's sums of `_Agreement`.
    sums = {profile: np.zeros((2, 3, len(cohort))) for profile in cohort.profiles}
    for gap in range(count):
        viewed = timeline.viewed(gap * step, (gap + 1) * step)
        for profile, now in cohort.profiles.items():
            found = _agreement(now.units, timeline.units(profile, viewed))
            sums[profile][int(gap >= count // 2)] += found
            (mean,) = cohort.each.only(found.present).means(found.similarity)
            yield Row("self_similarity", (profile, (gap + 1) * step / DAY), mean)
    middle = f"{number(rounded(count // 2 * step / DAY))} days"
    for profile, halves in sums.items():
        words = f"their own profile of over {middle} before the window", "a later one"
        yield Comparison("time", "drift", profile, *words, "self-similarity", *_drift(cohort.each, halves))


class _Agreement(NamedTuple):
    present: Array  # In both profiles.
    similarity: Array
    expected: Array  # As `Measured.expected`, so that it also allows for what everyone turned to.


def _agreement(now: Sparse, then: Sparse) -> _Agreement:
    present = (row_sizes(now) > 0) & (row_sizes(then) > 0)
    own, count = row_sums(canonical(now.multiply(then))), present.sum()
    forth, back = (a @ (b.T @ present.astype(float)) - own for a, b in ((now, then), (then, now)))
    mean = forth[present].sum() / max(count, 1)
    return _Agreement(present, np.minimum(own, 1), present * forth * back / max(count - 1, 1) / (mean or 1))


def _drift(each: Sample, halves: Array) -> tuple[Figure, Figure]:
    """Far gaps against near ones, for the same users: those who were there long ago are not like the rest."""
    cell = each.only((halves[0, 0] > 0) & (halves[1, 0] > 0))
    neighbourhood, far = (half[1:] / np.maximum(half[0], 1) for half in halves)
    raw = cell.means(far[0])[0].above(cell.means(neighbourhood[0])[0])
    return raw, cell.ratios(*far)[0].above(cell.ratios(*neighbourhood)[0])


def _past(timeline: _Timeline, anyone: Measured) -> Iterator[Entry]:
    """Table 3. Correlations are over the pairs in which both users were active then."""
    cohort, sample, history = timeline.cohort, anyone.sample, timeline.ages.max()
    spans = _SPANS[: 1 + sum(windows * timeline.window < history for windows in _SPANS)]
    if len(spans) < len(_SPANS):
        text = f"All history lies within {span_text(spans[-1] * timeline.window)} before the window"
        yield Omission(
            "time", f"{text}, so longer spans would show the same. A shorter window would part them."
        )
    found: dict[str, list[Figure]] = {profile: [] for profile in cohort.profiles}
    for windows in spans:
        viewed = timeline.viewed(0, windows * timeline.window)
        present = row_sizes(viewed)[cohort.batch.user_rows] > 0
        yield Row("past_coverage", (windows,), cohort.each.only().means(present)[0])
        cell = sample.only(present[sample.first] & present[sample.second])
        for profile, figures in found.items():
            figures += cell.correlations(
                statistics.overlaps(timeline.units(profile, viewed), sample), anyone.similarity[profile]
            )
            yield Row("past_correlation", (windows, profile), figures[-1])
    for profile, figures in found.items():
        yield Comparison(
            "time", "past", profile, "that in the window before", "none", "persistence", figures[0]
        )
        if len(figures) > 1:
            words = "that of the window before", f"that of the {spans[-1]} windows before"
            name, lead = "a short past against a long one", figures[0].minus(figures[-1])
            yield Comparison("time", name, profile, *words, "correlation", lead)
