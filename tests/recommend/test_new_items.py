"""Content speaks for an item that too few have watched, and one viewer's history never does."""

from copy import copy

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from fixtures import table
from polars.testing import assert_frame_equal

import likeminded as lm
from likeminded.core.arrays import canonical, unit_rows
from likeminded.core.kernels import as_links, csr
from likeminded.recommend import new_items

GENRES, SIZE = ["space", "cooking", "crime", "sport", "music", "travel"], 20
USERS = [f"u{user}" for user in range(150)]
KINDS = ["tags", "title", "attribute", "vector"]


def content(genres, kinds=KINDS):
    """The tables that describe items by these kinds of content, given each item's genre."""
    rng, ids, words = np.random.default_rng(0), {"item_id": list(genres)}, list(genres.values())
    vectors = np.eye(8)[[GENRES.index(word) for word in words]] + rng.normal(0, 0.1, (len(words), 8))
    columns = {"title": [f"{word} no{item}" for item, word in genres.items()], "attribute": words}
    tables = {"items": pl.DataFrame(ids | {name: columns[name] for name in columns if name in kinds})}
    if "tags" in kinds:
        tables["item_tags"] = pl.DataFrame(ids | {"tag": words})
    if "vector" in kinds:
        tables["item_vectors"] = pl.DataFrame(ids | {"vector": vectors.tolist()})
    return tables


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(kind):
    """Each user keeps to one genre, which only this kind of content shows."""
    rng, genres = np.random.default_rng(0), {f"i{at}": GENRES[at % 6] for at in range(6 * SIZE)}
    rows = [
        (user, f"i{6 * at + number % 6}")
        for number, user in enumerate(USERS)
        for at in rng.choice(SIZE, 10, replace=False)
    ]
    events = pl.DataFrame(rows, ["user_id", "item_id"], orient="row")
    return lm.LikeMinded().fit(lm.Dataset(events, **content(genres, [kind])))


@pytest.fixture(scope="module")
def updated(fitted, kind):
    tables = content({f"new-{genre}": genre for genre in GENRES}, [kind])
    tables["items"] = pl.concat([tables["items"], pl.DataFrame({"item_id": ["bare"]})], how="diagonal")
    return copy(fitted).update(**tables)


def test_a_new_item_reaches_the_lists_of_those_that_it_suits_and_no_others(updated):
    lists = updated.recommend(USERS, 20).filter(pl.col("item_id").str.starts_with("new-"))
    suits = [item == f"new-{GENRES[int(user[1:]) % 6]}" for user, item in lists["user_id", "item_id"].rows()]
    assert sum(suits) > 0.7 * len(USERS)
    # Each user has only ten items of their genre left, so the rest of a list is arbitrary.
    assert (lists.filter(~pl.Series(suits))["rank"] > 10).all()


def test_an_item_without_content_is_offered_only_when_asked_for(updated):
    everything = updated.recommend(["u0", lm.Person()], 1000)["item_id"]
    assert "new-crime" in everything
    assert "bare" not in everything
    assert updated.recommend("u0", only=["bare"])["item_id"].to_list() == ["bare"]


def scores(model, users, item):
    return model.recommend(users, only=[item])["score"].to_numpy()


@pytest.mark.parametrize("kind", ["tags"], indirect=True)
def test_who_an_items_one_viewer_is_does_not_move_it_for_anyone_else(updated):
    def watched(*viewers):
        """Two more users, of different genres, of whom some watch a new item."""
        rows = [f"{user} i{6 * at + genre}" for genre, user in enumerate(["ana", "bo"]) for at in range(9)]
        rows += [f"{user} new-crime" for user in viewers]
        return copy(updated).update(events=table("user_id item_id", ",".join(rows)))

    first, second, both = (
        scores(watched(*who), USERS, "new-crime") for who in (["ana"], ["bo"], ["ana", "bo"])
    )
    np.testing.assert_allclose(first, second, atol=0.02 * first.std())
    assert np.abs(both - first).max() > 0.5 * first.std()


@pytest.mark.parametrize("kind", ["tags"], indirect=True)
def test_a_pair_of_items_that_one_user_alone_has_gives_no_score(fitted):
    rows = "a x, a paired, b x, c paired, d control, e control, f x, f twice, g x, g twice"
    model = copy(fitted).update(events=table("user_id item_id", rows))
    person = lm.Person(events=["x"])
    paired, control, twice = (model.explain(person, item=item) for item in ("paired", "control", "twice"))
    # Both items have two viewers, who may be among the like-minded.
    of_viewers = ["baseline", "popularity", "audience", "like-minded users", "amount of evidence"]
    personal = ~pl.col("reason").is_in(of_viewers)
    assert_frame_equal(paired.filter(personal), control.filter(personal))
    assert "own history" not in paired["reason"]
    assert "own history" in twice["reason"]


@pytest.mark.parametrize("common", [100, 8])
def test_the_ridge_on_terms_is_the_dense_one_with_each_rare_term_by_itself(common, monkeypatch):
    settings, rng = new_items.NewItemSettings(common_terms=common), np.random.default_rng(0)
    monkeypatch.setattr(new_items, "SETTINGS", settings)
    known = np.arange(60) < 50
    terms = np.column_stack([rng.permutation(50) < count for count in rng.permutation(20) + 2])
    terms = np.vstack([terms, rng.random((10, 20)) < 0.3]).astype(np.float32)
    history = rng.random((7, 60)) < 0.2
    history[0] = 0
    gram = terms[known].T @ terms[known]
    is_common = np.argsort(np.argsort(-gram.diagonal())) < common
    gram *= np.outer(is_common, is_common) | np.eye(20, dtype=bool)
    weights = np.linalg.solve(gram + settings.l2 * np.eye(20), terms.T @ unit_rows(history * known * 1.0).T).T

    ridge = new_items.TermRidge.fit(canonical(sp.csr_array(terms)), known)
    cells = canonical(sp.csr_array(np.ones((7, 60), np.float32)))
    found, wanted = np.empty((2, 7 * 60), np.float32), np.arange(60) % 4 > 0
    ridge.scores(found, as_links(csr(canonical(history))), known, cells, wanted)
    for part, some in zip(found, (is_common, ~is_common), strict=True):
        np.testing.assert_allclose(
            part.reshape(7, 60), weights[:, some] @ terms[:, some].T * wanted, atol=1e-4
        )


def test_an_item_that_has_just_arrived_is_offered_before_dead_stock_of_its_kind():
    rng, genres = np.random.default_rng(0), ["crime", "romance"]
    rows = [
        (user, f"{genres[user % 2]}{item}")
        for user in range(150)
        for item in rng.choice(30, 8, replace=False)
    ]
    tags = [(f"{genre}{item}", genre) for genre in genres for item in range(400)]  # Most have no viewer.
    data = lm.Dataset(
        pl.DataFrame(rows, ["user_id", "item_id"], orient="row"),
        item_tags=pl.DataFrame(tags, ["item_id", "tag"], orient="row"),
    )
    model = lm.LikeMinded().fit(data).update(item_tags=pl.DataFrame({"item_id": ["new"], "tag": ["crime"]}))
    ranks = dict(model.recommend("0", k=100).select("item_id", "rank").rows())
    assert ranks["new"] < min(ranks.get(f"crime{item}", 101) for item in range(30, 400))
    assert ranks["new"] < dict(model.recommend("1", k=1000).select("item_id", "rank").rows())["new"]
