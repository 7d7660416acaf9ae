"""What every model promises with every method, and then what only `LikeMinded` does."""

import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
from fixtures import changed, one_of_each_basis, table

import likeminded as lm
from likeminded.model import METHODS

KINDS = [lm.LikeMinded, lm.SharedInterests]
BASES = {"recent", "past", "circle", "attributes", "none", "unknown"}


def lists_of(model):
    """The calls that give each user a ranked list."""
    if isinstance(model, lm.LikeMinded):
        return [model.similar, model.recommend, model.suggest_friends]
    return [model.recommend]


def questions(model):
    """Every call about users, as a function of a list of their ids."""
    if isinstance(model, lm.LikeMinded):
        return [
            *lists_of(model),
            model.interests,
            lambda ids: model.score([(a, b) for a in ids for b in ("u1", "u2", "u30")]),
        ]
    return [
        *lists_of(model),
        model.interests,
        model.followee_weights,
        lambda ids: model.predict([(user, item) for user in ids for item in ("v1", "v20", "a typo")]),
    ]


def answers(model, users):
    frames = [ask(users) for ask in questions(model)]
    if isinstance(model, lm.SharedInterests):
        frames += [model.influencers(), model.influencers("v1"), model.controversial()]
    else:
        frames += [model.lookalike(users[:40]), model.lookalike_lift(users[:40])]
    return [frame.rows() for frame in frames]


def test_asking_about_nobody_gives_an_empty_frame_of_the_same_kind(any_model):
    for ask in questions(any_model):
        assert ask([]).schema == ask(["u1"]).schema
        assert ask([]).is_empty()


def test_every_kind_of_user_gets_a_full_list_in_the_order_asked(any_model):
    users = one_of_each_basis(any_model)[::-1]
    for ask in lists_of(any_model):
        lists = ask(users, k=4)
        assert lists["user_id"].to_list() == [user for user in users for _ in range(4)]
        assert lists["rank"].to_list() == [1, 2, 3, 4] * len(users)
        assert set(lists["basis"]) == BASES - {
            "attributes" if isinstance(any_model, lm.SharedInterests) else ""
        }


def test_an_unknown_user_is_answered_like_one_with_only_an_id(any_model):
    blank = any_model.users.filter(basis="none")["user_id"][0]
    for ask in questions(any_model):
        assert ask([blank]).drop("user_id", "basis").equals(ask(["a typo"]).drop("user_id", "basis"))


def test_lists_have_no_repeats_and_no_seen_items(any_model, community):
    items = any_model.recommend(any_model.users, k=30)
    assert items.columns == ["user_id", "rank", "item_id", "score", "basis"]
    assert items.join(community.tables["events"], on=["user_id", "item_id"]).is_empty()
    assert items.select("user_id", "item_id").is_unique().all()
    assert items.select((pl.col("score").diff().over("user_id") <= 0).all()).item()


def test_one_by_one_equals_a_batch(any_model):
    users = any_model.users["user_id"].to_list()
    for ask in questions(any_model):
        alone = pl.concat(ask([user]) for user in users[::25])
        assert ask(users).join(alone, on="user_id", how="semi", maintain_order="left").equals(alone)


def test_people_are_answered_alone_as_among_users(any_model):
    people = [
        lm.Person("zoe", age=24, friends=["u1", "u9"], events=[{"item_id": "v2", "rating": 5}]),
        lm.Person("yan", follows=["u2"]),
    ]
    asked = [people[0], "u1", people[1], "a typo"]
    for ask in questions(any_model):
        assert ask(asked).equals(pl.concat(ask([one]) for one in asked))
    assert any_model.recommend(people, k=1)["basis"].to_list() == ["recent", "circle"]


def test_ids_may_come_in_any_form(any_model, tmp_path):
    (tmp_path / "who.csv").write_text("User ID\nu1\n u2 \nu1\n")
    expected = any_model.recommend(["u1", "u2"])
    frame = pd.DataFrame({"user_id": ["u1", "u2"]})
    for users in (
        frame,
        frame["user_id"],
        pl.from_pandas(frame).to_arrow(),
        tmp_path / "who.csv",
        ("u1", "u2", "u1"),
    ):
        assert any_model.recommend(users).equals(expected)


def test_saved_and_loaded_models_agree(any_model, tmp_path):
    any_model.save(tmp_path / "m.lm")
    loaded, users = lm.load(tmp_path / "m.lm", threads=1), any_model.users["user_id"].to_list()
    assert type(loaded) is type(any_model)
    assert answers(loaded, users) == answers(any_model, users)
    assert loaded.summary == any_model.summary
    loaded.save(tmp_path / "again.lm")
    assert (tmp_path / "again.lm").read_bytes() == (tmp_path / "m.lm").read_bytes()


def test_a_loaded_model_that_is_fitted_again_takes_the_later_rows(paper_model, tmp_path):
    paper_model.save(tmp_path / "m.lm")
    later = lm.Dataset(table("user_id item_id time", "a x 2026-01-01, b x 2026-01-02"))
    assert lm.load(tmp_path / "m.lm").fit(later).users.height == 2


def test_answering_imports_no_training_library(any_model, tmp_path):
    any_model.save(tmp_path / "m.lm")
    code = "import sys, likeminded as lm; lm.load('m.lm').recommend('u1'); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert {"lightgbm", "sklearn", "numba"} & set(done.stdout.split()) == {"numba"}


