"""Nobody erased comes back: not by a save, a new fit or an update, and not as someone's attribute."""

import copy
import threading

import numpy as np
import polars as pl
import pytest
from fixtures import changed, table

import likeminded as lm
from likeminded.storage import model_file

KINDS = lm.LikeMinded, lm.SharedInterests


@pytest.fixture(scope="module")
def small():
    return lm.synthesize(120, seed=2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.lm"


def fitted(data, kind=lm.LikeMinded, **options):
    return kind(method="paper").fit(data, **options)


def erased_from(path, *ids):
    """Those of the ids that the saved model lacks, and that an update does not bring back either."""
    return lm.load(path).update(users=pl.DataFrame({"user_id": ids})).unknown(ids).to_list()


def test_a_save_keeps_what_another_process_forgot_since_the_load(any_model, path):
    any_model.save(path)
    mine = lm.load(path).update(users=pl.DataFrame({"user_id": ["zoe"]})).forget("u2")
    lm.load(path).forget(["u1", "never seen"]).save(path)
    mine.save(path)
    assert erased_from(path, "u1", "u2", "u3", "zoe", "never seen") == ["u1", "u2", "never seen"]
    assert mine.unknown("u1").to_list() == ["u1"]
    assert mine.notes[-1].startswith(f"Kept the erasures of {path}. Forgot 1 user")


def test_erasures_under_different_salts_are_all_kept(paper_model, small, path, tmp_path):
    copy.copy(paper_model).forget("u1").save(path)
    fitted(small, lm.SharedInterests).forget("u2").save(tmp_path / "other.lm")
    lm.load(tmp_path / "other.lm").save(path)
    assert erased_from(path, "u1", "u2", "u3") == ["u1", "u2"]
    lm.load(path).forget("u3").save(tmp_path / "other.lm")
    assert erased_from(tmp_path / "other.lm", "u1", "u2", "u3", "u4") == ["u1", "u2", "u3"]


def test_saves_at_the_same_time_keep_each_others_erasures(paper_model, path):
    ids = [f"u{number}" for number in range(1, 5)]
    saves = [threading.Thread(target=copy.copy(paper_model).forget(one).save, args=[path]) for one in ids]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, saves))
    assert erased_from(path, *ids) == ids
    assert list(path.parent.iterdir()) == [path]


def test_weekly_fits_to_one_path_gather_erasures_under_one_salt(small, path):
    for week in "u1", "u2", "u3":
        fitted(changed(small, erased=table("user_id", week))).save(path)
    assert erased_from(path, "u1", "u2", "u3", "u4") == ["u1", "u2", "u3"]
    assert len(lm.load(path)._fitted.evidence.erasures.salt) == 16


@pytest.mark.parametrize("kind", KINDS)
def test_no_fit_learns_from_an_erased_user(small, kind, path):
    def others(rows):
        return rows.remove(pl.any_horizontal(False, pl.col("^(user|friend|followee|other)_id$") == "u1"))

    never = fitted(lm.Dataset(**{name: others(rows) for name, rows in small.tables.items()}), kind)
    again = fitted(small, kind).forget("u1")
    again.save(path)
    by_table = fitted(changed(small, erased=table("user_id", "u1")), kind)
    for model in by_table, fitted(small, kind, erasures_from=path), again.fit(small):
        assert model.recommend(small.tables["users"]).equals(never.recommend(small.tables["users"]))
        model.save(alone := path.with_name(f"{id(model)}.lm"))
        assert erased_from(alone, "u1", "u2") == ["u1"]


def test_every_reader_of_a_folder_applies_the_erased_table(tmp_path):
    (tmp_path / "events.csv").write_text(
        "user,item,time\nana,x,2024-01-01\nbo,x,2024-01-02\n7,y,1970-01-01\n"
    )
    (tmp_path / "friends.csv").write_text("user,friend\nana,7\nana,bo\n")
    (tmp_path / "Erased.csv").write_text("User ID;why\n 7.0;asked\nnever seen;asked\n")
    data = lm.Dataset.read(tmp_path)
    assert data.erased.to_list() == ["7", "never seen"]
    assert data.tables["friends"].rows() == [("ana", "bo")]
    assert "The erased table lists 2 users. Skipped 2 rows of 1 erased user." in data.notes
    assert lm.check(tmp_path).basis["users"].sum() == 2
    assert set(lm.profiles(data, window=9)["tag"]) == {"x"}


def test_an_erased_table_may_be_empty_or_name_nobody_but_not_everybody():
    events = table("user_id item_id", "ana x, bo x")
    assert lm.Dataset(events, erased=events.clear()).tables["events"].height == 2
    assert "No other table names any" in lm.Dataset(events, erased=table("user_id", "cy")).notes[-1]
    with pytest.raises(lm.DataError, match="only events of erased users"):
        fitted(lm.Dataset(events, erased=events))


def test_an_update_forgets_the_users_in_its_erased_table(any_model, path):
    copy.copy(any_model).update(erased=table("user_id", "u1")).save(path)
    assert erased_from(path, "u1", "u2") == ["u1"]


