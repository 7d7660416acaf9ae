"""The ASGI application: a route for each question, with queues that batch requests."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any, Generic, TypeVar

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from polars.exceptions import PanicException
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.types import ASGIApp

from likeminded.service import bodies, monitoring
from likeminded.service.access import Guard
from likeminded.service.live import Live
from likeminded.service.monitoring import Measured
from likeminded.service.questions import ENDPOINTS, Endpoint
from likeminded.service.replies import FAILED, HANDLERS, Health, Refusal, Refused, SayingTheLimit
from likeminded.service.sharing import shared_options

Job = TypeVar("Job")
Result = TypeVar("Result")

GENERATION = "X-Model-Generation"
_MOST_JOBS = 128  # In one call.
_PAGE = Path(__file__).parent / "page"
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_REFUSED: dict[int | str, dict[str, Any]] = {"4XX": {"model": Refused, "description": "Refused"}}
_log = logging.getLogger(__name__)


@contextmanager
def application(live: Live, token: str | None) -> Iterator[ASGIApp]:
    """The routes, the page and the checks around them. The queues' threads end with the block."""
    app = FastAPIOffline(
        title="likeminded",
        version=version("likeminded-users"),
        summary="Which users are alike in taste, and what to show them.",
        redoc_url=None,
        static_url="/swagger",
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=HANDLERS,
        redirect_slashes=False,
        # Where OpenTelemetry is set up, FastAPI would export URLs and exception messages, which hold ids.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    with ExitStack() as routes:
        for endpoint in ENDPOINTS:
            app.add_api_route(
                endpoint.path,
                routes.enter_context(closing(Route(endpoint, live))).handler(),
                methods=["POST" if endpoint.body else "GET"],
                name=endpoint.path[1:],
                operation_id=endpoint.operation or endpoint.path[1:].replace("-", "_"),
                description=endpoint.summary,
                tags=[f"For a {endpoint.kind.KIND} model" if endpoint.kind else "For any model"],
                response_model=endpoint.reply,
                responses=_REFUSED,
                max_body_size=endpoint.body_bytes,
            )
        _add_page_and_operations(app, live)
        if token is not None:  # `Guard` checks it. A dependency would do so only after the body was read.
            app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            app.openapi()["security"] = [{"token": []}]
        yield Measured(Guard(SayingTheLimit(app), token), {"/", *app.openapi()["paths"]})


class Route:
    """An endpoint with its two queues, so that small requests never wait behind a large one."""

    def __init__(self, endpoint: Endpoint, live: Live) -> None:
        self._endpoint, self._live = endpoint, live
        self._small, self._large = Queue(self._work), Queue(self._work)

    def handler(self) -> Callable[..., Any]:
        """The function that FastAPI calls for this route."""

        async def get() -> Response:
            return await self._respond(None)

        async def post(body: bodies.Body) -> Response:
            return await self._respond(body)

        post.__annotations__["body"] = self._endpoint.body  # FastAPI reads the body's type from here.
        return get if self._endpoint.body is None else post

    def close(self) -> None:
        self._small.close()
        self._large.close()

    async def _respond(self, body: bodies.Body | None) -> Response:
        needed, served = self._endpoint.kind, self._live.kind
        if needed is not None and needed is not served:
            message = f"This takes a model from `{needed.COMMAND}`, and ours is from `{served.COMMAND}`"
            return Refusal(None, message, 409).response()
        key = shared_options(body)
        outcome = await (self._small.answer(body, key) if key else self._large.answer(body, object()))
        if isinstance(outcome, Refusal):
            return outcome.response()
        generation, reply = outcome
        return Response(reply, headers={GENERATION: str(generation)}, media_type="application/json")

    def _work(self, requests: list[Any]) -> list[tuple[int, str]]:
        served = self._live.current
        return [(served.generation, reply) for reply in self._endpoint.answer(served.model, requests)]


class Queue(Generic[Job, Result]):
    """Calls to the model, in which requests that wait together are answered together.

    Most of the cost of a call does not depend on how many users it is about. No request waits for company: a
    batch is whatever arrived while the call before it ran. Each queue has a thread of its own, so that it
    holds up neither the event loop nor another queue.
    """

    def __init__(self, work: Callable[[list[Job]], Sequence[Result]]) -> None:
        self._work, self._thread, self._lock = work, ThreadPoolExecutor(1, "answering"), Lock()
        self._open: dict[Hashable, tuple[list[Job], asyncio.Future[list[Result | Refusal]]]] = {}
        self._waiting = 0

    async def answer(self, job: Job, key: Hashable) -> Result | Refusal:
        """Wait for the job's outcome. Jobs with equal keys may share a call."""
        if self._waiting >= bodies.WAITING:
            return Refusal(None, "Too many requests are waiting. Try again shortly.", 429)
        with self._lock:
            if key not in self._open or len(self._open[key][0]) == _MOST_JOBS:
                jobs: list[Job] = []
                self._open[key] = jobs, asyncio.wrap_future(self._thread.submit(self._run, key, jobs))
            jobs, outcomes = self._open[key]
            place = len(jobs)
            jobs.append(job)
        self._waiting += 1
        try:
            return (await asyncio.shield(outcomes))[place]
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _run(self, key: Hashable, jobs: list[Job]) -> list[Result | Refusal]:
        with self._lock:
            if key in self._open and self._open[key][0] is jobs:
                del self._open[key]
        monitoring.BATCHES.observe(len(jobs))
        return self._outcomes(jobs)

    def _outcomes(self, jobs: list[Job]) -> list[Result | Refusal]:
        """Each job's result or refusal. A batch that fails is halved until the job at fault stands alone."""
        try:
            return [*self._work(jobs)]
        except (Exception, PanicException) as error:
            if len(jobs) == 1:
                return [_as_refusal(error)]
        half = len(jobs) // 2
        return self._outcomes(jobs[:half]) + self._outcomes(jobs[half:])


def _add_page_and_operations(app: FastAPI, live: Live) -> None:
    app.mount("/assets", StaticFiles(directory=_PAGE / "assets"))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _POLICY})

    @app.get("/health", tags=["Operations"], responses=_REFUSED, openapi_extra={"security": []})
    async def health() -> Health:
        """Whether the service answers, and with which model. It needs no token."""
        served = live.current
        loaded_at = datetime.fromtimestamp(served.loaded_at, UTC)
        return Health(status="ok", generation=served.generation, loaded_at=loaded_at, stale=live.stale)

    @app.get("/metrics", tags=["Operations"], responses=_REFUSED, response_class=Response)
    async def metrics() -> Response:
        """Counts and times, in Prometheus's text format."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _as_refusal(error: BaseException) -> Refusal:
    """The error as a new refusal, since the frames of a traceback would keep the model alive."""
    if isinstance(error, Refusal):
        return Refusal(error.field, str(error), error.status)
    _log.error("A question failed", exc_info=error)
    return Refusal(None, FAILED, 500)
