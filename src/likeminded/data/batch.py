"""Taking a batch of new rows into stored evidence, and moving the time cut."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Float64, Int64, run_ends
from likeminded.core.errors import DataError, UsageError, argument, counted, listed
from likeminded.core.threads import side_by_side
from likeminded.data.dataset import Dataset, compact_tables, subset
from likeminded.data.descriptions import FEW_VALUES
from likeminded.data.erasure import NO_IDS
from likeminded.data.evidence import ATTRIBUTES, Evidence
from likeminded.data.merging import merged, read_alike
from likeminded.data.periods import (
    DAY,
    Periods,
    active_count,
    distinct_times,
    instant,
    instant_text,
    just_after,
    late_strays,
    refuse_strays,
    usual_range,
)
from likeminded.data.vocabulary import Texts
from likeminded.io.attributes import Kind
from likeminded.io.cleaning import merged_rows
from likeminded.io.compact import CompactTable
from likeminded.io.files import Readers, removed_folder
from likeminded.io.raw import RawTable, Source
from likeminded.io.schema import TABLES, frame_settings
from likeminded.io.times import INSTANT, floored
from likeminded.io.values import FEW_IDS

_ENOUGH_TO_OVERLAP = 100
"""Events, among which some user or item would be known if the export used the model's ids."""

_RATINGS_FOR_A_SCALE = 100
"""With fewer stored ratings, their range need not be the whole scale."""

_COLLAPSE = 4
"""Active users falling by this factor are worth a note."""

LONGEST_SILENCE = 30 * DAY
"""New events after a gap longer than this, and than the window, are strays."""


class Batch(Dataset):
    """New rows for a model, which are read more leniently than a whole export.

    Any table may be absent or have no rows, and the tables need not share ids. A few rows could make an
    attribute look like a number, or like a name, so the model says what it is.
    """

    def __init__(self, source: Path | Mapping[str, object], stored: Evidence, date_order: str | None) -> None:
        names = ", ".join(TABLES)
        if isinstance(source, Path):
            readers = Readers.from_folder(source, needs_events=False)
            if not readers.by_table and not readers.problems and not removed_folder(source):
                raise DataError(f"{source} has no table. Name each file after its table: {names}.")
        elif strange := source.keys() - TABLES.keys():
            raise UsageError(f"there is no table {min(strange)!r}: use {names}")
        else:
            readers = Readers.from_frames(source, frame_settings(date_order))
        self._kinds = {
            table: {one.name: one.kind for one in getattr(stored, name)} for table, name in ATTRIBUTES.items()
        }
        self._load(readers)
        no_events = pl.DataFrame(schema={"user_id": pl.String, "item_id": pl.String})
        self._tables.setdefault("events", CompactTable(no_events))
        self._sources.setdefault("events", Source("events", 0))

    @classmethod
    def from_events(cls, events: pl.DataFrame, source: Source) -> Self:
        """The batch of these events, which are clean, merged and sorted."""
        batch = cls.__new__(cls)
        batch._tables, batch._sources = {"events": CompactTable(events)}, {"events": source}
        batch._erased, batch._notes = NO_IDS, ()
        return batch

    def _add(self, name: str, read: Callable[[], RawTable], kinds: Mapping[str, Kind] | None = None) -> None:
        if (raw := read()).problems or not raw.cells.is_empty():
            super()._add(name, lambda: raw, self._kinds.get(name, {}))

    def _unrelated(self) -> tuple[str, ...]:
        return ()


