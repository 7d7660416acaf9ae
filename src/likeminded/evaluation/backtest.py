"""What every backtest shares: its folds and its result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from likeminded.core.arrays import Bool, Float64, Sparse, column_sizes, indicator, row_sizes, sum_cells
from likeminded.core.errors import DataError
from likeminded.core.metrics import SMALLEST_CELL, Estimate, list_metrics
from likeminded.data.dataset import Dataset, subset
from likeminded.data.evidence import Evidence, Vocabulary
from likeminded.data.periods import DAY, Periods, cut, instant, instant_text
from likeminded.data.user_matrices import Basis, UserMatrices

# SECTION: What the result of any report says, in words and as plain values.


@dataclass(frozen=True, eq=False, repr=False)
class Account:
    findings: tuple[str, ...]  # The verdict or the headline comes first.
    notes: tuple[str, ...]  # What was tested, and what could mislead.

    @property
    def summary(self) -> tuple[str, ...]:
        return self.findings + self.notes

    def __str__(self) -> str:
        return "\n".join(self.summary)

    def _plain(self, setup: Any, parts: Mapping[str, object], **opening: str) -> dict[str, Any]:
        """Of `parts`, only the frames are taken."""
        frames = {name: part.to_dicts() for name, part in parts.items() if isinstance(part, pl.DataFrame)}
        return {**opening, "summary": list(self.summary), "setup": asdict(setup), **frames}


def in_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def undated_note(tables: Sequence[str]) -> str:
    return (
        f"There are no dates in {in_words(tables)}, so some links may come from after the cut. That would "
        "flatter every method that uses them."
    )


# SECTION: The data as a fit is allowed to see it.


@dataclass(frozen=True)
class World:
    """Holds no row from `periods.as_of` or later, so nothing that is given a world can look ahead."""

    data: Dataset
    evidence: Evidence
    periods: Periods
    all_users: UserMatrices

    @classmethod
    def of(cls, data: Dataset, asked: Periods) -> Self:
        evidence, periods = cut(data, asked)
        if periods.as_of is not None:
            data = data.before(instant(periods.as_of))
        if evidence.events.time is None:  # The cut is made, and a fit without the dated tables refuses one.
            periods = replace(periods, as_of=None)
        return cls(data, evidence, periods, UserMatrices.build(evidence, periods))

    @property
    def events(self) -> pl.DataFrame:
        """Row for row with `evidence.events`."""
        return self.data.tables["events"]

    @property
    def side_tables(self) -> list[str]:
        """The tables that a model could learn from and could do without."""
        present = (name for name, table in self.data.tables.items() if table.height)
        return [name for name in present if name not in ("events", "items")]

    @property
    def period_arguments(self) -> dict[str, Any]:
        """The settled periods, for a model. Left to itself, it could choose others once rows are gone."""
        as_of, window, past = self.periods.as_of, self.periods.window, self.periods.past
        if as_of is None or window is None or past is None:
            return {}
        spans = {"window": timedelta(microseconds=window), "past": timedelta(microseconds=past)}
        return {"as_of": instant(as_of), **spans}

    def with_events(self, events: pl.DataFrame) -> Self:
        return self.of(subset(self.data, {**self.data.tables, "events": events}), self.periods)

    def data_without(self, table: str) -> Dataset:
        return subset(self.data, {name: rows for name, rows in self.data.tables.items() if name != table})


# SECTION: What a backtest hides, and from whom.


MOST_TEST_USERS = 5000
_HIDDEN_SHARE = 0.2  # Of all events in a time cut, and of the items of a user who keeps some history.
_HELD_OUT_SHARE = 0.3
_ENOUGH_FOR_A_WINDOW = 300
_KEY = ["user_id", "item_id"]


@dataclass(frozen=True)
class Split:
    """Test users are in the order of their ids."""

    known: World
    users: Vocabulary
    items: Vocabulary  # Hidden ones too.
    truth: Sparse  # (test users, items): what is hidden and was new to the user.
    cut: int | None  # None where users were held out.

    @cached_property
    def batch(self) -> UserMatrices:
        """What is known of the test users."""
        return self.known.all_users.take(self.known.evidence.users.rows(self.users.series))

    @cached_property
    def catalogue(self) -> pl.Series:
        """The items that have a known event."""
        return self.known.evidence.items.texts(np.flatnonzero(column_sizes(self.known.all_users.seen)))

    def ranks(self, lists: pl.DataFrame) -> Sparse:
        """Rows of `user_id, rank, item_id` as a matrix shaped like `truth`."""
        cells = self.users.rows(lists["user_id"]), self.items.rows(lists["item_id"])
        return sum_cells(*cells, lists["rank"].to_numpy(), self.truth.shape)

    def metrics(self, ranks: Sparse, k: int, rows: slice | np.ndarray = slice(None)) -> dict[str, Float64]:
        return list_metrics(ranks[rows], self.truth[rows], k, len(self.catalogue))


def split_of(whole: World, asked: Periods, rng: np.random.Generator) -> Split:
    """A time cut if the events allow one, and held-out users if not."""
    split = by_time(whole, asked, rng) or by_users(whole, rng)
    if len(split.users) >= SMALLEST_CELL:
        return split
    if split.cut is None:
        found = f"holding out {_HELD_OUT_SHARE:.0%} of the users with events gives {len(split.users)}"
    else:
        found = f"{len(split.users)} viewed something new to them from {instant_text(split.cut)} on"
    raise DataError(
        f"{whole.data.sources['events'].name}: too few events for a backtest. It takes {SMALLEST_CELL} test "
        f"users, and {found}. Export more users or a longer period."
    )


def by_time(whole: World, asked: Periods, rng: np.random.Generator) -> Split | None:
    """Periods that were not asked for are settled again, from what precedes the cut."""
    if (cut := _cut_time(whole)) is None:
        return None
    known = World.of(whole.data, replace(asked, as_of=cut))
    hidden = whole.events.join(known.events, on=_KEY, how="anti")
    chosen = _shuffled_users(hidden, rng).head(MOST_TEST_USERS)
    return _split(whole, known, hidden.filter(pl.col("user_id").is_in(chosen.implode())), cut)


def by_users(whole: World, rng: np.random.Generator) -> Split:
    """Half of the test users lose every item, and the others a fifth of theirs, rounded up."""
    viewed, users = whole.events.select(_KEY).unique(maintain_order=True), _shuffled_users(whole.events, rng)
    chosen = users.head(min(int(len(users) * _HELD_OUT_SHARE), MOST_TEST_USERS))
    shares = pl.DataFrame({"user_id": chosen, "share": np.resize([1, _HIDDEN_SHARE], len(chosen))})
    tested = viewed.join(shares, on="user_id", maintain_order="left")
    hidden = tested.with_columns(lot=rng.permutation(tested.height)).filter(
        pl.col("lot").rank().over("user_id") <= (pl.len().over("user_id") * pl.col("share")).round(6).ceil()
    )
    rest = whole.events.join(hidden, on=_KEY, how="anti", maintain_order="left")
    return _split(whole, whole.with_events(rest), hidden, None)


def _cut_time(whole: World) -> int | None:
    """The start of the last window, unless that hides too many events or too few users."""
    events, as_of, window = whole.evidence.events, whole.periods.as_of, whole.periods.window
    if events.time is None or as_of is None or window is None or np.ptp(events.time) == 0:
        return None
    first = events.time.min()
    late = np.sort(events.time)[int(len(events.time) * (1 - _HIDDEN_SHARE))]
    cut = int(max(late, events.time[events.time > first].min()))
    if as_of - window > cut and whole.all_users.active.sum() >= _ENOUGH_FOR_A_WINDOW:
        return as_of - window
    midnight = cut - cut % DAY
    return midnight if midnight > first and events.time.max() - cut > 10 * DAY else cut


def _shuffled_users(events: pl.DataFrame, rng: np.random.Generator) -> pl.Series:
    users = events["user_id"].unique().sort()
    return users.gather(rng.permutation(len(users)))


def _split(whole: World, known: World, hidden: pl.DataFrame, cut: int | None) -> Split:
    users, items = Vocabulary.gather(hidden["user_id"]), whole.evidence.items
    truth = indicator(users.rows(hidden["user_id"]), items.rows(hidden["item_id"]), (len(users), len(items)))
    return Split(known, users, items, truth, cut)


# SECTION: From lists to frames of figures, for all test users and for groups of them.


ESTIMATE = dict.fromkeys(("value", "low", "high"), pl.Float64)
_CELL = {"by": pl.String, "group": pl.String, "users": pl.Int64}
_FRIEND_BANDS = {"0": 0, "1-2": 1, "3-9": 3, "10-29": 10, "30+": 30}


def scores(split: Split, k: int, lists: Mapping[str, Sparse]) -> pl.DataFrame:
    """Every metric of each method's lists."""
    rows = [
        (*cell, method, metric, *astuple(Estimate.from_replicates(replicates)))
        for cell, members in _cells(split)
        for method, ranks in lists.items()
        for metric, replicates in split.metrics(ranks, k, members).items()
    ]
    return _frame(rows, "method")


