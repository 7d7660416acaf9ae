import asyncio
import json
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import polars as pl
from service.servers import PATIENCE

import likeminded as lm
from likeminded import options
from likeminded.service import bodies
from likeminded.service.app import Queue, Route
from likeminded.service.questions import Endpoint, lists
from likeminded.service.replies import Refusal


def behind_a_busy_call(jobs):
    """The outcomes of (job, key) pairs that all arrive during one call, and the calls that followed it."""
    free, calls = Event(), []

    def work(batch):
        free.wait(PATIENCE)
        calls.append(batch)
        if "refused" in batch:
            raise Refusal("k", "No")
        return [1 / job for job in batch]

    async def ask():
        with closing(Queue(work)) as queue:
            asyncio.get_running_loop().call_soon(asyncio.get_running_loop().call_soon, free.set)
            return await asyncio.gather(*(queue.answer(*job) for job in [(1, "busy"), *jobs]))

    return asyncio.run(ask())[1:], calls[1:]


def test_jobs_that_wait_together_and_agree_share_a_call():
    outcomes, calls = behind_a_busy_call([(2, "a"), (4, "b"), (5, "a")])
    assert (outcomes, calls) == ([0.5, 0.25, 0.2], [[2, 5], [4]])


def test_a_job_that_fails_does_so_alone():
    outcomes, _ = behind_a_busy_call([(job, "a") for job in (2, "refused", 4, 0, 5)])
    assert [getattr(outcome, "status", outcome) for outcome in outcomes] == [0.5, 422, 0.25, 500, 0.2]


def test_a_full_queue_turns_requests_away():
    outcomes, calls = behind_a_busy_call([(2, "a")] * bodies.WAITING)
    assert outcomes[:-1] == [0.5] * (bodies.WAITING - 1)
    assert outcomes[-1].status == 429
    assert 1 < len(calls) < bodies.WAITING / 10


def test_a_shared_call_gives_each_request_the_reply_that_it_gets_alone(paper_model):
    asked = [["u7", "u2"], ["u2"], [" u7", "7.0", "u7", 'a\n"b\u2028'], ["u9"]]
    only = pl.DataFrame(
        {"user_id": ["u2", "u2", "u7", "7", 'a\n"b'], "item_id": ["v1", "v2", "v3", "v4", "v5"]}
    )
    requests = [bodies.Lists(user_ids=users) for users in asked]

    def ask(users):
        return paper_model.recommend(users, only=only, include_seen=True)

    replies = lists(paper_model, requests, ask)
    assert replies == [lists(paper_model, [request], ask)[0] for request in requests]
    assert [reply.count("item_id") for reply in replies] == [3, 2, 3, 0]


def test_a_shared_call_tells_each_request_only_its_own_unknown_ids(paper_model):
    requests = [
        bodies.with_options(bodies.Lists, options.RECOMMEND)(user_id=user, only=["v1", "slip"])
        for user in ("typo", "u2")
    ]
    replies = lists(paper_model, requests, lambda users: paper_model.recommend(users, only=["v1"]))
    assert [json.loads(reply)["unmatched"] for reply in replies] == [
        ["item 'slip' in only", "user 'typo'"],
        ["item 'slip' in only"],
    ]


def test_a_large_request_does_not_hold_up_a_small_one(paper_model):
    small_done = Event()

    def answer(model, requests):
        assert requests[0].k == 1 or small_done.wait(PATIENCE)
        return ["{}"]

    async def both():
        live = SimpleNamespace(kind=lm.LikeMinded, current=SimpleNamespace(model=paper_model, generation=1))
        with closing(Route(Endpoint("/", "", bodies.Lists, None, answer), live)) as route:
            large = asyncio.create_task(route.handler()(bodies.Lists(user_id="a", k=bodies.MOST_K)))
            await asyncio.sleep(0)
            small = await route.handler()(bodies.Lists(user_id="b", k=1))
            small_done.set()
            return small.status_code, (await large).status_code

    assert asyncio.run(both()) == (200, 200)
