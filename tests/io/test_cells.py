import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from likeminded.io.cleaning import read_ids
from likeminded.io.text import inert, inert_table, original


def through(function, texts):
    return pl.DataFrame({"id": texts}, {"id": pl.String}).select(function(pl.col("id")))["id"].to_list()


@pytest.mark.parametrize("text", ["=1+1", "+a", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1", "'=1", "-", "＝1"])
def test_a_formula_gains_an_apostrophe(text):
    assert through(inert, [text]) == ["'" + text]


@pytest.mark.parametrize("text", ["-5", "+5", "-0.25", "-1e-7", "'80s", "'-5", "a=b", "", None])
def test_other_text_is_untouched_both_ways(text):
    assert through(inert, [text]) == through(original, [text]) == [text]


def test_headings_and_categories_are_guarded_and_numbers_are_not():
    kinds = {"=a": pl.Categorical, "b": pl.Enum(["=1"]), "-5": pl.Float64}
    table = pl.DataFrame({"=a": ["=1"], "b": ["=1"], "-5": [-0.5]}, kinds)
    assert inert_table(table).write_csv() == "'=a,b,-5\n'=1,'=1,-0.5\n"


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text("'=+-@\t\r\n 1.ea", max_size=5), min_size=10))
def test_original_undoes_inert(texts):
    assert through(original, through(inert, texts)) == texts


def test_the_reader_gets_written_ids_back(tmp_path):
    ids = ["=1+1", "'=1+1", "-5", "'80s", '@a,"b"', "two\nlines", "</script><b>"]
    pl.DataFrame({"user_id": through(inert, ids)}).write_csv(tmp_path / "ids.csv")
    assert read_ids(tmp_path / "ids.csv", ["user_id"])["user_id"].to_list() == ids
