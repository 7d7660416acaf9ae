from collections import Counter
from datetime import UTC, datetime, timedelta
from math import ceil

import numpy as np
import polars as pl
import pytest
from evaluation.stand_ins import backtest_of, viewed
from fixtures import changed

import likeminded as lm
from likeminded.data.evidence import Evidence
from likeminded.data.fold import BacktestFolds
from likeminded.data.periods import Periods, cut, instant
from likeminded.data.user_matrices import Basis

START = datetime(2024, 1, 1, tzinfo=UTC)


def truth_of(backtest):
    fold, (users, items) = backtest.fold, backtest.fold.truth()[0].nonzero()
    user_ids, item_ids = fold.whole.users.texts(fold.user_rows[users]), fold.whole.items.texts(items)
    return viewed(pl.DataFrame({"user_id": user_ids, "item_id": item_ids}))


def daily(users, days):
    """Everyone views one item a day."""
    rows = [(user, day, START + timedelta(day)) for user in range(users) for day in range(days)]
    return lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id", "time"], orient="row"))


def test_a_time_cut_hides_later_rows_in_every_table_and_asks_for_new_items_only(unrated):
    backtest = backtest_of(unrated)
    earlier, events = pl.col("time") < instant(backtest.fold.cut), unrated.tables["events"]
    for name, table in unrated.tables.items():
        assert backtest.data.tables[name].equals(table.filter(earlier) if "time" in table else table)
    before, after = viewed(events.filter(earlier)), viewed(events.filter(~earlier))
    assert truth_of(backtest) == {user: new for user in after if (new := after[user] - before[user])}


@pytest.mark.parametrize(
    ("users", "window", "day"),
    [(300, "2d", 18), (300, "10d", 16), (50, "2d", 16)],
    ids=["the last window", "at most a fifth", "too few users in the window"],
)
def test_where_the_cut_falls(users, window, day):
    assert set(truth_of(backtest_of(daily(users, 20), window=window))["0"]) == set(map(str, range(day, 20)))


def test_held_out_users_lose_everything_or_a_fifth(community):
    data = changed(community, events=community.tables["events"].select("user_id", "item_id"))
    backtest, whole = backtest_of(data), viewed(data.tables["events"])
    truth, known = truth_of(backtest), viewed(backtest.data.tables["events"])
    assert len(truth) == int(0.3 * len(whole))
    assert all(known[user] == items - truth.get(user, set()) for user, items in whole.items())
    assert all(len(truth[user]) in (len(whole[user]), ceil(len(whole[user]) / 5)) for user in truth)
    emptied = Counter(not known[user] for user in truth if len(whole[user]) > 1)
    assert 0.4 < emptied[True] / emptied.total() < 0.6
    assert truth_of(backtest_of(data)) == truth != truth_of(backtest_of(data, seed=1))


def test_events_of_one_instant_are_split_by_user():
    backtest = backtest_of(daily(50, 1))
    assert (backtest.fold.cut, len(backtest.fold.user_rows)) == (None, 15)


@pytest.mark.parametrize("way", [BacktestFolds.by_users, BacktestFolds.by_time])
def test_the_number_of_test_users_is_bounded(way):
    fold = way(BacktestFolds(most_users=12), *cut(daily(100, 20), Periods()), np.random.default_rng(0))
    assert len(fold.user_rows) == 12


@pytest.mark.parametrize("dated", [True, False])
def test_an_id_that_only_hidden_rows_mention_is_not_in_the_training_data(dated):
    """Each user has one event, of an item of their own."""
    events = pl.DataFrame(
        [(n, n, START + timedelta(n)) for n in range(100)], ["user_id", "item_id", "time"], orient="row"
    )
    backtest = backtest_of(lm.Dataset(events if dated else events.drop("time")))
    truth, known = truth_of(backtest), Evidence.from_dataset(backtest.data)
    assert not set(truth) & {*known.users.series, *known.items.series}
    assert len(known.users) == len(known.items) == 100 - len(truth)
    assert set(backtest.all_users.basis[backtest.fold.user_rows]) == {Basis.UNKNOWN}


@pytest.mark.parametrize(("days", "found"), [(1, "gives 2"), (20, "9 viewed something new")])
def test_too_few_users_get_an_error_that_counts_them(days, found):
    with pytest.raises(lm.DataError, match=f"takes 10 test users, and .*{found}"):
        backtest_of(daily(9, days))
