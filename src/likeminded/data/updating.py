"""Taking a batch of new rows into stored evidence, and moving the time cut."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Array, Bool, Float64, Int64, run_ends
from likeminded.core.errors import DataError, UsageError, argument, brief, counted, listed
from likeminded.core.threads import side_by_side, spread
from likeminded.data.dataset import Dataset, compact_tables, subset
from likeminded.data.descriptions import FEW_VALUES, merged_descriptions
from likeminded.data.evidence import ATTRIBUTES, SIDES, VOCABULARIES, CodedTable, Evidence, renumbered_tables
from likeminded.data.feedback import UNTYPED, roles_text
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
from likeminded.data.vocabulary import Texts, Vocabulary
from likeminded.io.attributes import Kind
from likeminded.io.cleaning import merged_rows
from likeminded.io.compact import CompactTable
from likeminded.io.files import Readers
from likeminded.io.raw import RawTable, Source
from likeminded.io.schema import LOGS, TABLES, frame_settings
from likeminded.io.times import INSTANT, floored
from likeminded.io.values import FEW_IDS

AMOUNT_RULES = ("add", "replace")
"""What a batch's weights and counts can do to stored ones: see `_combine`."""

_ENOUGH_TO_OVERLAP = 100
"""Events, among which some user or item would be known if the export used the model's ids."""

_RATINGS_FOR_A_SCALE = 100
"""With fewer stored ratings, their range need not be the whole scale."""

_COLLAPSE = 4
"""Active users falling by this factor are worth a note."""

_LONGEST_SILENCE = 30 * DAY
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
            if not readers.by_table and not readers.problems:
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

    def _add(self, name: str, read: Callable[[], RawTable], kinds: Mapping[str, Kind] | None = None) -> None:
        if (raw := read()).problems or not raw.cells.is_empty():
            super()._add(name, lambda: raw, self._kinds.get(name))

    def _unrelated(self) -> tuple[str, ...]:
        return ()


class _Match(NamedTuple):
    """The rows of a table whose key came again: as they came, and as they are stored."""

    new: CodedTable
    stored: CodedTable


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
    typed_old, new, feedback_notes = _read_alike(old, new, batch.sources["events"])
    _check_rating_scale(typed_old, new.events.rating, source)
    evidence, merge_notes = _merged(typed_old, new, batch, amounts)
    now = replace(then, as_of=as_of)
    if as_of is None:
        now, window_notes = _moved_periods(then, old, evidence, np.asarray(new.events.time), step, source)
        notes += window_notes
    first_vectors = {"item_vectors"} if old.item_vectors is None and new.item_vectors is not None else set()
    if first := listed(sorted(evidence.tables.keys() - {*old.tables, "blocks"} | first_vectors)):
        notes.append(f"The model was fitted without {first}, and will make full use of it after a new fit.")
    evidence = _with_arrivals(old, evidence, now)
    evidence = old.with_changes({field.name: getattr(evidence, field.name) for field in fields(evidence)})
    notes += feedback_notes + merge_notes
    if now != then:
        active, left = side_by_side(lambda: active_count(old, then), lambda: active_count(evidence, now))
        if left * _COLLAPSE <= active:
            notes.append(
                f"Active users fell from {active:,} to {left:,}. Check the times, and for a missing batch."
            )
    return evidence, now, [_growth_note(old, evidence, _row_count(batch)), *notes]


def _with_arrivals(old: Evidence, merged: Evidence, now: Periods) -> Evidence:
    """A new item with content, but no events or `published_at`, counts as published now.

    That tells it from the old items that nobody wants. Without dates, each such update is a day later.
    """
    if merged.items is old.items:
        return merged
    titled = replace(merged, titles=Texts.from_series(merged.given_titles))
    arrived = titled.described_items() & (old.items.rows(merged.items.series) == NOBODY)
    arrived[merged.events.right] = False
    if merged.published is not None:
        arrived &= np.isnan(merged.published)
    return merged.published_now(arrived, now.as_of) if arrived.any() else merged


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
    then: Periods, old: Evidence, merged: Evidence, new_times: Int64, step: int, source: str
) -> tuple[Periods, list[str]]:
    """The same spans, back from just after the last new event if that is later than the cut; and notes.

    Three kinds of new event are strays, and are refused: those after a long silence, `late_strays`, and those
    years before all others. But if a batch has only `late_strays`, they may be all that happened. They are
    then taken in, and the window stays.
    """
    if then.as_of is None or then.window is None or old.events.time is None:
        return then, []
    later = distinct_times(new_times[new_times >= then.as_of])
    if merged.events is old.events and not len(later):
        return then, []
    # Late events that an earlier batch left beyond the cut are not judged again.
    times = np.asarray(merged.events.time)
    is_judged = times < then.as_of
    beyond = np.flatnonzero(~is_judged)
    is_judged[beyond] = pl.Series(times[beyond]).is_in(pl.Series(later).implode()).to_numpy()
    judged = replace(merged, events=merged.events.kept(is_judged))
    times = np.asarray(judged.events.time)
    after_silence = later[np.diff(later, prepend=then.as_of) > max(_LONGEST_SILENCE, then.window)]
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