def updated(
    old: Evidence, then: Periods, batch: Dataset, as_of: int | None, amounts: str | None
) -> tuple[Evidence, Periods, list[str]]:
    """Take a batch into stored evidence, and move the time cut: to `as_of`, or else after the new events.

    No stored row is dropped. Without `as_of`, nor is a new one: it might never be sent again.

    Returns:
        The evidence, the periods, and notes on what changed. Parts that did not change are the same objects,
        and if none did, so is the evidence.
    """
    batch, notes = _dated_alike(batch, old)
    source = batch.sources["events"].name
    step = max([*old.time_steps.values(), *(one.time_step for one in batch.sources.values())])
    if as_of is not None:
        as_of, whole = _checked_as_of(then, old, as_of, step), _row_count(batch)
        batch = batch.before(instant(as_of))
        if late := whole - _row_count(batch):
            notes.append(f"Left out {counted(late, 'row')} from {instant_text(as_of)} on.")
    new = Evidence.from_dataset(batch)
    notes += _check_shared_ids(old, new, source)
    typed_old, new, feedback_notes = read_alike(old, new, batch.sources["events"])
    if typed_old.feedback != old.feedback or len(typed_old.event_types) > len(old.event_types):
        typed_old.feedback.check_types(typed_old.event_types.series.to_list(), batch.sources["events"])
    _check_rating_scale(typed_old, new.events.rating, source)
    evidence, merge_notes = merged(typed_old, new, batch, amounts)
    now = replace(then, as_of=as_of)
    if as_of is None:
        now, window_notes = _moved_periods(then, old, evidence, np.asarray(new.events.time), step, source)
        notes += window_notes
    first_vectors = {"item_vectors"} if old.item_vectors is None and new.item_vectors is not None else set()
    if first := listed(sorted(evidence.tables.keys() - {*old.tables, "blocks"} | first_vectors)):
        notes.append(f"The model was fitted without {first}, and will make full use of it after a new fit.")
    evidence = _with_arrivals(old, evidence, now)
    evidence = old.with_changes_from(evidence)
    notes += feedback_notes + merge_notes
    if now != then:
        active, left = side_by_side(lambda: active_count(old, then), lambda: active_count(evidence, now))
        if left * _COLLAPSE <= active:
            notes.append(
                f"Active users fell from {active:,} to {left:,}. Check the times, and for a missing batch."
            )
    return (
        evidence,
        now,
        [f"Took in {counted(_row_count(batch), 'row')}. {growth_text(old, evidence)}", *notes],
    )


def _with_arrivals(old: Evidence, both: Evidence, now: Periods) -> Evidence:
    """A new item with content, but no events or `published_at`, counts as published now.

    That tells it from the old items that nobody wants. Without dates, each such update is a day later.
    """
    if both.items is old.items:
        return both
    titled = replace(both, titles=Texts.from_series(both.given_titles))
    arrived = titled.described_items() & (old.items.rows(both.items.series) == NOBODY)
    arrived[both.events.right] = False
    if both.published is not None:
        arrived &= np.isnan(both.published)
    return both.published_now(arrived, now.as_of) if arrived.any() else both


def _dated_alike(batch: Dataset, old: Evidence) -> tuple[Dataset, list[str]]:
    """The batch with times in just those tables whose stored rows have them, rounded alike; and notes."""
    tables, notes, problems = dict(compact_tables(batch)), [], []
    for name in (name for name in old.tables if name in tables):
        table, source, step = tables[name].rows, batch.sources[name].name, old.time_steps.get(name, 1)
        was_dated = old.tables[name].time is not None
        if "time" in table and not was_dated:
            tables[name] = _merged_again(tables[name], table.drop("time"), name)
            notes.append(f"{source}: times are passed over, since the model's {name} have none.")
        elif "time" in table and step > 1:
            tables[name] = _merged_again(tables[name], table.with_columns(floored(table["time"], step)), name)
        elif was_dated and table.is_empty():
            tables[name] = replace(tables[name], rows=table.with_columns(time=pl.lit(None, INSTANT)))
        elif was_dated and "time" not in table:
            fix = "Export it with times."
            problems.append(f"{source} has no time column, and the model's {name} have one. {fix}")
    if problems:
        raise DataError(*problems)
    return subset(batch, tables), notes


def _merged_again(table: CompactTable, rows: pl.DataFrame, name: str) -> CompactTable:
    """A table with other times in its rows, and so with other keys."""
    return CompactTable(merged_rows(replace(table, rows=rows).expanded, TABLES[name])[0])


def _checked_as_of(then: Periods, old: Evidence, as_of: int, step: int) -> int:
    """The new time cut, rounded. It may go back, as after a mistyped one, but past no stored event."""
    if then.as_of is None or (times := old.events.time) is None:
        raise DataError(f"The model's events have no times: leave out {argument('as_of')}")
    as_of = as_of // step * step
    if len(passed := times[(times >= as_of) & (times < then.as_of)]):
        raise UsageError(
            f"the model is already as of {instant_text(then.as_of)}, with events until "
            f"{instant_text(int(passed.max()))}: give a later {argument('as_of')} or none, or fit again"
        )
    return as_of


