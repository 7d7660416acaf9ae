import io
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fixtures import table

import likeminded as lm

EVENTS = {"events.csv": "user,item\na,x\na,y"}
VECTORS = [[0.5, -1.0], [2.0, 0.25]]


def frames(**tables):
    return lm.Dataset(table("user_id item_id", "a x, a y"), **tables)


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("items.csv", "ITEM_ID,GENRES\nx,Calm|Sea\ny,(no genres listed)"),
        ("items.csv", "id,tags\nx,\"['Sea', 'Calm']\"\ny,[]"),
        ("items.csv", 'id,tags\nx,"{Sea,Calm}"\ny,{}'),
        ("items.csv", "id,genre,keywords\nx,Sea,\nx,Sea,Calm\ny,n/a,"),
        ("items.jsonl", '{"id": "x", "categories": ["Calm", "Sea"]}\n{"id": "y", "categories": []}'),
        ("items.parquet", parquet(id=["x", "y"], tags=[["Calm", "Sea"], None])),
    ],
    ids=range(6),
)
def test_genres_become_tags_and_a_title_is_optional(read, name, content):
    data = read({**EVENTS, name: content})
    assert data.tables["item_tags"].rows() == [("x", "Calm"), ("x", "Sea")]
    assert data.tables["items"].rows() == [("x",), ("y",)]


def test_tags_of_both_tables_count():
    data = frames(items=table("item_id tags", "x a;b"), item_tags=table("item_id tag", "x b, y c"))
    assert data.tables["item_tags"].rows() == [("x", "a"), ("x", "b"), ("y", "c")]


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("release_date", "01-Feb-1995", (1995, 2, 1)),
        ("published_at", "1995", (1995, 1, 1)),
        ("released", "1995-03", (1995, 3, 1)),
        ("created_at", "1000000000", (2001, 9, 9, 1, 46, 40)),
        ("Year", "1995.0", (1995, 1, 1)),
    ],
)
def test_dates_of_publication(read, column, cell, expected):
    items = read({**EVENTS, "items.csv": f"id,{column}\nx,{cell}\ny,soon\nz,0"}).tables["items"]
    assert items["published_at"].to_list() == [datetime(*expected, tzinfo=UTC), None, None]


def test_no_other_column_is_a_reason_to_refuse_items():
    rows = [
        ("x", "Up", "Kim", 9.5, "1,234", ["a"], {"k": 1}, "word " * 30_000, "01/02/2020", "a@b.org", 1, "7"),
        ("x", "Up", "Ada", None, "2,345", [], {"k": "v"}, "short", "03/04/2020", None, 2, "8"),
        ("y", None, "KIM", 3, None, None, None, "word " * 99, None, None, 3, "9"),
    ]
    names = "item_id title Creator price sales cast meta plot release_date contact time TIME"
    data = frames(items=pd.DataFrame(rows, columns=names.split()))
    assert data.tables["items"].to_dict(as_series=False) == {
        "item_id": ["x", "y"],
        "title": ["Up", "y"],
        "creator": ["ada", "kim"],
        "price": [9.5, 3],
        "time": [1, 3],
    }
    assert any("left out published_at" in note and "date_order" in note for note in data.notes)
    assert data.before("2020-01-01").tables["items"].height == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("item_vectors.csv", 'item_id,vector\ny,"[2, 2.5e-1]"\nx,"[0.5, -1]"\nx,"[0.5,-1.0]"'),
        ("item_vectors.csv", "id,embedding\nx,[ 0.5 -1. ]\ny,2 0.25"),
        ("item_vectors.jsonl", '{"id": "x", "vector": [0.5, -1]}\n{"id": "y", "vector": [2, 0.25]}'),
        ("item_vectors.jsonl", '{"id": "x", "vector": [0.5, -1]}\n\n{"id": "y", "vector": [2, 0.25]}'),
        ("item_vectors.parquet", parquet(item_id=["x", "y"], vector=np.array(VECTORS))),
    ],
    ids=range(5),
)
def test_vectors_in_files(read, name, content):
    assert read({**EVENTS, name: content}).tables["item_vectors"].rows() == [*zip("xy", VECTORS, strict=True)]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("vectors", [VECTORS, list(np.array(VECTORS, np.float32))], ids=["lists", "arrays"])
def test_vectors_in_frames(kind, vectors):
    data = frames(item_vectors=kind({"item_id": ["x", "y"], "vector": vectors}))
    assert data.tables["item_vectors"]["vector"].to_list() == VECTORS


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("z,1 2 3", "does not have 2 numbers"),
        ("z,1 nan", "finite"),
        ("z,1 1e99", "finite"),
        ("z,[1 ... 2]", "finite"),
        ('z,"0,5 1,5"', "finite"),
        ("z,[]", "no vector"),
        ("z,", "no vector"),
        ("x,2 1", "contradicts"),
        pytest.param("z," + "1 " * 4097, "limit of 4,096", id="long"),
    ],
)
def test_a_bad_vector_is_cited(refusal, row, message):
    found = refusal({**EVENTS, "item_vectors.csv": f"item_id,vector\nx,1 2\ny,3 4\n{row}"})
    assert found.startswith("item_vectors.csv, line 4, column vector")
    assert message in found
