"""An updated model holds what a model of all the rows would, with the same parameters."""

import copy
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from fixtures import table

import likeminded as lm
from likeminded.data.batch import updated
from likeminded.data.erasure import Erasures
from likeminded.data.feedback import Feedback
from likeminded.data.periods import Periods, cut
from likeminded.data.removal import with_erasures
from likeminded.storage.model_file import flatten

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
    # An item that first comes with no events would count as published at that update.
    viewed = community.tables["events"].remove(late["events"])["item_id"].implode()
    late |= {name: late[name] & pl.first().is_in(viewed) for name in ("items", "item_tags")}
    early = {name: rows.remove(late[name]) for name, rows in community.tables.items()}
    return early, {name: rows.filter(late[name]) for name, rows in community.tables.items()}


@pytest.fixture(scope="module")
def fitted_early(parts):
    return lm.LikeMinded(method="paper", as_of=CUT, window=7).fit(lm.Dataset(**parts[0]))


@pytest.fixture
def early(fitted_early):
    return copy.copy(fitted_early)


def test_the_evidence_becomes_that_of_all_the_rows(early, parts, community):
    before = early._fitted
    assert early.update(as_of="2025-03-01", **parts[1]) is early
    evidence, periods = cut(community, Periods.parse("2025-03-01", 7, None), Feedback(all_goals=True))
    assert len(evidence.users) > len(before.evidence.users)
    assert same_arrays(early._fitted.evidence, evidence)
    assert early._fitted.settings.periods == periods
    assert same_arrays(early._fitted.parameters, before.parameters)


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


def first_day(parts):
    return parts[1]["events"].filter(pl.col("time") < CUT + DAY).select("user_id", "item_id", "time")


@pytest.mark.parametrize("days", [[3], [6.5], [20], [400], [2.5, 4, 5.5, 7], [20] * 15, [-20_000]], ids=str)
def test_stray_times_are_refused_by_row(early, parts, days):
    strays = pl.concat(event(f"u{n}", "v1", CUT + day * DAY) for n, day in enumerate(days, 1))
    with pytest.raises(lm.DataError, match=rf"{len(days)} of [\d,]+ times .*for user 'u1' and item 'v1'"):
        early.update(events=pl.concat([first_day(parts), strays]))
    assert early.update(events=first_day(parts)).summary["periods"].startswith("as of 2025-02-20T23")


def test_a_few_late_events_alone_are_taken_in_and_never_move_the_window(early, parts):
    before = early.summary["periods"]
    assert early.update(events=event("u1", "stray", CUT + 20 * DAY)).summary["periods"] == before
    assert "stray" in early.items["item_id"]
    assert "The window stays" in early.notes[-1]
    assert early.update(events=first_day(parts)).summary["periods"].startswith("as of 2025-02-20T23")


def test_an_accepted_time_of_1970_does_not_widen_the_guard(early, parts):
    early.update(events=event("u1", "v1", datetime(1970, 1, 2, tzinfo=UTC)), as_of=CUT)
    for days in 6, 200:
        with pytest.raises(lm.DataError, match="far from the rest"):
            early.update(events=pl.concat([first_day(parts), event("u1", "v1", CUT + days * DAY)]))


def test_the_as_of_that_a_refusal_names_leaves_the_stray_out_or_takes_it_in(early, parts):
    batch = pl.concat([first_day(parts), event("u1", "stray", CUT + 20 * DAY)])
    with pytest.raises(lm.DataError) as refusal:
        early.update(events=batch)
    for as_of, taken in zip(re.findall(r'as_of="(.*?)"', str(refusal.value)), (False, True), strict=True):
        assert ("stray" in early.update(events=batch, as_of=as_of).items["item_id"]) == taken
    assert "Active users fell" in early.notes[-1]


@pytest.mark.parametrize("days", [0.1, 1.5])
def test_a_few_events_of_the_next_day_move_the_window(early, days):
    before = early.summary["periods"]
    assert early.update(events=event("u1", "v1", CUT + days * DAY)).summary["periods"] > before


def test_a_whole_day_after_a_pause_is_no_stray(early, parts):
    early.update(events=first_day(parts).with_columns(pl.col("time") + 14 * DAY))
    assert early.summary["periods"].startswith("as of 2025-03-06")


def test_an_old_as_of_drops_no_stored_row_even_after_a_quiet_week(early, parts):
    early.update(events=parts[1]["events"]).update(users=table("user_id", "u1"), as_of="2025-03-09")
    before = early._fitted
    with pytest.raises(lm.UsageError, match="already as of 2025-03-09"):
        early.update(events=first_day(parts), as_of=CUT + DAY)
    assert early._fitted is before


@pytest.fixture
def plays():
    events = table("user_id item_id weight rating", "a x 500 4, b x 1 2")
    messages = table("user_id other_id count", "a b 500")
    return lm.LikeMinded(method="paper").fit(lm.Dataset(events, messages=messages))


@pytest.mark.parametrize(
    ("name", "columns", "ids"),
    [("events", "user_id item_id weight", "a x"), ("messages", "user_id other_id count", "a b")],
)
def test_a_smaller_amount_is_added_or_replaces_only_when_asked(plays, name, columns, ids):
    def amount_after(amount, **options):
        updated = copy.copy(plays).update(**{name: table(columns, f"{ids} {amount}")}, **options)
        return updated._fitted.evidence.tables[name].amount[0]

    with pytest.raises(lm.DataError, match=r"1 for 500 of 'a' and .*amounts=.add.*amounts=.replace"):
        amount_after(1)
    assert (amount_after(1, amounts="add"), amount_after(1, amounts="replace")) == (501, 1)
    assert amount_after(502) == 502


