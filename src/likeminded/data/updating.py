"""Taking a batch of new rows into stored evidence, and moving the time cut."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likeminded.arrays import NOBODY, Int64
from likeminded.data.conforming import dated_alike, row_count
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.joining import joined
from likeminded.data.periods import DAY, Periods, instant, instant_text, just_after, span_text
from likeminded.data.reading.raw import counted, listed
from likeminded.errors import DataError, UsageError

_TOO_MANY_STRANGERS = 100
"""Events, among which some user or item would be known if the export used the model's ids."""

_COLLAPSE = 4
"""Active users falling by this factor suggest a mistyped time, not a quiet day."""


class Update(NamedTuple):
    evidence: Evidence
    periods: Periods
    notes: list[str]


def updated(old: Evidence, then: Periods, batch: Dataset, as_of: int | None) -> Update:
    """Without `as_of`, no row is too late: one left out today might never be sent again."""
    notes: list[str] = []
    batch = dated_alike(batch, old, notes)
    now, active = _moved(then, old, batch, as_of), _active_count(old, then)
    if as_of is not None and now.as_of is not None:
        whole = row_count(batch) + old.row_count
        batch, old = (
            batch.before(instant(now.as_of)),
            old.before(now.as_of) if now.as_of < (then.as_of or 0) else old,
        )
        if late := whole - row_count(batch) - old.row_count:
            notes.append(f"Left out {counted(late, 'row')} from {instant_text(now.as_of)} on.")
    new = Evidence.of(batch)
    notes += _strangers(old, new, batch.sources["events"].name)
    evidence, changed = joined(old, new, batch)
    if unknown := sorted({one.name for one in new.attributes} - {one.name for one in old.attributes}):
        notes.append(f"Left out {listed(unknown)}: only a new fit can take in a new attribute.")
    if first := sorted(evidence.tables.keys() - old.tables.keys()):
        notes.append(
            f"The model was fitted without {listed(first)}, and will make full use of it after a new fit."
        )
    if changed:
        notes.append(f"Replaced the weight, count or rating of {counted(changed, 'stored row')}.")
    if (left := _active_count(evidence, now)) * _COLLAPSE <= active and now != then:
        notes.append(
            f"Active users fell from {active:,} to {left:,}. If a wrong time moved the window, update again "
            "with an --as-of before that time."
        )
    return Update(evidence, now, [_growth(old, evidence, row_count(batch)), *notes])


def _moved(then: Periods, old: Evidence, batch: Dataset, asked: int | None) -> Periods:
    """The same spans, back from `asked`, or else from just after the last event if that is later."""
    if then.as_of is None or then.window is None or old.events.time is None:
        if asked is not None:
            raise DataError("The model's events have no times: leave out --as-of")
        return then
    step = max([*old.time_steps.values(), *(source.time_step for source in batch.sources.values())])
    if asked is not None:
        now = replace(then, as_of=asked // step * step)
        # Going back drops stored rows. That can mend a wrong time, but must not follow from an old script.
        if asked // step * step < then.as_of and _active_count(old, now) < _COLLAPSE * max(
            _active_count(old, then), 1
        ):
            raise UsageError(
                f"the model is already as of {instant_text(then.as_of)}: give a later --as-of or none, or "
                "fit again"
            )
        return now
    times = batch.tables["events"]["time"].to_physical().to_numpy()
    if not len(later := np.sort(times[times >= then.as_of])):
        return then
    longest = max(30 * DAY, then.window, min(then.as_of - int(old.events.time.min()), 365 * DAY))
    _refuse_leap(later, then.as_of, longest, step, batch.sources["events"].name)
    return replace(then, as_of=just_after(later, step))


def _refuse_leap(times: Int64, as_of: int, longest: int, step: int, source: str) -> None:
    if len(leaps := np.flatnonzero(np.diff(times, prepend=as_of) > longest)):
        near, far = np.split(times, leaps[:1])
        raise DataError(
            f"{source}, column time: {len(far):,} of the times, from {instant_text(int(far[0]))} on, lie far "
            f"from the rest: over {span_text(longest // DAY * DAY)} later. Correct them, or give --as-of "
            f"{instant_text(just_after(near, step) if len(near) else as_of)} to leave them out, or --as-of "
            f"{instant_text(just_after(far, step))} to take them in."
        )


def _active_count(evidence: Evidence, periods: Periods) -> int:
    events = evidence.events
    recent = periods.in_window(events.time, len(events.left))
    if events.time is not None and periods.as_of is not None:
        recent &= events.time < periods.as_of
    return len(np.unique(events.left[recent]))


def _strangers(old: Evidence, new: Evidence, source: str) -> list[str]:
    """Only new users, or only new items, can be right. Both at once cannot."""
    if len(new.events.left) < _TOO_MANY_STRANGERS:
        return []
    clashes = []
    for noun, own, ids in (
        ("user", old.users, new.users.texts(np.unique(new.events.left))),
        ("item", old.items, new.items.texts(np.unique(new.events.right))),
    ):
        if (own.rows(ids) == NOBODY).all():
            clashes.append(
                f"{source} shares no {noun} id with the model: it has {listed(ids.head(3))}; the model has "
                f"{listed(own.series.head(3))}. Check that it was exported with the same ids."
            )
    if len(clashes) > 1:
        raise DataError(*clashes)
    return clashes


def _growth(old: Evidence, new: Evidence, rows: int) -> str:
    sizes = {"user": len(new.users) - len(old.users), "item": len(new.items) - len(old.items)}
    sizes["event"] = len(new.events.left) - len(old.events.left)
    return f"Took in {counted(rows, 'row')}. New: {', '.join(counted(n, noun) for noun, n in sizes.items())}."
