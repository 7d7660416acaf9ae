"""Results to a file, a pipe or a terminal, a batch at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import polars as pl

from likeminded.cli.terminal import note, progress_bars, show
from likeminded.data.cells import inert_table
from likeminded.errors import UsageError
from likeminded.storage.atomic import check_writable, replacing

_MOST_ON_TERMINAL = 1000

Batches = Iterable[pl.DataFrame]


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Refuse a bad place for results before any work is done."""
    if path is None:
        return
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"cannot tell a format from the name {path}: end it with {', '.join(_WRITERS)}")
    check_target(path, *inputs)


def check_target(path: Path, *inputs: Path | None) -> None:
    """An input is a file, or one table's folder of parts."""
    check_writable(path)
    for given in filter(None, inputs):
        if any(_same(path, part) for part in (given, *given.rglob("*"))):
            raise UsageError(f"{path} is also an input, which would be lost: choose another output")
        if any(_same(folder, given) for folder in path.resolve().parents):
            raise UsageError(f"{path} lies within the input {given}, and would become a part: choose another")


def deliver(batches: Batches, path: Path | None, titles: Callable[[], pl.DataFrame] | None = None) -> None:
    """Write to `path`, or else to stdout: a table with item titles on a terminal, and CSV in a pipe."""
    if path is not None:
        with progress_bars():
            rows = write_file(batches, path)
        note(f"Wrote {rows:,} rows to {path}")
    elif sys.stdout.isatty():
        with progress_bars():
            rows_shown = _first_rows(batches)
        show((with_titles(rows_shown, titles()) if titles else rows_shown).head(_MOST_ON_TERMINAL))
        if rows_shown.height > _MOST_ON_TERMINAL:
            note(f"These are the first {_MOST_ON_TERMINAL:,} rows. For all of them, add -o FILE or a pipe.")
    else:
        # Whatever reads a pipe may write to this terminal too, and bars would draw over its lines.
        bars = progress_bars() if sys.stdout.seekable() else nullcontext()
        # Under PYTHONUNBUFFERED, `sys.stdout.buffer` drops in silence what a full disk does not take.
        with bars, open(sys.stdout.fileno(), "wb", closefd=False) as file:
            _write_csv(batches, file)


def write_file(batches: Batches, path: Path) -> int:
    """Write in the format that the name's ending says, whole or not at all, and count the rows."""
    heights: list[int] = []

    def counted() -> Iterator[pl.DataFrame]:
        for batch in batches:
            heights.append(batch.height)
            yield batch

    with replacing(path) as draft:
        write_rows(counted(), draft, path.suffix)
    return sum(heights)


def write_rows(batches: Batches, draft: Path, ending: str) -> None:
    with draft.open("wb") as file:
        _WRITERS[ending.lower()](batches, file)


def with_titles(rows: pl.DataFrame, titles: pl.DataFrame) -> pl.DataFrame:
    if "item_id" not in rows.columns or titles["title"].is_null().all():
        return rows
    found = rows.join(titles, on="item_id", how="left", maintain_order="left")["title"]
    return rows.clone().insert_column(rows.get_column_index("item_id") + 1, found)


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _first_rows(batches: Batches) -> pl.DataFrame:
    taken = []
    for batch in batches:
        taken.append(batch)
        if sum(map(len, taken)) > _MOST_ON_TERMINAL:
            break
    return pl.concat(taken)


def _write_csv(batches: Batches, file: BinaryIO) -> None:
    for number, batch in enumerate(batches):
        text = inert_table(batch).write_csv(
            include_header=number == 0, datetime_format="%FT%T%.fZ", float_scientific=False
        )
        file.write(text.encode())


def _write_json_lines(batches: Batches, file: BinaryIO) -> None:
    for batch in batches:
        file.write(batch.write_ndjson().encode())


def _write_parquet(batches: Batches, file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (batch.to_arrow() for batch in batches)
    first = next(tables)
    with ParquetWriter(file, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


_WRITERS: dict[str, Callable[[Batches, BinaryIO], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}
