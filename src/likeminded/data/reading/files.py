"""Finding each table's file in a folder, and the reader for its format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from likeminded.data.reading.delimited import read_delimited
from likeminded.data.reading.json_lines import read_json_lines
from likeminded.data.reading.parquet import read_parquet
from likeminded.data.reading.parts import joined, part_name, parts_of, with_partitions
from likeminded.data.reading.raw import RawTable, brief, listed
from likeminded.data.reading.settings import SETTINGS_FILE, Settings
from likeminded.data.reading.workbooks import read_workbook
from likeminded.data.schema import Table, plain_name
from likeminded.errors import DataError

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
