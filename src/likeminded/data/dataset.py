"""A platform's tables, read and cleaned."""

import copy
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Self

import polars as pl
import pyarrow as pa

from likeminded.data.reading import parse_instant
from likeminded.data.reading.attributes import Kind
from likeminded.data.reading.files import find_tables, part_files, read_file
from likeminded.data.reading.frames import read_frame
from likeminded.data.reading.overlap import unrelated_tables
from likeminded.data.reading.raw import RawTable, Source
from likeminded.data.reading.settings import SETTINGS_FILE, frame_settings, read_settings
from likeminded.data.reading.tables import clean_table
from likeminded.data.schema import TABLES
from likeminded.errors import DataError, UsageError
from likeminded.progress import track

__all__ = ["Dataset", "Readers", "Source", "read_batch", "subset", "table_files"]


class Readers(NamedTuple):
    by_table: Mapping[str, Callable[[], RawTable]]
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    @classmethod
    def of_frames(cls, frames: Mapping[str, object], date_order: str | None) -> Self:
        settings = frame_settings(date_order)
        return cls(
            {name: partial(read_frame, frame, TABLES[name], settings) for name, frame in frames.items()}
        )

    @classmethod
    def of_folder(cls, folder: Path, *, needs_events: bool) -> Self:
        settings = read_settings(folder)
        found = find_tables(folder, settings, needs_events=needs_events)
        by_table = {
            name: partial(read_file, path, TABLES[name], settings[name]) for name, path in found.paths.items()
        }
        return cls(by_table, found.notes, found.problems)


class Dataset:
    """Clean, merged tables, each sorted by its key.

    Give pandas, Polars or Arrow tables, which are left untouched, or use `Dataset.read` for a folder.
    `date_order`, "day-first" or "month-first", settles dates such as 01/02/2024.
    Faults raise one `DataError` that lists the problems of all tables.
    """

    def __init__(
        self,
        events: object,
        *,
        item_tags: object = None,
        items: object = None,
        users: object = None,
        friends: object = None,
        follows: object = None,
        messages: object = None,
        groups: object = None,
        date_order: str | None = None,
    ) -> None:
        frames = {
            "events": events,
            "item_tags": item_tags,
            "items": items,
            "users": users,
            "friends": friends,
            "follows": follows,
            "messages": messages,
            "groups": groups,
        }
        given = {name: frame for name, frame in frames.items() if frame is not None or name == "events"}
        self._load(Readers.of_frames(given, date_order))

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a folder with one file for each table, and optionally a `likeminded.toml`."""
        dataset = cls.__new__(cls)
        dataset._load(Readers.of_folder(Path(folder), needs_events=True))
        return dataset

    @property
    def tables(self) -> Mapping[str, pl.DataFrame]:
        """The tables that are present, by name."""
        return MappingProxyType(self._tables)

    @property
    def sources(self) -> Mapping[str, Source]:
        """Where each table came from, and how it was read."""
        return MappingProxyType(self._sources)

    @property
    def notes(self) -> tuple[str, ...]:
        """What reading merged, dropped or left out, as sentences."""
        return self._notes

    def before(self, instant: datetime) -> "Dataset":
        """The same data with only the rows strictly before `instant` in every dated table."""
        earlier = pl.col("time") < parse_instant(instant)
        # An attribute of users may be called `time` without dating anything.
        tables = {
            name: table.filter(earlier) if "time" in table and "time" in TABLES[name].columns else table
            for name, table in self._tables.items()
        }
        return subset(self, tables)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {table.height:,}" for name, table in self._tables.items())
        return f"<Dataset {sizes}>"

    def _load(self, readers: Readers, kinds: Mapping[str, Kind] | None = None) -> None:
        """`kinds` are the attributes of a model to which these rows are new."""
        notes, problems = readers.notes, readers.problems
        self._tables: dict[str, pl.DataFrame] = {}
        self._sources: dict[str, Source] = {}
        for name, read in track("Reading tables", readers.by_table.items()):
            try:
                if cleaned := _cleaned(read, kinds):
                    self._tables[name], self._sources[name], table_notes = cleaned
                    notes += table_notes
            except DataError as error:
                problems += error.problems
            # Arrow would keep the pages of the raw cells, which nothing else can use.
            pa.default_memory_pool().release_unused()
        # A table that failed may be the one that joins two others, so overlap is judged last.
        # New rows need not meet each other at all.
        if problems := problems or (kinds is None and unrelated_tables(self._tables, self._sources)) or ():
            raise DataError(*problems)
        self._notes = notes


def read_batch(
    source: Path | Mapping[str, object], kinds: Mapping[str, Kind], date_order: str | None
) -> Dataset:
    """New rows for a model, from a folder or from frames by table. Any table may be absent or empty."""
    if isinstance(source, Path):
        readers = Readers.of_folder(source, needs_events=False)
        if not readers.by_table and not readers.problems:
            raise DataError(f"{source} has no table. Name each file after its table: {', '.join(TABLES)}.")
    elif strange := source.keys() - TABLES.keys():
        raise UsageError(f"there is no table {min(strange)!r}: use {', '.join(TABLES)}")
    else:
        readers = Readers.of_frames(source, date_order)
    batch = Dataset.__new__(Dataset)
    batch._load(readers, kinds)
    batch._tables.setdefault(
        "events", pl.DataFrame(schema=dict.fromkeys(TABLES["events"].required, pl.String))
    )
    batch._sources.setdefault("events", Source("events", 0, None))
    return batch


def table_files(folder: Path) -> list[Path]:
    """Every file that reading the folder opens."""
    tables = find_tables(folder, read_settings(folder), needs_events=False).paths.values()
    return [folder / SETTINGS_FILE, *(part for table in tables for part in part_files(table))]


def _cleaned(
    read: Callable[[], RawTable], kinds: Mapping[str, Kind] | None
) -> tuple[pl.DataFrame, Source, tuple[str, ...]] | None:
    tables = [read()]  # Handed on with no name left, so that cleaning can free the raw cells.
    is_quiet_day = kinds is not None and tables[0].cells.is_empty() and not tables[0].problems
    return None if is_quiet_day else clean_table(tables.pop())


def subset(data: Dataset, tables: Mapping[str, pl.DataFrame]) -> Dataset:
    """Some of a data set's clean rows. Reading them again would refuse a table that lost its overlap."""
    part = copy.copy(data)
    part._tables, part._sources = dict(tables), {name: data.sources[name] for name in tables}
    return part
