"""The rows that an update takes out: reading them, and matching them with stored ones."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from likeminded.core.arrays import Bool
from likeminded.core.errors import DataError, UsageError, argument, counted, listed
from likeminded.data.dataset import Dataset, compact_tables
from likeminded.data.evidence import SIDES, Evidence
from likeminded.data.feedback import UNTYPED
from likeminded.data.merging import rows_of_pairs
from likeminded.data.removal import with_fewer_rows
from likeminded.io.cleaning import clean_id_table
from likeminded.io.files import Readers, folder_settings
from likeminded.io.frames import Frame
from likeminded.io.nested import with_named_keys
from likeminded.io.raw import RawTable
from likeminded.io.schema import LOGS, SETTINGS_FILE, TABLES, Settings, frame_settings, read_settings
from likeminded.io.times import floored
from likeminded.io.values import plain_cells
from likeminded.storage.addresses import as_path

Removed: TypeAlias = str | os.PathLike[str] | Mapping[str, Frame | None]

_NARROWING = ("time", "type")
"""The columns beside the ids by which a removed row of a log can name fewer stored ones."""


@dataclass(frozen=True)
class RemovedRows:
    """By table, the ids of the rows to take out. In a log, a missing `time` or `type` matches any."""

    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, source: Removed, date_order: str | None, batch_folder: Path | None = None) -> Self:
        """Read a folder, or frames by their tables' names.

        A folder without settings of its own is read with those of the `batch_folder` that it lies in.
        """
        readers = _readers(source, date_order, batch_folder)
        tables, notes, problems = {}, list(readers.notes), list(readers.problems)
        for name, read in readers.by_table.items():
            try:
                if name not in SIDES:
                    raise DataError(_no_such_removal(name))
                raw = read()
                tables[name] = _clean(raw)
                notes += raw.notes
            except DataError as error:
                problems += error.problems
        if problems:
            raise DataError(*(f"Rows to remove: {problem}" for problem in problems))
        present = {name: rows for name, rows in tables.items() if rows.height}
        return cls(present, tuple(f"Rows to remove: {note}" for note in notes))

    def __add__(self, more: Self) -> Self:
        tables = {**self.tables, **more.tables}
        for name in self.tables.keys() & more.tables.keys():
            tables[name] = pl.concat([self.tables[name], more.tables[name]], how="diagonal")
        return type(self)(tables, self.notes + more.notes)

    def matching(self, name: str, rows: pl.DataFrame, evidence: Evidence) -> Bool:
        """Which rows of a clean table are to go, with times as fine as the evidence has them."""
        if name not in self.tables:
            return np.zeros(rows.height, bool)
        return _match(*(_as_stored(one, name, evidence) for one in (rows, self.tables[name])))[0]

    def taken_from(self, evidence: Evidence, batch: Dataset) -> tuple[Evidence, list[str]]:
        """The evidence without these rows, and notes. It has just taken in the `batch`.

        Rows do not say whether they came before their removal or after, so the safer reading holds: what
        the batch both adds and removes is gone, but a block stays.
        """
        tables, counts, notes = evidence.tables, {}, list(self.notes)
        for name, given in self.tables.items():
            wanted = _as_stored(given, name, evidence).unique(maintain_order=True)
            if added := compact_tables(batch).get(name):
                again, is_added = _match(_as_stored(added.expanded, name, evidence), wanted)
                wanted = wanted.filter(~is_added) if name == "blocks" else wanted
                if count := int(again.sum()):
                    outcome = "kept" if name == "blocks" else "left out"
                    notes.append(
                        f"Both added and removed, and so {outcome}: {counted(count, 'row')} of {name}."
                    )
            is_found = np.zeros(wanted.height, bool)
            if name in tables:
                stored = rows_of_pairs(evidence, name, wanted)
                goes, is_found = _match(stored, wanted)
                if goes.any():
                    stays = np.ones(len(tables[name].left), bool)
                    stays[stored["row"].filter(goes)] = False
                    tables[name], counts[name] = tables[name].where(stays), int(goes.sum())
            if not is_found.all():
                notes.append(_unmatched_note(name, wanted, is_found))
        by_table = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        total = f"Removed {counted(sum(counts.values()), 'row')}" + (f": {by_table}." if counts else ".")
        evidence = with_fewer_rows(evidence, tables, {}) if counts else evidence
        return evidence, [total] * bool(self.tables) + notes


def _readers(source: Removed, date_order: str | None, batch_folder: Path | None) -> Readers:
    names = ", ".join(SIDES)
    if isinstance(source, Mapping):
        if strange := source.keys() - TABLES.keys():
            raise UsageError(f"removed has no table {min(map(str, strange))!r}: use {names}")
        frames = {name: frame for name, frame in source.items() if frame is not None}
        return Readers.from_frames(frames, frame_settings(date_order))
    if not isinstance(source, str | os.PathLike):
        raise UsageError('removed takes a folder, or frames by their tables\' names, as in {"events": frame}')
    folder = as_path(source)
    settings = folder_settings(folder)
    if batch_folder and not any(path.name.casefold() == SETTINGS_FILE for path in folder.iterdir()):
        settings = {name: _within(folder, one) for name, one in read_settings(as_path(batch_folder)).items()}
    readers = Readers.from_folder(folder, needs_events=False, settings=settings)
    if readers.notes and not readers.by_table:
        problem = f"{folder} has no table. Name each file after its table: {names}."
        return readers._replace(problems=(*readers.problems, problem))
    return readers


def _within(folder: Path, settings: Settings) -> Settings:
    """A batch's settings for a table, less its query and any name of a file that this folder lacks."""
    file = settings.file if settings.file and _is_in(folder, settings.file) else None
    return replace(settings, file=file, query=None, table=None)


