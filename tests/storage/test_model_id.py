"""A model's id names exactly what it holds."""

from copy import copy
from pathlib import Path

import numpy as np
import polars as pl
from fixtures import table

import likeminded as lm
from likeminded.loading import describe
from likeminded.storage.model_file import fingerprint


def test_the_id_survives_the_file_and_is_in_its_manifest(any_model, tmp_path):
    any_model.save(path := tmp_path / "m.lm")
    again = lm.load(path)
    assert again.id == any_model.id == describe(path)["id"]
    del vars(again._fitted)["id"]
    assert again.id == any_model.id


def test_the_same_data_and_seed_give_the_same_id(paper_model, community):
    ids = [lm.LikeMinded(method="paper", seed=seed, threads=1).fit(community).id for seed in (0, 1)]
    assert ids[0] == paper_model.id != ids[1]


def test_every_change_gives_another_id_and_no_change_keeps_it(any_model, community):
    model, ids = copy(any_model), [any_model.id]
    event = community.tables["events"].head(1)
    assert model.update(users=table("user_id", "u1")).id == ids[0]
    ids.append(model.update(events=event.with_columns(rating=pl.lit(1.5))).id)
    ids.append(model.update(items=table("item_id title", "v1 Renamed")).id)
    ids.append(model.update(blocks=table("user_id other_id", "u1 u2")).id)
    ids.append(model.update(users=table("user_id", "u1"), as_of="2025-03-05").id)
    ids += [model.forget(user).id for user in ("u1", "never here")]
    assert len(set(ids)) == 7


def test_a_fingerprint_ignores_where_arrays_lie():
    values = np.arange(6.0).reshape(2, 3)
    shared, apart = {"a": values, "b": values}, {"a": values.copy(), "b": np.asfortranarray(values)}
    assert fingerprint(shared) == fingerprint(apart) != fingerprint({"a": values, "b": values.reshape(3, 2)})


def test_a_released_file_is_described_as_stale():
    facts = describe(Path(__file__).parents[1] / "formats" / "1" / "LikeMinded-paper.lm")
    assert (facts["id"], facts["format"], facts["stale"], facts["method"]) == (None, 1, True, "paper")
