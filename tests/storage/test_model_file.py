import json
import stat
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import save

import likeminded as lm
from likeminded.core.arrays import Float64
from likeminded.data.state import write_state
from likeminded.loading import read
from likeminded.storage import model_file
from likeminded.storage.model_file import read_model, restore, write_model


@pytest.fixture(scope="module")
def saved(any_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.lm"
    any_model.save(path)
    return path


def test_it_is_a_private_safetensors_file_in_three_parts(saved):
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    with safe_open(saved, "np") as file:
        manifest, names = json.loads(file.metadata()["likeminded"]), file.keys()
    assert {name.split(".")[0] for name in names} == {"evidence", "parameters", "cache"}
    assert (manifest["format"], manifest["sizes"]["users"]) == (2, 500)


def assert_refused(beside, content):
    damaged = beside.with_name("damaged.lm")
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(content)
    with pytest.raises(lm.ModelFileError, match=r"damaged\.lm"):
        lm.load(damaged)


@given(st.floats(0, 1, exclude_max=True), st.sampled_from(["cut", "flip", "add"]), st.booleans())
def test_any_damage_is_a_clear_error(saved, place, damage, in_header):
    content = bytearray(saved.read_bytes())
    at = int(place * (int.from_bytes(content[:8], "little") if in_header else len(content)))
    if damage == "flip":
        content[at] ^= 1
    else:
        content = content[:at] if damage == "cut" else content + b"x" * (at % 9 + 1)
    assert_refused(saved, content)


def places(part):
    """Each value within nested JSON, as its container and its key."""
    for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
        yield part, key
        yield from places(part[key])


ODD = [None, "x", -1, 0.25, 2**70, float("nan"), [[]], {"a": 1}, "evidence.tables.events.user_id", "I32"]


@given(st.randoms(use_true_random=True), st.sampled_from([*ODD, ...]))
def test_a_header_that_is_altered_but_still_json_is_a_clear_error(saved, random, value):
    content = saved.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    manifest = json.loads(header.pop("__metadata__")["likeminded"])
    part, key = random.choice(list(places(random.choice([header, manifest]))))
    assume(part[key] != value)
    if value is ...:
        del part[key]
    else:
        part[key] = value
    text = json.dumps({**header, "__metadata__": {"likeminded": json.dumps(manifest)}}).encode()
    text += b" " * (-len(text) % 8)
    assert_refused(saved, len(text).to_bytes(8, "little") + text + content[end:])


@pytest.mark.parametrize("manifest", ["", "[]", "[" * 100_000], ids=["empty", "a list", "deep"])
def test_a_manifest_of_another_form_is_a_clear_error(tmp_path, manifest):
    assert_refused(tmp_path / "m.lm", save({}, {"likeminded": manifest}))


def test_a_newer_format_is_refused_by_name(paper_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", 7)
        paper_model.save(tmp_path / "m.lm")
    with pytest.raises(lm.ModelFileError, match=r"has format 7.*upgrade"):
        lm.load(tmp_path / "m.lm")


def with_part(record, path, change):
    name, _, rest = path.partition(".")
    part = record[name] if isinstance(record, dict) else getattr(record, name)
    changed = {name: with_part(part, rest, change) if rest else change(part)}
    return record | changed if isinstance(record, dict) else replace(record, **changed)


def past_the_end(matrix):
    matrix = matrix.copy()
    matrix.indices[-1] = matrix.shape[1]
    return matrix


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("evidence.events.right", lambda rows: rows + 10**6),
        ("evidence.events.left", lambda rows: rows.astype(np.int64)),
        ("evidence.users.starts", lambda starts: starts * 9),
        ("cache.all_users.contacts", past_the_end),
        ("cache.index.masks", np.zeros_like),
        ("cache.index.masks", lambda masks: masks[:, 1:]),
        ("cache.index.offsets", lambda offsets: offsets[1:]),
        ("cache.index.user_rows", lambda rows: rows + 1),
        ("cache.all_users.recent", lambda matrix: matrix[1:]),
        ("parameters.pair_model.regression.forest.left", lambda children: np.full_like(children, ~31)),
        ("parameters.pair_model.regression.forest.leaf_values", lambda values: values[1:]),
    ],
)
def test_arrays_that_would_send_a_kernel_out_of_bounds_are_refused_despite_a_good_checksum(
    paper_model, tmp_path, path, change
):
    write_state(tmp_path / "m.lm", "LikeMinded", with_part(paper_model._fitted, path, change))
    with pytest.raises(lm.ModelFileError, match="is damaged"):
        lm.load(tmp_path / "m.lm")


def test_a_pool_of_users_who_do_not_exist_is_refused(best_model, tmp_path):
    fitted = with_part(
        best_model._fitted, "cache.components.neighbours.pool.members", lambda rows: rows + 10**9
    )
    write_state(tmp_path / "m.lm", "LikeMinded", fitted)
    with pytest.raises(lm.ModelFileError, match="components do not fit"):
        lm.load(tmp_path / "m.lm")


@pytest.mark.parametrize(
    "path",
    [
        "parameters.links",
        *(f"parameters.profiles.{name}" for name in ("own", "items", "g", "a")),
        *(
            f"parameters.predictor.{name}"
            for name in ("baselines", "items", "own", "to_followers", "a", "own_covariance")
        ),
        "parameters.intervals.quantiles",
        "parameters.adoption.weights",
        *(f"cache.all_users.{name}" for name in ("basis", "ratings", "seen", "followers")),
        "cache.embeddings.shared",
        "cache.items.counts",
        "cache.ages",
    ],
)
def test_a_ratings_model_that_lacks_a_row_is_refused_despite_a_good_checksum(best_ratings, tmp_path, path):
    write_state(
        tmp_path / "m.lm", "SharedInterests", with_part(best_ratings._fitted, path, lambda part: part[1:])
    )
    with pytest.raises(lm.ModelFileError, match="do not fit together"):
        lm.load(tmp_path / "m.lm")


@dataclass(frozen=True)
class Grid:
    whole: Float64
    turned: Float64


def test_arrays_that_are_not_contiguous_keep_their_values(tmp_path):
    whole = np.arange(9.0).reshape(3, 3)
    write_model(tmp_path / "g", {"grid": Grid(whole, whole.T)})
    grid = read_model(tmp_path / "g", lambda manifest, arrays: restore(Grid, manifest["grid"], arrays))
    assert grid.turned.tolist() == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_a_mapped_file_gives_the_same_answers(saved):
    assert read(saved, None, mapped=True).recommend("u1").equals(lm.load(saved).recommend("u1"))
