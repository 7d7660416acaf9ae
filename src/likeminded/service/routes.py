"""A question as a route: which queue a request joins, and which model answers it."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from fastapi import Response

from likeminded.service import bodies
from likeminded.service.asking import lists
from likeminded.service.batching import Queue
from likeminded.service.questions import Question
from likeminded.service.refusals import Refusal
from likeminded.service.swapping import Live

GENERATION = "X-Model-Generation"
_SMALL_USERS, _SMALL_K = 10, 100


class Route:
    """Small requests by id have a queue to themselves, so that they never wait behind a large one."""

    def __init__(self, question: Question, live: Live) -> None:
        self._question, self._live = question, live
        self._small, self._large = Queue(self._work), Queue(self._work)

    def endpoint(self) -> Callable[..., Any]:
        async def get() -> Response:
            return await self._respond(None)

        async def post(body: bodies.Body) -> Response:
            return await self._respond(body)

        post.__annotations__["body"] = self._question.body  # FastAPI reads the body's type from here.
        return get if self._question.body is None else post

    def close(self) -> None:
        self._small.close()
        self._large.close()

    async def _respond(self, body: bodies.Body | None) -> Response:
        needed, served = self._question.kind, self._live.kind
        if needed is not None and needed is not served:
            message = f"This takes a model from `{needed.COMMAND}`, and ours is from `{served.COMMAND}`"
            return Refusal(None, message, 409).response()
        key = _shared_options(body)
        outcome = await (self._small.answer(body, key) if key else self._large.answer(body, object()))
        if isinstance(outcome, Refusal):
            return outcome.response()
        generation, reply = outcome
        return Response(reply, headers={GENERATION: str(generation)}, media_type="application/json")

    def _work(self, requests: list[Any]) -> list[tuple[int, str]]:
        served, first = self._live.current, requests[0]
        ask = partial(self._question.ask, served.model, first)
        replies = lists(served.model, requests, ask) if isinstance(first, bodies.Lists) else [ask()]
        return [(served.generation, reply) for reply in replies]


def _shared_options(body: bodies.Body | None) -> Hashable:
    """What another request must agree with to share this one's call, or None if this one goes alone."""
    if not isinstance(body, bodies.Lists) or body.person is not None or getattr(body, "exact", False):
        return None
    if len(body.user_ids or ()) > _SMALL_USERS or (body.k or 0) > _SMALL_K:
        return None
    return body.model_dump_json(exclude={"user_id", "user_ids"})
