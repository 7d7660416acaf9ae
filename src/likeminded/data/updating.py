"""Changing stored evidence: taking in a batch of new rows, and removing erased users."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Array, Bool, Int32, Int64, places_of, take
from likeminded.core.errors import DataError, UsageError, argument, brief, counted, listed
from likeminded.data.dataset import Dataset, subset
from likeminded.data.erasure import Erasures, mention_notes
from likeminded.data.evidence import (
    SIDES,
    Attribute,
    CodedTable,
    Evidence,
    Texts,
    Vocabulary,
    attribute_values,
)
from likeminded.data.periods import (
    DAY,
    Periods,
    active_count,
    early_strays,
    instant,
    instant_text,
    just_after,
    late_strays,
    refuse_strays,
)
from likeminded.io.attributes import Kind, clean_attribute
from likeminded.io.cleaning import merged_rows
from likeminded.io.files import Readers
from likeminded.io.raw import RawTable, Source
from likeminded.io.schema import LOGS, TABLES
from likeminded.io.times import floored

# SECTION: New rows for a model, which are read more leniently than a whole export.


class Batch(Dataset):
    """Any table may be absent or have no rows, and the tables need not meet each other.

    A few rows could make an attribute look like a number, or like a name, so the model says what it is.
    """

    def __init__(self, source: Path | Mapping[str, object], stored: Evidence, date_order: str | None) -> None:
        if isinstance(source, Path):
            readers = Readers.of_folder(source, needs_events=False)
            if not readers.by_table and not readers.problems:
                raise DataError(
                    f"{source} has no table. Name each file after its table: {', '.join(TABLES)}."
                )
        elif strange := source.keys() - TABLES.keys():
            raise UsageError(f"there is no table {min(strange)!r}: use {', '.join(TABLES)}")
        else:
            readers = Readers.of_frames(source, date_order)
        self._kinds = {attribute.name: attribute.kind for attribute in stored.attributes}
        self._load(readers)
        self._tables.setdefault(
            "events", pl.DataFrame(schema=dict.fromkeys(TABLES["events"].required, pl.String))
        )
        self._sources.setdefault("events", Source("events", 0, None))

    def _add(self, name: str, read: Callable[[], RawTable], kinds: Mapping[str, Kind] | None = None) -> None:
        if (raw := read()).problems or not raw.cells.is_empty():
            super()._add(name, lambda: raw, self._kinds)

    def _unrelated(self) -> tuple[str, ...]:
        return ()


# SECTION: A batch of new rows, made to suit the evidence that it is to join. What is done to it goes to `notes`.


def row_count(data: Dataset) -> int:
    return sum(table.height for table in data.tables.values())


def dated_alike(batch: Dataset, old: Evidence, notes: list[str]) -> Dataset:
    """Each table with times if the stored one has them, and only then, and rounded as those were."""
    tables, problems = dict(batch.tables), []
    for name in (name for name in old.tables if name in tables):
        table, source, step = tables[name], batch.sources[name].name, old.time_steps.get(name, 1)
        was_dated = old.tables[name].time is not None
        if "time" in table and not was_dated:
            tables[name] = merged_rows(table.drop("time"), TABLES[name])[0]
            notes.append(f"{source}: times are passed over, since the model's {name} have none.")
        elif "time" in table and step > 1:
            tables[name] = merged_rows(table.with_columns(floored(table["time"], step)), TABLES[name])[0]
        elif was_dated and table.is_empty():
            tables[name] = table.with_columns(time=pl.lit(None, pl.Datetime("us", "UTC")))
        elif was_dated and "time" not in table:
            problems.append(
                f"{source} has no time column, and the model's {name} have one. Export it with times."
            )
    if problems:
        raise DataError(*problems)
    return subset(batch, tables)


# SECTION: Evidence without its erased users.


def without_mentions(evidence: Evidence, erasures: Erasures) -> tuple[Evidence, list[str]]:
    """Without the attribute values, tags and titles that hold an erased id; and notes, if there were any."""
    attributes, columns = list(evidence.attributes), []
    for place, attribute in enumerate(attributes):
        if (found := _pointing_at(erasures, attribute, evidence.users)).any():
            blanked = replace(attribute, values=np.where(found, np.float32(np.nan), attribute.values))
            attributes[place] = narrowed(blanked, np.arange(len(found)))
            columns.append(attribute.name)
    evidence = replace(evidence, attributes=tuple(attributes))
    if evidence.item_tags is not None and (found := erasures.in_texts(evidence.tags.series)).any():
        evidence = replace(evidence, item_tags=evidence.item_tags.where(~found[evidence.item_tags.right]))
        columns.append("tag")
    if (found := erasures.in_texts(evidence.titles.series)).any():
        titles = evidence.items.series.zip_with(pl.Series(found), evidence.titles.series)
        evidence = replace(evidence, titles=Texts.from_series(titles))
        columns.append("title")
    return evidence, mention_notes(columns)


def without_users(evidence: Evidence, gone: Bool) -> Evidence:
    """Their rows go, links to them too, and so does any item, group or category that only they had."""
    tables = {name: _apart(table, SIDES[name], gone) for name, table in evidence.tables.items()}
    kept = {"users": ~gone, "items": np.diff(evidence.titles.starts) > 0}
    for kind in "items", "tags", "group_ids":
        used = kept.setdefault(kind, np.zeros(len(getattr(evidence, kind)), bool))
        for name, table in tables.items():
            for side, rows in zip(SIDES[name], (table.left, table.right), strict=True):
                used[rows if side == kind else []] = True
    left = {kind: np.flatnonzero(used) for kind, used in kept.items()}
    places = {kind: places_of(left[kind], len(kept[kind])) for kind in kept}
    return evidence.with_parts(
        {
            **{kind: Vocabulary.from_series(getattr(evidence, kind).texts(left[kind])) for kind in left},
            **{name: t.renumbered(*(places[side] for side in SIDES[name])) for name, t in tables.items()},
            "titles": Texts.from_series(evidence.titles.texts(left["items"])),
            "attributes": tuple(narrowed(attribute, left["users"]) for attribute in evidence.attributes),
        }
    )


def narrowed(attribute: Attribute, user_rows: Array) -> Attribute:
    """For these users alone, with only the categories that they have."""
    values = attribute.values[user_rows]
    if attribute.categories is None:
        return Attribute(attribute.name, values, None)
    known = ~np.isnan(values)
    used, values[known] = np.unique(values[known].astype(np.int32), return_inverse=True)
    return Attribute(attribute.name, values, Vocabulary.from_series(attribute.categories.texts(used)))


def _pointing_at(erasures: Erasures, attribute: Attribute, users: Vocabulary) -> Bool:
    """Which users have an erased user as this attribute's value."""
    stored = np.unique(attribute.values[~np.isnan(attribute.values)])
    if attribute.categories is None:
        values = pl.Series(stored.astype(np.float64))
    else:
        values = attribute.categories.texts(stored.astype(np.int32))
    found = erasures.in_attribute(values.alias(attribute.name), users.series)
    return np.isin(attribute.values, stored[found])


