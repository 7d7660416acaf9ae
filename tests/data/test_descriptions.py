"""Items' attributes, dates and vectors, from a fit through updates, erasures and the model file."""

import copy

import numpy as np
import polars as pl
import pytest
from fixtures import table

import likeminded as lm

DAY = 86_400e6


def described(model):
    """For each item: its creator, its day of publication since 1970, and its vector."""
    evidence = model._fitted.evidence
    (creator,) = evidence.item_attributes
    creators = [None if np.isnan(row) else creator.categories.series[int(row)] for row in creator.values]
    days = [None if np.isnan(time) else time / DAY for time in evidence.published]
    rows = zip(creators, days, evidence.item_vectors.tolist(), strict=True)
    return dict(zip(evidence.items.series, rows, strict=True))


def vectors(**by_item):
    return pl.DataFrame({"item_id": list(by_item), "vector": list(by_item.values())})


@pytest.fixture(scope="module")
def tables():
    return {
        "events": table("user_id item_id", "1 x, 1 y, 2 x, 3 w"),
        "items": table("item_id creator_id published_at", "x 3 1970-01-02, y 2 1970-01-03"),
        "item_vectors": vectors(x=[1, 2], z=[3, 4]),
    }


@pytest.fixture(scope="module")
def fitted(tables):
    return lm.LikeMinded(method="paper").fit(lm.Dataset(**tables))


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_a_file_keeps_them(model, tmp_path):
    model.save(tmp_path / "m.lm")
    assert described(lm.load(tmp_path / "m.lm")) == {
        "w": (None, None, [0, 0]),
        "x": ("3", 1, [1, 2]),
        "y": ("2", 2, [0, 0]),
        "z": (None, None, [3, 4]),
    }


def test_each_table_alone_can_bring_a_new_item(model):
    model.update(items=table("item_id creator_id release_date colour", "a 9 1970-01-05 red"))
    assert "Left out 'colour': only a new fit can take in a new attribute." in model.notes
    model.update(item_vectors=vectors(b=[5, 6], x=[7, 8])).update(item_tags=table("item_id tag", "c sea"))
    found = described(model.update(items=table("item_id genres", "d calm|sea, y calm")))
    assert [found[item] for item in "abxy"] == [
        ("9", 4, [0, 0]),
        (None, 5, [5, 6]),  # It came with no date, so it counts as published after all the others.
        ("3", 1, [7, 8]),
        ("2", 2, [0, 0]),
    ]
    assert list(found) == list("abcdwxyz")
    assert len(model._fitted.evidence.item_tags.left) == 4


def test_vectors_of_another_length_are_refused(model):
    with pytest.raises(lm.DataError, match="have 3 numbers, and the model's have 2"):
        model.update(item_vectors=vectors(b=[1, 2, 3]))


def test_an_erased_creator_leaves_the_items(model, tables):
    expected = {"x": (None, 1, [1, 2]), "y": ("2", 2, [0, 0]), "z": (None, None, [3, 4])}
    assert described(model.forget("3")) == expected
    assert described(model.update(items=tables["items"])) == expected
    data = lm.Dataset(**tables, erased=table("user_id", "3"))
    assert data.tables["items"]["creator_id"].to_list() == [None, "2"]
