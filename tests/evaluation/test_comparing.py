"""Writing the split, and scoring another system's lists for it."""

import numpy as np
import polars as pl
import pytest
from evaluation.stand_ins import as_rows, backtest_of, items_by_user, most_viewed, run, task_of, viewed
from fixtures import changed

import likeminded as lm
from likeminded.evaluation.compared import Compared
from likeminded.evaluation.split import write_split


@pytest.fixture(scope="module")
def undated(community):
    return lm.Dataset(community.tables["events"].select("user_id", "item_id"))


@pytest.fixture(scope="module")
def split(undated):
    backtest = backtest_of(undated)
    return backtest, task_of(backtest)


def popular_lists(data, users, k=10):
    seen = viewed(data.tables["events"])
    order = most_viewed(seen)
    return {user: [item for item in order if item not in seen[user]][:k] for user in users}


@pytest.fixture(scope="module")
def honest(split):
    backtest, task = split
    return popular_lists(backtest.data, backtest.fold.whole.users.texts(task.user_rows))


def read(split, rows):
    found = Compared.read("current", rows, *split)
    return items_by_user(*split, found.ranks), " ".join(found.notes)


@pytest.mark.parametrize("name", ["community", "undated"])
def test_the_written_split_is_what_the_models_were_given(request, name, tmp_path):
    data = request.getfixturevalue(name)
    _, fits = run(data, quick=True, seed=3, write_split=tmp_path / "split")
    written, given = lm.Dataset.read(tmp_path / "split").tables, fits[0].data.tables
    assert written.keys() == given.keys()
    assert all(written[table][rows.columns].equals(rows) for table, rows in given.items())
    assert written["events"].height < data.tables["events"].height
    users = write_split(data, tmp_path / "split", seed=3)  # The same split may be written again.
    assert users.equals(pl.read_parquet(tmp_path / "split/test_users.parquet"))
    assert users["user_id"].to_list() == fits[0].users


def test_the_split_keeps_how_events_are_read_and_no_id_that_only_hidden_rows_have(tmp_path):
    events = pl.DataFrame(
        {"user_id": range(100), "item_id": [f"only{n}x" for n in range(100)], "type": "zap"}
    )
    users = write_split(lm.Dataset(events, event_types={"zap": "positive"}, rating_scale=(1, 7)), tmp_path)
    known = lm.Dataset.read(tmp_path)
    assert (known.sources["events"].types, known.sources["events"].rating_scale) == (
        {"zap": "positive"},
        (1, 7),
    )
    assert set(known.tables["events"]["user_id"]) == set(map(str, range(100))) - set(users["user_id"])
    assert not any(f"only{user}x" in known.tables["events"]["item_id"] for user in users["user_id"])


def test_another_split_is_never_replaced(undated, tmp_path):
    write_split(undated, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(lm.UsageError, match="already holds other files"):
        write_split(undated, tmp_path, seed=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_lists_made_outside_score_as_the_same_lists_made_inside(undated, honest):
    result, _ = run(undated, compare={"current": as_rows(honest)})
    ours, theirs = (result.scores.filter(method=name).drop("method") for name in ("popularity", "current"))
    assert ours.equals(theirs)
    assert result.setup.compared == {"current": ()}
    assert "current" in result.unbeaten


def test_order_comes_from_rank_or_score_or_else_the_rows(split, honest):
    rows = as_rows(honest)
    shuffled = rows.sample(fraction=1, shuffle=True, seed=0)
    assert read(split, shuffled.with_columns(pl.col("rank").cast(str), score=pl.col("rank"))) == (honest, "")
    assert read(split, shuffled.with_columns(score=-pl.col("rank")).drop("rank")) == (honest, "")
    lists, notes = read(split, rows.drop("rank"))
    assert lists == honest
    assert "in the order of its rows" in notes


def test_seen_unknown_and_repeated_items_make_way_for_the_next(split, honest):
    seen = viewed(split[0].data.tables["events"])
    padded = {user: [*sorted(seen[user])[:1], "gone", own[0], *own] for user, own in honest.items()}
    lists, notes = read(split, as_rows(padded | {"stranger": ["gone"]}))
    count, warm = len(honest), sum(bool(seen[user]) for user in honest)
    assert lists == honest
    assert f"{count} repeated, {warm} already seen, {count} not in the data" in notes
    assert "1 user outside the test" in notes


def test_short_and_missing_lists_are_filled_and_noted(undated, split, honest):
    seen = viewed(split[0].data.tables["events"])
    given = {user: own[:4] for user, own in honest.items() if seen[user]}
    result, _ = run(undated, compare={"current": as_rows(given)})
    ours, theirs = (result.scores.filter(method=name).drop("method") for name in ("popularity", "current"))
    assert ours.equals(theirs)
    assert f"{len(honest) - len(given)} had no list and {len(given)} had under 10 items" in str(result)


def test_lists_of_another_split_are_refused(undated, split):
    other = backtest_of(undated, seed=1)
    users = other.fold.whole.users.texts(other.fold.user_rows)
    with pytest.raises(lm.DataError, match=r"with a history have no list.*another split"):
        read(split, as_rows(popular_lists(other.data, users)))


def test_a_system_that_leaves_out_hidden_items_as_seen_is_refused_but_a_weak_one_is_not(
    undated, split, honest
):
    with pytest.raises(lm.DataError, match="avoid the right answers"):
        read(split, as_rows(popular_lists(undated, honest)))
    rng, items = np.random.default_rng(0), most_viewed(viewed(split[0].data.tables["events"]))
    for pool in items, items[:30], items[-30:]:
        assert "may have seen" not in read(split, as_rows({u: rng.permutation(pool)[:10] for u in honest}))[1]


def test_lists_that_know_the_answers_are_said_to_look_leaked(undated, split):
    backtest, task = split
    user = backtest.fold.whole.users.texts(task.user_rows[~task.has_history])[0]
    extra = pl.DataFrame({"user_id": [user], "item_id": ["a future item"]})
    data = changed(undated, events=pl.concat([undated.tables["events"].select(extra.columns), extra]))
    backtest = backtest_of(data)
    answers = items_by_user(backtest, task := task_of(backtest), task.truth)
    result, _ = run(data, compare={"current": as_rows(answers)})
    assert any(line.startswith("current: its lists look leaked") for line in result.findings)
    assert "only hidden events mention" in str(result)
    assert (result.verdict, result.best_baseline()) == ("worse", "current")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.with_columns(user_id="x" + pl.col("user_id")), "none of its users is a test user"),
        (lambda rows: rows.with_columns(item_id="x" + pl.col("item_id")), "100% of the listed items are not"),
        (lambda rows: rows.with_columns(rank=pl.lit("first")), "'first' is not a number"),
        (lambda rows: rows.drop("item_id"), "no column is named item_id"),
        (lambda rows: rows.clear(), "has no rows"),
        (lambda rows: "missing.csv", "missing.csv"),
    ],
)
def test_unusable_lists_are_refused_by_name(split, honest, change, message):
    with pytest.raises(lm.DataError, match=f"^current: .*{message}"):
        read(split, change(as_rows(honest)))


@pytest.mark.parametrize(
    "compare", [{"als": "a"}, {"Likeminded": "a"}, {"trending": "a"}, {"\x1b": "a"}, ["a"]]
)
def test_a_name_must_be_free_and_plain(undated, compare):
    with pytest.raises(lm.UsageError, match="name"):
        lm.evaluate(undated, compare=compare)
