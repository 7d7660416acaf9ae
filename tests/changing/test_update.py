"""An updated model holds what a model of all the rows would, with the same parameters."""

import copy
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from worlds import table

import likeminded as lm
from likeminded.data.periods import Periods, cut
from likeminded.storage.records import flatten

CUT = datetime(2025, 2, 20, tzinfo=UTC)
DAY = timedelta(days=1)


def same_arrays(one, other):
    (outline, arrays), (other_outline, other_arrays) = flatten(one), flatten(other)
    return outline == other_outline and all(
        np.array_equal(array, other_arrays[name], equal_nan=True) for name, array in arrays.items()
    )


def saved(model, path):
    model.save(path)
    return path.read_bytes()


def event(user, item, time, **more):
    return pl.DataFrame(
        {"user_id": [user], "item_id": [item], "time": [time], **{k: [v] for k, v in more.items()}}
    )


@pytest.fixture(scope="module")
def parts(community):
    """The community before a date, without the facts of some users and items, and all the rest."""
    late = {
        name: pl.col("time") >= CUT if "time" in rows else pl.first().str.ends_with("7")
        for name, rows in community.tables.items()
    }
    early = {name: rows.remove(late[name]) for name, rows in community.tables.items()}
    return early, {name: rows.filter(late[name]) for name, rows in community.tables.items()}


@pytest.fixture(scope="module")
def fitted_early(parts):
    return lm.LikeMinded(method="paper", window=7).fit(lm.Dataset(**parts[0]))


@pytest.fixture
def early(fitted_early):
    return copy.copy(fitted_early)


def test_the_evidence_becomes_that_of_all_the_rows(early, parts, community):
    before = early._fitted
    assert early.update(as_of="2025-03-01", **parts[1]) is early
    evidence, periods = cut(community, Periods.parse("2025-03-01", 7, None))
    assert len(evidence.users) > len(before.evidence.users)
    assert same_arrays(early._fitted.evidence, evidence)
    assert early._fitted.settings.periods == periods
    assert early._fitted.parameters is before.parameters


def test_rows_that_a_model_has_change_nothing(model, community, tmp_path):
    assert saved(copy.copy(model).update(community), tmp_path / "a") == saved(model, tmp_path / "b")


def test_twice_equals_once_and_so_do_two_halves_in_any_order(fitted_early, parts, tmp_path):
    once = copy.copy(fitted_early).update(**parts[1])
    expected = saved(once, tmp_path / "m")
    assert expected != saved(fitted_early, tmp_path / "m")
    assert saved(once.update(**parts[1]), tmp_path / "m") == expected
    halves = copy.copy(fitted_early)
    for start in 1, 0:
        halves.update(**{name: rows[start::2] for name, rows in parts[1].items()})
    assert saved(halves, tmp_path / "m") == expected


def test_a_newcomer_and_a_new_item_are_answered(model):
    model, now = copy.copy(model), datetime(2025, 3, 2, tzinfo=UTC)
    model.update(
        events=pl.concat(event(user, "debut", now) for user in ("u1", "u2", "zoe")),
        items=table("item_id title", "debut Debut"),
        friends=table("user_id friend_id time", "yan zoe 2025-03-05, yan u1 2025-03-05"),
    )
    assert model.recommend(["zoe", "yan"], k=1)["basis"].to_list() == ["recent", "circle"]
    assert "debut" in model.recommend("yan", k=1000)["item_id"]
    assert model.items.filter(item_id="debut")["title"].item() == "Debut"
    assert model.summary["periods"].startswith("as of 2025-03-02T00:00:01Z")
    assert model.notes[0] == "Took in 6 rows. New: 2 users, 1 item, 3 events."


def test_the_window_moves_on_and_may_leave_nobody_active(model):
    model = copy.copy(model).update(users=table("user_id", "zoe"), as_of="2030-01-01")
    assert "recent" not in model.users["basis"]
    assert model.recommend("u1").height == model.suggest_friends("u1").height == 10
    assert model.similar("u1").is_empty()


def test_a_row_replaces_the_stored_row_with_its_key(early, parts):
    user, item, time = parts[0]["events"].row(0)[:3]
    early.update(
        events=event(user, item, time, weight=77.0), users=pl.DataFrame({"user_id": [user], "age": [99]})
    )
    evidence = early._fitted.evidence
    assert (len(evidence.events.left), evidence.events.amount[0]) == (parts[0]["events"].height, 77)
    values = {one.name: one.values[evidence.events.left[0]] for one in evidence.attributes}
    assert values["age"] == 99
    assert early.attributes.equals(early.attributes.sort("name"))
    assert early.attributes.filter(name="gender")["categories"].list.len().item() > 1


