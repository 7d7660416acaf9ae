"""Section 6, among twelve clubs whose members all view the same ten items, which nobody else does."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from studies.cohorts import cohort_of

import likeminded as lm
from likeminded.studies.findings import Study
from likeminded.studies.lists import Pools, lists, strategies
from likeminded.studies.models import Experiment, Protocol

CLUBS, MEMBERS = 12, 40


@pytest.fixture(scope="module")
def experiment():
    people = pl.DataFrame({"user_id": range(CLUBS * MEMBERS)}).with_columns(club=pl.col("user_id") % CLUBS)
    events = people.join(pl.DataFrame({"n": range(10)}), how="cross").select(
        "user_id", item_id=10 * pl.col("club") + pl.col("n")
    )
    friends = people.join(people.rename({"user_id": "friend_id"}), on="club").drop("club")
    data = lm.Dataset(
        events.join(pl.DataFrame({"time": [date(2024, 1, 1), date(2024, 1, 9)]}), how="cross"),
        users=people.select("user_id", location=pl.col("club")),
        friends=friends,
        messages=friends.filter(pl.col("user_id") < CLUBS).select(
            "user_id", other_id="friend_id", time=date(2024, 1, 2)
        ),
    )
    return Experiment.by_user(cohort_of(data, window=2), Protocol(pairs=1000), np.random.default_rng(0))


def f_measures(experiment, frame, candidates=5000, **key):
    entries = lists(experiment, {}, Protocol(candidates=candidates), np.random.default_rng(0), 1)
    return dict(Study.from_entries(None, entries)[frame].filter(**key).select("strategy", "value").rows())


def test_each_informed_strategy_finds_the_club_and_the_others_do_no_better_than_chance(experiment):
    found = f_measures(experiment, "accuracy_by_k", k=15)
    assert [found[name] for name in ("demographics", "friends", "past")] == [1, 1, 1]
    assert [found[name] for name in ("random", "popularity")] == pytest.approx([1 / CLUBS] * 2, abs=0.06)


def test_a_list_holds_only_what_the_neighbours_viewed(experiment):
    assert f_measures(experiment, "accuracy_by_n", n=100)["friends"] == 1


def test_popularity_is_counted_over_the_pool_which_has_the_targets_friends(experiment):
    assert f_measures(experiment, "accuracy_by_n", candidates=10, n=10)["popularity"] == 1


def test_the_closest_friend_is_the_one_with_most_messaging_days(experiment):
    active, batch = (
        experiment.known.take(np.flatnonzero(experiment.known.active)),
        experiment.known.take(experiment.fold.user_rows),
    )
    pools = Pools.draw(batch, active, 10, np.random.default_rng(0))
    best = pools.best(strategies(experiment, active, {})["friends"](pools), 1)
    wrote = batch.message_days[:, active.user_rows].toarray()
    assert wrote.any()
    np.testing.assert_array_equal(wrote[best.owners, best.rows], wrote.max(axis=1))
