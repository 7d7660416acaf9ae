"""How Ctrl-C and `kill` end a command: at once, quietly, and with no draft left."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from likeminded.storage.atomic import discard_drafts

_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h\n"  # Progress bars hide it.


@contextmanager
def quiet_stops() -> Iterator[None]:
    """An exception would not do: numba's compiler can swallow it, py4j logs it, and it waits for threads."""
    numbers = (one for one in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(one) is not signal.SIG_IGN)
    before = {number: signal.signal(number, _stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(number: int, _: object) -> None:
    discard_drafts()
    if os.isatty(_STDERR):
        os.write(_STDERR, _SHOW_CURSOR)
    os._exit(128 + number)
