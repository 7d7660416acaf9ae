import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likeminded.studies.statistics import MOST_BANDS, Bands


def labels(bands, values):
    return [bands.labels[code].replace("–", "-") for code in bands.codes(np.array(values, float))]


def test_counts_get_a_band_for_zero_and_then_wider_ones():
    bands = Bands.widening(np.array([0, 1, 2, 3, 64, 64]))
    assert labels(bands, [0, 1, 3, 4, 63, 1000]) == ["0", "1", "2-3", "4-7", "32-63", "64+"]


def test_ages_get_even_bands_with_open_ends():
    bands = Bands.even(np.r_[np.arange(20, 60), np.nan])
    assert labels(bands, [20, 25, 29, 59]) == ["<25", "25-29", "25-29", "55+"]
    assert bands.codes(np.array([np.nan])) == [-1]


@pytest.mark.parametrize("pair", [(0, 1), (0.3, 0.7), (1000, 1250), (-2.5, 1e6), (2020, 2021)])
@pytest.mark.parametrize("lower", [10, 150, 290])
def test_two_values_are_parted_however_rare_one_is(pair, lower):
    values = np.float32([pair[0]] * lower + [pair[1]] * (300 - lower))
    assert np.bincount(Bands.even(values).codes(values)).tolist() == [lower, 300 - lower]


def test_a_decimal_is_in_the_band_that_it_starts():
    values = np.float32(np.repeat(np.arange(1, 9) / 10, 20))
    bands = Bands.even(values)
    assert bands.labels[bands.codes(np.float32([0.7]))[0]].startswith("0.7")


@pytest.mark.parametrize("make", [Bands.even, Bands.widening])
@given(st.lists(st.floats(0, 2.0**100, width=32) | st.integers(0, 5), min_size=1))
def test_any_amounts_fall_in_a_few_bands_with_different_labels(make, values):
    bands = make(np.array(values, float))
    assert len(set(bands.labels)) == len(bands) == len(bands.edges) + 1 <= MOST_BANDS
    assert (np.diff(bands.codes(np.sort(values))) >= 0).all()