def _read_alike(old: Evidence, new: Evidence, source: Source) -> tuple[Evidence, Evidence, list[str]]:
    """Stored and new evidence with one vocabulary of types, the former with the batch's settings; and notes.

    Where only one of them has types, the events of the other are `UNTYPED`.
    """
    ratings = old.events.columns.get("rating")
    has_ratings = ratings is not None and ((ratings < 1) | (ratings > 1)).any()  # Beyond a flag.
    feedback = old.feedback.settled(source, None if has_ratings else new.events.rating)
    old = replace(old, feedback=feedback)
    if not len(old.event_types) and not len(new.event_types):
        return old, new, []

    def words(one: Evidence) -> pl.Series:
        return (
            one.event_types.series
            if len(one.event_types) or not len(one.events.left)
            else pl.Series([UNTYPED])
        )

    def typed(one: Evidence) -> Evidence:
        if "type" in one.events.columns and len(types) == len(one.event_types):
            return one
        stored = one.events.columns.get("type", np.zeros(len(one.events.left), np.int32))
        columns = {**one.events.columns, "type": types.rows(words(one))[stored]}
        return replace(one, events=replace(one.events, columns=columns), event_types=types)

    types, notes = Vocabulary.gather(words(old), words(new)), []
    feedback.check_types(types.series.to_list(), source)
    if len(new.events.left) and not len(new.event_types):
        notes.append(
            f"{source.name} has no type column, so its events are of no type, and count as positive."
        )
    if first := sorted(set(new.event_types.series) - {*old.event_types.series, UNTYPED}):
        notes.append(f"New types of event, read as {roles_text(feedback.role_names(first))}.")
    return typed(old), typed(new), notes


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


def _merged(old: Evidence, new: Evidence, batch: Dataset, rule: str | None) -> tuple[Evidence, list[str]]:
    """Stored and new evidence as one, and notes on the stored rows whose key came again.

    `new` is the batch's, and is dated where `old` is. `rule` is one of `AMOUNT_RULES`, or None.
    """
    ids, old_places, new_places, notes = {}, {}, {}, []
    for kind in VOCABULARIES:
        ids[kind], old_places[kind], new_places[kind] = getattr(old, kind).joined(getattr(new, kind))
    tables = renumbered_tables(old.tables, old_places)
    for name, table in renumbered_tables(new.tables, new_places).items():
        if name not in tables:
            tables[name] = table
        elif len(table.left):
            places, is_stored = _places_among(tables[name], table, name in LOGS)
            match = _Match(table.where(is_stored), tables[name].where(places[is_stored]))
            if name in LOGS:
                sides = [ids[side] for side in SIDES[name]]
                values, more = _combine(match, rule, batch.sources[name], sides)
                notes += more
            else:
                values = _first_times(match)
            tables[name] = _spliced(tables[name], table, places, is_stored, values)
    descriptions, more = merged_descriptions(old, new, batch, ids, old_places)
    return old.with_parts({**ids, **tables, **descriptions}), notes + more


def _places_among(old: CodedTable, new: CodedTable, is_log: bool) -> tuple[Int64, Bool]:
    """Where each new row belongs among the stored ones, and whether the row there has the same key.

    Both tables are sorted by their keys. A log's has the time and type, beside the ids.
    """
    firsts, ends = (old.left.searchsorted(new.left, side) for side in ("left", "right"))
    others = [
        (old.columns[name], new.columns[name]) for name in ("time", "type") if is_log and name in old.columns
    ]
    for stored, given in (old.right, new.right), *others:
        firsts = _bisect(stored, given, firsts, ends, np.less)
        ends = _bisect(stored, given, firsts, ends, np.less_equal)
    return firsts, ends > firsts


def _bisect(values: Array, wanted: Array, firsts: Array, ends: Array, is_before: np.ufunc) -> Int64:
    """In each sorted run `values[first:end]`, the first place whose value is not before the wanted one."""
    found, rows = firsts.copy(), np.flatnonzero(ends > firsts)
    low, high, wanted = firsts[rows], ends[rows], wanted[rows]
    while len(rows):
        middle = (low + high) >> 1
        before = is_before(values[middle], wanted)
        low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
        found[rows] = low
        if len(open_ := np.flatnonzero(high > low)) < len(rows):
            rows, low, high, wanted = rows[open_], low[open_], high[open_], wanted[open_]
    return found


