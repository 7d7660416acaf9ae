"""A table given as a folder of parts, as Spark, data warehouses and rotating logs write it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from likeminded.data.reading.headers import match_columns
from likeminded.data.reading.raw import RawTable, brief, row_numbers
from likeminded.errors import DataError


def parts_of(folder: Path) -> list[Path]:
    # Writers put markers, checksums and unfinished work under names that start with "_" or ".".
    parts = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(step.startswith(("_", ".")) for step in path.relative_to(folder).parts)
    )
    if not parts:
        raise DataError(f"{folder.name} is a folder with no Parquet parts in it. Export the table again.")
    return parts


def part_name(part: Path, root: Path) -> str:
    return part.relative_to(root.parent).as_posix()


def partitions_of(part: Path, root: Path) -> dict[str, str | None]:
    """The columns that subfolders such as `date=2024-01-31` supply."""
    steps = (step.partition("=") for step in part.relative_to(root).parts[:-1])
    return {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, sign, value in steps
        if sign
    }


def with_partitions(raw: RawTable, part: Path, root: Path) -> RawTable:
    """Rows of a text part, with the columns that only its subfolders supply."""
    stored, partitions = raw.header, partitions_of(part, root)
    names = [*stored.names, *(key for key in partitions if key not in stored.names)]
    found = match_columns(names, raw.table, raw.settings, stored.where).positions
    added = {
        column: at for column, at in found.items() if at >= len(stored.names) and column not in raw.cells
    }
    cells = raw.cells.with_columns(
        pl.repeat(partitions[names[at]], raw.cells.height, dtype=pl.String, eager=True).alias(column)
        for column, at in added.items()
    )
    return replace(
        raw, header=replace(stored, names=names, positions={**stored.positions, **added}), cells=cells
    )


def joined(parts: Sequence[RawTable], name: str) -> RawTable:
    """One table. Rows of text are cited by part and line; others are numbered through the parts."""
    cells = joined_cells(parts, name)
    whole = replace(parts[0], name=name, cells=cells, separator=joined_separator(parts))
    if all(part.unit == "row" for part in parts):
        return replace(whole, places=row_numbers(cells.height))
    starts = accumulate((part.cells.height for part in parts), initial=0)
    return replace(
        whole,
        places=pl.concat([part.places.cast(pl.UInt64) for part in parts]),
        notes=tuple(note for part in parts for note in part.notes),
        problems=tuple(problem for part in parts for problem in part.problems),
        parts=tuple((start, part.name, part.unit) for start, part in zip(starts, parts, strict=False)),
    )


def joined_cells(parts: Sequence[RawTable], name: str) -> pl.DataFrame:
    frames = [part.cells for part in parts]
    # Numbers may be widened or become text, but a number must not be taken for a timestamp in another unit.
    dated = {frame["time"].dtype.is_temporal() for frame in frames if "time" in frame and frame.height}
    try:
        if len(dated) > 1:
            return pl.concat(frames, how="vertical")
        # Writers of JSON leave out a key that has no value, so a whole part may lack it.
        keyed = all(part.unit == "line" and not part.separator for part in parts)
        return pl.concat(frames, how="diagonal_relaxed" if keyed else "vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{name}: its parts differ in their columns ({brief(str(error))}). Export them together."
        ) from error


def joined_separator(parts: Sequence[RawTable]) -> str | None:
    """Only a semicolon says anything about numbers, and it casts doubt on all of them."""
    return ";" if any(part.separator == ";" for part in parts) else parts[0].separator