def _moved_periods(
    then: Periods, old: Evidence, both: Evidence, new_times: Int64, step: int, source: str
) -> tuple[Periods, list[str]]:
    """The same spans, back from just after the last new event if that is later than the cut; and notes.

    Three kinds of new event are strays, and are refused: those after a long silence, `late_strays`, and those
    years before all others. But if a batch has only `late_strays`, they may be all that happened. They are
    then taken in, and the window stays.
    """
    if then.as_of is None or then.window is None or old.events.time is None:
        return then, []
    later = distinct_times(new_times[new_times >= then.as_of])
    if both.events is old.events and not len(later):
        return then, []
    # Late events that an earlier batch left beyond the cut are not judged again.
    times = np.asarray(both.events.time)
    is_judged = times < then.as_of
    beyond = np.flatnonzero(~is_judged)
    is_judged[beyond] = pl.Series(times[beyond]).is_in(pl.Series(later).implode()).to_numpy()
    judged = replace(both, events=both.events.kept(is_judged))
    times = np.asarray(judged.events.time)
    after_silence = later[np.diff(later, prepend=then.as_of) > max(LONGEST_SILENCE, then.window)]
    if len(after_silence):
        stray = times >= after_silence[0]
    elif (stray := late_strays(judged, then.window, then.as_of)).sum() >= len(new_times) > 0:
        option = argument("as_of", instant_text(just_after(later, step)))
        return then, [f"The window stays, since so few events would move it far. To move it, give {option}."]
    if (earlier := times < old.events.time.min()).any():
        stray |= earlier & (times < usual_range(times)[0])
    refuse_strays(judged, stray, f"{source}, with the stored events", step, then.as_of)
    return replace(then, as_of=just_after(later, step)) if len(later) else then, []


def _check_shared_ids(old: Evidence, new: Evidence, source: str) -> list[str]:
    """Refuse events that share neither a user nor an item with the model. If only one, return a note."""
    if len(new.events.left) < _ENOUGH_TO_OVERLAP:
        return []
    clashes = []
    users = new.users.texts(new.events.left[run_ends(new.events.left)])
    items = new.items.texts(np.flatnonzero(np.bincount(new.events.right)))
    for noun, own, ids in ("user", old.users, users), ("item", old.items, items):
        if all((own.rows(some) == NOBODY).all() for some in (ids.head(FEW_IDS), ids)):  # A few mostly do.
            clashes.append(
                f"{source} shares no {noun} id with the model: it has {listed(ids.head(3))}; the model has "
                f"{listed(own.series.head(3))}. Check that it was exported with the same ids."
            )
    if len(clashes) > 1:
        raise DataError(*clashes)
    return clashes


def _check_rating_scale(old: Evidence, new: Float64 | None, source: str) -> None:
    """Refuse ratings that mostly lie outside the model's scale, as percentages do beside stars."""
    stored = old.events.columns.get("rating")
    if stored is None or new is None or np.count_nonzero(~np.isnan(stored)) < _RATINGS_FOR_A_SCALE:
        return
    # The ratings model, which counts all events alike, can predict only within the range that it learned.
    scale = None if old.feedback.all_goals else old.feedback.rating_scale
    (low, high), new = scale or (float(np.nanmin(stored)), float(np.nanmax(stored))), new[~np.isnan(new)]
    if len(outside := new[(new < low) | (new > high)]) > max(FEW_VALUES, len(new) / 2):
        raise DataError(
            f"{source}, column rating: {len(outside):,} of {len(new):,} ratings, such as {outside[0]:g}, lie "
            f"outside the model's {low:g} to {high:g}. Send them on that scale, or fit again."
        )


def _row_count(data: Dataset) -> int:
    return sum(table.rows.height for table in compact_tables(data).values())


def growth_text(old: Evidence, new: Evidence) -> str:
    sizes = {"user": len(new.users) - len(old.users), "item": len(new.items) - len(old.items)}
    sizes["event"] = len(new.events.left) - len(old.events.left)
    return f"New: {', '.join(counted(n, noun) for noun, n in sizes.items())}."
