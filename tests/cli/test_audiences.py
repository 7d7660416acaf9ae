"""`lookalike`, `suggest-friends` and `interests`, as commands."""

from pathlib import Path

import polars as pl
import pytest

import likeminded as lm

SEEDS = [f"u{number}" for number in range(1, 31)]


def write_ids(name, ids):
    Path(name).write_text("\n".join(["user_id", *ids]))


def test_an_audience_its_test_and_what_was_unknown(likeminded, model_path, paper_model):
    write_ids("seeds.csv", [*SEEDS, "a typo"])
    write_ids("not.csv", ["u40", "u41"])
    words = "--seeds seeds.csv --exclude not.csv -k 20 -o out.parquet --lift lift.parquet"
    outcome = likeminded("lookalike", model_path, *words.split())
    assert pl.read_parquet("out.parquet").equals(paper_model.lookalike(SEEDS, 20, exclude=["u40", "u41"]))
    assert pl.read_parquet("lift.parquet").equals(
        paper_model.lookalike_lift(SEEDS, 20, exclude=["u40", "u41"])
    )
    assert "Unknown seeds: 1 of 31, such as 'a typo'" in outcome.err
    assert "Of 30 held-out seeds" in outcome.err


def test_too_few_seeds_still_give_an_audience_and_none_is_an_error(likeminded, model_path):
    write_ids("seeds.csv", SEEDS[:2])
    few = likeminded("lookalike", model_path, "--seeds", "seeds.csv", "-k", 3)
    assert (few.code, len(few.out.splitlines()), "takes 5 seeds" in few.err) == (0, 4, True)
    write_ids("seeds.csv", ["a typo"])
    none = likeminded("lookalike", model_path, "--seeds", "seeds.csv")
    assert (none.code, none.out, "None of the seeds" in none.err) == (1, "", True)


@pytest.mark.parametrize("command", ["suggest-friends", "interests"])
def test_lists_equal_pythons(likeminded, model_path, paper_model, command):
    likeminded(command, model_path, "--user", "u2", "--person", '{"age": 24}', "-k", 4, "-o", "out.parquet")
    expected = getattr(paper_model, command.replace("-", "_"))([lm.Person(age=24), "u2"], 4)
    assert pl.read_parquet("out.parquet").equals(expected)
