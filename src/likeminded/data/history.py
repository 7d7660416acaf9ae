"""Events as matrices of users by items."""

from typing import NamedTuple

import numpy as np

from likeminded.arrays import (
    Array,
    Bool,
    Float64,
    Int64,
    Sparse,
    from_rows,
    kept,
    ones,
    starts_of,
    with_values,
)
from likeminded.data.evidence import Relation
from likeminded.data.periods import Periods
from likeminded.kernels.threads import spans
from likeminded.kernels.workspace import spread

_TICKS = 1000
_EVENTS_AT_ONCE = 100_000
_YOUNGEST = 1e-9
_RATING_EFFECT = 0.5


class History(NamedTuple):
    recent: Sparse
    past: Sparse
    older: Sparse
    strengths: Sparse
    """How much the user liked the item beside their others, from its weights and latest rating: about 1."""

    ages: Sparse
    """The share of all events that came after the user's last with the item: just above 0 if undated."""


def clock_of(events: Relation) -> Int64:
    """Times that split the events into equal shares, so that "lately" means the same on any platform."""
    if events.time is None or not len(events.time):
        return np.zeros(1, np.int64)
    return np.sort(events.time)[np.arange(_TICKS + 1) * (len(events.time) - 1) // _TICKS]


def ages_of(events: Relation, clock: Int64) -> Float64:
    """The share of all events that came after each of these: 0 if undated."""
    if events.time is None or len(clock) == 1:
        return np.zeros(len(events.left))
    return np.asarray(np.interp(events.time, clock, np.linspace(1, 0, len(clock))))


def history(events: Relation, periods: Periods, clock: Int64, shape: tuple[int, int]) -> History:
    """`events` are sorted by user, item and time."""
    # Each user's rows stand alone, so a share of the users at a time keeps the arrays in between small.
    firsts = np.searchsorted(events.left, np.arange(shape[0] + 1, dtype=np.int32))
    step = max(shape[0] * _EVENTS_AT_ONCE // max(len(events.left), 1), 1)

    def part(users: slice) -> list[Array]:
        return _cells(events.where(slice(firsts[users.start], firsts[users.stop])), periods, clock, users)

    sizes, items, recent, past, older, strengths, ages = map(
        np.concatenate, zip(*spread(part, spans(shape[0], step)), strict=True)
    )
    liked = from_rows(starts_of(sizes), items, strengths, shape[1])
    seen = ones(liked)
    return History(kept(seen, recent), kept(seen, past), kept(seen, older), liked, with_values(liked, ages))


def _cells(events: Relation, periods: Periods, clock: Int64, users: slice) -> list[Array]:
    """How many items each of these users saw, and then an array for each fact about those."""
    count, last = len(events.left), events.lasts()
    recent = periods.in_window(events.time, count)
    cells: Array = np.cumsum(last) - last
    inside = recent, periods.in_past(events.time, count) & ~recent, ~recent
    owners = events.left[last] - users.start
    return [
        np.bincount(owners, minlength=users.stop - users.start),
        events.right[last],
        *(np.bincount(cells[rows], minlength=len(owners)) > 0 for rows in inside),
        _strengths(events, cells, owners).astype(np.float32),
        (ages_of(events, clock)[last] + _YOUNGEST).astype(np.float32),
    ]


def _strengths(events: Relation, cells: Array, users: Array) -> Float64:
    """`cells` gives each event's pair of user and item, and `users` each pair's user."""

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