@pytest.mark.parametrize("why", ["damaged", "format 99"])
def test_a_file_whose_erasures_cannot_be_read_is_not_replaced(paper_model, path, monkeypatch, why):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", 99 if why == "format 99" else model_file.FORMAT)
        copy.copy(paper_model).forget("u1").save(path)
    content = path.read_bytes()
    path.write_bytes(content := content[: len(content) // 50] if why == "damaged" else content)
    with pytest.raises(lm.ModelFileError, match=f"{why}.*cannot tell who was erased"):
        paper_model.save(path)
    assert path.read_bytes() == content


def numbered(data, spell):
    """The tables, with `spell(n)` as the id of user number n."""
    ids = {f"u{number}": str(spell(number)) for number in range(121)}
    columns = pl.col("^(user|friend|followee|other)_id$")
    return {name: rows.with_columns(columns.replace(ids)) for name, rows in data.tables.items()}


def word(number):
    return "Secret" + "".join(chr(ord("a") + int(digit)) for digit in f"{number:03}")


@pytest.mark.parametrize("route", ["forget", "table", "save", "update"])
@pytest.mark.parametrize(
    ("spell", "column"),
    [
        ("Secret-{}x".format, "referrer_id"),
        ("Secret-{}x".format, "came_with"),
        (word, "came_with"),
        (int, "referrer_id"),
        (int, "came_with"),
        (lambda number: 10**9 + 1001 * number, "invited_by"),
    ],
    ids=["named", "mixed", "word", "code", "number", "rounded"],
)
def test_an_erased_id_leaves_other_users_attributes(small, path, spell, column, route):
    tables, erased = numbered(small, spell), str(spell(7))
    places = np.arange(tables["users"].height)
    referrers = [str(spell(7 if place % 3 == 0 else 10 + place % 50 * 2)) for place in places]
    tables["users"] = tables["users"].with_columns(pl.Series(column, referrers))
    data = lm.Dataset(**tables)
    if route == "table":
        model = fitted(lm.Dataset(**tables, erased=table("user_id", erased)))
    else:
        model = fitted(data).forget(erased)
    model.save(path)
    if route != "forget":
        (lm.load(path).update(data) if route == "update" else fitted(data)).save(path)
    model = lm.load(path)
    (stored,) = (one for one in model._fitted.evidence.attributes if one.name == column)
    kept = tables["users"].filter(pl.col("user_id") != erased, pl.col(column) != erased)
    assert np.count_nonzero(~np.isnan(stored.values)) == kept.height
    assert erased.isdigit() or erased.lower().encode() not in path.read_bytes().lower()


def test_blanking_a_learned_category_changes_no_other(small, path):
    users = small.tables["users"].with_columns(
        referrer_id=pl.format("mentor-{}x", pl.int_range(pl.len()) % 4)
    )
    model = fitted(changed(small, users=users))
    people = [lm.Person(referrer_id=f"mentor-{number}x", age=30) for number in (2, 3)]
    pairs = [(one, other) for one in people for other in users.filter(referrer_id="mentor-3x")["user_id"]]
    before = model.score(pairs)
    model.forget(["mentor-0x", "mentor-1x"]).save(path)
    assert [f"mentor-{number}x".encode() in path.read_bytes() for number in range(4)] == [0, 0, 1, 1]
    assert lm.load(path).score(pairs).equals(before)


@pytest.mark.parametrize("by_table", [False, True])
def test_an_erased_id_leaves_tags_and_titles(path, by_table):
    tables = {
        "events": table("user_id item_id", "ana x, bo x, bo y, kit99 y"),
        "item_tags": table("item_id tag", "x by:kit99, x kit999, y cats"),
        "items": pl.DataFrame({"item_id": ["x", "y"], "title": ["Filmed by @kit99.", "Cats"]}),
    }
    data = lm.Dataset(**tables, erased=table("user_id", "kit99") if by_table else None)
    model = fitted(data) if by_table else fitted(data).forget("kit99")
    model.save(path)
    assert path.read_bytes().count(b"kit99") == 1
    assert model.items["title"].to_list() == ["x", "Cats"]
    assert set(model.interests("bo")["tag"]) == {"kit999", "cats"}


@pytest.mark.parametrize("by_table", [False, True])
def test_a_value_that_only_looks_like_an_erased_id_stays(small, by_table):
    tables, row = numbered(small, int), pl.int_range(pl.len())
    tables["users"] = tables["users"].with_columns(
        age=20 + row % 60, plan_id=19 + row % 3, devices=10 + row % 15, location=pl.lit("paris")
    )
    tables["items"] = tables["items"].with_columns(title=pl.lit("20 days in paris"))
    erased = table("user_id", "20, paris")
    model = fitted(lm.Dataset(**tables, erased=erased)) if by_table else fitted(lm.Dataset(**tables))
    evidence = model.forget(erased)._fitted.evidence
    stored = {one.name: np.count_nonzero(~np.isnan(one.values)) for one in evidence.attributes}
    assert {stored[name] for name in ("age", "plan_id", "devices", "location")} == {
        tables["users"].height - 1
    }
    assert set(model.items["title"]) == {"20 days in paris"}
