from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from likeminded.core.errors import DataError
from likeminded.data.dataset import Dataset
from likeminded.io.cleaning import clean_ids, read_ids


@pytest.mark.parametrize(
    "values",
    [
        [7, 7.0, "7", " 7 ", "7.0", "\u00a07\0", np.int8(7), Decimal(7), b"7"],
        np.array([7.0]),
        pd.Series([7], dtype="Int64"),
        pd.Index([7, "7"]),
        pl.Series([7], dtype=pl.Decimal(10, 4)),
        pl.Series(["7"], dtype=pl.Categorical),
        pa.array([7]),
    ],
)
def test_every_form_of_a_number_is_one_id(values):
    assert clean_ids(values, "users").to_list() == ["7"] * len(values)


def test_ids_that_differ_stay_apart():
    ids = ["007", "7", "1.10", "1.1", "1.000", "1e5", "NA", "null", "None", "nan", "Ana", "ana"]
    assert clean_ids([*ids, 2**53, 2**53 + 1, 2**70], "users").to_list() == [
        *ids,
        *("9007199254740992", "9007199254740993", "1180591620717411303424"),
    ]


def test_an_exact_exponent_a_uuid_a_single_id_and_no_ids():
    assert clean_ids(["1e+05"], "users").to_list() == ["100000"]
    assert clean_ids(pa.array([UUID(int=1)]), "users").to_list() == ["00000000-0000-0000-0000-000000000001"]
    assert clean_ids("ana", "users").to_list() == ["ana"]
    assert clean_ids([], "users").dtype == pl.String


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        *((["a", empty], "empty") for empty in (None, "", " ", float("nan"), pd.NA)),
        *((["a", rounded], "lost digits") for rounded in ("1.2E+15", "1,23457E+11", 2.0**53)),
        (np.array([1, 2**24], np.float32), "lost digits"),
        (["a", ["b"]], "is a list"),
    ],
)
def test_what_is_no_id_is_refused(values, cause):
    with pytest.raises(DataError, match=f"row 2, column users: .*{cause}"):
        clean_ids(values, "users")


def test_ids_of_different_types_join_across_tables():
    data = Dataset(
        pl.DataFrame({"user_id": [7], "item_id": [1]}),
        friends=pl.DataFrame({"user_id": ["7"], "friend_id": ["8"]}),
        users=pd.DataFrame({"user_id": [7, None]}).dropna(),
    )
    assert {table["user_id"][0] for table in data.tables.values()} == {"7"}


def test_requests_keep_their_order_and_repeats(tmp_path):
    (tmp_path / "pairs.txt").write_text("Other ID;userId;note\n2;9.0;\n1;1;\n\n2;9;\n")
    assert read_ids(tmp_path / "pairs.txt", ["user_id", "other_id"]).rows() == [
        ("9", "2"),
        ("1", "1"),
        ("9", "2"),
    ]
    assert read_ids(pd.DataFrame({"movieId": [3, 1, 3]}), ["item_id"])["item_id"].to_list() == ["3", "1", "3"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot be opened"), ("ana\nbo\n", "header with user_id"), ("user_id\n", "no rows")],
)
def test_a_bad_request_file_is_refused(tmp_path, content, cause):
    if content:
        (tmp_path / "who.csv").write_text(content)
    with pytest.raises(DataError, match=rf"who\.csv.*{cause}"):
        read_ids(str(tmp_path / "who.csv"), ["user_id"])
