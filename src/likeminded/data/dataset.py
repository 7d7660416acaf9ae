"""A platform's tables, read and cleaned."""

import copy
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Self

import polars as pl
import pyarrow as pa

from likeminded.data.reading import parse_instant
from likeminded.data.reading.files import find_tables, read_file
from likeminded.data.reading.frames import read_frame
from likeminded.data.reading.overlap import unrelated_tables
from likeminded.data.reading.raw import RawTable, Source
from likeminded.data.reading.settings import Settings, frame_settings, read_settings
from likeminded.data.reading.tables import clean_table
from likeminded.data.schema import TABLES
from likeminded.errors import DataError
from likeminded.progress import track

__all__ = ["Dataset", "Source", "subset"]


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
        settings = frame_settings(date_order)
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
        self._load(
            {
                name: partial(read_frame, frame, TABLES[name], settings)
                for name, frame in frames.items()
                if frame is not None or name == "events"
            }
        )

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a folder with one file for each table, and optionally a `likeminded.toml`."""
        settings: Mapping[str, Settings] = read_settings(Path(folder))
        found = find_tables(Path(folder), settings)
        dataset = cls.__new__(cls)
        dataset._load(
            {
                name: partial(read_file, path, TABLES[name], settings[name])
                for name, path in found.paths.items()
            },
            found.notes,
            found.problems,
        )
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

    def _load(
        self,
        readers: Mapping[str, Callable[[], RawTable]],
        notes: tuple[str, ...] = (),
        problems: tuple[str, ...] = (),
    ) -> None:
        self._tables: dict[str, pl.DataFrame] = {}
        self._sources: dict[str, Source] = {}
        for name, read in track("Reading tables", readers.items()):
            try:
                self._tables[name], self._sources[name], table_notes = clean_table(read())
                notes += table_notes
            except DataError as error:
                problems += error.problems
            # Arrow would keep the pages of the raw cells, which nothing else can use.
            pa.default_memory_pool().release_unused()
        # A table that failed may be the one that joins two others, so overlap is judged last.
        if problems := problems or unrelated_tables(self._tables, self._sources):
            raise DataError(*problems)
        self._notes = notes


def subset(data: Dataset, tables: Mapping[str, pl.DataFrame]) -> Dataset:
    """Some of a data set's clean rows. Reading them again would refuse a table that lost its overlap."""
    part = copy.copy(data)
    part._tables, part._sources = dict(tables), {name: data.sources[name] for name in tables}
    return part
