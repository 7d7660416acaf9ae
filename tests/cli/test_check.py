import json
from pathlib import Path

import pytest

import likeminded as lm

FRAMES = ["tables", "values", "feedback", "basis", "coverage", "sizes", "attributes", "item_attributes"]
KEYS = {"ok", "problems", "warnings", "notes", "periods", "suggested_settings", *FRAMES}


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_json_holds_all_that_the_text_shows(likeminded):
    likeminded("synth", "d", "--user-count", 60)
    done, text = likeminded("check", "d", "--json"), likeminded("check", "d").out
    found = strict(done.out)
    assert (done.code, done.err, found["ok"], set(found)) == (0, "", True, KEYS)
    assert found == lm.check("d").to_dict() | {"warnings": found["warnings"]}  # These name options as typed.
    assert all(found[name] for name in FRAMES)
    events = found["tables"][0]
    assert events["rows_read"] == len(Path("d/events.csv").read_text().splitlines()) - 1
    assert (events["table"], events["last"]) == ("events", "2025-02-28T23:59:59Z")
    sentences = text.partition("\nNotes\n")[2].splitlines()
    assert found["notes"] + found["warnings"] == [line[2:] for line in sentences if line.startswith("- ")]
    assert found["periods"] in text


@pytest.mark.parametrize(
    ("files", "problem", "tables"),
    [
        (None, "not a folder", 0),
        ({}, "events", 0),
        ({"likeminded.toml": "[", "events.csv": "user_id,item_id\na,b\n"}, "not valid TOML", 0),
        ({"events.csv": "user_id,item_id,time\na,b,never\n"}, "never", 0),
        ({"events.csv": "user_id,item_id\na,b\nc,b\n", "friends.csv": "user_id\na\n"}, "friend_id", 1),
        ({"events.csv": "user_id,item_id,type\na,b,dislike\n"}, "positive", 1),
    ],
)
def test_bad_data_gives_json_too(likeminded, files, problem, tables):
    if files is not None:
        Path("d").mkdir()
        for name, text in files.items():
            Path("d", name).write_text(text)
    done = likeminded("check", "d", "--json")
    found = strict(done.out)
    assert (done.code, found["ok"], set(found), len(found["tables"])) == (1, False, KEYS, tables)
    assert problem in " ".join(found["problems"])
    assert likeminded("check", "d").err == done.err
