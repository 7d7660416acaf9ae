"""The routes, the page and the checks around them, as one ASGI application."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.types import ASGIApp

from likeminded.service import replies
from likeminded.service.access import Guard
from likeminded.service.metrics import Measured
from likeminded.service.questions import QUESTIONS
from likeminded.service.refusals import HANDLERS, SayingTheLimit
from likeminded.service.routes import Route
from likeminded.service.swapping import Live

_PAGE = Path(__file__).parent / "page"
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_REFUSED: dict[int | str, dict[str, Any]] = {"4XX": {"model": replies.Refused, "description": "Refused"}}


@contextmanager
def application(live: Live, token: str | None) -> Iterator[ASGIApp]:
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
        for question in QUESTIONS:
            app.add_api_route(
                question.path,
                routes.enter_context(closing(Route(question, live))).endpoint(),
                methods=["POST" if question.body else "GET"],
                name=question.ask.__name__,
                operation_id=question.ask.__name__,
                description=question.ask.__doc__,
                tags=[f"For a {question.kind.KIND} model" if question.kind else "For any model"],
                response_model=question.reply,
                responses=_REFUSED,
                max_body_size=question.body_bytes,
            )
        _add_operations(app, live)
        _add_page(app)
        if token is not None:
            _declare_token(app.openapi())
        yield Measured(Guard(SayingTheLimit(app), token), {"/", *app.openapi()["paths"]})


def _add_operations(app: FastAPI, live: Live) -> None:
    @app.get("/health", tags=["Operations"], responses=_REFUSED, openapi_extra={"security": []})
    async def health() -> replies.Health:
        """Whether the service answers, and with which model. It needs no token."""
        served = live.current
        loaded_at = datetime.fromtimestamp(served.loaded_at, UTC)
        return replies.Health(
            status="ok", generation=served.generation, loaded_at=loaded_at, stale=live.stale
        )

    @app.get("/metrics", tags=["Operations"], responses=_REFUSED, response_class=Response)
    async def metrics() -> Response:
        """Counts and times, in Prometheus's text format."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _add_page(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _POLICY})

    app.mount("/assets", StaticFiles(directory=_PAGE / "assets"))


def _declare_token(document: dict[str, Any]) -> None:
    """`Guard` checks it. As a dependency of each route, it would be checked only after the body was read."""
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
