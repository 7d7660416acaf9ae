"""The server process: its socket, its start and its end."""

import gc
import logging
import signal
import socket
import sys
from contextlib import nullcontext
from pathlib import Path

import uvicorn

from likeminded.core.errors import LikeMindedError
from likeminded.core.process import give_back_memory
from likeminded.data.journal import Journal
from likeminded.service import bodies
from likeminded.service.access import Connection, check_address, read_token
from likeminded.service.app import application
from likeminded.service.live import Live
from likeminded.service.monitoring import log_to_stderr

_FINISHING_SECONDS = 30
# A call of the model lets go of the interpreter's lock hundreds of times, and by default waits up to 5 ms to
# get it back from a thread that is loading a model or answering something large.
_SWITCH_SECONDS = 0.0002
_log = logging.getLogger(__name__)


def serve(
    path: Path, host: str, port: int, token_file: Path | None, threads: int | None, journal: Path | None
) -> None:
    """Answer until SIGTERM or Ctrl-C, and then finish the requests under way."""
    token = read_token(token_file)
    check_address(host, token)
    log_to_stderr()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on once it has finished.
    with (
        _listener(host, port) as listener,
        nullcontext() if journal is None else Journal.open(journal, create=True) as opened,
    ):
        _log.info("Loading %s", path)
        live = Live(path, threads, opened)
        with application(live, token) as app:
            config = uvicorn.Config(
                app,
                http=Connection,
                h11_max_incomplete_event_size=bodies.HEADER_BYTES,
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                headers=[("X-Content-Type-Options", "nosniff"), ("Cache-Control", "no-store")],
                timeout_graceful_shutdown=_FINISHING_SECONDS,
            )
            config.load()
            # A full collection would otherwise stall every request to go through the libraries' objects.
            gc.collect()
            gc.freeze()
            give_back_memory()
            sys.setswitchinterval(_SWITCH_SECONDS)
            with live.following():
                name = f"[{host}]" if ":" in host else host
                _log.info("Serving on http://%s:%d", name, listener.getsockname()[1])
                uvicorn.Server(config).run([listener])


def _listener(host: str, port: int) -> socket.socket:
    """Made before the model is loaded, so that a port in use is reported at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # The second is for a name that cannot be encoded.
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise LikeMindedError(
            f"cannot listen on {host}, port {port}: {reason}. Choose another with --port or --host"
        ) from error
    # asyncio does not set this on a socket that it is given, and each response would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
