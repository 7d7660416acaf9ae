"""Another system's lists for a backtest's users: reading them, and checking that they fit its split."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Bool, Sparse, column_sizes, places_of, row_sizes, sum_cells, take
from likeminded.core.errors import DataError, UsageError, argument, brief, counted, listed
from likeminded.core.products import values_at
from likeminded.evaluation.backtest import Backtest, is_taken
from likeminded.evaluation.split import TEST_USERS_FILE
from likeminded.evaluation.tasks import ListTask
from likeminded.io.cleaning import clean_id_table
from likeminded.io.files import read_file
from likeminded.io.frames import Frame, read_frame
from likeminded.io.raw import Fault
from likeminded.io.schema import Table, frame_settings
from likeminded.io.values import parse_numbers
from likeminded.storage.addresses import as_path

Lists: TypeAlias = Frame | str | os.PathLike[str]
"""A frame or the path of a file, with `user_id`, `item_id`, and `rank` or `score`."""

_ORDERS = {
    "rank": ("rank", "position pos ranking rnk rownumber rn order slot"),
    "score": ("score", "prediction predictedrating relevance probability rating"),
}
_LISTS = Table("lists", ("user_id", "item_id"), tuple(_ORDERS), own_spellings=_ORDERS)
_LONGEST_NAME = 20
_PLAIN_NAMES = ("popularity", "trending", "reminders")  # The baselines that are their own labels.


@dataclass(frozen=True)
class Compared:
    ranks: Sparse  # Without seen and unknown items, so a list may be short.
    notes: tuple[str, ...]

    @classmethod
    def read(cls, name: str, given: Lists, backtest: Backtest, task: ListTask) -> Self:
        """Read one system's lists. Those that would give a false verdict are refused."""
        rows, notes = _read_rows(name, given)
        whole, count = backtest.fold.whole, len(task.users)
        owners = take(places_of(task.user_rows, len(whole.users)), whole.users.rows(rows["user_id"]), NOBODY)
        rows = rows.with_columns(owner=owners, item=whole.items.rows(rows["item_id"]))
        examples = rows["user_id"][0], whole.users.texts(task.user_rows[:1])[0]
        strangers = rows.filter(owner=NOBODY)["user_id"].n_unique()
        tested = rows.filter(pl.col("owner") != NOBODY)
        lengths = np.bincount(tested["owner"].to_numpy(), minlength=count)
        _check_users(name, task, lengths > 0, *examples)
        distinct = tested.unique(["owner", "item_id"], keep="first", maintain_order=True)
        unknown = distinct.filter(item=NOBODY)["item_id"]
        if 2 * len(unknown) > distinct.height:
            raise DataError(
                f"{name}: {len(unknown) / distinct.height:.0%} of the listed items are not in the data, such "
                f"as {listed(unknown[:1])}, where it has {listed([whole.items.example])}. Use those ids."
            )
        known = distinct.filter(pl.col("item") != NOBODY)
        is_seen = task.users.seen[known["owner"].to_numpy(), known["item"].to_numpy()] > 0
        ranked = known.filter(~is_seen).with_columns(rank=pl.int_range(1, pl.len() + 1).over("owner"))
        cells = ranked.filter(pl.col("rank") <= task.k).select("owner", "item", "rank").to_numpy()
        ranks = sum_cells(cells[:, 0], cells[:, 1], cells[:, 2], task.truth.shape)
        _check_for_avoidance(name, ranks, task.truth)

        dropped = {"repeated": tested.height - distinct.height, "already seen": int(is_seen.sum())}
        dropped["not in the data"] = len(unknown)
        if any(dropped.values()):
            kinds = ", ".join(f"{number:,} {kind}" for kind, number in dropped.items() if number)
            notes.append(
                f"of {tested.height:,} listed items, some were taken out and the rest moved up: {kinds}."
            )
        if strangers:
            notes.append(f"the lists of {counted(strangers, 'user')} outside the test were not read.")
        missing, short = np.sum(lengths == 0), np.sum((lengths > 0) & (row_sizes(ranks) < task.k))
        if missing or short:
            notes.append(
                f"of the {count:,} test users, {missing:,} had no list and {short:,} had under {task.k} "
                "items. They were filled as every rival's are, so not all of its hits are its own."
            )
        notes += _future_items(backtest, ranks)
        return cls(ranks, tuple(f"{name}: {note}" for note in notes))


