"""What every format hands to cleaning, and how a fault in it is put into words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from likeminded.data.reading.settings import Settings
from likeminded.data.schema import Table

SHOWN_FAULTS = 5


@dataclass(frozen=True)
class Source:
    """Where a table came from. `name` is its file's name, or "frame"; `rows` is the count before merging."""

    name: str
    rows: int
    encoding: str | None = None
    time_format: str | None = None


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

    def describe(self, column: str, fault: Fault) -> list[str]:
        """A message for each of the fault's first rows, and a count of the rest."""
        rows = fault.rows.arg_true()
        heading = f"column {brief(self.header.names[self.header.positions[column]].strip())}"
        messages = [
            f"{self.name}, {self.unit} {self.places[row]}, {heading}: "
            f"{show(self.cells[column].slice(row, 1))} {fault.complaint}"
            for row in rows.head(SHOWN_FAULTS)
        ]
        if len(rows) > SHOWN_FAULTS:
            rest = counted(len(rows) - SHOWN_FAULTS, f"more {self.unit}")
            messages.append(f"{self.name}, {heading}: the same fault in {rest}.")
        return messages


def row_numbers(count: int, first: int = 1) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.UInt32, eager=True)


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
