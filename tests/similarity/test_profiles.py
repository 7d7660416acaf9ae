"""Equations 1 to 7 on an example small enough to work out on paper.

Items: a {rock, pop}, b {rock}, c {jazz}, d {}. Ana viewed a (twice) and b; Bo a and c; Cy b; Di d.
So |U| = 4, and the tags are held by: rock 3, pop 2, jazz 1.
"""

from math import hypot, log2, sqrt

import numpy as np
import pytest
from fixtures import table
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import likeminded as lm
from likeminded.core.arrays import canonical, l2_normalize
from likeminded.similarity.profiles import mean_similarity

ROCK, POP, JAZZ = log2(4 / 3), 1, 2
EVENTS = table("user_id item_id", "ana a, ana a, ana b, bo a, bo c, cy b, di d")
DATA = lm.Dataset(
    EVENTS,
    item_tags=table("item_id tag", "a rock, a pop, b rock, c jazz"),
    friends=table("user_id friend_id", "ana ed"),  # Ed is not active, and so not in U.
)


def weights(user, profile):
    return dict(lm.profiles(DATA, user, profile=profile).select("tag", "weight").rows())


def test_eq_1_counts_distinct_items():
    assert weights("ana", "ptp") == {"rock": 2, "pop": 1}


def test_eq_2_weighs_by_rarity_among_active_users():
    assert weights("ana", "rtp") == pytest.approx({"rock": 2 * ROCK, "pop": POP}, abs=1e-6)
    assert list(weights("bo", "rtp")) == ["jazz", "pop", "rock"]


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("ptp", 3 / sqrt(5 * 3)),
        ("rtp", (2 * ROCK**2 + POP**2) / hypot(2 * ROCK, POP) / hypot(ROCK, POP, JAZZ)),
        ("item", 1 / sqrt(2 * 2)),
    ],
)
def test_eq_3_to_5(profile, expected):
    model = lm.LikeMinded(profile=profile).fit(DATA)
    found = model.score([("ana", "bo"), ("bo", "ana"), ("ana", "di"), ("di", "di")])
    assert found["similarity"].to_list() == pytest.approx([expected, expected, 0, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("ptp", (2 * 3 + 1 * 2) / (sqrt(5) * 4)),
        ("rtp", (2 * ROCK * 3 + POP * 2) / (hypot(2 * ROCK, POP) * 4)),
    ],
)
def test_eq_6_and_7(profile, expected):
    assert lm.profiles(DATA, "ana", profile=profile)["individuality"][0] == pytest.approx(expected, abs=1e-6)


def test_without_tags_profiles_are_by_item():
    assert lm.profiles(lm.Dataset(EVENTS), "ana")["tag"].to_list() == ["a", "b"]


def test_a_tag_that_everyone_holds_weighs_nothing_under_rtp_and_gives_no_nan():
    data = lm.Dataset(table("user_id item_id", "ana a, bo a"), item_tags=table("item_id tag", "a rock"))
    assert lm.profiles(data, profile="rtp").rows() == [("ana", "rock", 0, 0), ("bo", "rock", 0, 0)]
    assert lm.LikeMinded(profile="rtp").fit(data).score([("ana", "bo")])["similarity"][0] == 0


def test_a_profile_covers_the_window_before_the_cut():
    data = lm.Dataset(table("user_id item_id time", "ana a 2020-01-01, ana b 2020-01-02, ana c 2020-01-04"))
    assert lm.profiles(data, "ana", as_of="2020-01-04", window=2)["tag"].to_list() == ["b"]
    assert lm.profiles(data, "ana", as_of="2020-01-05", window="4d")["tag"].to_list() == ["a", "b", "c"]


@given(arrays(np.int64, (4, 5), elements=st.integers(0, 3)), st.integers(2, 1000))
def test_properties_of_the_cosine(counts, factor):
    units, scaled = (
        l2_normalize(canonical(counts)),
        l2_normalize(canonical(counts * [[factor], [1], [1], [1]])),
    )
    cosines = (units @ units.T).toarray()
    assert ((cosines >= 0) & (cosines <= 1 + 1e-6)).all()
    np.testing.assert_allclose(cosines.diagonal(), counts.any(axis=1), atol=1e-6)
    np.testing.assert_allclose((scaled @ scaled.T).toarray(), cosines.T, atol=1e-6)
    assert ((cosines == 0) == (counts @ counts.T == 0)).all()
    assert mean_similarity(units) == pytest.approx(cosines[~np.eye(4, dtype=bool)].mean(), abs=1e-6)
