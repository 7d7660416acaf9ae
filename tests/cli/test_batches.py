"""Answers are streamed in batches, each of which is given only its own rows of an item list."""

import weakref

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likeminded as lm


@pytest.mark.parametrize("option", ["only", "exclude"])
def test_lists_for_each_user_give_the_same_rows_in_batches(likeminded, model, monkeypatch, option):
    monkeypatch.setattr("likeminded.answering._MOST_USERS_AT_ONCE", 2)
    model.save("m.lm")
    users = model.users.head(7).select("user_id")
    listed = model.recommend(users.head(4), 6).gather_every(2).select("user_id", "item_id").reverse()
    listed = pl.concat([listed, users.tail(1).with_columns(item_id=pl.lit("no such item"))])
    users.write_csv("users.csv")
    listed.write_csv("list.csv")
    likeminded("recommend", "m.lm", "--users", "users.csv", f"--{option}", "list.csv", "-o", "out.parquet")
    assert_frame_equal(pl.read_parquet("out.parquet"), model.recommend(users, **{option: listed}))


def test_a_known_user_is_answered_without_listing_all(likeminded, model_path, monkeypatch):
    monkeypatch.setattr(lm.LikeMinded, "users", property(lambda _: pytest.fail("all users were listed")))
    assert likeminded("recommend", model_path, "--user", "u2").out.count("\n") == 11


def test_the_command_keeps_no_hold_on_the_data_while_fitting(likeminded, paper_model, monkeypatch):
    freed = []

    def fit(_, data, **options):
        held = weakref.ref(data)
        del data
        freed.append(held() is None)
        return paper_model

    likeminded("synth", "export", "--user-count", 100)
    monkeypatch.setattr(lm.LikeMinded, "fit", fit)
    likeminded("fit", "export", "-o", "m.lm")
    assert freed == [True]