def test_threads_row_order_and_rows_after_the_cut_change_nothing(any_model, community):
    later = datetime(2025, 3, 1, tzinfo=UTC)
    tables = {
        name: frame.sample(fraction=1, shuffle=True, seed=1) for name, frame in community.tables.items()
    }
    for name in "events", "friends", "follows", "messages", "groups":
        extra = tables[name].head(200).with_columns(pl.col("user_id").reverse(), time=later)
        tables[name] = pl.concat([tables[name], extra, extra.head(1).with_columns(user_id=pl.lit("a typo"))])
    again = type(any_model)(method=any_model.summary["method"], as_of=later, threads=1)
    users = [*any_model.users["user_id"], "a typo"]
    assert answers(again.fit(lm.Dataset(**tables)), users) == answers(any_model, users)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
def test_short_lists_and_items_with_one_viewer(kind, method):
    rows = [f"{user} {item} {1 + len(user)}" for user in ("all", "b", "cy", "di", "ed") for item in "abc"]
    events = table("user_id item_id rating", ", ".join([*rows, "b secret 5"]))
    model = kind(method=method).fit(lm.Dataset(events, friends=table("user_id friend_id", "new b")))
    assert sorted(model.recommend("new", k=99)["item_id"]) == ["a", "b", "c"]
    assert model.recommend("all").is_empty()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_group_of_everyone_a_hub_and_a_bot(kind, method, community):
    users, events = community.tables["users"].select("user_id"), community.tables["events"]
    bot = events.unique("item_id").with_columns(user_id=pl.lit("bot"), time=events["time"].max(), rating=5.0)
    data = changed(
        community,
        events=pl.concat([events, bot]),
        groups=users.with_columns(group_id=pl.lit("all")),
        follows=users.with_columns(followee_id=pl.lit("bot")),
    )
    lists = kind(method=method).fit(data).recommend(["bot", "u1"])
    assert lists.filter(user_id="u1").height == 10
    assert not set(lists.filter(user_id="bot")["item_id"]) & set(
        events["item_id"]
    )  # Only unviewed ones are left.
    assert lists["score"].is_finite().all()


def test_long_work_reports_progress(any_model):
    heard = []
    with lm.watch(lambda *step: heard.append(step)):
        any_model.recommend(any_model.users)
    assert heard == [("Ranking", done, 2) for done in range(3)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kind: kind(method="magic"), "method is 'magic'"),
        (lambda kind: kind(threads=0), "threads is 0"),
        (lambda kind: kind(seed=-1), "seed is -1"),
        (lambda kind: kind().recommend("ana"), "not fitted"),
        (lambda kind: kind().fit("folder"), "Dataset.read"),
    ],
)
def test_bad_settings_say_what_to_give(kind, call, message):
    with pytest.raises(lm.UsageError, match=message):
        call(kind)


@pytest.mark.parametrize("k", [0, 2.5])
def test_a_bad_length_is_refused(any_model, k):
    for ask in lists_of(any_model):
        with pytest.raises(lm.UsageError, match=f"k is {k}"):
            ask("u1", k=k)


def test_columns(model):
    assert model.score([("u1", "u2")]).columns == [
        "user_id",
        "other_id",
        "similarity",
        "probability",
        "basis",
    ]
    assert model.similar("u1").columns == ["user_id", "rank", "other_id", "similarity", "basis"]


def test_neighbours_are_active_and_never_oneself(model):
    neighbours = model.similar(model.users, k=30)
    assert (neighbours["user_id"] != neighbours["other_id"]).all()
    assert set(neighbours["other_id"]) <= set(model.users.filter(basis="recent")["user_id"])


@pytest.mark.parametrize("method", METHODS)
def test_a_short_list_of_neighbours(method):
    events = table("user_id item_id", "all a, all b, all c, bo a, bo b, bo secret, cy a, cy c")
    model = lm.LikeMinded(method=method).fit(lm.Dataset(events, friends=table("user_id friend_id", "new bo")))
    assert model.similar("all", k=99)["other_id"].to_list() == ["cy", "bo"]
    assert sorted(model.recommend("new", k=99)["item_id"]) == ["a", "b", "c"]


def test_tied_neighbours_come_in_the_order_of_their_ids():
    model = lm.LikeMinded().fit(lm.Dataset(table("user_id item_id", "d x, b x, c x, a x")))
    assert model.similar("c", k=2)["other_id"].to_list() == ["a", "b"]


def test_bad_usage_says_what_to_give(paper_model):
    with pytest.raises(lm.UsageError, match="ptp or rtp or item"):
        lm.LikeMinded(profile="tags")
    with pytest.raises(lm.UsageError, match="pairs must be"):
        paper_model.score(("u1", "u2"))


def test_what_was_seen_is_marked_when_it_is_included(any_model):
    users = [lm.Person(user_id="noa", events=["v1", "v3"]), "a typo"]
    rows = any_model.recommend(users, only=["v1", "v2", "v3"], include_seen=True)
    assert rows.columns == [*any_model.recommend(users).columns, "seen"]
    assert (rows.height, sorted(rows.filter("seen")["user_id", "item_id"].rows())) == (
        6,
        [("noa", "v1"), ("noa", "v3")],
    )
    assert any_model.recommend([], include_seen=True).schema == rows.schema


def test_a_model_shows_its_summary_in_a_notebook(any_model):
    assert any_model.id in any_model._repr_html_()
    assert "not fitted" in type(any_model)()._repr_html_()
