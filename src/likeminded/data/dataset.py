"""A platform's tables, read and cleaned."""

import copy
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from types import MappingProxyType
from typing import Self

import polars as pl
import pyarrow as pa

from likeminded.core.errors import DataError, counted
from likeminded.core.process import refuse_if_forked
from likeminded.core.progress import track
from likeminded.data.erasure import Erasures, tables_without
from likeminded.io.attributes import Kind
from likeminded.io.cleaning import clean_id_table, clean_table, unrelated_tables
from likeminded.io.files import Readers
from likeminded.io.raw import RawTable, Source
from likeminded.io.schema import TABLES
from likeminded.io.times import parse_instant

__all__ = ["Dataset", "Source", "subset", "without"]


class Dataset:
    """Clean, merged tables, each sorted by its key.

    Give pandas, Polars or Arrow tables, which are left untouched, or use `Dataset.read` for a folder.
    The users in `erased` are left out of every table. `date_order`, "day-first" or "month-first", settles
    dates such as 01/02/2024. Faults raise one `DataError` that lists the problems of all tables.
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
        erased: object = None,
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
            "erased": erased,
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
        refuse_if_forked()
        return MappingProxyType(self._tables)

    @property
    def erased(self) -> pl.Series:
        """The ids in the `erased` table. None of them is in `tables`, and a model keeps their hashes."""
        return self._erased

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
            for name, table in self.tables.items()
        }
        return subset(self, tables)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {table.height:,}" for name, table in self._tables.items())
        return f"<Dataset {sizes}>"

    def _load(self, readers: Readers) -> None:
        refuse_if_forked()
        self._tables: dict[str, pl.DataFrame] = {}
        self._sources: dict[str, Source] = {}
        self._erased = pl.Series("user_id", dtype=pl.String)
        self._notes, problems = readers.notes, readers.problems
        for name, read in track("Reading tables", readers.by_table.items()):
            try:
                if name == "erased":
                    self._erased = clean_id_table(read()).to_series().unique().sort()
                else:
                    self._add(name, read)
            except DataError as error:
                problems += error.problems
            # Arrow would keep the pages of the raw cells, which nothing else can use.
            pa.default_memory_pool().release_unused()
        # A table that failed may be the one that joins two others, so overlap is judged last.
        problems = problems or self._unrelated()
        if len(self._erased):
            listing = f"The erased table lists {counted(len(self._erased), 'user')}"
            self._tables, notes = tables_without(self._tables, Erasures.from_ids(self._erased))
            self._notes += (f"{listing}. {' '.join(notes) or 'No other table names any of them.'}",)
        if problems:
            raise DataError(*problems)

    def _add(self, name: str, read: Callable[[], RawTable], kinds: Mapping[str, Kind] | None = None) -> None:
        self._tables[name], self._sources[name], notes = clean_table(read(), kinds)
        self._notes += notes

    def _unrelated(self) -> tuple[str, ...]:
        return unrelated_tables(self._tables, self._sources)


def subset(data: Dataset, tables: Mapping[str, pl.DataFrame]) -> Dataset:
    """Some of a data set's clean rows. Reading them again would refuse a table that lost its overlap."""
    part = copy.copy(data)
    part._tables, part._sources = dict(tables), {name: data.sources[name] for name in tables}
    return part


def without(data: Dataset, erasures: Erasures) -> tuple[Dataset, list[str]]:
    """The data set without some erased users, and notes on what was left out."""
    if not erasures:
        return data, []
    tables, notes = tables_without(data.tables, erasures)
    return subset(data, tables), notes
