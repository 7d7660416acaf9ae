"""From events to what each user made of each item: liked, disliked or only touched, how much, and when."""

from typing import NamedTuple

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Bool,
    Float32,
    Float64,
    Int64,
    Sparse,
    UInt8,
    cell_keys,
    from_rows,
    no_cells,
    ones,
    run_ends,
    stacked,
)
from likeminded.core.kernels.events import NEVER, fill_steps, fill_strengths, mark_lasts
from likeminded.core.threads import spread
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.feedback import Role
from likeminded.data.periods import DAY, SECOND, Periods

_TICKS = 1000
_AGES = np.linspace(1, 0, _TICKS + 1)
_EVENTS_AT_ONCE = 1 << 16
_YOUNGEST = 1e-9  # Added to each age, so that the newest event's cell is not zero.
_RATING_EFFECT = 0.5  # The change in log strength for each standard deviation of a user's ratings.
_LONGEST_PAUSE = 30 * 60 * SECOND  # Within one visit.

_LAYOUTS = _LIKED, _RECENT, _PAST, _OLDER, _SEEN, _DISLIKED = range(6)
"""The sets of cells that the matrices have. Each is a bit in an event's mark."""


class History(NamedTuple):
    """The parts of `UserMatrices` that come from events. Matrices are (users, items).

    A user's history is the items with a positive event, less those that they dislike.
    """

    recent: Sparse
    past: Sparse
    older: Sparse
    strengths: Sparse
    """How much the user liked the item beside their others, from its weights and latest rating: about 1."""

    ages: Sparse
    """The share of all events that came after the user's last with the item: just above 0 if undated."""

    steps: Sparse
    """The item's rank in the history, from 1 for the latest. Items of one instant share their mean rank."""

    seen: Sparse
    """1 for each item with a goal or a negative event, which is not offered again unasked."""

    disliked: Sparse
    """As `ages`, for the items that the user dislikes."""

    typed: Sparse
    """(users, items * types): as `ages`, for positive and neutral events, in column item * types + type."""

    idle: Float32
    """(users,) The seconds since their last event, of any role. Infinite if undated, or without any."""


def build_history(
    evidence: Evidence,
    events: CodedTable,
    periods: Periods,
    clock: Int64,
    user_count: int,
    kept: Bool | None = None,
) -> History:
    """Build the matrices from events that are sorted by user, item and time, or from those `kept` of them."""
    builder = _Builder(evidence, events, periods, clock, user_count)
    runs = builder.runs()
    marked = spread(lambda run: builder.mark(run, None if kept is None else kept[run.rows]), runs)
    builder.allocate()
    spread(lambda job: builder.fill(*job), zip(runs, marked, strict=True))
    return builder.history([one.typed for one in marked if one.typed is not None])


