"""Prometheus metrics. Labels come from the list of routes and never from a request, so they are bounded."""

import time

from prometheus_client import Counter, Gauge, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUESTS = Counter("likeminded_requests", "Requests answered.", ["route", "status"])
SECONDS = Histogram("likeminded_request_seconds", "Time to answer, queueing included.", ["route"])
BATCHES = Histogram(
    "likeminded_batch_requests", "Requests answered by one call of the model.", buckets=(1, 2, 4, 8, 16, 32)
)
LOADS = Counter("likeminded_model_loads", "Attempts to load the model file.", ["outcome"])
LOADED, FAILED = LOADS.labels("loaded"), LOADS.labels("failed")
LOADED_AT = Gauge("likeminded_model_loaded_timestamp_seconds", "When the model in use was loaded.")
STALE = Gauge("likeminded_model_stale", "1 while the model in use is not the one in the file.")


class Measured:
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