def _spliced(
    old: CodedTable, new: CodedTable, places: Int64, is_stored: Bool, values: Mapping[str, Array]
) -> CodedTable:
    """The stored rows, with the others of `new` in their places. Those that came again get these `values`."""
    if is_stored.all() and not values:
        return old
    added, rows = new.where(~is_stored), places + np.cumsum(~is_stored) - ~is_stored  # Rows of the result.
    is_old = np.ones(len(old.left) + len(added.left), bool)
    is_old[rows[~is_stored]] = False

    def spliced(stored: Array, given: Array, changed: Array | None = None) -> Array:
        column = np.empty(len(is_old), np.result_type(stored, given, given if changed is None else changed))
        column[is_old], column[rows[~is_stored]] = stored, given
        if changed is not None:
            column[rows[is_stored]] = changed
        return column

    names, missing = list({**old.columns, **new.columns}), np.full(1, np.nan, np.float32)
    values = CodedTable(new.left, new.right, values).narrowed().columns
    jobs = [(old.columns.get(n, missing), added.columns.get(n, missing), values.get(n)) for n in names]
    left, right, *columns = spread(
        lambda job: spliced(*job), [(old.left, added.left, None), (old.right, added.right, None), *jobs]
    )
    return CodedTable(left, right, dict(zip(names, columns, strict=True))).narrowed()


def _first_times(match: _Match) -> dict[str, Array]:
    """The times of the links that came again, if any is now earlier. A link keeps its first time."""
    given, stored = match.new.time, match.stored.time
    if given is None or stored is None or (given >= stored).all():
        return {}
    return {"time": np.minimum(given, stored)}


def _combine(
    match: _Match, rule: str | None, source: Source, sides: list[Vocabulary]
) -> tuple[dict[str, Array], list[str]]:
    """Combine a log's new rows with the stored rows of the same key: their columns if any changes, and notes.

    A new rating replaces the stored one, and an empty one keeps it. For a weight or count:

        rule       the batch holds           500 stored, and then 1
        "add"      only what is new          501
        "replace"  totals                    1
        None       totals, which only grow   an error

    In a file with no weight or count, only the repeats of a row tell its amount. Unless they are added, they
    can raise the stored amount but never lower it.
    """
    new, stored = match

    def or_missing(values: Float64 | None) -> Float64:
        return np.full(len(new.left), np.nan) if values is None else values

    amounts = given = or_missing(new.amount)
    before = or_missing(stored.amount)
    if rule == "add":
        amounts = given + np.nan_to_num(before)
    elif {"weight", "count"}.isdisjoint(source.columns):
        amounts = np.where(given > 1, np.fmax(given, before), before)
    elif rule is None and len(smaller := np.flatnonzero(_differ(given, before) & (given < before))):
        first, example = smaller[0], new.where(smaller[:1])
        left, right = sides[0].texts(example.left)[0], sides[1].texts(example.right)[0]
        raise DataError(
            f"{source.name}: in {counted(len(smaller), 'row')}, a smaller amount would replace the stored "
            f"one, such as {given[first]:g} for {before[first]:g} of '{brief(left)}' and '{brief(right)}'. "
            f"Give {argument('amounts', 'add')} if the file holds only what is new, or "
            f"{argument('amounts', 'replace')} if it holds totals."
        )
    differs = _differ(amounts, before) & ~np.isnan(before)  # A ratings model stores no weights.
    values = {"count" if "count" in new.columns else "weight": amounts}
    if new.rating is not None:
        values["rating"] = np.where(np.isnan(new.rating), or_missing(stored.rating), new.rating)
        differs |= _differ(values["rating"], or_missing(stored.rating))
    notes, verb = [], "Added to" if rule == "add" else "Replaced"
    if changed := int(differs.sum()):
        notes.append(f"{verb} the weight, count or rating of {counted(changed, 'stored row')}.")
    if rule is None and (unchanged := len(new.left) - changed):
        notes.append(
            f"{source.name}: {counted(unchanged, 'row')} had been stored, and changed nothing. If such rows "
            f"are further events, give {argument('amounts', 'add')}."
        )
    return values if changed else {}, notes


def _differ(new: Array, stored: Array) -> Bool:
    """Which values differ by more than the rounding of a sum."""
    return np.asarray(~np.isclose(new, stored, rtol=1e-12, atol=0, equal_nan=True))


def _row_count(data: Dataset) -> int:
    return sum(table.rows.height for table in compact_tables(data).values())


def _growth_note(old: Evidence, new: Evidence, rows: int) -> str:
    sizes = {"user": len(new.users) - len(old.users), "item": len(new.items) - len(old.items)}
    sizes["event"] = len(new.events.left) - len(old.events.left)
    return f"Took in {counted(rows, 'row')}. New: {', '.join(counted(n, noun) for noun, n in sizes.items())}."
