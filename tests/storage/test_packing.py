from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import likeminded as lm
from likeminded.core.arrays import Float32, Int64, ones
from likeminded.loading import read, save_for_mapping
from likeminded.storage import model_file, packing
from likeminded.storage.model_file import peek_model, read_model, restore, write_model

LONG = 2 * packing.BLOCK + 5


def restored(values):
    return packing.unpack(packing.pack(values), values.dtype.str, len(values))


@given(arrays(st.sampled_from(["<i4", "<i8", "<f4", "<f8"]), st.integers(1, 200)), st.booleans())
def test_every_bit_comes_back(values, is_sorted):
    values = np.sort(values) if is_sorted else values
    assert restored(values).tobytes() == values.tobytes()


def test_the_extremes_and_a_step_that_one_value_breaks_come_back():
    seconds = np.arange(1000, 0, -1) * 10**6
    seconds[501] += 1
    for values in seconds, np.array([-(2**63), 0, 2**63 - 1]), np.array([0, -(2**63)]):
        assert restored(values).tolist() == values.tolist()


def test_times_sorted_rows_and_few_values_take_few_bytes():
    rng = np.random.default_rng(0)
    most_bytes = [
        (1_700_000_000 * 10**6 + rng.integers(2**24, size=LONG) * 10**6, 3.01),
        (np.sort(rng.integers(LONG // 20, size=LONG, dtype=np.int32)), 0.2),
        (rng.choice([np.nan, 1, 2.5, 5], LONG), 0.8),
    ]
    for values, most in most_bytes:
        assert len(packing.pack(values)) < most * LONG
        assert restored(values).tobytes() == values.tobytes()


def test_damaged_bytes_are_an_error_that_the_reader_knows():
    packed = packing.pack(np.arange(1000) ** 2)
    for damaged, count in (packed[:-1], 1000), (packed, 999), (packed, 1001), (packed[8:], 1000):
        with pytest.raises((ValueError, OverflowError, lm.ModelFileError)):
            packing.unpack(damaged, "<i8", count)


@dataclass(frozen=True)
class Long:
    rows: Int64
    values: Float32


@pytest.mark.parametrize("packed", [True, False])
def test_a_file_packs_long_arrays_and_stores_no_ones(tmp_path, packed):
    path, record = tmp_path / "m", Long(np.arange(LONG), np.ones(LONG, np.float32))
    write_model(path, {"long": record}, packed=packed)
    assert (path.stat().st_size < 2000) == packed
    for mapped in False, True:
        found = read_model(path, lambda manifest, by: restore(Long, manifest["long"], by), mapped=mapped)
        np.testing.assert_equal(vars(found), vars(record))
        assert np.shares_memory(found.values, ones(LONG)) == packed
    np.testing.assert_equal(peek_model(path, lambda _, fetch: fetch("long.rows")), record.rows)


def test_small_integers_keep_their_types(tmp_path):
    given = {kind: np.arange(6, dtype=kind).reshape(2, 3) for kind in ("uint8", "int8", "uint16", "int16")}
    write_model(tmp_path / "m", given)
    found = read_model(tmp_path / "m", lambda _, by_name: by_name)
    np.testing.assert_equal(found, given)
    assert all(array.dtype == kind for kind, array in found.items())


def test_a_model_is_the_same_packed_or_saved_for_mapping(paper_model, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_SHORTEST_PACKED", 100)
    paper_model.save(tmp_path / "packed.lm")
    save_for_mapping(lm.load(tmp_path / "packed.lm"), tmp_path / "plain.lm")
    assert (tmp_path / "packed.lm").stat().st_size < (tmp_path / "plain.lm").stat().st_size
    mapped = read(tmp_path / "plain.lm", None, mapped=True)
    assert mapped.recommend("u1").equals(paper_model.recommend("u1"))
    mapped.save(tmp_path / "again.lm")
    assert (tmp_path / "again.lm").read_bytes() == (tmp_path / "packed.lm").read_bytes()
