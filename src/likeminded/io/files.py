"""Finding each table's file or folder of parts, and reading it whole or in pieces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet

from likeminded.core.errors import DataError, brief, listed
from likeminded.io.delimited import delimited_pieces, read_delimited
from likeminded.io.frames import arrow_series, read_frame
from likeminded.io.json_lines import json_pieces, read_json_lines
from likeminded.io.raw import ColumnStatistics, RawTable, match_columns, row_numbers
from likeminded.io.schema import (
    SETTINGS_FILE,
    TABLES,
    Settings,
    Table,
    frame_settings,
    plain_name,
    read_settings,
)
from likeminded.io.text import SAFE_REPEATED_BYTES, check_size, is_longer
from likeminded.io.workbooks import read_workbook

# SECTION: A table given as a folder of parts, as Spark, data warehouses and rotating logs write it.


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


# SECTION: A Parquet file, whole or a run of its row groups.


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


# SECTION: Finding each table's file in a folder, and the reader for its format.


Reader = Callable[..., RawTable]

_TEXT: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    ".jsonl": read_json_lines,
}
_READERS: dict[str, Reader] = {
    **_TEXT,
    **{f"{ending}.gz": reader for ending, reader in _TEXT.items()},
    ".xlsx": read_workbook,
    ".parquet": read_parquet,
}
_UNREAD_FORMATS = (
    ".xls",
    ".xlsb",
    ".xlsm",
    ".ods",
    ".numbers",
    ".json",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
    ".7z",
)
_FORMATS = ".csv, .tsv, .txt or .jsonl (each also .gz), .xlsx or .parquet"


@dataclass(frozen=True)
class Found:
    paths: Mapping[str, Path]
    notes: tuple[str, ...]
    problems: tuple[str, ...]


def find_tables(folder: Path, settings: Mapping[str, Settings], *, needs_events: bool = True) -> Found:
    """The tables that `settings` lists. A batch of new rows, unlike a data set, can do without events."""
    # Hidden files and the lock files of an open spreadsheet are nobody's data.
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    chosen = {name: folder / table.file for name, table in settings.items() if table.file}
    free = [path for path in entries if path not in chosen.values() and path.name.casefold() != SETTINGS_FILE]
    paths, problems = {}, []
    for name in settings:
        matches = [chosen[name]] if name in chosen else _named(free, name)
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
    unread = [path.name for path in free if path not in paths.values()]
    note = f"Not read, having no table's name and format: {listed(unread)}."
    return Found(paths, (note,) if unread else (), tuple(problems))


def read_file(path: Path, table: Table, settings: Settings) -> RawTable:
    parts = [read_part(part, path, table, settings) for part in part_files(path)]
    return joined(parts, path.name) if path.is_dir() else parts[0]


def part_files(path: Path) -> list[Path]:
    """The file itself, or a folder's parts. Writers of text leave a part with no rows empty."""
    check_present(path)
    if not path.is_dir():
        return [path]
    parts = parts_of(path)
    return [part for part in parts if part.stat().st_size or reader_of(part, path) is read_parquet] or parts


def check_present(path: Path) -> None:
    try:
        path.stat()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise DataError(f"{path} cannot be opened ({reason}). Check its name.") from error


def read_part(part: Path, root: Path, table: Table, settings: Settings) -> RawTable:
    """One of the `part_files` of `root`."""
    reader = reader_of(part, root)
    if part == root:
        return reader(part, table, settings)
    if reader is read_parquet:
        return read_parquet(part, table, settings, root)
    return with_partitions(reader(part, table, settings, part_name(part, root)), part, root)


def reader_of(part: Path, root: Path) -> Reader:
    ending = _ending(part)
    if part != root:
        # Spark ends its parts of JSON Lines with .json, and some warehouses give Parquet no ending.
        if part.name.casefold().endswith((".json", ".json.gz")):
            return read_json_lines
        return _TEXT.get(ending.removesuffix(".gz"), read_parquet)
    # A file chosen by name, such as u.data or a pipe, need not have a known ending.
    if not ending and part.suffix.casefold() in _UNREAD_FORMATS:
        raise DataError(f"{brief(part.name)} is in a format that is not read. Save it as {_FORMATS}.")
    return _READERS.get(ending, read_delimited)


