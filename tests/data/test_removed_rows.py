"""Taking rows out with `update`."""

from copy import copy

import polars as pl
import pytest
from fixtures import changed, table
from stored import small, stored

import likeminded as lm

COLUMNS = "user_id item_id time type"
EVENTS = (
    "a x 2025-01-01 view, a x 2025-01-02 view, a x 2025-01-02 buy, b x 2025-01-02 view, b y 2025-01-03 view"
)
PAIRS = "a b, b c"


@pytest.fixture(scope="module")
def fitted():
    links = {"friends": "friend_id", "follows": "followee_id", "messages": "other_id", "blocks": "other_id"}
    return small(COLUMNS, EVENTS, **{name: table(f"user_id {end}", PAIRS) for name, end in links.items()})


@pytest.fixture
def model(fitted):
    return copy(fitted)


@pytest.fixture
def batch(tmp_path):
    def write(**files):
        (tmp_path / "removed").mkdir(exist_ok=True)
        for name, text in files.items():
            (tmp_path / name.replace("__", "/").replace("_csv", ".csv").replace("_toml", ".toml")).write_text(
                text
            )
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("user_id,item_id\na,x", []),
        ("user_id,item_id,time\na,x,2025-01-02", [("2025-01-01", "view")]),
        ("user_id,item_id,action\na,x,View", [("2025-01-02", "buy")]),
        (
            "user_id,item_id,time,type,weight\na,x,2025-01-02,view,many",
            [("2025-01-01", "view"), ("2025-01-02", "buy")],
        ),
        ("user_id,item_id,time,type\na,x,,buy\na,x,2025-01-01,", [("2025-01-02", "view")]),
        ("user_id,item_id,time\na,x,", []),
    ],
)
def test_a_missing_time_or_type_matches_every_one(model, batch, text, left):
    rows = stored(model.update(batch(removed__events_csv=text)), "events", "time", "type")
    assert [row[2:] for row in rows if row[0] == "a"] == left
    assert model.notes == (f"Removed {3 - len(left)} row{'s' * (len(left) != 2)}: events {3 - len(left)}.",)
    assert len(rows) == len(left) + 2


def test_only_a_friendship_matches_in_either_order(model):
    backwards = table("from to time", "b a 2030-01-01")
    model.update(removed=dict.fromkeys(("friends", "follows", "messages", "blocks"), backwards))
    assert model.notes[0] == "Removed 1 row: friends 1."
    assert model.notes[1] == "Not in the model: 1 of 1 row to remove from follows, such as 'b', 'a'."
    model.update(
        removed=dict.fromkeys(("follows", "messages", "blocks"), table("from to time", "a b 2030-01-01"))
    )
    assert [stored(model, name) for name in ("friends", "follows", "messages", "blocks")] == [
        [("b", "c")]
    ] * 4


def test_the_evidence_is_what_a_fit_without_those_rows_has(any_model, community):
    names = "events", "friends", "follows", "messages", "groups", "item_tags"
    tables = {name: community.tables[name] for name in names}
    gone = {name: rows[:-1].gather_every(3) for name, rows in tables.items()}
    rest = {
        name: rows.join(gone[name], on=rows.columns, how="anti", nulls_equal=True)
        for name, rows in tables.items()
    }
    ours = copy(any_model).update(removed=gone)._fitted.evidence
    theirs = type(any_model)(method=any_model.summary["method"])._cut(changed(community, **rest))[0]
    assert not theirs.with_changes_from(ours).differs_in_substance(theirs)


def test_every_link_and_tag_may_go(any_model, community):
    tables = {
        name: community.tables[name] for name in ("friends", "follows", "messages", "groups", "item_tags")
    }
    model = copy(any_model).update(removed=tables)
    lists = model.recommend([*model.users["user_id"][:20], lm.Person(friends=["u1"])], 3)
    assert lists.height == 63
    assert lists["score"].is_finite().all()
    assert stored(model.update(friends=table("user_id friend_id time", "u1 u2 2025-01-01")), "friends") == [
        ("u1", "u2")
    ]


def test_a_user_with_no_rows_left_stays_and_such_an_item_goes(model):
    model.update(removed={"events": table("user_id item_id", "a x, b y")})
    assert (model.users["user_id"].to_list(), model.items["item_id"].to_list()) == (["a", "b", "c"], ["x"])


def test_what_one_batch_adds_and_removes_is_gone_but_a_block_stays(model, fitted):
    added = {"events": table(COLUMNS, "a y 2025-01-03 view"), "blocks": table("user_id other_id", "a b")}
    model.update(**added, removed=added)
    assert model.id == fitted.id
    assert model.notes[2:] == (
        "Both added and removed, and so left out: 1 row of events.",
        "Both added and removed, and so kept: 1 row of blocks.",
    )


def test_times_are_rounded_and_columns_named_as_in_the_batch(batch):
    settings = '[events]\nresolution = "1d"\nfile = "log.csv"\n[events.columns]\nuser_id = "who"\n'
    log = "who,item_id,time\na,x,2025-01-01 10:00\na,x,2025-01-02 10:00\nb,x,2025-01-02 10:00\n"
    folder = batch(likeminded_toml=settings, log_csv=log)
    model = lm.LikeMinded(method="paper", window=30).fit(lm.Dataset.read(folder))
    model.update(removed={"events": table("user_id item_id time", "a x 2025-01-01T23:00")})
    assert stored(model, "events", "time") == [("a", "x", "2025-01-02"), ("b", "x", "2025-01-02")]
    batch(log_csv="who,item_id,time\n", removed__events_csv="who,item_id\nb,x\n")
    assert stored(model.update(folder)) == [("a", "x")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"removed__users_csv": "user_id\na"}, "use `forget` with users="),
        ({"removed__items_csv": "item_id\nx"}, "use `forget` with items="),
        ({"removed__erased_csv": "user_id\na"}, "an erasure cannot be removed"),
        ({"removed__event_csv": "user_id,item_id\na,x"}, "removed has no table"),
        (
            {"removed__events_csv": "user_id,item_id,time\na,x,\nb,x,soon"},
            "Rows to remove: events.csv.*line 3.*soon",
        ),
        ({"removed__events_csv": "user_id,item_id\na,"}, "Rows to remove: events.csv.*line 2"),
        ({"removed__events_csv": "user_id,item_id\na,x\nb,x\nb,y"}, "No event would be left"),
    ],
)
def test_a_bad_removal_is_refused_and_nothing_changes(model, fitted, batch, files, message):
    with pytest.raises(lm.DataError, match=message):
        model.update(batch(users_csv="user_id\nnew", **files))
    assert model.id == fitted.id


def test_nothing_to_remove_changes_nothing(model, fitted, batch):
    model.update(batch()).update(batch(removed__events_csv="user_id,item_id,time\n"))
    model.update(
        removed={
            "groups": table("user_id group_id", "a g"),
            "events": pl.DataFrame({"user": [7], "item": [7]}),
        }
    )
    assert model.id == fitted.id
    assert [note[:24] for note in model.notes] == ["Removed 0 rows.", *["Not in the model: 1 of 1"] * 2]


def test_a_whole_export_may_have_no_rows_to_remove(batch):
    folder = batch(events_csv="user_id,item_id\na,x\nb,x", removed__events_csv="user_id,item_id\na,x")
    with pytest.raises(lm.DataError, match="only `update` can do"):
        lm.Dataset.read(folder)
    assert "only `update` can do" in lm.check(folder).problems[0]
