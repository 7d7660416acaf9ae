import asyncio
from contextlib import closing
from dataclasses import replace
from threading import Event
from types import SimpleNamespace

import pytest
from service.servers import PATIENCE

import likeminded as lm
from likeminded.service import bodies
from likeminded.service.app import Route
from likeminded.service.endpoints import ENDPOINTS
from likeminded.service.exchange import Answer
from likeminded.service.live import Served
from likeminded.service.queues import Queue
from likeminded.service.replies import Refusal
from likeminded.service.view import View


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


@pytest.mark.parametrize("slow", [{"k": bodies.MOST_K}, {"where": "year > 1990"}])
def test_a_large_request_or_a_rule_does_not_hold_up_a_plain_one(paper_model, slow):
    plain_done = Event()

    def answer(view, requests):
        assert requests[0].k == 1 or plain_done.wait(PATIENCE)
        return [Answer("{}")]

    async def both():
        live = SimpleNamespace(kind=lm.LikeMinded, current=Served(View(paper_model), None, 1, 0, None))
        with closing(Route(replace(ENDPOINTS[0], answer=answer), live)) as route:
            first = asyncio.create_task(route.handler()(ENDPOINTS[0].body(user_id="a", **slow)))
            await asyncio.sleep(0)
            plain = await route.handler()(ENDPOINTS[0].body(user_id="b", k=1))
            plain_done.set()
            return plain.status_code, (await first).status_code

    assert asyncio.run(both()) == (200, 200)