def clock_of(events: CodedTable, kept: Bool | None = None) -> Int64:
    """Times that split the events into equal shares, so that "lately" means the same on any platform."""
    times = None if events.time is None else events.time.copy() if kept is None else events.time[kept]
    if times is None or not len(times):
        return np.zeros(1, np.int64)
    times.sort()
    return times[np.arange(_TICKS + 1) * (len(times) - 1) // _TICKS]


def ages_of(events: CodedTable, clock: Int64) -> Float64:
    """The share of all events that came after each of these: 0 if undated."""
    return np.zeros(len(events.left)) if events.time is None else _ages(events.time, clock)


def longest_pause(clock: Int64) -> float:
    """The seconds without an event that end a visit. Where times are whole days, it is a day."""
    return min(max(int(np.gcd.reduce(np.diff(clock))), _LONGEST_PAUSE), DAY) / SECOND


class _Run(NamedTuple):
    """Consecutive users, and their rows of the events."""

    users: slice
    rows: slice


class _Marked(NamedTuple):
    """What the first pass found in a run."""

    marks: UInt8  # For each event, a bit for each layout in which it is the last of its cell.
    liked: Bool
    typed: Sparse | None


class _Builder:
    """Two passes over runs of users: one counts each matrix's cells, and one fills them in.

    Each user's rows stand alone, so runs share threads, and the arrays in between stay small.
    """

    def __init__(
        self, evidence: Evidence, events: CodedTable, periods: Periods, clock: Int64, user_count: int
    ) -> None:
        self.evidence, self.events, self.periods, self.clock = evidence, events, periods, clock
        self.is_dated = events.time is not None and periods.as_of is not None and len(clock) > 1
        self.starts = np.zeros((len(_LAYOUTS), user_count + 1), np.int32)
        self.latest = np.full(user_count, NEVER)

    def runs(self) -> list[_Run]:
        users = self.events.left
        firsts = sorted({0, *users[_EVENTS_AT_ONCE::_EVENTS_AT_ONCE].tolist()})
        rows = users.searchsorted(np.array(firsts, users.dtype)).tolist()
        ends = zip(firsts, [*firsts[1:], len(self.latest)], rows, [*rows[1:], len(users)], strict=True)
        return [_Run(slice(first, end), slice(first_row, end_row)) for first, end, first_row, end_row in ends]

    def mark(self, run: _Run, kept: Bool | None) -> _Marked:
        events = self.events.where(run.rows).for_kernels()
        roles, count = self.evidence.roles(events), len(events.left)
        if kept is not None:
            roles = np.where(kept, roles, np.uint8(Role.IGNORED))
        standing = events.standing(roles)
        liked, is_recent = standing <= Role.POSITIVE.value, self.periods.in_window(events.time, count)
        older = liked & ~is_recent
        layouts = (
            liked,
            liked & is_recent,
            older & self.periods.in_past(events.time, count),
            older,
            (roles == Role.GOAL.value) | (roles == Role.NEGATIVE.value),
            standing == Role.NEGATIVE.value,
        )
        marks = np.zeros(count, np.uint8)
        for members in reversed(layouts):
            marks += marks + members
        mark_lasts(events.left, events.right, marks, self.starts)
        if self.is_dated:
            heard = np.where(roles == Role.IGNORED.value, NEVER, np.asarray(events.time))
            np.maximum.at(self.latest, events.left, heard)
        return _Marked(marks, liked, self._typed(run, events, standing))

    def allocate(self) -> None:
        self.starts.cumsum(axis=1, out=self.starts)
        sizes = self.starts[:, -1].tolist()
        self.columns = [np.empty(size, np.int32) for size in sizes]
        self.strengths, self.ages, self.steps = (np.empty(sizes[_LIKED], np.float32) for _ in range(3))
        self.dislike_ages = np.empty(sizes[_DISLIKED], np.float32)

    def fill(self, run: _Run, marked: _Marked) -> None:
        events = self.events.where(run.rows).for_kernels()
        count, bounds = len(events.left), self.starts[:, [run.users.start, run.users.stop]].tolist()
        for layout, (first, end) in enumerate(bounds):
            if first == end:
                continue
            cells, lasts = slice(first, end), (marked.marks & 1 << layout != 0).nonzero()[0]
            self.columns[layout][cells] = events.right[lasts]
            if layout == _DISLIKED:
                self.dislike_ages[cells] = ages_of(events.where(lasts), self.clock) + _YOUNGEST
            elif layout == _LIKED:
                starts = self.starts[_LIKED, run.users.start : run.users.stop + 1] - np.int64(first)
                amounts = np.ones(count) if events.amount is None else events.amount
                ratings = np.full(count, np.nan) if events.rating is None else events.rating
                fill_strengths(
                    starts, lasts, marked.liked, amounts, ratings, _RATING_EFFECT, self.strengths[cells]
                )
                self._fill_times(run, events, lasts, cells)

    def history(self, typed: list[Sparse]) -> History:
        items, cells = len(self.evidence.items), (self.starts[_LIKED].copy(), self.columns[_LIKED])

        def matrix(layout: int, values: Float32 | None = None) -> Sparse:
            starts, columns = self.starts[layout], self.columns[layout]
            if len(columns) == len(cells[1]) and (columns == cells[1]).all() and (starts == cells[0]).all():
                starts, columns = cells  # Matrices with the same cells share them, and are stored so.
            else:
                starts = starts.copy()
            return from_rows(starts, columns, ones(len(columns)) if values is None else values, items)

        idle = np.full(len(self.latest), np.inf, np.float32)
        if self.is_dated:
            heard = self.latest != NEVER
            idle[heard] = np.maximum((self.periods.as_of or 0) - self.latest[heard], 0) / SECOND
        width = items * max(len(self.evidence.event_types), 1)
        return History(
            recent=matrix(_RECENT),
            past=matrix(_PAST),
            older=matrix(_OLDER),
            strengths=from_rows(*cells, self.strengths, items),
            ages=from_rows(*cells, self.ages, items),
            steps=from_rows(*cells, self.steps, items),
            seen=matrix(_SEEN),
            disliked=matrix(_DISLIKED, self.dislike_ages),
            typed=stacked(typed) if typed else no_cells(len(idle), width),
            idle=idle,
        )

    def _fill_times(self, run: _Run, events: CodedTable, lasts: Int64, cells: slice) -> None:
        """The ages and steps of the history's cells, given the last event of each."""
        times = np.zeros(len(lasts), np.int64) if events.time is None else events.time[lasts]
        order = times.argsort()  # Sorted times are also much quicker to look up in the clock.
        times = times[order]
        self.ages[cells][order] = (0 if events.time is None else _ages(times, self.clock)) + _YOUNGEST
        users, counts = events.left[lasts] - run.users.start, np.zeros(len(self.latest[run.users]), np.int32)
        fill_steps(users, times * self.is_dated, order, counts, self.steps[cells])

    def _typed(self, run: _Run, events: CodedTable, standing: UInt8) -> Sparse | None:
        """The run's rows of `History.typed`, if events have types to tell apart."""
        types = len(self.evidence.event_types)
        if types < 2 or "type" not in events.columns:
            return None
        rows = ((standing <= Role.NEUTRAL.value) & (events.columns["type"] != NOBODY)).nonzero()[0]
        keys = cell_keys(events.left, events.right * types + events.columns["type"])
        rows = rows[keys[rows].argsort(kind="stable")]
        last = events.where(rows[run_ends(keys[rows])])
        starts = last.left.searchsorted(np.arange(run.users.start, run.users.stop + 1, dtype=np.int32))
        columns, ages = last.right * types + last.columns["type"], ages_of(last, self.clock) + _YOUNGEST
        return from_rows(starts, columns, ages, len(self.evidence.items) * types)


def _ages(times: Int64, clock: Int64) -> Float64:
    return np.zeros(len(times)) if len(clock) == 1 else np.asarray(np.interp(times, clock, _AGES))
