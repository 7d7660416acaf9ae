"""Bounds on what a slow or silent client can hold: a timeout, and eviction when open files run short.

uvicorn has neither. Its one timeout runs between requests and ends at the first byte, and `limit_concurrency`
refuses the newcomer while silent connections stay.
"""

import asyncio
import resource
from collections import OrderedDict
from functools import cache
from typing import ClassVar

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from likeminded.service import limits

_SPARE_FILES = 64  # For the log, the event loop and a change of model.


@cache
def _capacity() -> int:
    """How many open files the connections may take."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return limits.CONNECTIONS
    return min(limits.CONNECTIONS, max(files - _SPARE_FILES, files // 2))


class Connection(H11Protocol):
    """uvicorn's HTTP/1.1 connection, with a timer that runs whenever the service waits for the client.

    That is from connecting until a request is whole, and again once its reply is written. Time spent on the
    answer never counts. The parser is h11 because httptools puts no bound on a request's headers.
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
        if self.conn.their_state is h11.DONE and len(self.conn.trailing_data[0]) > limits.BODY_BYTES:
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
        return cycle is not None and not (
            cycle.more_body or cycle.response_complete or self.flow.write_paused
        )

    def _stop_timer(self) -> None:
        if timer := self._timers.pop(self, None):
            timer.cancel()

    def _restart_timer(self) -> None:
        self._stop_timer()
        if self in self.connections and not self._is_answering():
            self._received, self._unsent = 0, self.transport.get_write_buffer_size()
            self._timers[self] = self.loop.call_later(limits.CLIENT_SECONDS, self._drop_if_stalled)

    def _drop_if_stalled(self) -> None:
        """A large body or reply may take any time, as long as it keeps moving."""
        sent = self._unsent - self.transport.get_write_buffer_size()
        if self._received + sent >= limits.PROGRESS_BYTES:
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
