"""More like this: by audience, order and content, without hubs, and never by one person's history."""

from copy import copy

import numpy as np
import polars as pl
import pytest
from planted import GENRES, ITEMS, NEW, events_of, fit_events, fitted, genres, share_within_genre, tables
from polars.testing import assert_frame_equal

import likeminded as lm
from likeminded.model import METHODS

EVENTS = tables()["events"]


def everything(model, k=10, **options):
    return model.similar_items(model.items, k, **options)


def listed(model, item, k=10, **options):
    return model.similar_items(item, k, **options)["other_id"].to_list()


def largest_share(lists):
    return lists["other_id"].value_counts()["count"].max() / lists["item_id"].n_unique()


def test_audience_alone_finds_the_genre_and_nothing_where_there_is_none():
    assert share_within_genre(everything(fit_events(EVENTS))) > 0.95
    control = everything(fit_events(tables(loyalty=1)["events"]))
    assert share_within_genre(control) == pytest.approx(1 / GENRES, abs=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_a_new_item_goes_by_its_content_and_can_be_listed(method):
    lists = fitted(method).similar_items(NEW)
    assert (lists.height, share_within_genre(lists)) == (10 * len(NEW), 1)
    assert listed(fitted(method), "i3", 1, only=NEW) == [NEW[3]]


def test_of_two_items_with_the_same_audience_the_next_in_order_comes_first():
    rng, rows = np.random.default_rng(0), []
    for user in range(60):  # Everyone has every item, and a pair at a time.
        order = (2 * rng.permutation(20)[:, None] + [0, 1]).ravel()
        rows += [(f"u{user}", f"i{item}", 1_700_000_000 + 60 * step) for step, item in enumerate(order)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "time"], orient="row")

    def partners(model):
        return sum(
            int(a[1:]) ^ 1 == int(b[1:]) for a, b in everything(model, 1)["item_id", "other_id"].rows()
        )

    assert partners(fit_events(events)) == 40
    assert partners(fit_events(events.drop("time"))) < 8


def test_a_dislike_is_no_likeness():
    def nearest(rating):
        fans = [f"fan {n}" for n in range(20)]
        events = [
            EVENTS.with_columns(rating=5),
            events_of([(fan, "i0") for fan in fans], rating=5),
            events_of([(fan, "i1") for fan in fans], rating=rating),
        ]
        return listed(fit_events(pl.concat(events)), "i0", 40)

    assert nearest(5)[0] == "i1"
    assert "i1" not in nearest(1)


@pytest.mark.parametrize("background", [60, 10_000], ids=["exact embeddings", "many users"])
def test_it_takes_two_users_to_relate_two_items(background):
    # Some viewers of "left" also have "secret". As many others have "control".
    def score_gap(linking):
        pairs = [(f"{item} {n}", item) for item in ("left", "secret", "control") for n in range(5)]
        pairs += [(f"left {n}", "secret") for n in range(linking)]
        pairs += [(f"other {n}", "control") for n in range(linking)]
        tags = pl.DataFrame({"item_id": ["left", "i0"], "tag": "tag"})
        model = fit_events(pl.concat([EVENTS.head(background), events_of(pairs)]), item_tags=tags)
        scores = dict(model.similar_items("left", only=["secret", "control"])["other_id", "score"].rows())
        return scores["secret"] - scores["control"]

    assert score_gap(1) == 0
    assert score_gap(2) > 0.005


def test_an_item_of_which_nothing_is_known_has_no_list():
    lone = events_of([("u0", "one viewer"), ("u0", "two strangers"), ("loner", "two strangers")])
    model = fit_events(pl.concat([EVENTS, lone]), items=pl.DataFrame({"item_id": ["unseen", "i0"]}))
    lists = model.similar_items(["unseen", "i0", "typo", "one viewer", "two strangers", "i1"], 3)
    assert lists["item_id"].to_list() == ["i0"] * 3 + ["i1"] * 3
    assert model.similar_items("typo").is_empty()
    assert not {"unseen", "one viewer"} & set(listed(model, "i0", 1000))


def test_an_item_that_everyone_has_is_in_few_lists():
    hit = EVENTS.select("user_id", item_id=pl.lit("hit")).unique()
    lists = everything(fit_events(pl.concat([EVENTS, hit])))
    assert largest_share(lists) <= 0.1
    assert "hit" in lists["other_id"]


@pytest.fixture(scope="module")
def large():
    """Far more items than a shortlist holds, and most known only by a vector, which one twin shares."""
    rng, ids = np.random.default_rng(0), [f"i{n}" for n in range(6000)]
    vectors = rng.normal(size=(3000, 16)).repeat(2, axis=0) + rng.normal(size=(6000, 16)) / 20
    return fit_events(EVENTS, item_vectors=pl.DataFrame({"item_id": ids, "vector": vectors}))


def test_given_vectors_are_searched_over_the_whole_catalogue(large):
    lists = large.similar_items([f"i{n}" for n in range(ITEMS, 6000, 20)], 10)
    twins = sum(int(a[1:]) ^ 1 == int(b[1:]) for a, b in lists["item_id", "other_id"].rows())
    assert twins > 0.95 * lists["item_id"].n_unique()


@pytest.mark.parametrize("step", [100, 20])
def test_a_narrow_filter_gives_a_full_list_of_the_best_that_it_allows(large, step):
    only = [f"i{n}" for n in range(1, 6000, step)]
    lists, whole = (large.similar_items(["i0", "i5000"], k, only=only) for k in (20, 1000))
    assert whole.height == 2 * len(only)
    assert_frame_equal(lists, whole.filter(pl.col("rank") <= 20))


def test_a_score_depends_on_the_pair_alone(model):
    lists = everything(model, 100)
    assert not (lists["item_id"] == lists["other_id"]).any()
    assert_frame_equal(everything(model, 7), lists.filter(pl.col("rank") <= 7))
    for item, own in list(lists.group_by("item_id", maintain_order=True))[::40]:
        assert_frame_equal(model.similar_items(item[0], 100), own)
        some = own[::9]
        assert model.similar_items(item[0], 100, only=some["other_id"])["score"].equals(some["score"])


def test_update_and_forget_make_and_unmake_a_link():
    model, fans = copy(fitted()), [f"fan {n}" for n in range(20)]
    assert "i1" not in listed(model, "i0", 40)
    model.update(events=events_of((fan, item) for fan in fans for item in ("i0", "i1", "fresh")))
    assert set(listed(model, "i0", 2)) == {"i1", "fresh"}
    model.forget(fans[1:])
    assert set(genres(listed(model, "i0", 40))) == {0}
    assert listed(model, "fresh") == []


def test_movielens_has_no_hubs_and_finds_sequels(real_data):
    data = lm.Dataset.read(real_data / "ml-100k")
    model = lm.LikeMinded(method="paper").fit(data)
    lists, counts = everything(model, titles=True), data.tables["events"]["item_id"].value_counts()
    assert largest_share(lists) <= 0.1
    assert largest_share(lists.join(counts.top_k(806, by=["count", "item_id"]), "item_id")) <= 0.1
    trousers = model.items.filter(pl.col("title").str.starts_with("Wrong Trousers"))["item_id"][0]
    first = lists.filter(item_id=trousers)["title"][:3].str.slice(0, 9)
    assert set(first) == {"Close Sha", "Grand Day", "Wallace &"}


def test_both_methods_give_the_same_lists(best_model, paper_model):
    assert_frame_equal(everything(best_model), everything(paper_model))
