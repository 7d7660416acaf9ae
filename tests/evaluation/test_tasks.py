"""Goals, dislikes, new items and visits: each with something planted, and with nothing to find."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from evaluation.stand_ins import as_rows, backtest_of, items_by_user, run, task_of, viewed

import likeminded as lm
from likeminded.data.periods import instant
from likeminded.evaluation.backtest import estimate
from likeminded.evaluation.tasks import new_items_task, next_item_task

START = datetime(2024, 1, 1, tzinfo=UTC)


def shop(planted):
    """Users visit on each of five days, and see four items. The last day ends with one of 60 new items.

    If `planted`, an item follows the one before it, and the new item has the user's own genre.
    """
    rng, rows = np.random.default_rng(0), []
    for user in range(150):
        own = [item for item in range(120) if not planted or item // 20 == user % 6]
        order = np.roll(own, rng.integers(20)) if planted else rng.permutation(own)
        new = 120 + 10 * (user % 6 if planted else rng.integers(6)) + rng.integers(10)
        for step, item in enumerate(order[:20]):
            rows.append((user, item, START + timedelta(step // 4, minutes=step % 4)))
        rows.append((user, new, START + timedelta(4.5)))
    tags = {"item_id": range(180), "tag": [f"g{n // 20 if n < 120 else (n - 120) // 10}" for n in range(180)]}
    events = pl.DataFrame(rows, ["user_id", "item_id", "time"], orient="row")
    return lm.Dataset(events, item_tags=pl.DataFrame(tags))


@pytest.mark.parametrize("planted", [True, False])
def test_new_items_and_next_items_are_found_only_where_they_can_be(planted):
    result = lm.evaluate(shop(planted), k=5, quick=True, threads=1)
    new, visit = (result.scores.filter(group=name, metric="hits") for name in ("new_items", "next_item"))
    assert (new["users"][0], visit["users"][0], result.setup.new_items) == (150, 150, 60)
    if planted:
        assert all(estimate(new, method=name).low > 0.35 for name in ("best", "tags"))
        assert estimate(new, method="random").high < 0.2
        assert all(estimate(visit, method=name).low > 0.9 for name in ("best", "sequence"))
    else:  # Chance is 5 in 60, and 5 in about 102.
        assert new["low"].max() < 5 / 60
        assert visit["low"].max() < 5 / 102
        assert "better" not in {
            result.contest(None, "situation", g).verdict for g in ("new_items", "next_item")
        }


def test_new_items_on_offer_include_those_that_nobody_goes_on_to(community):
    backtest = backtest_of(community)
    task = new_items_task(backtest, task_of(backtest, 1), np.random.default_rng(0))
    known, items = backtest.data.tables, backtest.fold.whole.items
    described = {*known["items"]["item_id"], *known["item_tags"]["item_id"]}
    assert set(items.texts(np.flatnonzero(task.catalogue))) == described - set(known["events"]["item_id"])
    assert task.catalogue.sum() > len(set(task.truth.indices))


def test_a_visit_is_known_up_to_just_before_the_answer():
    data = shop(planted=False)
    backtest, events = backtest_of(data), data.tables["events"]
    task = next_item_task(backtest, task_of(backtest), np.random.default_rng(0))
    histories = items_by_user(backtest, task, task.users.history)
    for user, (item,) in items_by_user(backtest, task, task.truth).items():
        own = events.filter(user_id=user)
        moment = own.filter(item_id=item)["time"].item()
        earlier = own.filter(pl.col("time") < moment)
        assert set(histories[user]) == set(earlier["item_id"])
        assert moment - earlier["time"].max() == timedelta(minutes=1)
    fresh = viewed(pl.DataFrame({"user_id": task.fresh.left, "item_id": task.fresh.right}))
    known = backtest.data.tables["events"]
    assert sum(map(len, fresh.values())) + known.height == sum(map(len, histories.values()))
    assert known["time"].max() < instant(backtest.fold.cut)


def test_events_hours_apart_make_no_visit():
    rows = [
        (user, step, START + timedelta(hours=5 * step, seconds=user))
        for user in range(30)
        for step in range(20)
    ]
    result, _ = run(lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id", "time"], orient="row")))
    assert "situation" not in result.scores["by"]


def typed(rows):
    rows = [(str(user), item, kind, START + timedelta(day)) for user, item, kind, day in rows]
    return lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id", "type", "time"], orient="row"))


def test_dislikes_count_as_harm_and_can_cost_the_win():
    """On the last day each user likes one item, and dislikes two. The rival finds the like, but later."""
    rows = [(user, f"old{day}", "view", day) for user in range(40) for day in range(12)]
    rows += [
        (user, item, "like" if item == "good" else "dislike", 12)
        for user in range(40)
        for item in ("good", "x", "y")
    ]
    rows += [("early", item, "view", 0) for item in ("good", "x", "y", "a", "b")]
    rival = as_rows({str(user): ["a", "b", "good"] for user in range(40)})
    result, _ = run(
        typed(rows), lambda data: lambda user: ["good", "x", "y"], k=3, compare={"current": rival}
    )
    values = result.scores.filter(by="all").pivot("metric", index="method", values="value")
    found = {method: figures for method, *figures in values["method", "hits", "dislikes", "net_hits"].rows()}
    assert (found["best"], found["current"]) == ([1, 2, -1], [1, 0, 1])
    assert result.lead().verdict == "better"
    assert (result.verdict, "current" in result.unbeaten) == ("unclear", True)
    assert "The verdict also counts the dislikes shown." in result.summary[0]
    assert (
        "holds 2.00 items that the user went on to dislike, and one from current 0.00: clearly more"
        in str(result)
    )


def test_without_dislikes_none_is_reported(unrated):
    result, _ = run(unrated, quick=True)
    assert "dislikes" not in result.scores["metric"]
    assert "dislike" not in str(result)


def test_rivals_aim_at_the_goal_too():
    """Everyone looks at five fads and an item of their own. In the end half buy theirs, and half a staple."""
    rows = [(user, f"fad{day}", "view", day) for user in range(60) for day in range(5)]
    rows += [(user, f"own{user}", "view", 5) for user in range(60)]
    rows += [(f"early{user}", "staple", "buy", 1) for user in range(3)]
    rows += [(user, f"own{user}" if user % 2 else "staple", "buy", 6) for user in range(60)]
    rows += [(user, "fad0", "view", 6) for user in range(60)]
    result, _ = run(typed(rows), k=1, goal="buy", standard=True)
    hits = dict(result.scores.filter(by="all", metric="hits")["method", "value"].rows())
    assert (hits["popularity"], hits["reminders"]) == (0.5, 0.5)
    assert "went on to reach the goal with ('buy')" in result.summary[1]
