"""Data folders, as commands read and write them."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import likeminded as lm
from likeminded.cli.output import check_target, write_rows
from likeminded.cli.terminal import note, progress_bars
from likeminded.data.reading.files import find_tables
from likeminded.data.reading.settings import SETTINGS_FILE, read_settings
from likeminded.errors import UsageError
from likeminded.progress import track
from likeminded.storage.atomic import filling

_ROWS_PER_WRITE = 1_000_000


def read_folder(folder: Path, *outputs: Path | None) -> lm.Dataset:
    """Read with a progress bar, pass on the notes, and refuse an output that would change what is read."""
    for output in filter(None, outputs):
        tables = find_tables(folder, read_settings(folder)).paths.values()
        check_target(output, folder / SETTINGS_FILE, *tables)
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
        model.fit(read_folder(folder, output)).save(output)
    yield
    note(f"Wrote {output}. It holds personal data, so only its owner may read it.")


def write_folder(data: lm.Dataset, folder: Path, ending: str) -> None:
    """Write every table or none. A folder that holds anything but these very files is left alone."""
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with filling(folder) as draft:
        for name, table in track("Writing tables", data.tables.items()):
            write_rows(table.iter_slices(_ROWS_PER_WRITE), draft / f"{name}.{ending}", f".{ending}")
        present = [path.name for path in folder.glob("*") if not path.name.startswith(".")]
        if folder.is_file() or filecmp.cmpfiles(folder, draft, present, shallow=False)[0] != present:
            raise UsageError(f"{folder} already holds other files: choose a new or empty folder")
