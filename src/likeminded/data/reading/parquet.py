"""A Parquet file, whole or a run of its row groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet

from likeminded.data.reading.frames import arrow_series
from likeminded.data.reading.headers import match_columns
from likeminded.data.reading.limits import SAFE_REPEATED_BYTES, check_size
from likeminded.data.reading.parts import part_name, partitions_of
from likeminded.data.reading.raw import RawTable, brief, row_numbers
from likeminded.data.reading.settings import Settings
from likeminded.data.schema import Table
from likeminded.errors import DataError

_BYTES_PER_CELL = 8


def read_parquet(part: Path, table: Table, settings: Settings, root: Path | None = None) -> RawTable:
    """`root` is the folder that the file is a part of."""
    root = root or part
    with _opened(part, root) as file:
        empty, stored = _outline(file, part, root, table, settings)
        check = partial(check_size, empty.name, packed=part.stat().st_size, safe=SAFE_REPEATED_BYTES)
        check(_declared_size(file.metadata, stored))
        check(_text_size(part, stored))
        return _filled(empty, file.read(stored), partitions_of(part, root), 1)


def _declared_size(metadata: pyarrow.parquet.FileMetaData, columns: Sequence[str]) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(
        max(chunk.total_uncompressed_size, chunk.num_values * _BYTES_PER_CELL)
        for chunk in chunks
        if chunk.path_in_schema in columns or chunk.path_in_schema.split(".")[0] in columns
    )


def _text_size(part: Path, columns: Sequence[str]) -> int:
    """A text that is stored once may stand in every row. Arrow would copy it for each; Polars does not."""
    texts = cs.by_name(columns) & (cs.string() | cs.binary())
    sizes = texts.cast(pl.Binary).bin.size().cast(pl.UInt64).sum()
    try:
        totals = pl.scan_parquet(part, glob=False, hive_partitioning=False).select(sizes).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return 0  # Arrow reads more kinds of file, and says what is wrong with the rest.
    return sum(column.item() for column in totals)


def row_group_runs(part: Path, root: Path, rows: int) -> list[range]:
    """Consecutive row groups, in runs of about that many rows."""
    with _opened(part, root) as file:
        count, total = file.num_row_groups, file.metadata.num_rows
    step = max(count * rows // max(total, 1), 1)
    return [range(start, min(start + step, count)) for start in range(0, max(count, 1), step)]


def parquet_pieces(
    part: Path, root: Path, table: Table, settings: Settings, groups: range, rows: int
) -> Iterator[RawTable]:
    """A run of row groups, at most `rows` at a time. Rows are numbered from the start of the file."""
    with _opened(part, root) as file:
        (empty, stored), partitions = _outline(file, part, root, table, settings), partitions_of(part, root)
        first = 1 + sum(file.metadata.row_group(group).num_rows for group in range(groups.start))
        if not file.metadata.num_rows:
            yield _filled(empty, file.read(stored), partitions, first)
            return
        for batch in file.iter_batches(rows, list(groups), stored):
            yield _filled(empty, pa.table(batch), partitions, first)
            first += batch.num_rows


@contextmanager
def _opened(part: Path, root: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with pa.OSFile(str(part)) as stream:
            yield pyarrow.parquet.ParquetFile(stream)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(
            f"{part_name(part, root)} cannot be read as Parquet ({brief(str(error))}). Export it again."
        ) from error


def _outline(
    file: pyarrow.parquet.ParquetFile, part: Path, root: Path, table: Table, settings: Settings
) -> tuple[RawTable, list[str]]:
    """The table without its cells, and the file's columns that supply them."""
    name, stored = part_name(part, root), file.schema_arrow.names
    keys = [key for key in partitions_of(part, root) if key not in stored]
    header = match_columns([*stored, *keys], table, settings, name)
    wanted = [stored[place] for place in header.positions.values() if place < len(stored)]
    return RawTable(table, settings, name, header, pl.DataFrame(), row_numbers(0)), wanted


def _filled(empty: RawTable, data: pa.Table, partitions: dict[str, str | None], first: int) -> RawTable:
    for key in partitions.keys() - set(data.column_names):
        data = data.append_column(key, pa.repeat(pa.scalar(partitions[key], pa.string()), data.num_rows))
    header = empty.header
    cells = {column: arrow_series(data[header.names[place]]) for column, place in header.positions.items()}
    return replace(empty, cells=pl.DataFrame(cells), places=row_numbers(data.num_rows, first))
