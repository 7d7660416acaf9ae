"""A Parquet file, or a folder of parts as Spark and data warehouses write it."""

from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from likeminded.data.reading.frames import arrow_series
from likeminded.data.reading.headers import match_columns
from likeminded.data.reading.limits import check_size
from likeminded.data.reading.raw import Header, RawTable, brief, row_numbers
from likeminded.data.reading.settings import Settings
from likeminded.data.schema import Table
from likeminded.errors import DataError

_BYTES_PER_CELL = 8


def read_parquet(path: Path, table: Table, settings: Settings) -> RawTable:
    """Rows are numbered through the parts, in the order of their names."""
    parts = [_read_part(part, path, table, settings) for part in (_parts(path) if path.is_dir() else [path])]
    header = parts[0][0]
    frames = [cells for _, cells in parts]
    # Numbers may be widened or become text, but a number must not be taken for a timestamp in another unit.
    dated = {frame["time"].dtype.is_temporal() for frame in frames if "time" in frame and frame.height}
    try:
        cells = pl.concat(frames, how="vertical_relaxed" if len(dated) < 2 else "vertical")
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{path.name}: its parts differ in their columns ({brief(str(error))}). Export them together."
        ) from error
    return RawTable(table, settings, path.name, header, cells, row_numbers(cells.height))


def _parts(folder: Path) -> list[Path]:
    # Writers put markers, checksums and unfinished work under names that start with "_" or ".".
    parts = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(step.startswith(("_", ".")) for step in path.relative_to(folder).parts)
    )
    if not parts:
        raise DataError(f"{folder.name} is a folder with no Parquet parts in it. Export the table again.")
    return parts


def _read_part(part: Path, root: Path, table: Table, settings: Settings) -> tuple[Header, pl.DataFrame]:
    name = part.relative_to(root.parent).as_posix()
    try:
        with pa.OSFile(str(part)) as stream:
            file = pyarrow.parquet.ParquetFile(stream)
            stored = file.schema_arrow.names
            steps = (step.partition("=") for step in part.relative_to(root).parts[:-1])
            partitions = {key: unquote(value) for key, sign, value in steps if sign and key not in stored}
            header = match_columns([*stored, *partitions], table, settings, name)
            wanted = {column: header.names[place] for column, place in header.positions.items()}
            check_size(name, size := file.metadata.num_rows * len(wanted) * _BYTES_PER_CELL, size)
            data = file.read([heading for heading in wanted.values() if heading in stored])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(
            f"{name} cannot be read as Parquet ({brief(str(error))}). Export it again."
        ) from error
    for key, value in partitions.items():
        value_or_null = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
        data = data.append_column(key, pa.repeat(value_or_null, data.num_rows))
    return header, pl.DataFrame({column: arrow_series(data[heading]) for column, heading in wanted.items()})
