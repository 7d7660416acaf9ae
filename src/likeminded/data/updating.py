"""Taking a batch of new rows into stored evidence, and moving the time cut."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likeminded.arrays import NOBODY, Int64
from likeminded.data.conforming import dated_alike, row_count
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.joining import joined
from likeminded.data.periods import (
    DAY,
    Periods,
    early_strays,
    instant,
    instant_text,
    just_after,
    late_strays,
    refuse_strays,
)
from likeminded.data.reading.raw import counted, listed
from likeminded.errors import DataError, UsageError

_TOO_MANY_STRANGERS = 100
"""Events, among which some user or item would be known if the export used the model's ids."""

_COLLAPSE = 4
"""Active users falling by this factor are worth a note."""

_LONGEST_SILENCE = 30 * DAY


class Update(NamedTuple):
    evidence: Evidence
    periods: Periods
    notes: list[str]


def updated(old: Evidence, then: Periods, batch: Dataset, as_of: int | None, amounts: str | None) -> Update:
    """No stored row is dropped. Without `as_of`, nor is a new one: it might never be sent again."""
    notes: list[str] = []
    batch, source = dated_alike(batch, old, notes), batch.sources["events"].name
    step = max([*old.time_steps.values(), *(one.time_step for one in batch.sources.values())])
    if as_of is not None:
        as_of, whole = _checked_as_of(then, old, as_of // step * step), row_count(batch)
        batch = batch.before(instant(as_of))
        if late := whole - row_count(batch):
            notes.append(f"Left out {counted(late, 'row')} from {instant_text(as_of)} on.")
    new = Evidence.of(batch)
    notes += _strangers(old, new, source)
    evidence, merge_notes = joined(old, new, batch, amounts)
    now = replace(then, as_of=as_of)
    if as_of is None:
        now, more = _moved(then, old, evidence, np.asarray(new.events.time), step, source)
        notes += more
    if unknown := sorted({one.name for one in new.attributes} - {one.name for one in old.attributes}):
        notes.append(f"Left out {listed(unknown)}: only a new fit can take in a new attribute.")
    if first := sorted(evidence.tables.keys() - old.tables.keys()):
        notes.append(
            f"The model was fitted without {listed(first)}, and will make full use of it after a new fit."
        )
    notes += merge_notes
    active, left = _active_count(old, then), _active_count(evidence, now)
    if left * _COLLAPSE <= active and now != then:
        notes.append(f"Active users fell from {active:,} to {left:,}. Check that no batch is missing.")
    return Update(evidence, now, [_growth(old, evidence, row_count(batch)), *notes])


def _checked_as_of(then: Periods, old: Evidence, as_of: int) -> int:
    if then.as_of is None or old.events.time is None:
        raise DataError("The model's events have no times: leave out --as-of")
    if as_of < then.as_of:
        raise UsageError(
            f"the model is already as of {instant_text(then.as_of)}: give a later --as-of or none, or "
            "fit again"
        )
    return as_of


def _moved(
    then: Periods, old: Evidence, evidence: Evidence, new_times: Int64, step: int, source: str
) -> tuple[Periods, list[str]]:
    """The same spans, back from just after the last new event if that is later; and notes.

    Stray times among other new events are refused. A few late events alone may be all that happened, so they
    are taken in, but the window stays.
    """
    if then.as_of is None or then.window is None or old.events.time is None:
        return then, []
    later, times = np.unique(new_times[new_times >= then.as_of]), np.asarray(evidence.events.time)
    evidence = replace(evidence, events=evidence.events.where((times < then.as_of) | np.isin(times, later)))
    times = np.asarray(evidence.events.time)
    leaps = later[np.diff(later, prepend=then.as_of) > max(_LONGEST_SILENCE, then.window)]
    stray = times >= leaps[0] if len(leaps) else late_strays(evidence, then.window, then.as_of)
    if not len(leaps) and stray.sum() >= len(new_times) > 0:
        return then, [
            "The window stays, since so few events would move it far. To move it, give --as-of "
            f"{instant_text(just_after(later, step))}."
        ]
    if (earlier := times < old.events.time.min()).any():
        stray |= earlier & early_strays(times)
    refuse_strays(evidence, stray, source, step, then.as_of)
    return replace(then, as_of=just_after(later, step)) if len(later) else then, []


def _active_count(evidence: Evidence, periods: Periods) -> int:
    events = evidence.events
    recent = periods.in_window(events.time, len(events.left))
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
