"""Finding each table's file in a folder, and reading it whole or in pieces.

A table is one file, or a folder of parts, as Spark, data warehouses and rotating logs write it. Throughout,
`root` is the table's path and `part` is one of its files: for a single file they are the same.

A table too big for memory is divided into `Partition`s. The usual readers parse their pieces, and after
`Schema.cast` the usual cleaning takes them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple, Self
from urllib.parse import unquote

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from likeminded.core.errors import DataError, brief, listed
from likeminded.io.delimited import csv_pieces, read_delimited
from likeminded.io.frames import arrow_series, read_frame
from likeminded.io.json_lines import json_pieces, read_json_lines
from likeminded.io.raw import POLARS_ERRORS, ColumnStatistics, Header, RawTable, match_columns, row_numbers
from likeminded.io.schema import (
    REMOVED_FOLDER,
    SETTINGS_FILE,
    TABLES,
    Settings,
    Table,
    plain_name,
    read_settings,
)
from likeminded.io.text import SAFE_REPEATED_BYTES, check_size, is_longer
from likeminded.io.workbooks import read_workbook

_BYTES_PER_CELL = 8
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())

_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
_ENDINGS = (*_TEXT_ENDINGS, *(f"{ending}.gz" for ending in _TEXT_ENDINGS), ".xlsx", ".parquet")
_REFUSED = (".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".7z")
_FORMATS = ".csv, .tsv, .txt, .json or .jsonl (each also .gz), .xlsx or .parquet"

_Format = Literal["delimited", "json", "workbook", "parquet"]

BYTES_PER_ROW = 64
"""What a row of a log is taken to weigh, where sizes are counted in rows."""


class TablePaths(NamedTuple):
    """Each table's file or folder, a note on the files that are no table, and any problems."""

    paths: Mapping[str, Path]
    notes: tuple[str, ...]
    problems: tuple[str, ...]


class Readers(NamedTuple):
    """The tables of a folder or of some frames, each as a function that reads it when called."""

    by_table: Mapping[str, Callable[[], RawTable]]
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    @classmethod
    def from_frames(cls, frames: Mapping[str, object], settings: Settings) -> Self:
        return cls({name: partial(read_frame, one, TABLES[name], settings) for name, one in frames.items()})

    @classmethod
    def from_folder(cls, folder: Path, *, needs_events: bool) -> Self:
        settings = read_settings(folder)
        paths, notes, problems = find_tables(folder, settings, needs_events=needs_events)
        reads = {name: partial(read_file, path, TABLES[name], settings[name]) for name, path in paths.items()}
        return cls(reads, notes, problems)


