"""A small change to a large model keeps the costliest parts, and renews what must not wait."""

from copy import copy

import numpy as np
import polars as pl
import pytest

import likeminded as lm
from likeminded.data import changes
from likeminded.data.journal import Journal
from likeminded.storage.model_file import fingerprint


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(changes, "_FEWEST_ROWS", 0)


def events_of(community, histories):
    rows = pl.DataFrame({"user_id": list(histories), "item_id": list(histories.values())}).explode("item_id")
    return rows.with_columns(
        time=community.tables["events"]["time"].max() + pl.duration(seconds=pl.int_range(pl.len()))
    )


def whole_build(model):
    again, state = copy(model), model._fitted
    again._rebuild(state.settings, state.evidence, state.parameters, None)
    return again


def overlap(one, other, users):
    first, second = (model.recommend(users) for model in (one, other))
    return first.join(second, on=["user_id", "item_id"]).height / first.height


def table_cell(model, table, first, second):
    rows = model._fitted.evidence.items.rows(pl.Series([first, second]))
    built = model._fitted.cache.components
    return (built["item neighbours"].weights if table == "weights" else built["transitions"].tables[table])[
        *rows
    ]


def test_lists_stay_near_those_of_a_whole_build_and_survive_the_file(best_model, community, tmp_path):
    added = events_of(community, {"a newcomer": ["a new item", "v1", "v2"], "u7": ["a new item", "v3"]})
    model = copy(best_model).update(events=added)
    assert model._fitted.cache.drift.share > 0
    # Two whole builds differ too, since any change gives their SVDs another start.
    carried, between_builds = (overlap(one, whole_build(model), model.users) for one in (model, best_model))
    assert carried > between_builds - 0.05 > 0.6
    model.save(tmp_path / "m.lm")
    again, more = lm.load(tmp_path / "m.lm"), events_of(community, {"u11": ["a new item"]})
    assert again.update(events=more).id == model.update(events=more).id


def test_a_new_item_gets_its_neighbours_at_once(best_model, community):
    model = copy(best_model).update(
        events=events_of(community, {f"fan{n}": ["pilot", "sequel"] for n in range(12)})
    )
    assert model._fitted.cache.drift.share > 0
    for table in "weights", "next":
        exact = table_cell(whole_build(model), table, "pilot", "sequel")
        assert table_cell(model, table, "pilot", "sequel") == pytest.approx(exact) != 0
    assert "sequel" in model.recommend(lm.Person(events=["pilot"]), 20)["item_id"]


@pytest.mark.parametrize("how", ["erased", "removed"])
def test_a_pair_of_items_goes_with_the_second_user_who_had_it(best_model, community, how):
    histories = {"ana": ["x", "y"], "bo": ["x", "y"]} | {
        f"{item}{n}": [item] for item in "xy" for n in range(20)
    }
    model = copy(best_model).update(events=events_of(community, histories))
    assert all(table_cell(model, table, "x", "y") > 0 for table in ("weights", "next", "soon"))
    if how == "erased":
        model.forget("bo")
    else:
        model.update(removed={"events": pl.DataFrame({"user_id": ["bo"], "item_id": ["y"]})})
    assert not any(table_cell(model, table, "x", "y") for table in ("weights", "next", "soon"))


def test_changes_that_add_up_bring_a_whole_build(best_model, community):
    model, shares = copy(best_model), []
    count = community.tables["events"].height * 6 // 100
    for day in range(2):
        histories = {f"day{day}-{n}": [f"v{n % 50 + 1}"] for n in range(count)}
        shares.append(model.update(events=events_of(community, histories))._fitted.cache.drift.share)
    assert shares == pytest.approx([0.06, 0], abs=0.015)
    assert model.recommend(model.users).equals(whole_build(model).recommend(model.users))


def test_a_change_of_nothing_builds_nothing(best_model, community):
    model = copy(best_model).update(events=community.tables["events"].head(50))
    assert model._fitted is best_model._fitted
    assert np.array_equal(
        model._fitted.cache.drift.event_counts, changes.Drift.none(model._fitted.evidence).event_counts
    )


@pytest.mark.parametrize("how", ["forget", "erased table", "save", "journal", "takedown", "removed link"])
def test_whatever_goes_leaves_the_cache_of_a_whole_build(best_model, community, tmp_path, how):
    added = events_of(community, {"u7": ["v3"]})
    model, path = copy(best_model).update(events=added), tmp_path / "file"
    assert fingerprint(model._fitted.cache) != fingerprint(whole_build(model)._fitted.cache)
    match how:
        case "forget":
            model.forget("u9")
        case "erased table":
            model.update(events=events_of(community, {"u8": ["v3"]}), erased=pl.DataFrame({"id": ["u9"]}))
        case "save":
            copy(best_model).forget("u9").save(path)
            model.save(path)
        case "journal":
            with Journal.open(path, create=True) as journal:
                journal.forget(["u9"])
            model.update(journal=path)
        case "takedown":
            model.forget(items="v9")
        case "removed link":
            model.update(removed={"friends": community.tables["friends"].head(1)})
    assert fingerprint(model._fitted.cache) == fingerprint(whole_build(model)._fitted.cache)


def test_a_pair_of_items_goes_when_the_second_user_takes_one_back(best_model, community):
    histories = {"ana": ["x", "y"], "bo": ["x", "y"]} | {
        f"{item}{n}": [item] for item in "xy" for n in range(20)
    }
    model = copy(best_model).update(events=events_of(community, histories))
    later = events_of(community, {"bo": ["y"]}).with_columns(
        pl.col("time") + pl.duration(minutes=5), rating=1.0
    )
    assert model.update(events=later)._fitted.cache.drift.share > 0
    assert not any(
        table_cell(model, "weights", *pair) or table_cell(model, "soon", *pair) for pair in ("xy", "yx")
    )
