"""On synthetic ratings whose parts are known."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from fixtures import changed

import likeminded as lm
from likeminded.data.synthetic.sharing import Planted

USERS = 800


@cache
def trial(method, sharing):
    """A tenth of the ratings are hidden, and all those of the first forty users."""
    truth = Planted.draw(USERS, sharing=sharing, seed=3)
    events = truth.data.tables["events"]
    hidden = (pl.int_range(pl.len()) % 10 == 0) | (pl.col("user_id").cast(int) < 40)
    model = lm.SharedInterests(method=method).fit(changed(truth.data, events=events.filter(~hidden)))
    return truth, model, events.filter(hidden)


def shared_shares(model):
    return model.interests(range(40, USERS), 1).filter(part="shared")["share"].to_numpy()


def rmse(predicted, hidden):
    return ((predicted - hidden["rating"]) ** 2).mean() ** 0.5


@pytest.mark.parametrize(("method", "floor", "least"), [("best", 0.7, 0.2), ("paper", 0.5, 0.05)])
def test_the_planted_shared_part_is_recovered(method, floor, least):
    truth, model, hidden = trial(method, 1)
    planted = truth.shared_part(*hidden.select("user_id", "item_id").cast(pl.Int64).to_numpy().T)
    assert np.corrcoef(model.predict(hidden)["shared"], planted)[0, 1] > floor
    assert np.corrcoef(shared_shares(model), truth.shares[40:])[0, 1] > floor - 0.2
    assert least < shared_shares(model).mean() < truth.shares.mean() + 0.05


@pytest.mark.parametrize("method", ["best", "paper"])
def test_none_is_reported_where_none_was_planted(method):
    _, model, hidden = trial(method, 0)
    assert shared_shares(model).mean() < 0.02
    assert model.predict(hidden)["shared"].std() < 0.05


def test_users_with_links_and_no_ratings_are_predicted_through_their_links():
    _, model, hidden = trial("best", 1)
    hidden = hidden.filter(pl.col("user_id").cast(int) < 40)
    rows = model.predict(hidden)
    assert (rows["individual"] == 0).all()
    assert rmse(rows["rating"], hidden) < 0.95 * rmse(rows["baseline"], hidden)


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_intervals_hold_what_they_state(level):
    _, model, hidden = trial("best", 1)
    rows = model.predict(hidden := hidden.filter(pl.col("user_id").cast(int) >= 40), level=level)
    held = (rows["low"] <= hidden["rating"]) & (hidden["rating"] <= rows["high"])
    assert held.mean() == pytest.approx(level, abs=0.05)


@pytest.mark.parametrize("method", ["best", "paper"])
def test_a_person_with_a_users_evidence_is_predicted_about_as_well(method):
    truth, model, hidden = trial(method, 1)
    known = truth.data.tables["events"].join(hidden, on=["user_id", "item_id"], how="anti")
    hidden, follows = (
        hidden.filter(pl.col("user_id").cast(int).is_between(40, 140)),
        truth.data.tables["follows"],
    )
    people = {
        user: lm.Person(
            events=known.filter(user_id=user).drop("user_id"),
            follows=follows.filter(user_id=user)["followee_id"],
            followers=follows.filter(followee_id=user)["user_id"],
        )
        for user in hidden["user_id"].unique()
    }
    described = model.predict(
        [(people[user], item) for user, item in hidden.select("user_id", "item_id").rows()]
    )
    assert rmse(described["rating"], hidden) < 1.08 * rmse(model.predict(hidden)["rating"], hidden)
    assert rmse(described["rating"], hidden) < 0.8 * rmse(described["baseline"], hidden)
