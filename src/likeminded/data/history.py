"""From events to what each user made of each item: liked, disliked or only touched, how much, and when."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Float64,
    Int64,
    Sparse,
    binarize,
    cell_rows,
    filter_cells,
    from_rows,
    places_in_lists,
    row_sizes,
    stacked,
    starts_of,
    with_values,
)
from likeminded.core.threads import spans, spread
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.feedback import Role
from likeminded.data.periods import DAY, SECOND, Periods

_TICKS = 1000
_EVENTS_AT_ONCE = 100_000
_YOUNGEST = 1e-9  # Added to each age, so that the newest event's cell is not zero.
_RATING_EFFECT = 0.5  # The change in log strength for each standard deviation of a user's ratings.
_LONGEST_PAUSE = 30 * 60 * SECOND  # Within one visit.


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
    evidence: Evidence, events: CodedTable, periods: Periods, clock: Int64, user_count: int
) -> History:
    """Build the matrices from events that are sorted by user, item and time."""
    # Each user's rows stand alone, so a share of the users at a time keeps the arrays in between small.
    firsts = np.searchsorted(events.left, np.arange(user_count + 1, dtype=np.int32))
    step = max(user_count * _EVENTS_AT_ONCE // max(len(events.left), 1), 1)

    def part(users: slice) -> History:
        own = events.where(slice(firsts[users.start], firsts[users.stop]))
        own = replace(own, left=own.left - users.start)
        return _history_of(evidence, own, periods, clock, users.stop - users.start)

    *matrices, idle = zip(*spread(part, spans(user_count, step)), strict=True)
    joined = dict(zip(History._fields, map(stacked, matrices), strict=False))
    cells = joined["strengths"]
    for name, matrix in joined.items():  # Matrices with the same cells share them, and are stored so.
        if np.array_equal(matrix.indptr, cells.indptr) and np.array_equal(matrix.indices, cells.indices):
            joined[name] = with_values(cells, matrix.data)
    return History(**joined, idle=np.concatenate(idle))


def clock_of(events: CodedTable) -> Int64:
    """Times that split the events into equal shares, so that "lately" means the same on any platform."""
    if events.time is None or not len(events.time):
        return np.zeros(1, np.int64)
    return np.sort(events.time)[np.arange(_TICKS + 1) * (len(events.time) - 1) // _TICKS]


def ages_of(events: CodedTable, clock: Int64) -> Float64:
    """The share of all events that came after each of these: 0 if undated."""
    if events.time is None or len(clock) == 1:
        return np.zeros(len(events.left))
    return np.asarray(np.interp(events.time, clock, np.linspace(1, 0, len(clock))))


def longest_pause(clock: Int64) -> float:
    """The seconds without an event that end a visit. Where times are whole days, it is a day."""
    return min(max(int(np.gcd.reduce(np.diff(clock))), _LONGEST_PAUSE), DAY) / SECOND


def _history_of(
    evidence: Evidence, events: CodedTable, periods: Periods, clock: Int64, users: int
) -> History:
    """The rows of a run of users, who are numbered from 0."""
    roles, items = evidence.standing_roles(events), len(evidence.items)

    def ages(some: CodedTable, width: int = items) -> Sparse:
        last = some.where(some.lasts())
        starts = starts_of(np.bincount(last.left, minlength=users))
        return from_rows(starts, last.right, ages_of(last, clock) + _YOUNGEST, width)

    positive = events.where(roles <= Role.POSITIVE)
    history, cells = ages(positive), positive.pair_numbers()
    is_recent = periods.in_window(positive.time, len(cells))

    def within_span(rows: Bool) -> Sparse:
        return binarize(filter_cells(history, np.bincount(cells[rows], minlength=history.nnz) > 0))

    typed, types = events.where(slice(0)), len(evidence.event_types)
    if types > 1 and "type" in events.columns:
        typed = events.where((roles <= Role.NEUTRAL) & (events.columns["type"] != NOBODY))
        typed = replace(typed, right=typed.right * types + typed.columns["type"])
        typed = typed.where(np.lexsort((typed.right, typed.left)))
    idle, last_times = np.full(users, np.inf, np.float32), None
    if events.time is not None and periods.as_of is not None and len(clock) > 1:
        heard = evidence.roles(events) != Role.IGNORED
        seconds = np.maximum(periods.as_of - events.time[heard], 0) / SECOND
        np.minimum.at(idle, events.left[heard], seconds.astype(np.float32))
        last_times = np.asarray(positive.time)[positive.lasts()]
    return History(
        recent=within_span(is_recent),
        past=within_span(periods.in_past(positive.time, len(cells)) & ~is_recent),
        older=within_span(~is_recent),
        strengths=with_values(history, _strengths(positive, cells, cell_rows(history))),
        ages=history,
        steps=with_values(history, _steps(history, last_times)),
        seen=binarize(ages(events.where(evidence.makes_seen(events)))),
        disliked=ages(events.where(roles == Role.NEGATIVE)),
        typed=ages(typed, items * max(types, 1)),
        idle=idle,
    )


def _steps(history: Sparse, times: Int64 | None) -> Float32:
    """`History.steps` for each cell, from the time of its last event."""
    sizes = row_sizes(history)
    if times is None or not len(times):
        return np.repeat((sizes + 1) / 2, sizes).astype(np.float32)
    order, places = np.lexsort((-times, cell_rows(history))), places_in_lists(sizes)
    firsts = np.flatnonzero((places == 0) | (np.diff(times[order], prepend=0) != 0))
    tied, steps = np.diff(firsts, append=len(order)), np.empty(len(order), np.float32)
    steps[order] = np.repeat(places[firsts] + (tied + 1) / 2, tied)
    return steps


def _strengths(events: CodedTable, cells: Array, users: Array) -> Float64:
    """The strength of each pair of a user and an item, as in `History.strengths`.

    `cells` gives each event's pair, and `users` each pair's user. The strength is the square of the pair's
    log amount over the user's mean one. The latest rating scales that, by its z-score among the user's.
    """

    def user_means(values: Array, known: Bool) -> Array:
        sums, counts = np.bincount(users, np.where(known, values, 0)), np.bincount(users, known)
        return np.asarray((sums / np.maximum(counts, 1))[users])

    amounts = 1 + np.log1p(np.minimum(np.bincount(cells, events.amount), 1e30))
    strengths = (amounts / user_means(amounts, amounts > 0)) ** 2
    if events.rating is not None:
        rated = np.flatnonzero(~np.isnan(events.rating))
        latest = rated[np.append(np.diff(cells[rated]) != 0, True)[: len(rated)]]
        ratings = np.full(len(users), np.nan)
        ratings[cells[latest]] = np.clip(events.rating[latest], -1e30, 1e30)
        known = ~np.isnan(ratings)
        above = np.where(known, ratings - user_means(ratings, known), 0).round(9)
        spreads = np.sqrt(user_means(above**2, known))
        strengths *= np.exp(_RATING_EFFECT * np.clip(above / np.where(spreads > 0, spreads, 1), -3, 3))
    return np.asarray(strengths)
