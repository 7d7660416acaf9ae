"""How work is cut into jobs, and spread over threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib

T = TypeVar("T")
R = TypeVar("R")

_FOREVER = threading.TIMEOUT_MAX / 2
"""Once Polars is imported, Ctrl-C does not break into a wait that has no time limit."""


def core_count() -> int:
    """The cores that this process may use, within its affinity and a container's CPU quota."""
    return int(joblib.cpu_count())


def spans(count: int, size: int) -> list[slice]:
    """Consecutive slices that cover `count` rows. No rows still make one, so results keep their shape."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def in_threads(work: Callable[[T], R], jobs: Iterable[T], threads: int) -> Iterator[R]:
    """`map` on a pool that runs only a little ahead of its reader, which bounds memory and lets Ctrl-C in.

    numba's own `parallel=True` is not safe under fork or when called from several threads.
    """
    jobs = list(jobs)
    if threads == 1 or len(jobs) == 1:
        yield from map(work, jobs)
        return
    pool, running = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 2 * threads:
                yield running.popleft().result(_FOREVER)
        while running:
            yield running.popleft().result(_FOREVER)
    finally:
        pool.shutdown(cancel_futures=True)
