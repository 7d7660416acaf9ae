"""Data folders, as commands read and write them."""

import filecmp
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import likeminded as lm
from likeminded.cli.output import check_target, write_file
from likeminded.cli.terminal import note, progress_bars
from likeminded.errors import UsageError
from likeminded.progress import track

_ROWS_PER_WRITE = 1_000_000


def read_folder(folder: Path, *outputs: Path | None) -> lm.Dataset:
    """Read with a progress bar, pass on the notes, and refuse an output that is one of the files read."""
    with progress_bars():
        data = lm.Dataset.read(folder)
    for output in filter(None, outputs):
        tables = [folder / source.name for source in data.sources.values()]
        parts = [part for table in tables for part in table.rglob("*")]
        check_target(output, folder / "likeminded.toml", *tables, *parts)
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
    target = folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".likeminded-", dir=target if target.is_dir() else target.parent
    ) as draft:
        names = [f"{name}.{ending}" for name in data.tables]
        for name, table in track(
            "Writing tables", dict(zip(names, data.tables.values(), strict=True)).items()
        ):
            write_file(table.iter_slices(_ROWS_PER_WRITE), Path(draft, name))
        present = [path.name for path in target.glob("*") if not path.name.startswith(".")]
        if target.is_file() or filecmp.cmpfiles(target, draft, present, shallow=False)[0] != present:
            raise UsageError(f"{folder} already holds other files: choose a new or empty folder")
        target.mkdir(exist_ok=True)
        # A folder without events is no data folder, so until the last step it cannot pass for a whole one.
        for name in sorted(names, key=lambda name: name.startswith("events.")):
            Path(draft, name).replace(target / name)