@dataclass(frozen=True)
class Partition:
    """The unit of work of one reader: a file, or some row groups of a Parquet file."""

    part: Path
    root: Path
    groups: range | None = None

    def pieces(self, table: Table, settings: Settings, size: int) -> Iterator[RawTable]:
        """Read it in pieces of about `size` bytes."""
        part, root = self.part, self.root
        check_present(part)
        if self.groups is not None:
            yield from _parquet_pieces(part, root, table, settings, self.groups, size // BYTES_PER_ROW)
        elif (kind := _format(part, root)) in ("delimited", "json") and is_longer(part, size):
            split = json_pieces if kind == "json" else csv_pieces
            for piece in split(part, _part_name(part, root), table, settings, size):
                yield _with_folder_columns(piece, part, root)
        else:
            yield _read_part(part, root, table, settings)


@dataclass(frozen=True)
class Schema:
    """The types, separator and column statistics that all the pieces of a table share.

    With them, each piece is cleaned as it would be within the whole.
    """

    types: pl.DataFrame
    separator: str | None
    stats: Mapping[str, ColumnStatistics]

    @classmethod
    def from_samples(cls, samples: Sequence[RawTable], name: str) -> Self:
        return cls(_concatenated_cells(samples, name).clear(), _common_separator(samples), {})

    def cast(self, piece: RawTable) -> RawTable:
        """The piece with the whole table's types, separator and statistics."""
        cells = pl.concat([self.types, piece.cells], how="diagonal_relaxed")
        return replace(piece, cells=cells, separator=self.separator, stats=self.stats)


def find_tables(folder: Path, settings: Mapping[str, Settings], *, needs_events: bool = True) -> TablePaths:
    """Find the tables that `settings` lists.

    Only a batch of new rows can do without events, and only a batch can have rows to remove.
    """
    # Hidden files and the lock files of an open spreadsheet are nobody's data.
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    chosen = {name: folder / table.file for name, table in settings.items() if table.file}
    free = [path for path in entries if path not in chosen.values() and path.name.casefold() != SETTINGS_FILE]
    paths, problems = {}, []
    for name in settings:
        matches = [chosen[name]] if name in chosen else _named_for(free, name)
        if len(matches) == 1:
            paths[name] = matches[0]
        elif matches:
            problems.append(
                f"{listed(path.name for path in matches)} could each be the {name} table. "
                f'Remove all but one, or set file = "its name" under [{name}] in {SETTINGS_FILE}.'
            )
        elif name == "events" and needs_events:
            problems.append(
                f"{folder} has no events table, only {listed(path.name for path in entries) or 'nothing'}. "
                f'Add one named events, as {_FORMATS}, or set file = "its name" under [events] in '
                f"{SETTINGS_FILE}."
            )
    removed = removed_folder(folder)
    within = list(removed.iterdir()) if needs_events and removed and removed in free else []
    if any(_named_for(within, name) for name in TABLES):
        problems.append(
            f"{removed} lists rows to remove, which only `update` can do. A whole export should lack those "
            "rows: leave them out of its tables, and move that folder away."
        )
    unread = [path.name for path in free if path not in paths.values() and (needs_events or path != removed)]
    note = f"Not read, having no table's name and format: {listed(unread)}."
    return TablePaths(paths, (note,) if unread else (), tuple(problems))


def removed_folder(folder: Path) -> Path | None:
    """The folder within a batch that lists rows to remove, if there is one."""
    named = (path for path in sorted(folder.iterdir()) if path.name.casefold() == REMOVED_FOLDER)
    return next((path for path in named if path.is_dir()), None)


def read_file(path: Path, table: Table, settings: Settings) -> RawTable:
    """Read a table whole, from its file or its folder of parts."""
    parts = [_read_part(part, path, table, settings) for part in _part_files(path)]
    return _concatenated(parts, path.name) if path.is_dir() else parts[0]


def find_partitions(path: Path, size: int) -> list[Partition]:
    """Divide a table's file or folder as far as can be done without reading its rows."""
    partitions = []
    for part in _part_files(path):
        is_parquet = _format(part, path) == "parquet"
        runs = _row_group_runs(part, path, size // BYTES_PER_ROW) if is_parquet else [None]
        partitions += [Partition(part, path, run) for run in runs]
    return partitions


def sample_of(piece: RawTable) -> RawTable:
    """All that `Schema.from_samples` needs of a piece: its types, and whether it has rows."""
    rows = min(piece.cells.height, 1)
    return replace(piece, cells=piece.cells.clear(rows), places=piece.places.head(0), notes=(), problems=())


def check_present(path: Path) -> None:
    """Refuse a path that cannot be opened, with the system's reason."""
    try:
        path.stat()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise DataError(f"{path} cannot be opened ({reason}). Check its name.") from error


def has_table_ending(name: str) -> bool:
    """Whether a file's name ends as that of a format that is read."""
    return name.casefold().endswith(_ENDINGS)


def _named_for(paths: list[Path], table: str) -> list[Path]:
    """The paths whose name is the table's.

    A table in a format that is not read is found too, and so refused, unless it has a readable copy.
    """
    named = [path for path in paths if plain_name(_stem(path.name)) == plain_name(table)]
    readable = [path for path in named if has_table_ending(path.name) or path.is_dir()]
    # Beside another file, one that ends in .json may well describe the table.
    readable = [path for path in readable if path.suffix.casefold() != ".json"] or readable
    return readable or [path for path in named if path.suffix.casefold() in _REFUSED][:1]


def _stem(name: str) -> str:
    """A file's name without any of its endings: where Windows hides them, people save events.csv.csv."""
    ending = next((one for one in (*_ENDINGS, *_REFUSED) if name.casefold().endswith(one)), None)
    return name if ending is None else _stem(name[: -len(ending)])


def _part_files(path: Path) -> list[Path]:
    """The file itself, or a folder's parts. Writers of text leave a part with no rows empty."""
    check_present(path)
    if not path.is_dir():
        return [path]
    parts = sorted(part for part in path.rglob("*") if part.is_file() and not _is_hidden(part, path))
    if not parts:
        raise DataError(f"{path.name} is a folder with no Parquet parts in it. Export the table again.")
    return [part for part in parts if part.stat().st_size or _format(part, path) == "parquet"] or parts


def _is_hidden(part: Path, root: Path) -> bool:
    """Whether it is a writer's marker, checksum or unfinished work, whose names start with "_" or "."."""
    return any(step.startswith(("_", ".")) for step in part.relative_to(root).parts)


def _format(part: Path, root: Path) -> _Format:
    """The format of a file, or of a part in the folder `root`, by its name."""
    name, is_part = part.name.casefold(), part != root
    if name.removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json")):
        return "json"
    # Some warehouses give Parquet no ending.
    if name.endswith(".parquet") or (is_part and not name.removesuffix(".gz").endswith(_TEXT_ENDINGS)):
        return "parquet"
    if part.suffix.casefold() in _REFUSED:
        raise DataError(f"{brief(part.name)} is in a format that is not read. Save it as {_FORMATS}.")
    # A file chosen by name, such as u.data or a pipe, need not have a known ending.
    return "workbook" if name.endswith(".xlsx") else "delimited"


def _read_part(part: Path, root: Path, table: Table, settings: Settings) -> RawTable:
    """Read one of the `_part_files` of `root` whole."""
    kind = _format(part, root)
    if kind == "parquet":
        return _read_parquet(part, root, table, settings)
    if kind == "workbook":
        return read_workbook(part, table, settings)
    read = read_json_lines if kind == "json" else read_delimited
    raw = read(part, table, settings, _part_name(part, root))
    return raw if part == root else _with_folder_columns(raw, part, root)


def _part_name(part: Path, root: Path) -> str:
    """What messages call a part: its path from the table's name on."""
    return part.relative_to(root.parent).as_posix()


def _folder_columns(part: Path, root: Path) -> dict[str, str | None]:
    """The columns that subfolders such as `date=2024-01-31` supply, each with its one value."""
    pairs = (step.split("=", 1) for step in part.relative_to(root).parts[:-1] if "=" in step)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def _with_folder_columns(raw: RawTable, part: Path, root: Path) -> RawTable:
    """The rows of a text part, with the columns that only its subfolders supply."""
    stored, constants = raw.header, _folder_columns(part, root)
    names = [*stored.names, *(key for key in constants if key not in stored.names)]
    found = match_columns(names, raw.table, raw.settings, stored.where).positions
    added = {name: at for name, at in found.items() if at >= len(stored.names) and name not in raw.cells}
    cells = raw.cells.with_columns(
        pl.repeat(constants[names[at]], raw.cells.height, dtype=pl.String, eager=True).alias(column)
        for column, at in added.items()
    )
    header = Header(stored.where, names, {**stored.positions, **added})
    return replace(raw, header=header, cells=cells)


def _concatenated(parts: Sequence[RawTable], name: str) -> RawTable:
    """The parts as one table. Rows of text are cited by part and line; others are numbered throughout."""
    cells = _concatenated_cells(parts, name)
    whole = replace(parts[0], name=name, cells=cells, separator=_common_separator(parts))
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


def _concatenated_cells(parts: Sequence[RawTable], name: str) -> pl.DataFrame:
    """The cells of all the parts, in types that hold them all."""
    frames = [part.cells for part in parts]
    # Numbers may be widened or become text, but a number must not be taken for a timestamp in another unit.
    dated = {frame["time"].dtype.is_temporal() for frame in frames if "time" in frame and frame.height}
    try:
        if len(dated) > 1:
            return pl.concat(frames, how="vertical")
        # Writers of JSON leave out a key that has no value, so a whole part may lack it.
        keyed = all(part.unit == "line" and not part.separator for part in parts)
        keyed |= parts[0].table.name == "items"
        return pl.concat(frames, how="diagonal_relaxed" if keyed else "vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{name}: its parts differ in their columns ({brief(str(error))}). Export them together."
        ) from error


def _common_separator(parts: Sequence[RawTable]) -> str | None:
    """The separator that stands for all the parts.

    Only a semicolon says anything about numbers, and it casts doubt on all of them.
    """
    return ";" if any(part.separator == ";" for part in parts) else parts[0].separator


def _read_parquet(part: Path, root: Path, table: Table, settings: Settings) -> RawTable:
    """Read a Parquet file whole, if it unpacks within the limits."""
    with _open_parquet(part, root) as file:
        empty, stored = _parquet_header(file, part, root, table, settings)
        check = partial(check_size, empty.name, packed=part.stat().st_size, safe=SAFE_REPEATED_BYTES)
        check(_declared_size(file.metadata, stored))
        texts = _text_columns(part, stored)
        check(sum(int(cells.cast(pl.Binary).bin.size().cast(pl.UInt64).sum()) for cells in texts))
        # Arrow reads the rest, and any text whose type the two may see differently.
        plain = {field.name for field in file.schema_arrow if field.type in _TEXT_TYPES}
        read = {one.name: one for one in texts if one.name in plain and len(one) == file.metadata.num_rows}
        data = file.read([name for name in stored if name not in read])
        return _with_cells(empty, data, _folder_columns(part, root), 1, read)


def _declared_size(metadata: pq.FileMetaData, columns: Sequence[str]) -> int:
    """The bytes that these columns take when read, by the file's own account."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(
        max(chunk.total_uncompressed_size, chunk.num_values * _BYTES_PER_CELL)
        for chunk in chunks
        if chunk.path_in_schema in columns or chunk.path_in_schema.split(".")[0] in columns
    )


def _text_columns(part: Path, columns: Sequence[str]) -> list[pl.Series]:
    """Those of these columns that hold text or bytes.

    A text that is stored once may stand in every row. Arrow would copy it for each; Polars does not.
    """
    texts = cs.by_name(columns) & (cs.string() | cs.binary())
    try:
        return (
            pl.scan_parquet(part, glob=False, hive_partitioning=False).select(texts).collect().get_columns()
        )
    except POLARS_ERRORS:
        return []  # Arrow reads more kinds of file, and says what is wrong with the rest.


def _row_group_runs(part: Path, root: Path, rows: int) -> list[range]:
    """Consecutive row groups, in runs of about that many rows."""
    with _open_parquet(part, root) as file:
        count, total = file.num_row_groups, file.metadata.num_rows
    step = max(count * rows // max(total, 1), 1)
    return [range(start, min(start + step, count)) for start in range(0, max(count, 1), step)]


def _parquet_pieces(
    part: Path, root: Path, table: Table, settings: Settings, groups: range, rows: int
) -> Iterator[RawTable]:
    """Read a run of row groups, at most `rows` at a time. Rows are numbered from the start of the file."""
    with _open_parquet(part, root) as file:
        empty, stored = _parquet_header(file, part, root, table, settings)
        constants = _folder_columns(part, root)
        first = 1 + sum(file.metadata.row_group(group).num_rows for group in range(groups.start))
        if not file.metadata.num_rows:
            yield _with_cells(empty, file.read(stored), constants, first)
            return
        for batch in file.iter_batches(rows, list(groups), stored):
            yield _with_cells(empty, pa.table(batch), constants, first)
            first += batch.num_rows


@contextmanager
def _open_parquet(part: Path, root: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pa.OSFile(str(part)) as stream:
            yield pq.ParquetFile(stream)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(
            f"{_part_name(part, root)} cannot be read as Parquet ({brief(str(error))}). Export it again."
        ) from error


def _parquet_header(
    file: pq.ParquetFile, part: Path, root: Path, table: Table, settings: Settings
) -> tuple[RawTable, list[str]]:
    """The table without its cells, and the file's columns that supply them."""
    name, stored = _part_name(part, root), file.schema_arrow.names
    keys = [key for key in _folder_columns(part, root) if key not in stored]
    header = match_columns([*stored, *keys], table, settings, name)
    wanted = [stored[place] for place in header.positions.values() if place < len(stored)]
    return RawTable(table, settings, name, header, pl.DataFrame(), row_numbers(0)), [*dict.fromkeys(wanted)]


def _with_cells(
    empty: RawTable,
    data: pa.Table,
    constants: dict[str, str | None],
    first: int,
    read: Mapping[str, pl.Series] | None = None,
) -> RawTable:
    """The table with its cells, from a Parquet file's columns and the `constants` of its subfolders.

    The columns that were `read` already are not in `data`.
    """
    header, read = empty.header, read or {}
    count = len(next(iter(read.values()), data))

    def cells(name: str) -> pl.Series:
        if name in read:
            return read[name]
        is_stored = name in data.column_names or name not in constants
        return arrow_series(
            data[name] if is_stored else pa.repeat(pa.scalar(constants[name], pa.string()), count)
        )

    columns = {column: cells(header.names[place]) for column, place in header.positions.items()}
    return replace(empty, cells=pl.DataFrame(columns), places=row_numbers(count, first))
