"""The commands and options that a product's pages need give what Python gives."""

import json
from io import StringIO
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal


def assert_gives(outcome, expected):
    assert outcome.code == 0, outcome.err
    assert_frame_equal(pl.read_csv(StringIO(outcome.out), schema=expected.schema), expected)


def test_events_reach_each_batch_and_name_the_users(likeminded, model_path, paper_model, monkeypatch):
    monkeypatch.setattr("likeminded.answering._MOST_USERS_AT_ONCE", 2)
    (events := Path("e.csv")).write_text(
        "user_id,item_id,type\nu9,v1,view\nzoe,v2,view\nu2,gone,view\nu2,v3,hmm\n"
    )
    outcome = likeminded("recommend", model_path, "--events", events)
    assert_gives(outcome, paper_model.recommend(["u9", "zoe", "u2"], events=events))
    assert "Unknown items in e.csv: 1 of 4" in outcome.err
    assert "Unknown users" not in outcome.err
    parts = paper_model.explain("zoe", item="v5", events=events)
    assert_gives(
        likeminded("explain", model_path, "--user", "zoe", "--item", "v5", "--events", events), parts
    )
    assert likeminded("recommend", model_path, "--events", events, "-o", events).code == 2


def test_rules_and_reasons(likeminded, model_path, paper_model):
    rules = {"where": "year >= 2000", "max_per": "creator_id=1", "explore": 0.2, "offset": 5}
    words = [word for name, value in rules.items() for word in (f"--{name.replace('_', '-')}", value)]
    outcome = likeminded("recommend", model_path, "--user", "u2", *words, "--reasons", "--titles")
    assert_gives(outcome, paper_model.recommend("u2", **rules, reasons=True, titles=True))
    refused = likeminded("recommend", model_path, "--user", "u2", "--where", "yeer > 1")
    assert (refused.code, refused.out) == (2, "")
    assert "'yeer'" in refused.err


@pytest.mark.parametrize("command", ["similar", "suggest-friends"])
def test_users_are_excluded_for_each(likeminded, model_path, paper_model, command):
    ask = getattr(paper_model, command.replace("-", "_"))
    ask(["u1", "u2"], k=2).select("user_id", "other_id").write_csv(path := Path("x.csv"))
    outcome = likeminded(command, model_path, "--user", "u1", "--user", "u2", "--exclude", path)
    assert_gives(outcome, ask(["u1", "u2"], exclude=path))


@pytest.mark.parametrize("command", ["similar-items", "users-for"])
def test_items_are_named_in_three_ways(likeminded, model_path, paper_model, monkeypatch, command):
    monkeypatch.setattr("likeminded.answering._MOST_USERS_AT_ONCE", 100)
    ask = getattr(paper_model, command.replace("-", "_"))
    Path("i.csv").write_text("item_id\nv2\ngone\nv1\n")
    assert_gives(outcome := likeminded(command, model_path, "--items", "i.csv"), ask(["v2", "v1"]))
    assert "Unknown items: 1 of 3" in outcome.err
    assert_gives(likeminded(command, model_path, "--item", "v2", "-k", 3), ask("v2", k=3))
    assert_gives(likeminded(command, model_path, "--all", "-k", 2), ask(paper_model.items, k=2))
    assert likeminded(command, model_path).code == 2


def test_vectors_are_the_same_in_every_format_and_parquet_names_the_model(
    likeminded, model_path, paper_model
):
    expected = paper_model.vectors(users=True)
    for ending in "parquet", "csv", "jsonl":
        assert paper_model.id in likeminded("vectors", model_path, "--users", "-o", f"v.{ending}").err
    assert_frame_equal(pl.read_parquet("v.parquet"), expected)
    assert pl.read_parquet_metadata("v.parquet")["likeminded.model_id"] == paper_model.id
    assert_frame_equal(pl.read_ndjson("v.jsonl").cast(expected.schema), expected)
    assert json.loads(pl.read_csv("v.csv")["vector"][0]) == pytest.approx(expected["vector"][0].to_list())
    assert likeminded("vectors", model_path, "--users", "--items").code == 2
