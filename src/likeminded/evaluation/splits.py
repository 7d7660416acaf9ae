"""What a backtest hides, and from whom."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from likeminded.arrays import Float64, Sparse, column_sizes, marked, summed
from likeminded.data.periods import DAY, Periods, instant_text
from likeminded.data.snapshot import Snapshot
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import DataError
from likeminded.evaluation.world import World
from likeminded.validation.intervals import SMALLEST_CELL
from likeminded.validation.lists import list_metrics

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
    def who(self) -> Snapshot:
        """What is known of the test users."""
        return self.known.everyone.take(self.known.evidence.users.rows(self.users.series))

    @cached_property
    def catalogue(self) -> pl.Series:
        """The items that have a known event."""
        return self.known.evidence.items.texts(np.flatnonzero(column_sizes(self.known.everyone.seen)))

    def ranks(self, lists: pl.DataFrame) -> Sparse:
        """Rows of `user_id, rank, item_id` as a matrix shaped like `truth`."""
        cells = self.users.rows(lists["user_id"]), self.items.rows(lists["item_id"])
        return summed(*cells, lists["rank"].to_numpy(), self.truth.shape)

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
    if as_of - window > cut and whole.everyone.active.sum() >= _ENOUGH_FOR_A_WINDOW:
        return as_of - window
    midnight = cut - cut % DAY
    return midnight if midnight > first and events.time.max() - cut > 10 * DAY else cut


def _shuffled_users(events: pl.DataFrame, rng: np.random.Generator) -> pl.Series:
    users = events["user_id"].unique().sort()
    return users.gather(rng.permutation(len(users)))


def _split(whole: World, known: World, hidden: pl.DataFrame, cut: int | None) -> Split:
    users, items = Vocabulary.gather(hidden["user_id"]), whole.evidence.items
    truth = marked(users.rows(hidden["user_id"]), items.rows(hidden["item_id"]), (len(users), len(items)))
    return Split(known, users, items, truth, cut)
