"""The tables of a folder or of some frames, each yet to be read."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from likeminded.data.reading.files import find_tables, read_file
from likeminded.data.reading.frames import read_frame
from likeminded.data.reading.raw import RawTable
from likeminded.data.reading.settings import frame_settings, read_settings
from likeminded.data.schema import TABLES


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
