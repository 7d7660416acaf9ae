"""Merging new evidence into stored evidence, and finding stored rows by their ids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from likeminded.core.arrays import Array, Bool, Float64, Int64, starts_of
from likeminded.core.errors import DataError, argument, brief, counted
from likeminded.core.threads import spread
from likeminded.data.dataset import Dataset
from likeminded.data.descriptions import merged_descriptions
from likeminded.data.evidence import SIDES, VOCABULARIES, CodedTable, Evidence, renumbered_tables
from likeminded.data.feedback import UNTYPED, roles_text
from likeminded.data.vocabulary import Vocabulary
from likeminded.io.raw import Source
from likeminded.io.schema import LOGS, TABLES
from likeminded.io.times import INSTANT

AMOUNT_RULES = ("add", "replace")
"""What a batch's weights and counts can do to stored ones: see `_combine`."""


class _Match(NamedTuple):
    """The rows of a table whose key came again: as they came, and as they are stored."""

    new: CodedTable
    stored: CodedTable


def read_alike(old: Evidence, new: Evidence, source: Source) -> tuple[Evidence, Evidence, list[str]]:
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
    if len(new.events.left) and not len(new.event_types):
        notes.append(
            f"{source.name} has no type column, so its events are of no type, and count as positive."
        )
    if first := sorted(set(new.event_types.series) - {*old.event_types.series, UNTYPED}):
        notes.append(f"New types of event, read as {roles_text(feedback.role_names(first))}.")
    return typed(old), typed(new), notes


def merged(old: Evidence, new: Evidence, batch: Dataset, rule: str | None) -> tuple[Evidence, list[str]]:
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
            places, ends = _runs(tables[name], table, ("time", "type") if name in LOGS else ())
            is_stored = ends > places
            match = _Match(table.where(is_stored), tables[name].where(places[is_stored]))
            if name in LOGS:
                sides = [ids[side] for side in SIDES[name]]
                may_be_ahead = name == "events" and bool(old.journals)
                values, more = _combine(match, rule, batch.sources[name], sides, may_be_ahead)
                notes += more
            else:
                values = _first_times(match)
            tables[name] = _spliced(tables[name], table, places, is_stored, values)
    descriptions, more = merged_descriptions(old, new, batch, ids, old_places)
    return old.with_parts({**ids, **tables, **descriptions}), notes + more


def rows_of_pairs(evidence: Evidence, name: str, pairs: pl.DataFrame) -> pl.DataFrame:
    """The rows of a stored table with any of these pairs of ids, as a clean table with a column `row`."""
    table, columns = evidence.tables[name], TABLES[name].required
    sides: list[Vocabulary] = [getattr(evidence, kind) for kind in SIDES[name]]
    pairs = pairs.select(columns).drop_nulls().unique()
    left, right = (ids.rows(column) for ids, column in zip(sides, pairs, strict=True))
    firsts, ends = _runs(table, CodedTable(left, right), ())
    sizes = ends - firsts
    rows = np.sort((firsts - starts_of(sizes)[:-1]).repeat(sizes) + np.arange(sizes.sum()))
    found = table.where(rows)
    frame = pl.DataFrame(
        {columns[0]: sides[0].texts(found.left), columns[1]: sides[1].texts(found.right), "row": rows}
    )
    for column, values in found.columns.items():
        if column == "type":
            cells = evidence.event_types.texts(values)
        else:
            cells = pl.Series(values, nan_to_null=True).cast(INSTANT if column == "time" else pl.Float64)
        frame = frame.with_columns(cells.alias(column))
    return frame


def _runs(old: CodedTable, new: CodedTable, key: Sequence[str]) -> tuple[Int64, Int64]:
    """For each new row, where the stored rows with its ids and these columns of its `key` begin and end.

    With none, both are where it belongs. The stored table is sorted by its key.
    """
    firsts, ends = (old.left.searchsorted(new.left, side) for side in ("left", "right"))
    others = [(old.columns[name], new.columns[name]) for name in key if name in old.columns]
    for stored, given in (old.right, new.right), *others:
        firsts = _bisect(stored, given, firsts, ends, np.less)
        ends = _bisect(stored, given, firsts, ends, np.less_equal)
    return firsts, ends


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
    match: _Match, rule: str | None, source: Source, sides: list[Vocabulary], may_be_ahead: bool
) -> tuple[dict[str, Array], list[str]]:
    """Combine a log's new rows with the stored rows of the same key: their columns if any changes, and notes.

    A new rating replaces the stored one, and an empty one keeps it. For a weight or count:

        rule       the batch holds           500 stored, and then 1
        "add"      only what is new          501
        "replace"  totals                    1
        None       totals, which only grow   an error

    In a file with no weight or count, only the repeats of a row tell its amount. Unless they are added, they
    can raise the stored amount but never lower it. Nor, without a rule, do totals that the stored ones
    `may_be_ahead` of, through a journal.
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
    elif rule is None and may_be_ahead:
        amounts = np.fmax(given, before)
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
