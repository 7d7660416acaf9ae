from collections import Counter
from datetime import UTC, datetime, timedelta
from math import ceil

import numpy as np
import polars as pl
import pytest
from evaluation.stand_ins import viewed
from worlds import changed

import likeminded as lm
from likeminded.data.periods import Periods, instant
from likeminded.evaluation import backtest
from likeminded.evaluation.backtest import World

START = datetime(2024, 1, 1, tzinfo=UTC)


def split_of(data, seed=0, window=None):
    asked = Periods.parse(None, window, None)
    return backtest.split_of(World.of(data, asked), asked, np.random.default_rng(seed))


def truth_of(split):
    users, items = split.truth.nonzero()
    return viewed(pl.DataFrame({"user_id": split.users.texts(users), "item_id": split.items.texts(items)}))


def daily(users, days):
    """Everyone views one item a day."""
    rows = [(user, day, START + timedelta(day)) for user in range(users) for day in range(days)]
    return lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id", "time"], orient="row"))


def test_a_time_cut_hides_later_rows_in_every_table_and_asks_for_new_items_only(community):
    split = split_of(community)
    earlier, events = pl.col("time") < instant(split.cut), community.tables["events"]
    for name, table in community.tables.items():
        assert split.known.data.tables[name].equals(table.filter(earlier) if "time" in table else table)
    before, after = viewed(events.filter(earlier)), viewed(events.filter(~earlier))
    assert truth_of(split) == {user: new for user in after if (new := after[user] - before[user])}


@pytest.mark.parametrize(
    ("users", "window", "day"),
    [(300, "2d", 18), (300, "10d", 16), (50, "2d", 16)],
    ids=["the last window", "at most a fifth", "too few users in the window"],
)
def test_where_the_cut_falls(users, window, day):
    assert set(truth_of(split_of(daily(users, 20), window=window))["0"]) == set(map(str, range(day, 20)))


def test_held_out_users_lose_everything_or_a_fifth(community):
    data = changed(community, events=community.tables["events"].select("user_id", "item_id"))
    split, whole = split_of(data), viewed(data.tables["events"])
    truth, known = truth_of(split), viewed(split.known.events)
    assert len(truth) == int(0.3 * len(whole))
    assert all(known[user] == items - truth.get(user, set()) for user, items in whole.items())
    assert all(len(truth[user]) in (len(whole[user]), ceil(len(whole[user]) / 5)) for user in truth)
    emptied = Counter(not known[user] for user in truth if len(whole[user]) > 1)
    assert 0.4 < emptied[True] / emptied.total() < 0.6
    assert truth_of(split_of(data)) == truth != truth_of(split_of(data, seed=1))


def test_events_of_one_instant_are_split_by_user():
    split = split_of(daily(50, 1))
    assert (split.cut, len(split.users)) == (None, 15)


@pytest.mark.parametrize("days", [1, 20])
def test_the_number_of_test_users_is_bounded(monkeypatch, days):
    monkeypatch.setattr(backtest, "MOST_TEST_USERS", 12)
    assert len(split_of(daily(100, days)).users) == 12


@pytest.mark.parametrize(("days", "found"), [(1, "gives 2"), (20, "9 viewed something new")])
def test_too_few_users_get_an_error_that_counts_them(days, found):
    with pytest.raises(lm.DataError, match=f"takes 10 test users, and .*{found}"):
        split_of(daily(9, days))
