"""The time cut: the instant that a model looks back from, and the spans that count as recent and past."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TypeAlias

import numpy as np

from likeminded.core.arrays import Bool, Int64
from likeminded.core.errors import DataError, UsageError, argument, brief
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.io.raw import SHOWN_FAULTS
from likeminded.io.times import parse_instant

Instant: TypeAlias = str | date | datetime
Span: TypeAlias = str | float | timedelta

SECOND = 1_000_000
DAY = 86_400 * SECOND
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": DAY // 24, "minute": 60 * SECOND, "second": SECOND}
_SHORT_UNITS = {"": "day", "w": "week", "d": "day", "h": "hour", "min": "minute", "s": "second"}
_LONGEST_SPAN = 365_000 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WINDOW_DAYS = (1, 7, 30, 90, 365)
_ENOUGH_ACTIVE = 1000
_PAST_WINDOWS = 30
_LOSS_PER_STRAY = 10


@dataclass(frozen=True)
class Periods:
    """In microseconds. None is a default yet to be settled, or a setting that undated events lack."""

    as_of: int | None = None
    window: int | None = None
    past: int | None = None

    @classmethod
    def parse(cls, as_of: Instant | None, window: Span | None, past: Span | None) -> "Periods":
        return cls(
            None if as_of is None else (parse_instant(as_of) - _EPOCH) // timedelta(microseconds=1),
            None if window is None else _parse_span("window", window),
            None if past is None else _parse_span("past", past),
        )

    def in_window(self, times: Int64 | None, count: int) -> Bool:
        """Which of `count` rows, all before `as_of`, are recent. Undated events all are."""
        if times is None or self.as_of is None or self.window is None:
            return np.ones(count, bool)
        return times >= self.as_of - self.window

    def in_past(self, times: Int64 | None, count: int) -> Bool:
        """Which rows lie in the span before the window. With no dates to go by, they all do."""
        if times is None or self.as_of is None or self.window is None or self.past is None:
            return np.ones(count, bool)
        end = self.as_of - self.window
        return (times < end) & (times >= end - self.past)

    def __str__(self) -> str:
        cut = "" if self.as_of is None else f"as of {instant_text(self.as_of)}; "
        if self.window is None or self.past is None:
            return f"{cut}events are undated, so all are recent"
        return f"{cut}window {span_text(self.window)}, past {span_text(self.past)}"


def cut(data: Dataset, asked: Periods) -> tuple[Evidence, Periods]:
    """The evidence from before the cut, and the periods with their defaults settled from it alone."""
    events, source = data.tables["events"], data.sources["events"].name
    if events.is_empty():
        raise DataError(f"{source} has only events of erased users. Export it again with other users' too.")
    # A cut within a step of rounded times would let in the rest of that step.
    step = max(one.time_step for one in data.sources.values())
    as_of = None if asked.as_of is None else asked.as_of // step * step
    if "time" not in events.columns:
        dated = any("time" in table.columns for name, table in data.tables.items() if name != "users")
        if asked.window or asked.past or (as_of is not None and not dated):
            raise DataError(
                f"{source} has no time column: add one, or leave out {argument('as_of')}, {argument('window')} and {argument('past')}"
            )
        return Evidence.from_dataset(data if as_of is None else data.before(instant(as_of))), Periods(as_of)
    times = events["time"].to_physical().to_numpy()
    as_of = just_after(times, step) if as_of is None else as_of
    evidence = Evidence.from_dataset(data.before(instant(as_of)))
    if evidence.events.time is None or not len(evidence.events.time):
        raise DataError(
            f"{source} has no event before {instant_text(as_of)}: give an {argument('as_of')} after its first, "
            f"{instant_text(int(times.min()))}"
        )
    if asked.as_of is None:
        refuse_strays(evidence, _strays_in_export(evidence, evidence.events.time, asked.window), source, step)
    window = asked.window or _default_window(evidence, evidence.events.time, as_of)
    return evidence, Periods(as_of, window, asked.past or _PAST_WINDOWS * window)


def instant(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def instant_text(microseconds: int) -> str:
    return instant(microseconds).isoformat().replace("+00:00", "Z")


def span_text(microseconds: int) -> str:
    unit = next((name for name in ("day", "hour", "minute") if microseconds % _UNITS[name] == 0), "second")
    count = microseconds / _UNITS[unit]
    return f"{count:.15g} {unit}{'' if count == 1 else 's'}"


def _parse_span(name: str, span: Span) -> int:
    length = math.nan
    if isinstance(span, timedelta):
        length = span / timedelta(microseconds=1)
    elif match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", str(span).strip().lower()):
        unit = _SHORT_UNITS.get(match[2], match[2].removesuffix("s"))
        length = float(match[1]) * _UNITS.get(unit, math.nan)
    if not SECOND <= length <= _LONGEST_SPAN:
        raise UsageError(
            f"{name} {span!r} is not a span from a second to 1,000 years: write days (7), or 12h, 7d or 4w"
        )
    return round(length)


def _default_window(evidence: Evidence, times: Int64, as_of: int) -> int:
    half = math.ceil((as_of - int(times[~_strays(times)].min())) / 2)
    unit = DAY if half >= 2 * DAY else SECOND
    half = math.ceil(half / unit) * unit
    latest = _latest_times(evidence, times)
    enough = min(_ENOUGH_ACTIVE, len(evidence.users) / 3)
    spans = sorted([half, *(days * DAY for days in _WINDOW_DAYS)])
    return next((span for span in spans if np.sum(latest >= as_of - span) >= enough), half)


def _latest_times(evidence: Evidence, times: Int64) -> Int64:
    """The time of each user's last event: the least integer for those who have none."""
    latest = np.full(len(evidence.users), np.iinfo(np.int64).min)
    np.maximum.at(latest, evidence.events.left, times)
    return latest


