"""What every method promises."""

import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
from worlds import changed, one_of_each_basis, table

import likeminded as lm
from likeminded.model import METHODS


def answers(model, users):
    pairs = [(a, b) for a in users for b in users[:6]]
    return [frame.rows() for frame in (model.similar(users), model.recommend(users), model.score(pairs))]


def test_columns(model):
    assert model.score([("u1", "u2")]).columns == [
        "user_id",
        "other_id",
        "similarity",
        "probability",
        "basis",
    ]
    assert model.similar("u1").columns == ["user_id", "rank", "other_id", "similarity", "basis"]
    assert model.recommend("u1").columns == ["user_id", "rank", "item_id", "score", "basis"]


def test_asking_about_nobody_gives_an_empty_frame_of_the_same_kind(model):
    for ask, some in (model.similar, ["u1"]), (model.recommend, ["u1"]), (model.score, [("u1", "u2")]):
        assert ask([]).equals(ask(some).clear())


def test_every_kind_of_user_gets_a_full_list_in_the_order_asked(model):
    users = one_of_each_basis(model)[::-1]
    for lists in model.similar(users, k=4), model.recommend(users, k=4):
        assert lists["user_id"].to_list() == [user for user in users for _ in range(4)]
        assert lists["rank"].to_list() == [1, 2, 3, 4] * 6
        assert set(lists["basis"]) == {"recent", "past", "circle", "attributes", "none", "unknown"}


def test_an_unknown_user_is_answered_like_one_with_only_an_id(model):
    blank = model.users.filter(basis="none")["user_id"][0]
    for ask in model.similar, model.recommend:
        assert ask(blank).drop("user_id", "basis").equals(ask("a typo").drop("user_id", "basis"))


def test_lists_have_no_repeats_no_seen_items_and_never_oneself(model, community):
    items, neighbours = model.recommend(model.users, k=30), model.similar(model.users, k=30)
    assert items.join(community.tables["events"], on=["user_id", "item_id"]).is_empty()
    assert items.select("user_id", "item_id").is_unique().all()
    assert items.select((pl.col("score").diff().over("user_id") <= 0).all()).item()
    assert (neighbours["user_id"] != neighbours["other_id"]).all()
    assert set(neighbours["other_id"]) <= set(model.users.filter(basis="recent")["user_id"])


def test_one_by_one_equals_a_batch(model):
    users = model.users["user_id"]
    for ask in model.similar, model.recommend:
        alone = pl.concat(ask(user) for user in users[::25])
        assert ask(users).join(alone, on="user_id", how="semi", maintain_order="left").equals(alone)


def test_ids_may_come_in_any_form(model, tmp_path):
    (tmp_path / "who.csv").write_text("User ID\nu1\n u2 \nu1\n")
    expected = model.recommend(["u1", "u2"])
    frame = pd.DataFrame({"user_id": ["u1", "u2"]})
    for users in (
        frame,
        frame["user_id"],
        pl.from_pandas(frame).to_arrow(),
        tmp_path / "who.csv",
        ("u1", "u2", "u1"),
    ):
        assert model.recommend(users).equals(expected)


def test_saved_and_loaded_models_agree(model, tmp_path):
    model.save(tmp_path / "m.lm")
    loaded, users = lm.load(tmp_path / "m.lm", threads=1), model.users["user_id"].to_list()
    assert answers(loaded, users) == answers(model, users)
    assert loaded.summary == model.summary
    loaded.save(tmp_path / "again.lm")
    assert (tmp_path / "again.lm").read_bytes() == (tmp_path / "m.lm").read_bytes()


def test_answering_imports_no_training_library(model, tmp_path):
    model.save(tmp_path / "m.lm")
    code = "import sys, likeminded as lm; lm.load('m.lm').recommend('u1'); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert {"lightgbm", "sklearn", "numba"} & set(done.stdout.split()) == {"numba"}


def test_threads_row_order_and_rows_after_the_cut_change_nothing(model, community):
    later = datetime(2025, 3, 1, tzinfo=UTC)
    tables = {
        name: frame.sample(fraction=1, shuffle=True, seed=1) for name, frame in community.tables.items()
    }
    for name in "events", "friends", "follows", "messages", "groups":
        extra = tables[name].head(200).with_columns(pl.col("user_id").reverse(), time=later)
        tables[name] = pl.concat([tables[name], extra, extra.head(1).with_columns(user_id=pl.lit("a typo"))])
    again = lm.LikeMinded(method=model.summary["method"], as_of=later, threads=1).fit(lm.Dataset(**tables))
    users = [*model.users["user_id"], "a typo"]
    assert answers(again, users) == answers(model, users)


@pytest.mark.parametrize("method", METHODS)
def test_short_lists_and_items_with_one_viewer(method):
    events = table("user_id item_id", "all a, all b, all c, bo a, bo b, bo secret, cy a, cy c")
    data = lm.Dataset(events, friends=table("user_id friend_id", "new bo"))
    model = lm.LikeMinded(method=method).fit(data)
    assert sorted(model.recommend("new", k=99)["item_id"]) == ["a", "b", "c"]
    assert model.recommend("all").is_empty()
    assert model.similar("all", k=99)["other_id"].to_list() == ["cy", "bo"]


def test_tied_neighbours_come_in_the_order_of_their_ids():
    model = lm.LikeMinded().fit(lm.Dataset(table("user_id item_id", "d x, b x, c x, a x")))
    assert model.similar("c", k=2)["other_id"].to_list() == ["a", "b"]


@pytest.mark.parametrize("method", METHODS)
def test_a_group_of_everyone_a_hub_and_a_bot(method, community):
    users, events = community.tables["users"].select("user_id"), community.tables["events"]
    bot = events.unique("item_id").with_columns(user_id=pl.lit("bot"), time=events["time"].max())
    data = changed(
        community,
        events=pl.concat([events, bot]),
        groups=users.with_columns(group_id=pl.lit("all")),
        follows=users.with_columns(followee_id=pl.lit("bot")),
    )
    model = lm.LikeMinded(method=method).fit(data)
    assert model.recommend(["bot", "u1"])["user_id"].to_list() == ["u1"] * 10


def test_long_work_reports_progress(model):
    heard = []
    with lm.watch(lambda *step: heard.append(step)):
        model.recommend(model.users)
    assert heard == [("Ranking", done, 4) for done in range(5)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: lm.LikeMinded(method="magic"), "method is 'magic'"),
        (lambda _: lm.LikeMinded(profile="tags"), "ptp or rtp or item"),
        (lambda _: lm.LikeMinded(threads=0), "threads is 0"),
        (lambda _: lm.LikeMinded(seed=-1), "seed is -1"),
        (lambda _: lm.LikeMinded().similar("ana"), "not fitted"),
        (lambda _: lm.LikeMinded().fit("folder"), "Dataset.read"),
        (lambda model: model.similar("u1", k=0), "k is 0"),
        (lambda model: model.recommend("u1", k=2.5), "k is 2.5"),
        (lambda model: model.score(("u1", "u2")), "pairs must be"),
    ],
)
def test_bad_usage_says_what_to_give(paper_model, call, message):
    with pytest.raises(lm.UsageError, match=message):
        call(paper_model)