def _apart(table: CodedTable, sides: tuple[str, str], gone: Bool) -> CodedTable:
    named = [
        gone[rows] for side, rows in zip(sides, (table.left, table.right), strict=True) if side == "users"
    ]
    return table.where(~np.any(named, axis=0)) if named else table


# SECTION: Stored evidence and new evidence as one. A new row meets the stored row with its key.


AMOUNT_RULES = ("add", "replace")
_FEW_EMPTIED = 10
_KINDS = ("users", "items", "tags", "group_ids")


def joined(old: Evidence, new: Evidence, batch: Dataset, amounts: str | None) -> tuple[Evidence, list[str]]:
    """Also notes on the stored rows that were met. `new` is the batch's, and is dated where `old` is."""
    ids = {kind: Vocabulary.gather(getattr(old, kind).series, getattr(new, kind).series) for kind in _KINDS}
    before, added = (
        {kind: ids[kind].rows(getattr(part, kind).series) for kind in _KINDS} for part in (old, new)
    )
    tables = {
        name: table.renumbered(*(before[side] for side in SIDES[name])) for name, table in old.tables.items()
    }
    notes = []
    for name, table in new.tables.items():
        table = table.renumbered(*(added[side] for side in SIDES[name]))
        if name not in tables:
            tables[name] = table
        elif len(table.left):
            rows, kept, met = _matched(tables[name], table, name in LOGS)
            sides = tuple(ids[side] for side in SIDES[name])
            notes += _settle(rows, met, sides, batch.sources[name], amounts) if name in LOGS else []
            tables[name] = rows.where(kept)
    titles = pl.repeat("", len(ids["items"]), eager=True).scatter(before["items"], old.titles.series)
    # The reader lets the id stand in for an empty title, which is no reason to lose a stored one.
    stand_in = (new.titles.series == new.items.series) & (titles.gather(added["items"]) != "")
    given = ((new.titles.series != "") & ~stand_in).arg_true().to_numpy()
    titles.scatter(added["items"][given], new.titles.texts(given))
    attributes = tuple(_attribute(one, before["users"], ids["users"], batch) for one in old.attributes)
    return old.with_parts(
        {**ids, **tables, "titles": Texts.from_series(titles), "attributes": attributes}
    ), notes


def _matched(old: CodedTable, new: CodedTable, is_log: bool) -> tuple[CodedTable, Array, tuple[Array, Array]]:
    """All rows, the places of those to keep in order, and the places of new and stored rows that share a key.

    In a log the time is part of the key, and the new row is kept. A link keeps its earliest time.
    """

    def column(name: str) -> Array:
        return np.concatenate([one.columns.get(name, np.full(len(one.left), np.nan)) for one in (new, old)])

    columns = {name: column(name) for name in {**old.columns, **new.columns}}
    rows = CodedTable(np.r_[new.left, old.left], np.r_[new.right, old.right], columns)
    keys = pl.DataFrame({"ids": rows.left.astype(np.int64) << 32 | rows.right})
    keys = keys if rows.time is None else keys.with_columns(time=rows.time)
    keys = keys.with_row_index().sort(keys.columns, maintain_order=True)
    key = pl.exclude("index") if is_log else pl.col("ids")
    order, first = (
        keys["index"].to_numpy(),
        keys.select(pl.any_horizontal(key.ne_missing(key.shift()))).to_series().to_numpy(),
    )
    return rows, order[first], (order[np.flatnonzero(~first) - 1], order[~first])