def _is_in(folder: Path, file: str) -> bool:
    """Whether the folder has the file. A path that leads out of it would be the batch's own new rows."""
    return (folder / file).exists() and not Path(file).is_absolute() and ".." not in Path(file).parts


def _no_such_removal(name: str) -> str:
    if name == "erased":
        return "an erasure cannot be removed. To erase users, put the erased table beside the new rows."
    option = argument("users" if name == "users" else "items")
    change = "send it as a new row" if name == "item_vectors" else "send a new row with empty cells"
    return (
        f"{name} cannot be removed by an update. To remove all that is stored of some ids, use `forget` with "
        f"{option}. To change what describes one, {change}."
    )


def _clean(raw: RawTable) -> pl.DataFrame:
    """The columns that say which rows are meant, which a link's time does not. An empty cell is null."""
    key = raw.table.required + _NARROWING * (raw.table.name in LOGS)
    raw = with_named_keys(raw)
    cells = raw.cells.select(name for name in key if name in raw.cells)
    is_blank = None
    if "time" in cells and not cells["time"].dtype.is_nested():
        times = plain_cells(cells["time"])
        is_blank = times.is_null()
        if times.dtype == pl.String:
            is_blank |= times.str.strip_chars() == ""
        elif times.dtype.is_float():
            is_blank |= times.is_nan()
        # Other tables may have no empty time, so a neighbour's stands in while the column is read.
        filled = pl.select(pl.when(~is_blank).then(times).forward_fill().backward_fill()).to_series()
        cells = cells.drop("time") if is_blank.all() else cells.with_columns(time=filled)
    rows = clean_id_table(replace(raw, cells=cells))
    if "time" in rows and is_blank is not None:
        rows = rows.with_columns(time=pl.when(~is_blank).then("time"))
    if "type" in rows:
        rows = rows.with_columns(pl.col("type").replace(UNTYPED, None))
    if raw.table.name == "friends":
        ends = raw.table.required
        rows = rows.with_columns(user_id=pl.min_horizontal(ends), friend_id=pl.max_horizontal(ends))
    return rows.drop_nulls("tag") if "tag" in rows else rows


def _as_stored(rows: pl.DataFrame, name: str, evidence: Evidence) -> pl.DataFrame:
    """The rows' ids and types, and their times if the stored log has some, rounded alike."""
    stored = ["type", *evidence.tables[name].columns] if name in evidence.tables and name in LOGS else []
    rows = rows.select(*TABLES[name].required, *(one for one in _NARROWING if one in rows and one in stored))
    if "time" in rows:
        rows = rows.with_columns(floored(rows["time"], evidence.time_steps.get(name, 1)))
    return rows


def _match(rows: pl.DataFrame, wanted: pl.DataFrame) -> tuple[Bool, Bool]:
    """Which `rows` some wanted row names, and which `wanted` rows name any, by the columns that both have."""
    ids, others = wanted.columns[:2], [name for name in wanted.columns[2:] if name in rows]
    rows, wanted = rows.with_row_index("place"), wanted.with_row_index("place")
    is_named, names_any = np.zeros(rows.height, bool), np.zeros(wanted.height, bool)
    given = [pl.col(name).is_not_null().alias(f"has {name}") for name in others]
    for has, some in wanted.group_by(given) if others else [((), wanted)]:
        key = [*ids, *(name for name, is_given in zip(others, has, strict=True) if is_given)]
        is_named[rows.join(some, on=key, how="semi")["place"]] = True
        names_any[some.join(rows, on=key, how="semi")["place"]] = True
    return is_named, names_any


def _unmatched_note(name: str, wanted: pl.DataFrame, is_found: Bool) -> str:
    first = wanted.filter(~is_found).row(0)
    example = listed(str(cell) for cell in first if cell is not None)
    return (
        f"Not in the model: {np.count_nonzero(~is_found):,} of {counted(wanted.height, 'row')} to remove "
        f"from {name}, such as {example}."
    )
