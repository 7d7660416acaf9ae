"""New rows for a model, which are read more leniently than a whole export."""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from likeminded.data.dataset import Dataset, Source
from likeminded.data.evidence import Evidence
from likeminded.data.reading.attributes import Kind
from likeminded.data.reading.raw import RawTable
from likeminded.data.reading.readers import Readers
from likeminded.data.schema import TABLES
from likeminded.errors import DataError, UsageError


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
