"""Files that a release wrote, from synthetic data, must open whole in every later one.

Each folder is a format. Nothing in it is ever written again. For a new format, run this file as a script.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

import likeminded as lm
from likeminded.storage.model_file import FORMAT

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("*/*.lm"))
FORGOTTEN = "u7"


def answers(model):
    users = model.users.group_by("basis", maintain_order=True).head(2)["user_id"].to_list()
    users += [FORGOTTEN, lm.Person(age=24, friends=["u1", "u2"], events=[{"item_id": "v2", "rating": 5}])]
    found = {"users": model.users, "items": model.items.head(20), "recommend": model.recommend(users, 3)}
    if isinstance(model, lm.LikeMinded):
        found["score"] = model.score([(user, other) for user in users for other in users[:3]])
        return found | {"similar": model.similar(users, 3), "friends": model.suggest_friends(users, 3)}
    found["predict"] = model.predict([(user, item) for user in users for item in ("v1", "v20")])
    return found | {"influencers": model.influencers(k=3), "controversial": model.controversial(3)}


def test_this_release_has_a_file_of_each_kind_and_method():
    assert len(list(HERE.glob(f"{FORMAT}/*.lm"))) == 4


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_it_keeps_its_data_and_answers_every_question(path, tmp_path):
    model, expected = lm.load(path), json.loads(path.with_suffix(".json").read_text("utf-8"))
    found = {name: rows.to_dict(as_series=False) for name, rows in answers(model).items()}
    assert (found["users"], found["items"]) == (expected["users"], expected["items"])
    for name, columns in expected.items():
        assert list(found[name]) == list(columns)
        assert found[name].get("basis") == columns.get("basis")
    model.save(tmp_path / "again.lm")
    before, after = load_file(path), load_file(tmp_path / "again.lm")
    for name in [name for name in before if name.startswith("evidence.")]:
        np.testing.assert_array_equal(after[name], before[name])


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_its_evidence_is_whole_and_can_be_changed(path):
    model = lm.load(path)
    users, summary = model.users, model.summary
    if isinstance(model, lm.LikeMinded):
        model.update(users=pl.DataFrame({"user_id": [FORGOTTEN]}))
    model.forget([])
    assert model.users.equals(users)
    assert model.summary == summary


if __name__ == "__main__":
    (folder := HERE / str(FORMAT)).mkdir()
    tables = lm.synthesize(150).tables
    few = pl.col("item_id").is_in([f"v{number}" for number in range(60)])
    data = lm.Dataset(
        **{name: rows.filter(few) if "item_id" in rows else rows for name, rows in tables.items()}
    )
    for kind in lm.LikeMinded, lm.SharedInterests:
        for method in "best", "paper":
            model, path = kind(method=method).fit(data), folder / f"{kind.KIND}-{method}.lm"
            model.forget(FORGOTTEN).save(path)
            columns = {name: rows.to_dict(as_series=False) for name, rows in answers(model).items()}
            path.with_suffix(".json").write_text(json.dumps(columns) + "\n", "utf-8")
