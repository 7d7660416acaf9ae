"""What a kernel is lent: threads to spread over, and memory that is already zero."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from likeminded.arrays import Float32, Int32
from likeminded.kernels.lanes import LANES
from likeminded.kernels.threads import in_threads

T = TypeVar("T")
R = TypeVar("R")

_threads = ContextVar("threads", default=1)
_local = threading.local()


@contextmanager
def using(threads: int) -> Iterator[None]:
    """Within the block, `spread` has this many threads. In those threads it has one, so pools never nest."""
    token = _threads.set(threads)
    try:
        yield
    finally:
        _threads.reset(token)


def one_blas_thread() -> threadpool_limits:
    """BLAS adds in an order that depends on its threads, and answers must not."""
    return threadpool_limits(1, "blas")


def spread(work: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
    """How the work is cut into jobs must not depend on the threads, or the result could."""
    return list(in_threads(work, jobs, _threads.get()))


def side_by_side(*works: Callable[[], Any]) -> list[Any]:
    return spread(lambda work: work(), works)


def scratch(length: int) -> Int32:
    """This thread's zeros, which a kernel must leave as zeros. New ones would cost more than an answer."""
    if len(getattr(_local, "zeros", ())) <= length:
        _local.zeros = np.zeros(length + 1, np.int32)
    return np.asarray(_local.zeros[:length])


def aligned_zeros(rows: int, columns: int) -> Float32:
    """Starting on a cache line, so that fetching a row takes as few as possible."""
    flat = np.zeros(rows * columns + LANES, np.float32)
    first = -flat.ctypes.data // flat.itemsize % LANES
    return flat[first : first + rows * columns].reshape(rows, columns)
