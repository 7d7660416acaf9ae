"""Searching, the model's description and id, the metrics about answers, and the service under a prefix."""

import json
import time
from types import SimpleNamespace

import polars as pl
import pytest

import likeminded as lm
from likeminded.data.evidence import Evidence
from likeminded.data.feedback import Feedback
from likeminded.service import bodies, description, lookups, search
from likeminded.service.exchange import Exchange

TITLES = {  # From the least to the most popular.
    "a": "Star",
    "b": "Star Wars (1977)",
    "c": "Star Trek",
    "d": "Lone Star",
    "e": "Mustard",
    "f": "L'Été à Straße 5",
    "star-7": None,
}


@pytest.fixture(scope="module")
def found():
    items = pl.DataFrame({"item_id": list(TITLES), "title": list(TITLES.values())})
    rows = [(f"U{user}", item) for count, item in enumerate(TITLES, 1) for user in range(count)]
    events = pl.DataFrame(rows, ["user_id", "item_id"], orient="row")
    evidence = Evidence.from_dataset(lm.Dataset(events=events, items=items))
    view = SimpleNamespace(evidence=evidence, indexes=search.search_indexes(evidence), model_id="")

    def ids(text, kind="items", k=10):
        answer = lookups.search(Exchange(view), bodies.Search(kind=kind, text=text, k=k))
        return [row["id"] for row in json.loads(answer.text)["results"]]

    return ids


def test_the_best_match_comes_first_and_then_the_most_popular(found):
    assert found("STAR") == ["a", "star-7", "c", "b", "d", "e"]
    assert found("star", k=2) == ["a", "star-7"]
    assert found("", k=3) == ["star-7", "f", "e"]
    assert found("a")[0] == "a"


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("wars sta", ["b"]),
        ("lete a strasse", ["f"]),
        ("(1977", ["b"]),
        (".*", []),
        ("star x", []),
        ("^s", []),
    ],
)
def test_a_search_is_plain_text(found, text, ids):
    assert found(text) == ids


def test_users_and_groups_are_searched_by_id(found):
    assert found("u", "users", 3) == ["U0", "U1", "U2"]
    assert found("star", "users") == found("", "groups") == []


def test_only_the_most_popular_are_searched_within(found, monkeypatch):
    monkeypatch.setattr(search, "SEARCHED_WITHIN", 3)
    assert found("star") == ["a", "star-7", "c", "b", "e"]


def test_a_search_gives_titles(server, best_model):
    item, title = best_model.items.row(3)
    assert {"id": item, "title": title} in server.ask("/search", {"kind": "items", "text": title}).rows
    assert server.ask("/search", {"kind": "users", "text": "U2"}).rows[0] == {"id": "u2", "title": None}
    assert server.ask("/search", {"kind": "items", "text": "\ud800"}).fault == (422, "text")


@pytest.mark.parametrize(
    ("columns", "feedback", "fields"),
    [
        ({}, Feedback(), {"type": "dislike"}),
        ({"type": ["view", "skip"]}, Feedback(), {"type": "skip"}),
        ({"rating": [3, 9]}, Feedback(), {"rating": 1}),
        ({}, Feedback(types={"dislike": "ignored"}), None),
        ({"type": ["view", "skip"]}, Feedback(all_goals=True), None),
    ],
)
def test_a_dislike_is_said_in_the_datas_own_terms(columns, feedback, fields):
    data = lm.Dataset(events=pl.DataFrame({"user_id": ["a", "b"], "item_id": ["x", "y"], **columns}))
    assert description.dislike(Evidence.from_dataset(data, feedback), None) == fields


def test_each_item_column_has_an_example():
    items = pl.DataFrame(
        {
            "item_id": ["x", "y", "z"],
            "price": [0.5, 9.99, 20],
            "genre": ["jazz", "pop", "pop"],
            "free": [True, False, False],
            "published_at": ["2020-01-01", "2021-02-03", "2022-01-01"],
        }
    )
    data = lm.Dataset(events=items.select("item_id", user_id=pl.lit("a")), items=items)
    examples = {one["name"]: one["example"] for one in description.item_columns(Evidence.from_dataset(data))}
    expected = {"item_id": None, "price": 9.99, "tags": "pop", "free": True, "published_at": "2021-02-03"}
    assert examples.items() >= expected.items()


def test_every_reply_names_its_model(server, best_model, ratings_server, best_ratings):
    answers = [server.ask("/recommend", {"user_id": "u2"}), server.ask("/model"), server.ask("/health")]
    refusals = [server.ask("/recommend", {}), server.ask("/nothing"), server.ask("/health", Host="a.invalid")]
    assert {reply.json["model_id"] for reply in answers} == {answers[1].json["id"]} == {best_model.id}
    assert all(reply.headers.get_all("X-Model-Id") == [best_model.id] for reply in answers + refusals)
    assert ratings_server.ask("/model", Authorization=None).headers["X-Model-Id"] == best_ratings.id
    assert server.metric(f'likeminded_model_info{{id="{best_model.id}"}}') == 1


def test_the_metrics_count_unknown_users_and_empty_lists(server, community):
    def counts():
        names = "lists", "unknown_users", "empty_lists"
        return [server.metric(f'likeminded_{name}_total{{route="/recommend"}}') for name in names]

    before = counts()
    server.ask("/recommend", {"user_ids": ["u2", "typo", "u7", "u2"], "only": {"typo": ["v1"]}})
    server.ask("/recommend", {"person": {}, "k": 500})
    server.ask("/recommend", {"user_id": "typo", "only": ["typo"]})
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [4, 1, 2]
    age = time.time() - community.tables["events"]["time"].max().timestamp()
    assert server.metric("likeminded_data_age_seconds") == pytest.approx(age, abs=60)
