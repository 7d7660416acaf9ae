"""Who may call, and what a slow or silent client can hold."""

import asyncio
import hmac
import os
import re
import resource
from collections import OrderedDict
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import ClassVar

import h11
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from likeminded.core.errors import UsageError
from likeminded.service import bodies
from likeminded.service.replies import Refusal

VARIABLE = "LIKEMINDED_TOKEN"
# These hold nothing from the data, and a browser or a probe asks for them without a header.
_PUBLIC = re.compile(r"/(health|docs|openapi\.json|(assets|swagger)/[\w.-]+)?")
# Names of headers that proxies, load balancers and tunnels add.
_FORWARDING = re.compile(
    r"(.+-)?(forwarded|(real|client|connecting)-?ip(v6)?)(-.+)?|via|cdn-loop|cf-(ray|visitor)|x-varnish"
    r"|(x-(original|envoy|proxy|proxyuser|arr)|tailscale)-.+|x-(remote-(addr|ip)|scheme|host)|front-end-https"
)
_SET_A_TOKEN = f"Start it with a token, in {VARIABLE} or with --token-file"
_SPARE_FILES = 64  # For the log, the event loop and a change of model.


def read_token(file: Path | None) -> str | None:
    """The token in the file, else in the environment. Not in an argument, which all local users see."""
    if file is None and not os.environ.get(VARIABLE):
        return None
    try:
        token = (os.environ[VARIABLE] if file is None else file.read_text("latin-1")).strip()
    except OSError as error:
        raise UsageError(f"cannot read the token in {file}: {error.strerror}") from error
    if not re.fullmatch("[!-~]+", token):
        raise UsageError(
            f"{file or VARIABLE} must hold one word of ASCII characters. Make one with: openssl rand -hex 32"
        )
    return token


def is_loopback(host: str) -> bool:
    """Whether this is localhost or a loopback address. Any other name could be repointed."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def check_address(host: str, token: str | None) -> None:
    """Refuse to listen beyond loopback without a token."""
    if token is None and not is_loopback(host):
        raise UsageError(
            f"other machines may reach --host {host!r}, and answers hold personal data: "
            f"set a token in {VARIABLE} or with --token-file, or leave out --host"
        )


class Guard:
    """Middleware that checks the token, or without one that the caller is local, before a body is read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if self._token is None:
            refusal = _through_proxy(headers, scope["http_version"]) or _from_another_site(headers)
            challenge = None
        else:
            refusal = None if _PUBLIC.fullmatch(scope["path"]) else _without_token(headers, self._token)
            challenge = {"WWW-Authenticate": "Bearer"}
        await (self._app if refusal is None else refusal.response(challenge))(scope, receive, send)


class Connection(H11Protocol):
    """uvicorn's HTTP/1.1 connection, with a timer that runs whenever the service waits for the client.

    That is from connecting until a request is whole, and again once its reply is written. Time spent on the
    answer never counts. The parser is h11 because httptools puts no bound on a request's headers.

    When open files run short, the longest stalled connection is dropped. uvicorn has neither bound: its one
    timeout ends at a request's first byte, and `limit_concurrency` refuses the newcomer while silent ones
    stay.
    """

    _timers: ClassVar[OrderedDict["Connection", asyncio.TimerHandle]] = OrderedDict()  # Oldest first.
    _unread: ClassVar[set["Connection"]] = set()  # Each may hold a second file open: a page's asset.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()
        self._make_room()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)
        # uvicorn reads on while it works through pipelined requests, however many are already buffered.
        if self.conn.their_state is h11.DONE and len(self.conn.trailing_data[0]) > bodies.BODY_BYTES:
            self._drop()
        elif self._is_answering():
            self._stop_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._restart_timer()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread.add(self)
        self._restart_timer()
        self._make_room()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unread.discard(self)
        self._restart_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def _is_answering(self) -> bool:
        cycle = self.cycle
        return not (cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused)

    def _stop_timer(self) -> None:
        if timer := self._timers.pop(self, None):
            timer.cancel()

    def _restart_timer(self) -> None:
        self._stop_timer()
        if self in self.connections and not self._is_answering():
            self._received, self._unsent = 0, self.transport.get_write_buffer_size()
            self._timers[self] = self.loop.call_later(bodies.CLIENT_SECONDS, self._drop_if_stalled)

    def _drop_if_stalled(self) -> None:
        """Drop it unless it moved. A large body or reply may take any time, as long as it keeps moving."""
        sent = self._unsent - self.transport.get_write_buffer_size()
        if self._received + sent >= bodies.PROGRESS_BYTES:
            self._restart_timer()
        else:
            self._drop()

    def _make_room(self) -> None:
        while self._timers and len(self.connections) + len(self._unread) > _capacity():
            next(iter(self._timers))._drop_if_stalled()

    def _drop(self) -> None:
        self._forget()
        self.transport.abort()  # `close` would wait for the client to read.

    def _forget(self) -> None:
        self._stop_timer()
        self._unread.discard(self)
        self.connections.discard(self)


def _without_token(headers: Headers, token: str) -> Refusal | None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if hmac.compare_digest(given.strip().encode(), token.encode()) and scheme.lower() == "bearer":
        return None
    return Refusal("Authorization", "Send the service's token as Authorization: Bearer TOKEN", 401)


def _through_proxy(headers: Headers, http_version: str) -> Refusal | None:
    """Refuse a forwarded request: a local proxy connects from loopback for anyone who can reach it."""
    sign = next(filter(_FORWARDING.fullmatch, headers), None)
    # A bare `proxy_pass` in older nginx adds no header but this. `ab` and `curl -0` speak 1.0 without it.
    if sign is None and http_version == "1.0" and headers.get("connection", "").lower() == "close":
        sign = "connection"
    if sign is None:
        return None
    message = "Without a token, the service answers no request that looks forwarded by a proxy."
    return Refusal(sign.title(), f"{message} {_SET_A_TOKEN}", 403)


def _from_another_site(headers: Headers) -> Refusal | None:
    """Refuse another site's page, which a browser lets reach loopback, directly or by a repointed name."""
    host = headers.get("host", "")
    if not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
        message = f"Without a token, the service answers only as localhost or 127.0.0.1. {_SET_A_TOKEN}"
        return Refusal("Host", message, 400)
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return Refusal("Origin", "Without a token, the service answers no other site's pages", 403)
    return None


@cache
def _capacity() -> int:
    """How many open files the connections may take."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return bodies.CONNECTIONS
    return min(bodies.CONNECTIONS, max(files - _SPARE_FILES, files // 2))
