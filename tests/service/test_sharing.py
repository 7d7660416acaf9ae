"""Requests that share a call get what they would get alone, and what Python gives."""

import json
import random
from copy import copy
from unittest.mock import Mock

import polars as pl
import pytest
from fixtures import one_of_each_basis

import likeminded as lm
from likeminded.service.endpoints import ENDPOINTS
from likeminded.service.replies import Refusal
from likeminded.service.sharing import SMALL_ONLY, shared_options
from likeminded.service.view import View

ROUTES = {endpoint.path[1:].replace("-", "_"): endpoint for endpoint in ENDPOINTS}
RECOMMEND = ROUTES["recommend"]


def replies(model, *requests, name="recommend"):
    """The replies to requests that may share a call, and how many calls they took."""
    bodies, model = [ROUTES[name].body(**request) for request in requests], copy(model)
    (key,) = set(map(shared_options, bodies))
    assert key
    setattr(model, name, method := Mock(wraps=getattr(model, name)))
    return [json.loads(answer.text) for answer in ROUTES[name].answer(View(model), bodies)], method.call_count


def in_python(method, user_ids=None, person=None, **options):
    column = "item_id" if method.__name__ == "recommend" else "other_id"
    for name in "only", "exclude":
        if isinstance(ids := options.get(name), dict):
            rows = [(user, one) for user, own in ids.items() for one in own]
            options[name] = pl.DataFrame(rows, {"user_id": str, column: str}, orient="row")
    return method(user_ids or lm.Person(**person), **options).to_dicts()


def check_any_mix(model, name, lists, options):
    draw, items = random.Random(0), [*model.items["item_id"], "typo"]
    users = [*one_of_each_basis(model), "person-1", "person-2", " u7", "7.0", 'a\n"b\u2028']
    listed = items if name == "recommend" else [*model.users["user_id"], "typo"]

    def request():
        label = draw.choice([None, "zoe", "person-2"])
        person = {"user_id": label, "friends": draw.sample(users, 2), "events": draw.sample(items, 2)}
        known = {"user_ids": draw.choices(users, k=draw.choice([1, 3]))}
        events = [{"user_id": user, "item_id": draw.choice(items)} for user in draw.choices(users, k=9)]
        body = draw.choice([known, known | {"events": events}, {"person": person}])
        for field in lists[: draw.choice([len(lists) - 1, len(lists)])]:
            size = draw.choice([0, 5, SMALL_ONLY])
            each = {user: draw.sample(listed, size) for user in draw.sample([*users, "zoe"], 6)}
            body[field] = draw.choice([draw.sample(listed, size), each])
        return body | {"k": 20} | options

    requests = [request() for _ in range(30)]
    for one, reply in zip(requests, replies(model, *requests, name=name)[0], strict=True):
        assert reply == replies(model, one, name=name)[0][0]
        assert reply["results"] == in_python(getattr(model, name), **one)


@pytest.mark.parametrize("lists", [["exclude"], ["only", "exclude"]])
def test_any_mix_of_users_people_events_and_lists(any_model, lists):
    check_any_mix(any_model, "recommend", lists, {})


@pytest.mark.parametrize("lists", [["exclude"], ["only", "exclude"]])
def test_any_mix_under_rules(best_model, lists):
    rules = {"where": "available AND year > 2010", "max_per": {"creator_id": 1}, "explore": 0.2, "offset": 5}
    check_any_mix(best_model, "recommend", lists, rules | {"reasons": True, "titles": True})


@pytest.mark.parametrize("name", ["similar", "suggest_friends"])
def test_any_mix_with_users_to_leave_out(best_model, name):
    check_any_mix(best_model, name, ["exclude"], {})


def test_requests_for_related_items_share_a_call(best_model):
    asked = ["v1"], ["v2", "typo", "v1"], ["typo"]
    found, calls = replies(
        best_model, *({"item_ids": ids, "exclude": ["v3"]} for ids in asked), name="similar_items"
    )
    assert calls == 1
    assert [one["results"] for one in found] == [
        best_model.similar_items(ids, exclude="v3").to_dicts() for ids in asked
    ]
    assert [one.get("unmatched") for one in found] == [None, ["item 'typo'"], ["item 'typo'"]]


def test_requests_with_events_share_a_call_unless_they_differ_about_a_user(paper_model):
    requests = [{"user_id": user, "events": ["v1"]} for user in ("u2", "u7", "new", "u2")]
    assert replies(paper_model, *requests, {"user_id": "u9"}, {"person": {}})[1] == 1
    assert replies(paper_model, *requests, {"user_id": "u7"})[1] == 2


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
    for large in (
        {"k": 101},
        {"offset": 95},
        {"only": ["v1"] * (SMALL_ONLY + 1)},
        {"exclude": {"u2": ["v1"] * 5000}},
    ):
        assert shared_options(RECOMMEND.body(user_id="u2", **large)) is None
