"""Requests that share a call get what they would get alone, and what Python gives."""

import json
import random

import polars as pl
import pytest
from fixtures import one_of_each_basis

import likeminded as lm
from likeminded.service.endpoints import ENDPOINTS
from likeminded.service.questions import lists
from likeminded.service.replies import Refusal
from likeminded.service.sharing import SMALL_ONLY, shared_options
from likeminded.service.view import View

RECOMMEND = next(endpoint for endpoint in ENDPOINTS if endpoint.path == "/recommend")


def replies(model, *requests):
    """The replies to requests that may share a call, and how many calls they took."""
    bodies, calls = [RECOMMEND.body(**request) for request in requests], []
    (key,) = set(map(shared_options, bodies))
    assert key

    def ask(users, **item_lists):
        calls.append(users)
        return model.recommend(users, bodies[0].k, **item_lists)

    return [json.loads(answer.text) for answer in lists(View(model), bodies, ask)], len(calls)


def in_python(model, k, user_ids=None, person=None, **item_lists):
    for name, ids in item_lists.items():
        if isinstance(ids, dict):
            rows = [(user, item) for user, own in ids.items() for item in own]
            item_lists[name] = pl.DataFrame(rows, {"user_id": str, "item_id": str}, orient="row")
    return model.recommend(user_ids or lm.Person(**person), k, **item_lists).to_dicts()


@pytest.mark.parametrize("names", [["exclude"], ["only", "exclude"]])
def test_any_mix_of_users_people_and_lists(any_model, names):
    draw, items = random.Random(0), [*any_model.items["item_id"], "typo"]
    users = [*one_of_each_basis(any_model), "person-1", "person-2", " u7", "7.0", 'a\n"b\u2028']

    def request():
        label = draw.choice([None, "zoe", "person-2"])
        person = {"user_id": label, "friends": draw.sample(users, 2), "events": draw.sample(items, 2)}
        body = draw.choice([{"user_ids": draw.choices(users, k=draw.choice([1, 3]))}, {"person": person}])
        for name in names[: draw.choice([len(names) - 1, len(names)])]:
            size = draw.choice([0, 5, SMALL_ONLY])
            each = {user: draw.sample(items, size) for user in draw.sample([*users, "zoe"], 6)}
            body[name] = draw.choice([draw.sample(items, size), each])
        return body | {"k": 20}

    requests = [request() for _ in range(30)]
    for one, reply in zip(requests, replies(any_model, *requests)[0], strict=True):
        assert reply == replies(any_model, one)[0][0]
        assert reply["results"] == in_python(any_model, **one)


def test_only_an_id_with_two_lists_takes_another_call(paper_model):
    zoe = {"person": {"user_id": "zoe", "events": ["v1"]}}
    requests = [{"user_id": "u2"}, {"user_ids": ["u2", "u9"]}, zoe, zoe, {"user_id": "u7", "exclude": ["v1"]}]
    assert replies(paper_model, *requests)[1] == 1
    assert replies(paper_model, *requests, {"user_id": "u7"})[1] == 2


def test_each_request_is_told_only_its_own_unknown_ids(paper_model):
    found, _ = replies(
        paper_model,
        {"user_id": "typo", "only": ["v1", "slip"]},
        {"user_id": "u2", "only": ["v1"]},
        {"person": {"friends": ["x"]}, "only": ["v1"], "exclude": {"y": ["z"]}},
    )
    assert [reply.get("unmatched") for reply in found] == [
        ["item 'slip' in only", "user 'typo'"],
        None,
        ["1 of 1 friends ('x')", "item 'z' in exclude", "user 'y' in exclude"],
    ]


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ({"user_id": "u7", "only": ["typo"]}, "only"),
        ({"user_ids": ["u7"], "only": {"u7": ["typo"]}}, "only"),
        ({"person": {"user_id": "u7"}, "only": ["v1"]}, "person"),
    ],
)
def test_company_hides_no_fault(paper_model, request_, field):
    bodies = [RECOMMEND.body(user_id="u2", only=["v1"]), RECOMMEND.body(**request_)]
    with pytest.raises(Refusal) as refused:
        RECOMMEND.answer(View(paper_model), bodies)
    assert refused.value.field == field


def test_large_requests_go_alone():
    for large in {"k": 101}, {"only": ["v1"] * (SMALL_ONLY + 1)}, {"exclude": {"u2": ["v1"] * 5000}}:
        assert shared_options(RECOMMEND.body(user_id="u2", **large)) is None
