"""The split of a backtest of lists: choosing it, and writing its known side for another system to learn."""

import filecmp
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.core.errors import DataError, UsageError, argument, seed_number
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.feedback import Feedback
from likeminded.data.fold import BacktestFolds, Fold
from likeminded.data.periods import Instant, Periods, Span, cut, instant_text
from likeminded.evaluation.backtest import Backtest, check_dataset
from likeminded.io.schema import SETTINGS_FILE, Settings, settings_text
from likeminded.storage.addresses import as_path
from likeminded.storage.atomic import filling

TEST_USERS_FILE = "test_users.parquet"  # As CSV, an id such as -16a would be escaped for spreadsheets.


def write_split(
    data: Dataset,
    folder: str | os.PathLike[str],
    *,
    goal: str | Iterable[str] | None = None,
    as_of: Instant | None = None,
    window: Span | None = None,
    past: Span | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Write what `evaluate` lets its methods know, so that another system can make lists to compare.

    Args:
        data: The tables, from `Dataset.read(folder)` or `Dataset(events=frame)`.
        folder: A new or empty folder. It becomes a data folder of Parquet files, with `test_users.parquet`.
        goal: As for `evaluate`, which must then be given the same.
        as_of: Likewise.
        window: Likewise.
        past: Likewise.
        seed: Likewise.

    Returns:
        The `user_id` of each user to make a list for.

    Example:
        >>> lm.write_split(lm.synthesize(100), "split").columns
        ['user_id']
    """
    check_dataset("write_split", data)
    rng = np.random.default_rng(seed_number(seed))
    backtest = draw_split(data, Periods.parse(as_of, window, past), Feedback.parse(goal), rng)
    return save_split(backtest, as_path(folder))


def draw_split(data: Dataset, asked: Periods, feedback: Feedback, rng: Generator) -> Backtest:
    evidence, periods = cut(data, asked, feedback)
    return Backtest.prepare(_list_fold(evidence, periods, rng, data.sources["events"].name), data, asked)


def save_split(backtest: Backtest, folder: Path) -> pl.DataFrame:
    """Write the training data and the test users, whole or not at all, and return the latter.

    A folder that holds anything but these very files is left alone.
    """
    taken = UsageError(
        f"{folder} already holds other files: give {argument('write_split')} a new or empty folder"
    )
    if folder.is_file():
        raise taken
    source, fold = backtest.data.sources["events"], backtest.fold
    users = pl.DataFrame({"user_id": fold.whole.users.texts(fold.user_rows)})
    settings = settings_text({"events": Settings(rating_scale=source.rating_scale, types=source.types)})
    with filling(folder, private=True) as draft:
        for name, table in backtest.data.tables.items():
            if table.height:  # A table without rows would be refused.
                table.write_parquet(draft / f"{name}.parquet")
        users.write_parquet(draft / TEST_USERS_FILE)
        if settings:
            (draft / SETTINGS_FILE).write_text(settings, "utf-8")
        present = [path.name for path in folder.iterdir() if path.name[0] != "."] if folder.is_dir() else []
        if filecmp.cmpfiles(folder, draft, present, shallow=False)[0] != present:
            raise taken
    return users


def _list_fold(evidence: Evidence, periods: Periods, rng: Generator, source: str) -> Fold:
    """A time cut if the events allow one, and held-out users if not. `source` names the events in errors."""
    folds = BacktestFolds()
    fold = folds.by_time(evidence, periods, rng) or folds.by_users(evidence, periods, rng)
    if (count := len(fold.user_rows)) >= SMALLEST_CELL:
        return fold
    if fold.cut is None:
        found = f"holding out {folds.held_out_share:.0%} of the users with events gives {count}"
    else:
        found = f"{count} viewed something new to them from {instant_text(fold.cut)} on"
    raise DataError(
        f"{source}: too few events for a backtest. It takes {SMALLEST_CELL} test users, and {found}. "
        "Export more users or a longer period."
    )
