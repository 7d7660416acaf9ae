"""What is planted is found, and nothing else is claimed."""

import numpy as np
import polars as pl
import pytest
from studies.cohorts import analysed, cohort_of

import likeminded as lm
from likeminded.studies.findings import details

PLANTED = {
    "homophily": {
        "friends",
        "message partners",
        "message count",
        "common friends",
        "common groups",
        "friends' location",
    },
    "demographics": {"similar age", "same gender", "same location"},
    "drift": {"drift"},
}
# True of any data in which users have tastes at all.
ALWAYS = {"past", "past taste", "a short past against a long one"}


def claims(data):
    comparisons = analysed(cohort_of(data, window=7))["comparisons"]
    return comparisons.filter(pl.col("verdict").is_in(["higher", "lower"]), ~pl.col("name").is_in(ALWAYS))


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_with_nothing_planted_nothing_is_claimed(seed):
    assert claims(lm.synthesize(2000, seed=seed, **dict.fromkeys(PLANTED, 0))).is_empty()


@pytest.mark.parametrize("planted", PLANTED)
def test_one_planted_effect_is_found_and_no_other(planted):
    user_count = 8000 if planted == "homophily" else 2500  # Few pairs of active users write to each other.
    found = claims(lm.synthesize(user_count, **dict.fromkeys(PLANTED, 0) | {planted: 2}))
    assert set(found.filter(verdict="lower" if planted == "drift" else "higher")["name"]) >= PLANTED[planted]
    assert set(found["name"]) & set.union(*PLANTED.values()) == PLANTED[planted]


@pytest.mark.parametrize(("users", "items", "each"), [(300, 3000, 8), (60, 40, 12)])
def test_noise_in_which_few_pairs_share_anything_gives_hardly_a_claim(users, items, each):
    def claimed(rng):
        ids = np.repeat(np.arange(users), each)
        times = np.datetime64("2024-01-01", "ms") + rng.integers(60 * 86_400_000, size=len(ids))
        events = pl.DataFrame({"user_id": ids, "item_id": rng.integers(items, size=len(ids)), "time": times})
        friends = pl.DataFrame(rng.integers(users, size=(60, 2)), ["user_id", "friend_id"], orient="row")
        found = analysed(cohort_of(lm.Dataset(events, friends=friends), window=20))["comparisons"]
        return found["verdict"].is_in(["higher", "lower"]).any()

    assert sum(map(claimed, np.random.default_rng(0).spawn(20))) <= 1


def test_keen_users_who_befriend_each_other_are_not_called_like_minded():
    """Everyone picks at random, but a long history resembles any other."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(400), [60] * 100 + [5] * 300)
    events = pl.DataFrame({"user_id": users, "item_id": rng.integers(100, size=len(users))})
    friends = pl.DataFrame(rng.integers(100, size=(500, 2)), ["user_id", "friend_id"], orient="row")
    row = analysed(cohort_of(lm.Dataset(events, friends=friends)))["comparisons"].filter(name="friends")
    assert row["low"].item() > 2
    assert row.select("verdict", "adjusted").row() == ("unadjusted", pytest.approx(0, abs=0.02))


@pytest.mark.parametrize(("lasting", "verdict"), [(True, "higher"), (False, "unadjusted")])
def test_past_taste_is_a_sign_only_where_tastes_last(lasting, verdict):
    """Keen users resemble everyone in both spans, whether or not anyone keeps to their half of the items."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(400), [80] * 100 + [16] * 300)
    items = rng.integers(100, size=len(users)) + lasting * 100 * (users % 2)
    times = np.datetime64("2024-01-01", "ms") + rng.integers(20 * 86_400_000, size=len(users))
    events = pl.DataFrame({"user_id": users, "item_id": items, "time": times})
    found = analysed(cohort_of(lm.Dataset(events), window=10))["comparisons"]
    assert found.filter(name="past taste")["verdict"].item() == verdict


def test_a_narrow_group_is_more_alike_within_and_its_pair_says_more_than_sameness():
    rng, users = np.random.default_rng(0), np.repeat(np.arange(400), 10)
    events = pl.DataFrame({"user_id": users, "item_id": rng.integers(np.where(users < 210, 40, 400))})
    people = pl.DataFrame({"user_id": range(400), "gender": ["f"] * 210 + ["m"] * 190})
    verdicts = dict(
        analysed(cohort_of(lm.Dataset(events, users=people)))["comparisons"].select("name", "verdict").rows()
    )
    names = "likeness within each gender", "breadth by gender", "gender pair against sameness"
    assert [verdicts[name] for name in names] == ["higher", "lower", "higher"]


def test_a_finding_says_when_adjustment_removes_most_of_it(study):
    friends = study["comparisons"].filter(name="friends")
    whole, tenth = (next(details(friends.with_columns(adjusted=pl.col("value") / n))) for n in (1, 10))
    assert ["removes most" in sentence for sentence in (whole, tenth)] == [False, True]
