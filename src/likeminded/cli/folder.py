"""Data folders, as commands read and write them."""

import filecmp
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import likeminded as lm
from likeminded.cli.output import check_target, write_rows
from likeminded.cli.terminal import note, progress_bars
from likeminded.data.reading.files import find_tables
from likeminded.data.reading.settings import SETTINGS_FILE, read_settings
from likeminded.data.schema import TABLES
from likeminded.errors import UsageError
from likeminded.progress import track
from likeminded.storage.atomic import filling

_ROWS_PER_WRITE = 1_000_000


def check_beside(output: Path, folder: Path) -> None:
    """Refuse an output that would change what is read from a data folder."""
    check_target(output, folder / SETTINGS_FILE, *find_tables(folder, read_settings(folder)).paths.values())


def read_folder(folder: Path, *outputs: Path | None) -> lm.Dataset:
    """Read with a progress bar, and pass on the notes."""
    for output in filter(None, outputs):
        check_beside(output, folder)
    with progress_bars():
        data = lm.Dataset.read(folder)
    for text in data.notes:
        note(f"Note: {text}")
    return data


@contextmanager
def fit_folder(model: "lm.LikeMinded | lm.SharedInterests", folder: Path, output: Path) -> Iterator[None]:
    """Fit and save. The block may say what was fitted."""
    check_target(output)
    with progress_bars():
        # No name holds the data set, so that the fit can free it once it has made its own arrays.
        model.fit(read_folder(folder, output), erasures_from=output).save(output)
    for text in model.notes:
        note(f"Note: {text}")
    yield
    note(f"Wrote {output}. It holds personal data, so only its owner may read it.")


def check_folder(folder: Path, ending: str) -> list[str]:
    """Refuse a place that `write_folder` is sure to, before any work is done. Give the names in it."""
    present = [path.name for path in folder.glob("*") if not path.name.startswith(".")]
    if folder.is_file() or set(present) - {SETTINGS_FILE, *(f"{name}.{ending}" for name in TABLES)}:
        raise _taken(folder)
    return present


def write_folder(data: lm.Dataset, folder: Path, ending: str, comments: Sequence[str] = ()) -> None:
    """Write every table or none. A folder that holds anything but these very files is left alone.

    `comments` go to the settings file, where they stay with the tables and are not taken for one.
    """
    check_folder(folder, ending)
    with filling(folder) as draft:
        for name, table in track("Writing tables", data.tables.items()):
            write_rows(table.iter_slices(_ROWS_PER_WRITE), draft / f"{name}.{ending}", f".{ending}")
        if comments:
            text = "".join(f"# {line}\n" for comment in comments for line in textwrap.wrap(comment, 100))
            (draft / SETTINGS_FILE).write_text(text, encoding="utf-8")
        present = check_folder(folder, ending)
        if filecmp.cmpfiles(folder, draft, present, shallow=False)[0] != present:
            raise _taken(folder)


def _taken(folder: Path) -> UsageError:
    return UsageError(f"{folder} already holds other files: choose a new or empty folder")
