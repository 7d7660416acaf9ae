"""The log and the Prometheus metrics. Neither holds anything from a request or the data."""

import logging
import time
import traceback

from prometheus_client import Counter, Gauge, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Labels come from the list of routes and never from a request, so they are bounded.
REQUESTS = Counter("likeminded_requests", "Requests answered.", ["route", "status"])
SECONDS = Histogram("likeminded_request_seconds", "Time to answer, queueing included.", ["route"])
BATCHES = Histogram(
    "likeminded_batch_requests",
    "Requests answered by one call of the model.",
    buckets=(1, 2, 4, 8, 16, 32, 64, 128),
)
LOADS = Counter("likeminded_model_loads", "Attempts to load the model file.", ["outcome"])
LOADED, FAILED = LOADS.labels("loaded"), LOADS.labels("failed")
LOADED_AT = Gauge("likeminded_model_loaded_timestamp_seconds", "When the model in use was loaded.")
STALE = Gauge("likeminded_model_stale", "1 while the model in use is not the one in the file.")


class Measured:
    """Middleware that counts and times the requests to each route."""

    def __init__(self, app: ASGIApp, routes: set[str]) -> None:
        self._app, self._routes = app, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = scope["path"] if scope["path"] in self._routes else "other"
        start, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            REQUESTS.labels(route, status).inc()
            SECONDS.labels(route).observe(time.perf_counter() - start)


class Discreet(logging.Formatter):
    """A log without user data: of an exception, its type and frames, as its message may quote an id."""

    def format(self, record: logging.LogRecord) -> str:
        # Another library's arguments and later lines may quote a request too.
        ours = record.name.startswith("likeminded")
        text = record.getMessage() if ours else str(record.msg).partition("\n")[0]
        lines = [f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {text}"]
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            lines += [f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
            lines.append(f"  {type(error).__name__}")
        return "\n".join(lines)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Discreet())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("likeminded").setLevel(logging.INFO)