def test_an_attribute_keeps_its_kind_in_a_batch_that_looks_otherwise():
    users = table("user_id shop", "a north, b south")
    model = lm.LikeMinded(method="paper").fit(lm.Dataset(table("user_id item_id", "a x, b x"), users=users))
    model.update(users=pl.DataFrame({"user_id": range(30), "shop": range(1, 31), "colour": "red"}))
    assert set(model.attributes["categories"][0]) == {"north", "south", *map(str, range(1, 31))}
    assert "Left out 'colour'" in model.notes[-1]
    model.update(users=pl.DataFrame({"user_id": ["a"], "shop": [None]}))
    assert "north" not in model.attributes["categories"][0]


def test_as_of_leaves_out_later_rows_and_counts_them(early):
    early.update(
        events=pl.concat([event("u1", "soon", CUT), event("u1", "late", CUT + 9 * DAY)]), as_of=CUT + DAY
    )
    assert {"soon", "late"} & set(early.items["item_id"]) == {"soon"}
    assert early.notes[-1] == "Left out 1 row from 2025-02-21T00:00:00Z on."


def test_a_column_that_the_batch_lacks_keeps_its_stored_values(early, parts):
    events, before = parts[0]["events"], early._fitted.evidence
    early.update(
        events=events.drop("weight", "rating"), items=pl.DataFrame({"item_id": ["v1"], "title": [None]})
    )
    assert same_arrays(early._fitted.evidence, before)
    early.update(events=events.head(3).with_columns(weight=99))
    assert early.notes[-1] == "Replaced the weight, count or rating of 3 stored rows."


def test_times_are_rounded_as_the_fits_were(parts, tmp_path):
    parts[0]["events"].write_parquet(tmp_path / "events.parquet")
    (tmp_path / "likeminded.toml").write_text('resolution = "1d"')
    model = lm.LikeMinded(method="paper").fit(lm.Dataset.read(tmp_path))
    before = model._fitted.evidence
    assert same_arrays(model.update(events=parts[0]["events"])._fitted.evidence, before)


def test_a_mistyped_time_is_noted_and_can_be_undone(early, tmp_path):
    before, as_of = saved(early, tmp_path / "m"), early.summary["periods"].split()[2].rstrip(";")
    assert "Active users fell" in early.update(events=event("u1", "v1", CUT + 20 * DAY)).notes[-1]
    assert saved(early.update(users=table("user_id", "u1"), as_of=as_of), tmp_path / "m") == before


def test_ids_of_another_form_are_noted(early):
    early.update(events=pl.DataFrame({"user_id": range(100), "item_id": "v1", "time": CUT}))
    assert "shares no user id with the model: it has '0', '1', '10'" in early.notes[-1]


def test_an_undated_model_passes_over_times():
    model = lm.LikeMinded(method="paper").fit(lm.Dataset(table("user_id item_id", "a x, b x")))
    model.update(events=table("user_id item_id time", "c x 2025-01-01, c x 2025-01-02"))
    assert model._fitted.evidence.events.amount.tolist() == [1, 1, 2]
    assert "times are passed over" in model.notes[-1]
    with pytest.raises(lm.DataError, match="leave out --as-of"):
        model.update(users=table("user_id", "d"), as_of=CUT)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"events": table("user_id item_id", "u1 v1")}, lm.DataError, "has no time column"),
        (
            {"events": event("u1", "v1", datetime(2099, 1, 1))},
            lm.DataError,
            "2099-01-01.*far from the rest.*take them in",
        ),
        ({"events": event("u1", "v1", CUT), "as_of": "2025-01-01"}, lm.UsageError, "already as of"),
        (
            {"events": pl.DataFrame({"user_id": range(100), "item_id": 1, "time": CUT})},
            lm.DataError,
            "shares no",
        ),
        ({"event": event("u1", "v1", CUT)}, lm.UsageError, "no table 'event'"),
        ({"data": event("u1", "v1", CUT)}, lm.UsageError, "events=frame"),
        ({}, lm.UsageError, "takes a folder"),
    ],
)
def test_a_bad_batch_changes_nothing(early, given, error, message):
    before = early._fitted
    with pytest.raises(error, match=message):
        early.update(**given)
    assert early._fitted is before


def test_a_quiet_day_has_headers_alone(early, tmp_path):
    (tmp_path / "events.csv").write_text("user_id,item_id,time\n")
    (tmp_path / "users.csv").write_text("user_id,age\nzoe,30\n")
    assert early.update(tmp_path).recommend("zoe", k=1)["basis"].item() == "attributes"
    (tmp_path / "empty").mkdir()
    with pytest.raises(lm.DataError, match="has no table"):
        early.update(tmp_path / "empty")