def leads(split: Split, k: int, default: Sparse, others: Mapping[str, Sparse], column: str) -> pl.DataFrame:
    """Every metric of the default's lists minus that of each of the others, which `column` names."""
    rows: list[tuple[object, ...]] = []
    for cell, members in _cells(split):
        ours = split.metrics(default, k, members)
        rows += [
            (*cell, name, metric, *astuple(Estimate.of_difference(ours[metric], theirs)))
            for name, ranks in others.items()
            for metric, theirs in split.metrics(ranks, k, members).items()
        ]
    return _frame(rows, column)


def _cells(split: Split) -> Iterator[tuple[tuple[str, str, int], Bool]]:
    groups = {("all", "all"): np.ones(len(split.users), bool)}
    groups |= {("basis", basis.name.lower()): split.batch.basis == basis for basis in Basis}
    if split.known.all_users.friends.nnz:
        bands = np.digitize(row_sizes(split.batch.friends), list(_FRIEND_BANDS.values())) - 1
        groups |= {("friends", name): bands == band for band, name in enumerate(_FRIEND_BANDS)}
    for (by, group), members in groups.items():
        if members.sum() >= SMALLEST_CELL:
            yield (by, group, int(members.sum())), members


def _frame(rows: list[tuple[object, ...]], column: str) -> pl.DataFrame:
    return pl.DataFrame(rows, {**_CELL, column: pl.String, "metric": pl.String, **ESTIMATE}, orient="row")
