from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from evaluation.stand_ins import run, viewed

import likeminded as lm
from likeminded.evaluation.backtest import estimate

SETTINGS = {"as_of": "2025-03-01", "window": 7, "quick": True}


@pytest.fixture(scope="module")
def recent(unrated):
    events = unrated.tables["events"]
    return events.filter(pl.col("time") >= pl.datetime(2025, 3, 1, time_zone="UTC") - timedelta(7))


@pytest.fixture(scope="module")
def alike(unrated, recent):
    """Whether each pair's cosine over the window is above the mean, from dense tag counts."""
    tags = defaultdict(list)
    for item, tag in unrated.tables["item_tags"].iter_rows():
        tags[item].append(tag)
    counts = {
        user: Counter(t for item in items for t in tags[item]) for user, items in viewed(recent).items()
    }
    names, place = set().union(*counts.values()), {user: row for row, user in enumerate(counts)}
    profiles = np.array([[own[name] for name in names] for own in counts.values()], float)
    profiles /= np.maximum(np.linalg.norm(profiles, axis=1, keepdims=True), 1e-9)
    cosines = profiles @ profiles.T
    above = cosines > cosines[~np.eye(len(cosines), dtype=bool)].mean()
    return lambda pairs: np.array([above[place[one], place[other]] for one, other in pairs.iter_rows()])


def test_one_who_knew_the_cosines_would_be_perfect_but_the_fit_cannot_know_them(unrated, recent, alike):
    result, fits = run(unrated, chances=alike, **SETTINGS)
    figures = dict(result.pairs.filter(method="best").select("metric", "value").iter_rows())
    assert figures == pytest.approx({"auc": 1, "brier": 0, "bias": 0}, abs=1e-3)
    model = next(model for model in fits if model.pairs is not None)
    hidden = recent.filter(pl.col("user_id").is_in(model.pairs["user_id"].implode()))
    expected = unrated.tables["events"].join(
        hidden, ["user_id", "item_id", "time"], "anti", maintain_order="left"
    )
    assert model.data.tables["events"].equals(expected)
    assert set(model.pairs["other_id"]) == set(recent["user_id"]) - set(hidden["user_id"])


def test_probabilities_that_say_nothing_and_run_high_are_reported_so(unrated, alike):
    result, fits = run(unrated, chances=lambda pairs: np.full(pairs.height, 0.9), **SETTINGS)
    share = alike(fits[-1].pairs).mean()
    assert estimate(result.pairs, method="best", metric="auc").value == 0.5
    assert result.calibration.select("predicted", "value").row(0) == pytest.approx((0.9, share), abs=1e-3)
    assert f"are {100 * (0.9 - share):.1f} points from" in result.findings[-1]
    assert result.findings[-1].endswith("They run high.")


def test_bins_of_a_few_users_are_left_out(unrated):
    result, _ = run(unrated, **SETTINGS)  # Its probabilities rise user by user, so each bin has but a few.
    assert result.pairs["users"][0] < 80
    assert result.calibration.is_empty()


def test_users_who_are_all_the_same_leave_nothing_to_test():
    events = pl.DataFrame({"user_id": np.repeat(range(60), 3), "item_id": [*"abc"] * 60})
    result, _ = run(lm.Dataset(events))
    assert result.pairs.is_empty()
    assert result.findings[-1].startswith("The pair model was not tested")
