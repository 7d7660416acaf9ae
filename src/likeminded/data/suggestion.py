"""A `likeminded.toml` for tables whose columns could not be matched, which is ready to edit."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from likeminded.core.errors import DataError
from likeminded.io.cleaning import clean_table
from likeminded.io.files import Readers, locate
from likeminded.io.raw import ColumnsError, Header
from likeminded.io.schema import (
    LOGS,
    SETTINGS_FILE,
    TABLES,
    Settings,
    Table,
    plain_name,
    read_settings,
    settings_text,
)
from likeminded.io.sources.databases import without_password

_MOST_GUESSES = 4  # One each for the separator, the header, the ids and the time.
_MOST_NAMES = 40
_ROW_NUMBERS = ("", "id", "index", "unnamed0")


def suggested_settings(data: Path, unmatched: Mapping[str, ColumnsError]) -> str:
    """The text of the present settings, with guesses under which these tables' columns match.

    One guess may uncover the need for another, so each table is read again with it.
    """
    folder, used = locate(data)
    settings, comments = read_settings(folder) | used, list[str]()
    for name, error in unmatched.items():
        given = settings[name]
        for _ in range(_MOST_GUESSES):
            settings[name] = _guess(error, TABLES[name], settings[name])
            if (another := _next_error(folder, name, settings[name])) is None:
                break
            error = another
        comments += _comments(TABLES[name], error.header, given, settings[name])
    lines = [f"Save this as {folder / SETTINGS_FILE}, and check its guesses.", *comments]
    return "".join(f"# {_printable(line)}\n" for line in lines) + "\n" + _text(settings)


def _guess(error: ColumnsError, table: Table, settings: Settings) -> Settings:
    header = error.header
    if "separator" in error.offers:
        return replace(settings, separator=error.offers["separator"])
    if "time" in error.offers:
        return replace(settings, columns={**settings.columns, "time": error.offers["time"]})
    if not header.positions and not settings.header and _is_data(header.names):
        others = (f"column_{place + 1}" for place in range(len(table.required), len(header.names)))
        return replace(settings, header=[*table.required, *others])
    columns = {
        ours: theirs for ours, theirs in settings.columns.items() if ours in header.positions or not theirs
    }
    free = [
        name for at, name in enumerate(header.names) if at not in header.positions.values() and name.strip()
    ]
    for column in (one for one in table.columns if one not in header.positions and one not in columns):
        usual = [name for rank in table.spellings(column) for name in free if plain_name(name) in rank]
        others = (name for name in free if not _is_spelling(name, TABLES["events"], "time"))
        others_first = sorted(
            others,
            key=lambda name: plain_name(name) in _ROW_NUMBERS or _is_spelling(name, table, *table.columns),
        )
        for name in (usual or others_first * (column in table.required))[:1]:
            columns[column] = name
            free.remove(name)
    return replace(settings, columns=columns)


def _is_spelling(name: str, table: Table, *columns: str) -> bool:
    return any(plain_name(name) in rank for column in columns for rank in table.spellings(column))


def _is_data(names: Sequence[str]) -> bool:
    """Whether a first row looks like values: a number or a date, or ids such as u1 and i1."""
    is_numbered = all(re.search(r"\d", name) for name in names[:2])
    return is_numbered or any(re.match(r"\s*-?\d", name) for name in names)


def _next_error(folder: Path, name: str, settings: Settings) -> ColumnsError | None:
    try:
        raw = Readers.from_folder(folder, needs_events=False, settings={name: settings}).by_table[name]()
        if name in LOGS:  # Only cleaning finds times that are not read.
            clean_table(raw)
    except DataError as error:
        return error if isinstance(error, ColumnsError) else None
    return None


def _comments(table: Table, header: Header, given: Settings, guessed: Settings) -> Iterator[str]:
    guesses = [key for key in ("separator", "header") if getattr(given, key) != getattr(guessed, key)]
    guesses += [ours for ours, theirs in guessed.columns.items() if given.columns.get(ours) != theirs]
    yield f"{table.name}: guessed {', '.join(guesses) or 'nothing'}."
    if not guessed.header:
        yield f"  Its columns: {_as_list(header.names)}"
    place = "in header" if guessed.header else f"under [{table.name}.columns]"
    yield f"  You can name these {place}: {', '.join(table.columns)}"


def _as_list(names: Collection[str]) -> str:
    return json.dumps(list(names)[:_MOST_NAMES], ensure_ascii=False)[1:-1] + ", ..." * (
        len(names) > _MOST_NAMES
    )


def _text(tables: Mapping[str, Settings]) -> str:
    """The settings as TOML, with no password, and with those that all tables share at the top."""
    tables = {
        name: replace(one, database=one.database and without_password(one.database))
        for name, one in tables.items()
    }
    first = tables["events"]
    given = {one.name: getattr(first, one.name) for one in fields(first) if one.name != "in_folder"}
    shared = {
        key: value
        for key, value in given.items()
        if value and all(getattr(one, key) == value for one in tables.values())
    }
    top = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in shared.items())
    unset: dict[str, Any] = dict.fromkeys(shared)
    rest = settings_text({name: replace(one, **unset) for name, one in tables.items()})
    return "\n".join(map(_printable, (top + "\n" * bool(top) + rest).split("\n")))


def _printable(line: str) -> str:
    """With TOML's escapes for whatever a terminal would act on."""
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in line)
