"""What every format hands to cleaning, and how a fault in it is put into words."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from likeminded.data.reading.settings import Settings
from likeminded.data.reading.tallies import Tally
from likeminded.data.schema import Table

SHOWN_FAULTS = 5


@dataclass(frozen=True)
class Source:
    """Where a table came from. `name` is its file's name, or "frame"; `rows` is the count before merging."""

    name: str
    rows: int
    encoding: str | None = None
    time_format: str | None = None
    time_step: int = 1  # In microseconds: times are rounded down to a multiple of it.
    columns: tuple[str, ...] = ()  # Those that were read, by our names.


@dataclass(frozen=True)
class Fault:
    """The rows of a column that are wrong in one way. `complaint` follows the value, and gives the fix."""

    rows: pl.Series
    complaint: str


@dataclass(frozen=True)
class Cleaned:
    """A column's values, which mean nothing in the rows that have a fault."""

    values: pl.Series
    faults: tuple[Fault, ...] = ()
    format: str | None = None


@dataclass(frozen=True)
class Header:
    """Which of a source's columns are read. `positions` is keyed by our names for them."""

    where: str
    names: Sequence[str]
    positions: Mapping[str, int]


@dataclass(frozen=True)
class RawTable:
    """Cells as the source holds them, under our column names. `places` is each row's line or row number."""

    table: Table
    settings: Settings
    name: str
    header: Header
    cells: pl.DataFrame
    places: pl.Series
    unit: str = "row"
    encoding: str | None = None
    separator: str | None = None
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    parts: tuple[tuple[int, str, str], ...] = ()
    """The first row, name and unit of each part, where `places` count within parts."""

    whole: Mapping[str, Tally] = field(default_factory=dict)
    """The tally of each whole column, where these cells are only a piece of the table."""

    def describe(self, column: str, fault: Fault) -> list[str]:
        """A message for each of the fault's first rows, and a count of the rest."""
        rows = fault.rows.arg_true()
        place = self.header.positions.get(column)
        heading = f"column {column if place is None else brief(self.header.names[place].strip())}"
        messages = [
            f"{self._cite(row)}, {heading}: {show(self.cells[column].slice(row, 1))} {fault.complaint}"
            for row in rows.head(SHOWN_FAULTS)
        ]
        if len(rows) > SHOWN_FAULTS:
            rest = counted(len(rows) - SHOWN_FAULTS, f"more {self.unit}")
            messages.append(f"{self.name}, {heading}: the same fault in {rest}.")
        return messages

    def _cite(self, row: int) -> str:
        parts = self.parts or ((0, self.name, self.unit),)
        _, name, unit = parts[bisect_right(parts, row, key=lambda part: part[0]) - 1]
        return f"{name}, {unit} {self.places[row]}"


def row_numbers(count: int, first: int = 1) -> pl.Series:
    return pl.int_range(
        first, first + count, dtype=pl.UInt32 if first + count < 2**32 else pl.UInt64, eager=True
    )


def show(cell: pl.Series) -> str:
    """A one-cell series as a message quotes it."""
    if cell.dtype.is_temporal() and cell.dtype != pl.Duration:
        cell = cell.to_physical() if cell.dtype != pl.Time else cell.cast(pl.String)
    value = cell.to_list()[0]
    return "the cell" if value is None or not str(value).strip() else f"'{brief(str(value))}'"


def brief(text: str) -> str:
    """Text from the data, cut short and without control codes, so that a message stays one plain line."""
    shown = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:60])
    return shown + "..." * (len(text) > 60)


def listed(texts: Iterable[str], most: int = 12) -> str:
    shown = [f"'{brief(text)}'" for text in texts]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
