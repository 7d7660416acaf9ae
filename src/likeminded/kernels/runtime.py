"""How kernels are compiled, and how their work is spread over threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar, cast

import numba

from likeminded.arrays import Float32, Int32, Sparse

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

_FOREVER = threading.TIMEOUT_MAX / 2
"""Once Polars is imported, Ctrl-C does not break into a wait that has no time limit."""

Csr: TypeAlias = tuple[Int32, Int32, Float32]
"""A sparse matrix as a kernel takes it: row starts, columns, values."""


def kernel(function: F, **options: Any) -> F:
    """Compile on first use. numba notices edits to one file only, so a kernel calls none from another."""
    try:
        return cast(F, numba.njit(nogil=True, cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable: compile in each process.
        return cast(F, numba.njit(nogil=True, **options)(function))


def reordering_kernel(function: F) -> F:
    """A kernel that may add several terms at a time. The order is the compiler's, but always the same."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inlined(function: F) -> F:
    """A step of a kernel, compiled into its callers."""
    return cast(F, numba.njit(inline="always")(function))


def csr(matrix: Sparse) -> Csr:
    return matrix.indptr, matrix.indices, matrix.data


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
