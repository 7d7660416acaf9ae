"""Look-alike audiences, on tastes that are planted."""

import numpy as np
import polars as pl
import pytest

import likeminded as lm

USERS = np.arange(600)
TRIBE = USERS[USERS % 6 == 0]
SILENT = 500
"""Users from here on have friends and no events."""


@pytest.fixture(scope="module")
def tribes():
    """Six tribes, each with items and friends of its own, and some shared by all."""
    rng, viewers = np.random.default_rng(0), np.repeat(USERS[:SILENT], 12)
    own = viewers % 6 + 6 * rng.integers(15, size=len(viewers))
    items = np.where(rng.random(len(viewers)) < 0.5, own, rng.integers(90, size=len(viewers)))
    members = np.repeat(USERS, 3)
    data = lm.Dataset(
        pl.DataFrame({"user_id": viewers, "item_id": items}),
        friends=pl.DataFrame(
            {"user_id": members, "friend_id": members % 6 + 6 * rng.integers(100, size=1800)}
        ),
        users=pl.DataFrame({"user_id": USERS, "age": rng.integers(18, 70, 600)}),
    )
    return lm.LikeMinded(method="paper").fit(data)


@pytest.mark.parametrize("count", [10, 40])
def test_the_rest_of_the_tribe_comes_first_with_or_without_history(tribes, count):
    audience = tribes.lookalike(TRIBE[:count], k=100 - count)
    assert audience.columns == ["rank", "user_id", "score", "basis"]
    assert audience["user_id"].cast(int).is_in(TRIBE[count:]).mean() > 0.8
    silent = tribes.lookalike(TRIBE[:count], k=600).filter(basis="circle")["user_id"].cast(int)
    assert silent.head(16).is_in(TRIBE).mean() > 0.8


def test_seeds_that_share_only_an_attribute_find_others_with_it(tribes):
    ages = tribes._fitted.evidence.attributes[0].values
    old = tribes.users.filter(ages > 58)["user_id"]
    assert tribes.lookalike(old[::2], k=30)["user_id"].is_in(old.implode()).mean() > 0.7


def test_seeds_without_history_and_described_people_serve_too(tribes):
    people = [lm.Person(events=[6 * n, 6 * n + 6, 6 * n + 12]) for n in range(10)]
    for seeds in TRIBE[TRIBE >= SILENT][:10], people:
        assert tribes.lookalike(seeds, k=6)["user_id"].cast(int).is_in(TRIBE).mean() > 0.8


def test_exclusions_leave_the_list_full_and_change_no_score(model):
    seeds = [f"u{number}" for number in range(1, 30)]
    all_users = model.lookalike(seeds, k=10_000)
    assert set(all_users["user_id"]) == set(model.users["user_id"]) - set(seeds)
    assert all_users["score"].is_sorted(descending=True)
    found = model.lookalike([*seeds[::-1], "a typo"], k=10, exclude=all_users.head(5))
    assert found.drop("rank").equals(all_users[5:15].drop("rank"))


@pytest.mark.parametrize("seeds", [["a typo"], []])
def test_no_known_seed_is_an_error(paper_model, seeds):
    with pytest.raises(lm.DataError, match="None of the seeds"):
        paper_model.lookalike(seeds)


def test_lift_is_high_for_a_tribe(tribes):
    lift = tribes.lookalike_lift(TRIBE[:50], k=100)
    assert lift.equals(tribes.lookalike_lift(TRIBE[:50], k=100, exclude=TRIBE[:50]))
    assert lift["size"].to_list() == [6, 11, 28, 55, 100, 110]
    row = lift.filter(size=100).row(0, named=True)
    assert row["held_out"] == 50
    assert row["most_active_recall"] < 0.4 < 0.9 < row["recall"]
    assert row["low"] < row["recall"] <= row["high"]
    assert row["lift"] == pytest.approx(row["recall"] / (100 / 560), abs=1e-4)


def test_random_seeds_show_no_lift(tribes):
    """They would if a held-out seed had any say in the audience."""
    seeds = np.random.default_rng(1).permutation(USERS)[:200]
    assert 0.6 < tribes.lookalike_lift(seeds)["lift"][-1] < 1.4


def test_among_equally_active_users_low_ids_have_no_edge():
    users = np.arange(1000, 1400)
    model = lm.LikeMinded(method="paper").fit(
        lm.Dataset(pl.DataFrame({"user_id": users, "item_id": users % 7}))
    )
    assert model.lookalike_lift(users[:50])["most_active_recall"][-1] < 0.4


def test_too_few_seeds_give_an_audience_and_no_test(tribes):
    assert tribes.lookalike(TRIBE[:1], k=5).height == 5
    with pytest.raises(lm.DataError, match="takes 5 seeds who are in the data, and there are 4"):
        tribes.lookalike_lift([*TRIBE[:4], "a typo"])