def _strays_in_export(evidence: Evidence, times: Int64, window: int | None) -> Bool:
    """An export often thins out at its end, so late events count only if they cost many active users."""
    if (stray := _strays(times)).any():
        return stray
    bulk_end = int(np.quantile(times, 0.99, method="lower")) + 1
    return late_strays(evidence, window or _default_window(evidence, times, bulk_end), bulk_end, 1 / 4)


def _strays(times: Int64) -> Bool:
    """The first or last few times, where a wide gap parts them from all the others."""
    ordered = np.sort(times)
    few = max(len(times) // 100, min(len(times) // 10, 5), int(len(times) > 3))
    if not few:
        return np.zeros(len(times), bool)
    gaps = np.diff(ordered)
    inner = gaps[few:-few]
    bulk, usual = inner.sum(), np.median(inner[inner > 0]) if inner.any() else DAY
    # A late stray would move the window. An early one only lengthens the span, and slow starts are common.
    early = np.flatnonzero(gaps[:few] > max(5 * 365 * DAY, bulk))
    late = np.flatnonzero(gaps[-few:] > max(30 * DAY, min(bulk, 365 * DAY), min(100 * usual, 10 * 365 * DAY)))
    first = ordered[early[-1] + 1] if len(early) else ordered[0]
    last = ordered[late[0] - few - 1] if len(late) else ordered[-1]
    return np.asarray((times < first) | (times > last))


def early_strays(times: Int64) -> Bool:
    """The first few times, where years part them from all the others."""
    return _strays(times) & (times < np.median(times))


def late_strays(evidence: Evidence, window: int, since: int, least_loss: float = 0) -> Bool:
    """The last few events, if moving the window on to them would leave many more users inactive.

    They follow a silence that ends after `since`, and cost at least the share `least_loss` of the active
    users. An honest lull costs few, because it pushes only a like number of users out of the window.
    """
    times = np.asarray(evidence.events.time)
    ticks = np.unique(times[times >= since - window])
    # Where times are whole days, the first event of a day moves the window by a day.
    tick = min(np.diff(ticks[ticks < since]).min(initial=DAY), DAY)
    slack, end = max(tick, min(window // 4, 2 * DAY)), times.max()
    moments = np.append(since, ticks[ticks > since])
    cuts = moments[:-1][(np.diff(moments) > slack / 8) & (end - moments[:-1] > slack)]
    latest = np.sort(_latest_times(evidence, times))
    before_cut = np.searchsorted(latest, cuts, "right")
    users, rows = len(latest) - before_cut, _count_after(times, cuts)
    first_active = np.searchsorted(latest, cuts - window)
    lost = np.minimum(np.searchsorted(latest, end - window), before_cut) - first_active
    are_few = (users <= max(5, len(latest) // 100)) | (rows <= len(times) // 100)
    do_harm = lost >= np.maximum(_LOSS_PER_STRAY * users, least_loss * (len(latest) - first_active))
    return np.asarray(times > cuts[are_few & do_harm].min(initial=end))


def _count_after(times: Int64, cuts: Int64) -> Int64:
    later = np.sort(times[times > cuts.min(initial=times.max())])
    return len(later) - np.searchsorted(later, cuts, "right")


def just_after(times: Int64, step: int) -> int:
    return (int(times.max()) // max(step, SECOND) + 1) * max(step, SECOND)


def refuse_strays(evidence: Evidence, stray: Bool, source: str, step: int, as_of: int | None = None) -> None:
    """Name the stray events, if there are any. `as_of` is that of a model that is being updated."""
    if not stray.any():
        return
    times, rows = np.asarray(evidence.events.time), np.flatnonzero(stray)[:SHOWN_FAULTS]
    users = evidence.users.texts(evidence.events.left[rows])
    items = evidence.items.texts(evidence.events.right[rows])
    named = "; ".join(
        f"{instant_text(int(time))} for user '{brief(user)}' and item '{brief(item)}'"
        for time, user, item in zip(times[rows], users, items, strict=True)
    )
    without, including = (max(just_after(some, step), as_of or 0) for some in (times[~stray], times))
    choices = f"{argument('as_of', instant_text(including))} to take them in"
    if without < including:
        choices = f"{argument('as_of', instant_text(without))} to leave out the late ones, or {choices}"
    raise DataError(
        f"{source}, column time: {stray.sum():,} of {len(times):,} times ({named}) lie far from the rest, "
        f"which run from {instant_text(int(times[~stray].min()))} to "
        f"{instant_text(int(times[~stray].max()))}. Correct them, or give {choices}."
    )


def active_count(evidence: Evidence, periods: Periods) -> int:
    """How many users have an event in the window."""
    events = evidence.events
    recent = periods.in_window(events.time, len(events.left))
    return len(np.unique(events.left[recent]))
