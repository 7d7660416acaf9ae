"""Whatever is wrong with a request, as a status and the field at fault."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from likeminded.errors import LikeMindedError
from likeminded.service import limits
from likeminded.service.bodies import FORMS, ChoiceError

FAILED = "The service failed. Its log says where."
_MOST_PROBLEMS = 10


class Refusal(Exception):
    def __init__(self, field: str | None, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.field, self.status = field, status

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return _response(self.status, [(self.field, str(self))], headers)


@contextmanager
def blaming(field: str, fault: type[LikeMindedError] = LikeMindedError) -> Iterator[None]:
    """Within the block, the library's complaints (or only this kind of them) are about this field."""
    try:
        yield
    except fault as error:
        raise Refusal(field, str(error)) from None


class SayingTheLimit:
    """Starlette counts a body's bytes, but refuses in plain text that gives no limit, past any handler."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        too_large = False

        async def unless_too_large(message: Message) -> None:
            nonlocal too_large
            if not (too_large := too_large or message.get("status") == 413):
                await send(message)

        await self._app(scope, receive, unless_too_large)
        if too_large:
            most = f"{limits.BODY_BYTES:,} bytes, or {limits.LOOKALIKE_BODY_BYTES:,} for /lookalike"
            await Refusal("body", f"Send at most {most}", 413).response()(scope, receive, send)


async def _failed(_: Request, error: Exception) -> Response:
    return Refusal(None, FAILED, 500).response()


async def _not_served(_: Request, error: HTTPException) -> Response:
    field = "body" if error.status_code == 400 else None
    return Refusal(field, error.detail, error.status_code).response(error.headers)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own handler echoes the input, and fails where that is NaN or half a character."""
    if isinstance(error.body, bytes):
        return Refusal("Content-Type", "Send the header Content-Type: application/json", 415).response()
    return _response(422, [_problem(fault) for fault in error.errors()[:_MOST_PROBLEMS]])


def _problem(fault: Mapping[str, Any]) -> tuple[str, str]:
    place, cause = fault["loc"][1:], fault.get("ctx", {}).get("error")
    if fault["type"] == "json_invalid":
        return "body", f"Not valid JSON at character {place[0]}: {cause}"
    steps, message = [str(step) for step in place if step not in FORMS], fault["msg"]
    if isinstance(cause, ChoiceError):
        steps, message = [*steps, cause.field], str(cause)
    return ".".join(steps) or "body", message


def _response(
    status: int, problems: list[tuple[str | None, str]], headers: Mapping[str, str] | None = None
) -> Response:
    detail = [{"field": field, "message": message} for field, message in problems]
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


HANDLERS: dict[Any, Any] = {
    RequestValidationError: _invalid,
    HTTPException: _not_served,
    Exception: _failed,
}