def has_table_ending(name: str) -> bool:
    return name.casefold().endswith(tuple(_READERS))


def _ending(path: Path) -> str:
    return next((ending for ending in _READERS if path.name.casefold().endswith(ending)), "")


def _named(paths: list[Path], table: str) -> list[Path]:
    """A table in a format that is not read is found too, and so refused, unless it has a readable copy."""
    named = [path for path in paths if plain_name(_stem(path.name)) == plain_name(table)]
    readable = [path for path in named if _ending(path) or path.is_dir()]
    return readable or [path for path in named if path.suffix.casefold() in _UNREAD_FORMATS][:1]


def _stem(name: str) -> str:
    """Without any of its endings: where Windows hides them, people save events.csv.csv."""
    ending = next((one for one in (*_READERS, *_UNREAD_FORMATS) if name.casefold().endswith(one)), None)
    return name if ending is None else _stem(name[: -len(ending)])


# SECTION: The tables of a folder or of some frames, each yet to be read.


class Readers(NamedTuple):
    by_table: Mapping[str, Callable[[], RawTable]]
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    @classmethod
    def of_frames(cls, frames: Mapping[str, object], date_order: str | None) -> Self:
        settings = frame_settings(date_order)
        return cls(
            {name: partial(read_frame, frame, TABLES[name], settings) for name, frame in frames.items()}
        )

    @classmethod
    def of_folder(cls, folder: Path, *, needs_events: bool) -> Self:
        settings = read_settings(folder)
        found = find_tables(folder, settings, needs_events=needs_events)
        by_table = {
            name: partial(read_file, path, TABLES[name], settings[name]) for name, path in found.paths.items()
        }
        return cls(by_table, found.notes, found.problems)


# SECTION: A table too big for memory, as pieces that the usual readers parse and the usual cleaning takes.


BYTES_PER_ROW = 64
"""What a row of a log is taken to weigh, where sizes are counted in rows."""

_TEXT_PIECES = {read_delimited: delimited_pieces, read_json_lines: json_pieces}


@dataclass(frozen=True)
class Stretch:
    """What one reader goes through from start to end: a file, or some row groups of one."""

    part: Path
    root: Path
    groups: range | None = None

    def pieces(self, table: Table, settings: Settings, size: int) -> Iterator[RawTable]:
        """Pieces of about `size` bytes."""
        check_present(self.part)
        if self.groups is not None:
            yield from parquet_pieces(
                self.part, self.root, table, settings, self.groups, size // BYTES_PER_ROW
            )
        elif (split := _TEXT_PIECES.get(reader_of(self.part, self.root))) and is_longer(self.part, size):
            for piece in split(self.part, part_name(self.part, self.root), table, settings, size):
                yield with_partitions(piece, self.part, self.root)
        else:
            yield read_part(self.part, self.root, table, settings)


def stretches(path: Path, size: int) -> list[Stretch]:
    """A table's file or folder, divided as far as can be done without reading its rows."""
    found = []
    for part in part_files(path):
        if reader_of(part, path) is read_parquet:
            found += [Stretch(part, path, run) for run in row_group_runs(part, path, size // BYTES_PER_ROW)]
        else:
            found.append(Stretch(part, path))
    return found


def sample_of(piece: RawTable) -> RawTable:
    """All that `Mould.of` needs of a piece: its types, and whether it has rows."""
    rows = min(piece.cells.height, 1)
    return replace(piece, cells=piece.cells.clear(rows), places=piece.places.head(0), notes=(), problems=())


@dataclass(frozen=True)
class Mould:
    """What the pieces of a table must share, so that each is cleaned as it would be within the whole."""

    types: pl.DataFrame
    separator: str | None
    tallies: Mapping[str, ColumnStatistics]

    @classmethod
    def of(cls, samples: Sequence[RawTable], name: str) -> "Mould":
        return cls(joined_cells(samples, name).clear(), joined_separator(samples), {})

    def cast(self, piece: RawTable) -> RawTable:
        cells = pl.concat([self.types, piece.cells], how="diagonal_relaxed")
        return replace(piece, cells=cells, separator=self.separator, whole=self.tallies)
