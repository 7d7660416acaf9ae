"""An item that is taken down goes whole, and stays down."""

from copy import copy

import polars as pl
import pytest
from fixtures import table
from stored import stored

import likeminded as lm

DOWN = "pirated-film"


def export(without=None):
    tables = {
        "events": table("user_id item_id rating", f"a x 5, b x 4, b y 5, c y 3, c {DOWN} 5, fan {DOWN} 4"),
        "items": table("item_id title studio", f"x X big, y Y big, {DOWN} Stolen-Goods shady"),
        "item_tags": table("item_id tag", f"x drama, y drama, {DOWN} drama, {DOWN} camrip"),
        "item_vectors": pl.DataFrame({"item_id": ["x", DOWN], "vector": [[1.0, 0.0], [0.0, 1.0]]}),
    }
    rest = {name: rows.filter(pl.col("item_id").ne_missing(without)) for name, rows in tables.items()}
    return lm.Dataset(**rest, users=table("user_id", "a, b, c, fan"))


@pytest.fixture(scope="module", params=[lm.LikeMinded, lm.SharedInterests])
def whole(request):
    return request.param().fit(export())


def test_nothing_of_the_item_is_left_and_its_users_stay(whole, tmp_path):
    model, never = copy(whole).forget(items=[DOWN, "typo"]), type(whole)().fit(export(without=DOWN))
    assert model.notes[0] == "Forgot 1 item and 4 rows."
    assert "Not in the model: 1 of 2, such as 'typo'" in model.notes[1]
    ours, theirs = model._fitted.evidence, never._fitted.evidence
    assert not theirs.with_changes_from(ours).differs_in_substance(theirs)
    assert set(model.recommend(["fan", "a"], only=["x", "y", DOWN])["item_id"]) == {"x", "y"}
    for one, expected in (whole, True), (model, False):
        one.save(path := tmp_path / f"{expected}.lm")
        assert [word.encode() in path.read_bytes() for word in (DOWN, "Stolen", "camrip")] == [expected] * 3


def test_no_update_fit_or_save_brings_it_back(whole, tmp_path):
    copy(whole).forget(items=DOWN).save(path := tmp_path / "m.lm")
    updated = lm.load(path).update(export())
    assert "Skipped 6 rows of 1 item taken down." in updated.notes
    fitted, saved = type(whole)().fit(export(), erasures_from=path), copy(whole)
    saved.save(path)
    for model in updated, fitted, saved, lm.load(path), lm.load(path).fit(export()):
        assert model.items["item_id"].to_list() == ["x", "y"]


def test_a_user_and_an_item_with_one_id_are_forgotten_apart(whole):
    model = copy(whole).forget("x", items="a").update(export())
    assert stored(model) == stored(whole)


def test_a_takedown_can_be_lifted_while_erasures_stay(whole, tmp_path):
    copy(whole).forget("a", items=[DOWN, "y"]).save(path := tmp_path / "m.lm")
    model = lm.load(path).forget(items=[DOWN, "x"], undo=True)
    assert model.notes[1] == "Not taken down: 1, such as 'x'."
    model.save(path)
    assert stored(lm.load(path).update(export())) == [("b", "x"), ("c", DOWN), ("fan", DOWN)]


def test_what_makes_no_sense_is_refused_and_changes_nothing(whole):
    model = copy(whole)
    with pytest.raises(lm.UsageError, match="for items alone"):
        model.forget("a", undo=True)
    with pytest.raises(lm.UsageError, match="takes users, or items="):
        model.forget()
    with pytest.raises(lm.DataError, match="No event would be left"):
        model.forget(items=["x", "y", DOWN])
    assert model.id == whole.id
