"""Vectors: users and items in one space, with or without events."""

import numpy as np
import polars as pl
import pytest
from planted import GENRES, ITEMS, NEW, NEWCOMERS, USERS, fit_events, fitted, genres, tables

import likeminded as lm
from likeminded.model import METHODS

IDS = {
    "regulars": {"users": [f"u{n}" for n in range(USERS)]},
    "newcomers": {"users": NEWCOMERS},
    "known": {"items": [f"i{n}" for n in range(ITEMS)]},
    "new": {"items": NEW},
}


def matrix(model, **which):
    return model.vectors(**which)["vector"].to_numpy()


def share_within_genre(model, asked, among):
    """How often the largest product is with something of the same genre. Among one kind, it is a cosine."""
    left, right = (matrix(model, **IDS[name]) for name in (asked, among))
    products = left @ right.T
    if asked == among:
        products /= np.linalg.norm(right, axis=1)
        np.fill_diagonal(products, -np.inf)
    own, others = (genres(*IDS[name].values()) for name in (asked, among))
    return np.mean(own == others[products.argmax(axis=1)])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("asked", ["regulars", "newcomers"])
@pytest.mark.parametrize("among", ["known", "new"])
def test_a_product_finds_the_users_genre(method, asked, among):
    assert share_within_genre(fitted(method), asked, among) > 0.95


@pytest.mark.parametrize("kind", ["regulars", "known"])
def test_a_cosine_finds_the_same_genre_only_where_there_are_genres(kind):
    assert share_within_genre(fitted(), kind, kind) > 0.95
    assert share_within_genre(fitted("paper", loyalty=1), kind, kind) == pytest.approx(1 / GENRES, abs=0.07)


def test_what_is_unknown_gets_zeros_or_the_average_taste():
    model = fitted()
    assert not matrix(model, items=["typo"]).any()
    typo, blank = matrix(model, users=["typo", lm.Person()])
    mean = matrix(model, **IDS["regulars"]).mean(axis=0)
    assert np.array_equal(typo, blank)
    assert typo @ mean / np.linalg.norm(mean) > 0.95


def test_a_described_person_gets_the_vector_of_the_user_they_describe():
    person = lm.Person(events=tables()["events"].filter(user_id="u3")["item_id"].to_list(), groups=["club 3"])
    described, stored = matrix(fitted(), users=[person, "u3"])
    assert described == pytest.approx(stored, abs=1e-6)


def test_no_dimension_is_padding():
    few = tables()["events"].filter(pl.col("item_id").is_in([f"i{n}" for n in range(20)]))
    for model, width in (fit_events(few), 20), (fitted(), 64):
        for vectors in matrix(model, users=True), matrix(model, items=True):
            assert (vectors.dtype, vectors.shape[1]) == (np.float32, width)
            assert vectors.any(axis=0).all()


def test_a_vector_does_not_depend_on_the_batch(model):
    users, everyone = model.users["user_id"], matrix(model, users=True)
    assert np.linalg.norm(everyone, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(np.vstack([matrix(model, users=[user]) for user in users[::25]]), everyone[::25])