def _settle(
    rows: CodedTable,
    met: tuple[Array, Array],
    sides: tuple[Vocabulary, ...],
    source: Source,
    amounts: str | None,
) -> list[str]:
    """Give the new rows of a log their final amounts and ratings, in place. Returns notes."""
    new, stored = met
    amount, rating = np.asarray(rows.amount), rows.rating
    if amounts == "add":
        amount[new] += np.nan_to_num(amount[stored])
    elif {"weight", "count"}.isdisjoint(source.columns):  # Only repeats of a row tell its amount.
        amount[new] = np.where(amount[new] > 1, np.fmax(amount[new], amount[stored]), amount[stored])
    elif amounts is None and (smaller := _differ(amount, met) & (amount[new] < amount[stored])).any():
        row, stored_row = new[smaller][0], stored[smaller][0]
        left, right = sides[0].texts(rows.left[[row]])[0], sides[1].texts(rows.right[[row]])[0]
        raise DataError(
            f"{source.name}: in {counted(int(smaller.sum()), 'row')}, a smaller amount would replace the "
            f"stored one, such as {amount[row]:g} for {amount[stored_row]:g} of '{brief(left)}' and "
            f"'{brief(right)}'. Give {argument('amounts', 'add')} if the file holds only what is new, or {argument('amounts', 'replace')} "
            "if it holds totals."
        )
    changed = _differ(amount, met)
    if rating is not None:
        rating[new] = np.where(np.isnan(rating[new]), rating[stored], rating[new])
        changed |= _differ(rating, met)
    verb, again = "Added to" if amounts == "add" else "Replaced", len(new) - int(changed.sum())
    notes = {
        f"{verb} the weight, count or rating of {counted(int(changed.sum()), 'stored row')}.": changed.any(),
        f"{source.name}: {counted(again, 'row')} had been stored, and changed nothing. If such rows are "
        f"further events, give {argument('amounts', 'add')}.": again and amounts is None,
    }
    return [note for note, holds in notes.items() if holds]


def _differ(values: Array, met: tuple[Array, Array]) -> Array:
    """Beyond the rounding of a sum."""
    new, stored = values[met[0]], values[met[1]]
    return np.asarray(~np.isclose(new, stored, rtol=1e-12, atol=0, equal_nan=True))


def _attribute(old: Attribute, places: Int32, users: Vocabulary, batch: Dataset) -> Attribute:
    """A column that the new table lacks stays as it is. An empty cell empties the stored one."""
    described = batch.tables.get("users")
    values, categories = np.full(len(users), np.nan, np.float32), old.categories
    values[places] = old.values
    if described is None or old.name not in described:
        return Attribute(old.name, values, categories)
    cells = clean_attribute(described[old.name], old.kind).values
    if old.categories is not None:
        categories = Vocabulary.gather(old.categories.series, cells)
        codes = attribute_values(old.categories.series, categories)
        values = take(codes, np.nan_to_num(values, nan=-1).astype(np.int32), np.nan)
    user_rows, given = users.rows(described["user_id"]), attribute_values(cells, categories)
    were_known = ~np.isnan(values[user_rows])
    if (emptied := np.sum(were_known & np.isnan(given))) > max(_FEW_EMPTIED, were_known.sum() / 2):
        raise DataError(
            f"{batch.sources['users'].name}, column {old.name}: {emptied:,} of {were_known.sum():,} stored "
            "values would become missing. Correct the column, or leave it out to keep them. To drop the "
            "attribute, fit again without it."
        )
    values[user_rows] = given
    return narrowed(Attribute(old.name, values, categories), np.arange(len(users)))


# SECTION: Taking a batch of new rows into stored evidence, and moving the time cut.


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
    new = Evidence.from_dataset(batch)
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
    active, left = active_count(old, then), active_count(evidence, now)
    if left * _COLLAPSE <= active and now != then:
        notes.append(f"Active users fell from {active:,} to {left:,}. Check that no batch is missing.")
    return Update(evidence, now, [_growth(old, evidence, row_count(batch)), *notes])


def _checked_as_of(then: Periods, old: Evidence, as_of: int) -> int:
    if then.as_of is None or old.events.time is None:
        raise DataError(f"The model's events have no times: leave out {argument('as_of')}")
    if as_of < then.as_of:
        raise UsageError(
            f"the model is already as of {instant_text(then.as_of)}: give a later {argument('as_of')} or none, or "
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
            "The window stays, since so few events would move it far. To move it, give "
            f"{argument('as_of', instant_text(just_after(later, step)))}."
        ]
    if (earlier := times < old.events.time.min()).any():
        stray |= earlier & early_strays(times)
    refuse_strays(evidence, stray, source, step, then.as_of)
    return replace(then, as_of=just_after(later, step)) if len(later) else then, []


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
