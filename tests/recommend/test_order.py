"""Items on a ring, which users walk along in one direction, so that only times say what comes next."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import likeminded as lm

RING, WALK = 40, 8
NAMES = {ring: [f"{ring}{at}" for at in np.random.default_rng(0).permutation(RING)] for ring in "os"}
NAMES["t"] = [f"t{at:02}" for at in range(RING)]
NOW = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def walks():
    """Ring o is walked in order, and s with shuffled times. On t, whose ids rise, a walk is one instant."""
    rng, rows = np.random.default_rng(0), []
    for user in range(320):
        ring, first, start = "oost"[user % 4], rng.integers(RING), rng.integers(100, 30_000)
        minutes = {"o": np.arange(WALK), "s": rng.permutation(WALK), "t": np.zeros(WALK, int)}[ring]
        rows += [(f"u{user}", NAMES[ring][(first + at) % RING], start - minutes[at]) for at in range(WALK)]
    rows += [("late", item, WALK - at) for at, item in enumerate(NAMES["o"][:5])]
    return lm.LikeMinded(as_of=NOW).fit(lm.Dataset(timed(rows, "user_id")))


def timed(rows, *first):
    """Events from rows that end in an item and how many minutes ago."""
    frame = pl.DataFrame(rows, [*first, "item_id", "time"], orient="row")
    return frame.with_columns(time=NOW - pl.duration(minutes="time"))


def ranks(model, ring, minutes, offsets):
    """(starts, offsets): ranks of the items near a walk whose steps were so many minutes ago."""
    names = NAMES[ring] * 2
    people = [lm.Person(events=timed(list(zip(names[at:], minutes, strict=False)))) for at in range(RING)]
    lists = model.recommend(people, 3 * RING).partition_by("user_id", maintain_order=True)
    by_item = [dict(one["item_id", "rank"].rows()) for one in lists]
    return np.array([[one[names[at + offset]] for offset in offsets] for at, one in enumerate(by_item)])


def test_someone_in_a_visit_gets_the_next_item(walks):
    following, preceding = ranks(walks, "o", [3, 2, 1], [3, -1]).T
    assert np.mean(following == 1) > 0.8
    assert np.mean(following < preceding) > 0.9
    assert walks.recommend("late", 1)["item_id"].to_list() == [NAMES["o"][5]]


def test_the_last_item_counts_most(walks):
    first, second = NAMES["o"][:3], NAMES["o"][20:23]
    for items, following in [(first + second, 23), (second + first, 3)]:
        person = lm.Person(events=timed(list(zip(items, range(6, 0, -1), strict=True))))
        assert walks.recommend(person, 1)["item_id"].to_list() == [NAMES["o"][following]]


@pytest.mark.parametrize("ring", ["s", "t"], ids=["shuffled times", "one instant"])
def test_neither_direction_leads_where_times_give_no_order(walks, ring):
    following, preceding = ranks(walks, ring, [1, 1, 1], [3, -1]).T
    assert 0.2 < np.mean(following < preceding) < 0.8
    assert np.median([following, preceding]) < 10


def test_the_ids_of_someones_events_of_one_instant_do_not_order_them(walks):
    names, wins = NAMES["o"] * 2, []
    for at in range(RING):
        low, high = sorted([at, at + 13], key=names.__getitem__)
        person = lm.Person(events=timed([(names[low], 1), (names[high], 1)]))
        best = walks.recommend(person, 1, only=[names[low + 1], names[high + 1]])["item_id"][0]
        wins.append(best == names[high + 1])
    assert 0.2 < np.mean(wins) < 0.8


def test_someone_who_comes_back_next_week_still_gets_what_is_near(walks):
    week = 7 * 24 * 60
    near, far = ranks(walks, "o", [week + 2, week + 1, week], [3, 20]).T
    assert np.mean(near < far) > 0.8