def test_rows_without_a_weight_count_by_their_repeats(plays):
    batch = table("user_id item_id", "a x, a x, b x, b x")
    assert copy.copy(plays).update(events=batch, amounts="add")._fitted.evidence.events.amount.tolist() == [
        502,
        3,
    ]
    assert plays.update(events=batch)._fitted.evidence.events.amount.tolist() == [500, 2]
    assert "1 row had been stored" in plays.notes[-1]


def test_an_unrated_row_keeps_the_stored_rating(plays):
    plays.update(events=pl.DataFrame({"user_id": ["a", "b"], "item_id": "x", "rating": [None, 5]}))
    assert plays._fitted.evidence.events.rating.tolist() == [4, 5]


@pytest.mark.parametrize(
    ("rows", "column", "message"),
    [
        (
            500,
            (2025 - pl.col("age")).alias("age"),
            r"row \d+, column age: '\d{4}(.0)?' is not a possible value",
        ),
        (1, pl.lit(1990).alias("age"), "'1990' is not a possible value"),
        (500, pl.lit(None).alias("age"), "column age: .* stored values would become missing"),
        (500, pl.lit("n/a").alias("gender"), "column gender: .* stored values would become missing"),
    ],
)
def test_a_column_that_mostly_turns_missing_is_refused(early, parts, rows, column, message):
    users = parts[0]["users"].head(rows)
    with pytest.raises(lm.DataError, match=message):
        early.update(users=users.select("user_id", users.select(column).columns[0]).with_columns(column))


def test_a_ratings_model_hears_new_ratings_and_links(ratings_model):
    model, now = copy.copy(ratings_model), datetime(2025, 3, 1, tzinfo=UTC)
    items, low, high = model.items["item_id"][:40], model.summary["lowest"], model.summary["highest"]
    rows = (
        event(user, item, now, rating=r) for user, r in {"fan": high, "foe": low}.items() for item in items
    )
    model.update(events=pl.concat(rows), follows=table("user_id followee_id time", "fan u1 2025-03-01"))
    fan, foe = (model.predict([(user, item) for item in items])["rating"].mean() for user in ("fan", "foe"))
    assert fan > foe
    assert set(model.followee_weights("fan")["followee_id"]) == {"u1"}
    assert not set(model.recommend("fan", k=1000)["item_id"]) & set(items)


def test_ids_of_another_form_are_noted(early):
    early.update(events=pl.DataFrame({"user_id": range(100), "item_id": "v1", "time": CUT}))
    assert "shares no user id with the model: it has '0', '1', '10'" in early.notes[-1]


def test_an_undated_model_passes_over_times():
    model = lm.LikeMinded(method="paper").fit(lm.Dataset(table("user_id item_id", "a x, b x")))
    model.update(events=table("user_id item_id time", "c x 2025-01-01, c x 2025-01-02"))
    assert model._fitted.evidence.events.amount.tolist() == [1, 1, 2]
    assert "times are passed over" in model.notes[-1]
    with pytest.raises(lm.DataError, match="leave out as_of="):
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
        ({"events": event("u1", "v1", CUT), "amounts": "sum"}, lm.UsageError, "amounts"),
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


def test_a_mistyped_as_of_can_be_taken_back(early, tmp_path):
    before, nothing = (
        saved(early.update(users=table("user_id", "u1"), as_of=CUT), tmp_path / "m"),
        table("user_id", "u1"),
    )
    assert "Active users fell" in early.update(users=nothing, as_of="2052-02-20").notes[-1]
    assert saved(early.update(users=nothing, as_of=CUT), tmp_path / "m") == before


def test_ratings_on_another_scale_are_refused(any_model, community):
    rated = community.tables["events"].drop_nulls("rating").head(40)
    with pytest.raises(lm.DataError, match=r"40 of 40 ratings.*outside the model's 1 to 5"):
        copy.copy(any_model).update(events=rated.with_columns(pl.col("rating") * 20))
    assert not any("Replaced" in note for note in copy.copy(any_model).update(events=rated).notes)


def test_what_a_batch_does_not_change_is_the_same_object(community):
    evidence, periods = cut(community, Periods())
    same, now, _ = updated(evidence, periods, community, None, None)
    assert same is evidence
    assert now == periods
    assert with_erasures(evidence, Erasures.nobody(), np.zeros(len(evidence.users), bool))[0] is evidence
    more, _, _ = updated(evidence, periods, lm.Dataset(event("u1", "v1", CUT)), None, None)
    assert [
        name for name in more.__dataclass_fields__ if getattr(more, name) is not getattr(evidence, name)
    ] == ["events"]


def test_a_weight_that_float32_lacks_stays_exact_and_takes_no_room_once_replaced():
    evidence, periods = cut(lm.Dataset(table("user_id item_id weight", "a x 1, b x 2")), Periods())
    for weight, kind in (0.1, np.float64), (0.5, np.float32):
        batch = lm.Dataset(table("user_id item_id weight", f"a x {weight}"))
        evidence, _, _ = updated(evidence, periods, batch, None, "replace")
        assert (evidence.events.amount.tolist(), evidence.events.columns["weight"].dtype) == (
            [weight, 2],
            kind,
        )