def check_names(compare: object) -> Mapping[str, Lists]:
    """The argument, if it gives each system's lists a name of its own that a report can show."""
    if not isinstance(compare, Mapping | None):
        raise UsageError('compare takes a name for each system\'s lists, such as {"current": "lists.csv"}')
    for name in compare or ():
        if (
            not isinstance(name, str)
            or not name.strip()
            or not name.isprintable()
            or len(name) > _LONGEST_NAME
        ):
            raise UsageError(
                f"'{brief(str(name))}' cannot name lists to compare: give 1 to {_LONGEST_NAME} characters"
            )
        if is_taken(name.strip()) or name.strip().casefold() in _PLAIN_NAMES:
            raise UsageError(
                f"{name!r} is the name of a built-in method: choose another, such as 'our_{name}'"
            )
    return compare or {}


def _read_rows(name: str, given: Lists) -> tuple[pl.DataFrame, list[str]]:
    """The clean `user_id, item_id`, with each user's best first, and notes."""
    settings = frame_settings(None)
    try:
        if isinstance(given, str | os.PathLike):
            raw = read_file(as_path(given), _LISTS, settings)
        else:
            raw = read_frame(given, _LISTS, settings)
        rows = clean_id_table(replace(raw, cells=raw.cells.select(_LISTS.required)))
        if rows.is_empty():
            raise DataError(f"{raw.name} has no rows. Give a row for each item of each user's list.")
        column = next((one for one in _ORDERS if one in raw.cells), None)
        if column is None:
            return rows, ["there is no rank or score column, so each list was read in the order of its rows."]
        numbers = parse_numbers(raw.cells[column], None, raw.separator)
        fault = Fault(~numbers.values.is_finite().fill_null(False), "is not a number. Give every row one.")
        if problems := raw.describe(column, *numbers.faults) or raw.describe(column, fault):
            raise DataError(*problems)
    except DataError as error:
        raise DataError(*(f"{name}: {problem}" for problem in error.problems)) from error
    return rows.sort(numbers.values, descending=column == "score", maintain_order=True), []


def _check_users(name: str, task: ListTask, answered: Bool, theirs: str, ours: str) -> None:
    """A system may have nothing for newcomers, but it can answer for most users with a history."""
    if not answered.any():
        found = (
            f"none of its users is a test user: it has {listed([theirs])}, and the test has {listed([ours])}"
        )
    elif 2 * (missing := np.sum(task.has_history & ~answered)) > (count := task.has_history.sum()):
        found = f"{missing:,} of the {count:,} test users with a history have no list"
    else:
        return
    raise DataError(f"{name}: {found}. The lists may be from another split. {_advice()}")


def _check_for_avoidance(name: str, ranks: Sparse, truth: Sparse) -> None:
    """A system that learned from the hidden events leaves them out as seen, and would lose for that alone.

    Its lists then suit other users far better than their own, which no honest system's do, however weak.
    """
    own, answered = values_at(truth, ranks), np.flatnonzero(row_sizes(ranks))
    of_others = column_sizes(truth[answered])[ranks.indices] - own
    hits, by_chance = own.sum(), of_others.sum() / max(len(answered) - 1, 1)
    if hits < by_chance / 2 - 2 * np.sqrt(by_chance):
        raise DataError(
            f"{name}: the lists avoid the right answers. They have {hits:,.0f} hits, and would have about "
            f"{by_chance:,.0f} if dealt to users at random. The system probably knew the hidden events, and "
            f"left those items out as seen. {_advice()}"
        )


def _future_items(backtest: Backtest, ranks: Sparse) -> Iterator[str]:
    """A note on listed items that only hidden events mention."""
    items = backtest.fold.whole.items
    is_future = column_sizes(ranks) > 0
    for table in backtest.data.tables.values():
        if "item_id" in table:
            is_future[items.rows(table["item_id"].unique())] = False
    if is_future.any():
        yield (
            f"its lists hold {counted(int(is_future.sum()), 'item')} that only hidden events mention, so it "
            "may have seen the test. That would flatter it."
        )


def _advice() -> str:
    same = ", ".join(map(argument, ("seed", "goal", "as_of", "window")))
    return (
        f"Train it on the folder from {argument('write_split')} alone, make lists for {TEST_USERS_FILE}, and "
        f"give both runs the same data, {same}."
    )
