"""`likeminded.toml`: other file and column names, and the answers to what a file leaves ambiguous."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from likeminded.data.reading.text import read_text
from likeminded.data.schema import LOGS, TABLES
from likeminded.errors import DataError, UsageError

SETTINGS_FILE = "likeminded.toml"
RESOLUTIONS = {"1s": 10**6, "1min": 60 * 10**6, "1h": 3600 * 10**6, "1d": 86_400 * 10**6}
"""In microseconds."""

_CHOICES = {
    "date_order": ("day-first", "month-first"),
    "decimal": (".", ","),
    "time_unit": ("seconds", "milliseconds", "microseconds", "nanoseconds", "days"),
    "resolution": tuple(RESOLUTIONS),
}
_SHARED_KEYS = (*_CHOICES, "encoding")
_TABLE_KEYS = (*_SHARED_KEYS, "file", "sheet", "columns")


@dataclass(frozen=True)
class Settings:
    """How to read one table. `columns` maps our names to the file's; "" leaves a column unread."""

    file: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    time_unit: str | None = None
    resolution: str | None = None
    in_folder: bool = True


def frame_settings(date_order: str | None) -> Settings:
    if date_order not in (None, *_CHOICES["date_order"]):
        raise UsageError(f'date_order is {date_order!r}. Use "day-first" or "month-first".')
    return Settings(date_order=date_order, in_folder=False)


def read_settings(folder: Path) -> dict[str, Settings]:
    """The settings of every table. Keys above the first section hold for all tables."""
    try:
        paths = [path for path in folder.iterdir() if path.name.casefold() == SETTINGS_FILE]
    except (OSError, ValueError) as error:
        raise DataError(
            f"{folder} is not a folder that can be read ({getattr(error, 'strerror', error)}). "
            "Give the folder that holds events.csv and the other tables."
        ) from error
    try:
        document = tomllib.loads(read_text(paths[0], None)[0].decode()) if paths else {}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DataError(f"{SETTINGS_FILE} is not valid TOML: {error}. Correct it there.") from error
    if problems := _section_problems(document, "", (*_SHARED_KEYS, *TABLES)):
        raise DataError(*(f"{SETTINGS_FILE}: {problem}" for problem in problems))
    shared = {key: document[key] for key in _SHARED_KEYS if key in document}
    return {name: Settings(**shared | document.get(name, {})) for name in TABLES}


def settings_text(tables: Mapping[str, Settings]) -> str:
    """The file that `read_settings` reads as these."""
    lines = []
    for name, settings in tables.items():
        values = {key: getattr(settings, key) for key in _table_keys(name) if key != "columns"}
        for section, keys in (name, values), (f"{name}.columns", settings.columns):
            given = [f"{key} = {_quoted(value)}" for key, value in keys.items() if value is not None]
            lines += [f"[{section}]", *given, ""] if given else []
    return "\n".join(lines)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _table_keys(name: str) -> list[str]:
    return [key for key in _TABLE_KEYS if key != "resolution" or name in LOGS]


def _section_problems(section: Mapping[str, Any], prefix: str, keys: Collection[str]) -> list[str]:
    problems = []
    for key, value in section.items():
        name = prefix + key
        if key not in keys:
            problems.append(f"{name!r} is not a setting. Use one of: {', '.join(keys)}.")
        elif key in TABLES or key == "columns":
            inner = _table_keys(key) if key in TABLES else TABLES[prefix.rstrip(".")].columns
            if isinstance(value, dict):
                problems += _section_problems(value, f"{name}.", inner)
            else:
                problems.append(f"{name} is {value!r}. Write it as a section, [{name}].")
        elif not isinstance(value, str):
            problems.append(f"{name} is {value!r}. Write it as text in quotes.")
        elif key in _CHOICES and value not in _CHOICES[key]:
            problems.append(f"{name} is {value!r}. Use one of: {', '.join(map(repr, _CHOICES[key]))}.")
    return problems
