"""Guards against traps of a host process: Polars after a fork, OpenMP's spinning threads, and kept memory."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from likeminded.core.errors import UsageError

_PATIENCE_SECONDS = 2
_MANY_CELLS = 5_000_000
_POLICY = "OMP_WAIT_POLICY"
_inherited_polars = False


def refuse_if_forked() -> None:
    """Raise an error where Polars would hang. Call before it works on anything that a caller gave.

    A fork copies Polars' thread pool without its threads, so work handed to the pool is never done.
    """
    if _inherited_polars and not _polars_answers(os.getpid()):
        raise UsageError(
            "this process was forked after its parent had used Polars, which then hangs. Start workers with "
            'multiprocessing.get_context("spawn"), use threads, or load the model in each worker and not '
            "before (in gunicorn, leave out --preload)"
        )


@contextmanager
def passive_openmp() -> Iterator[None]:
    """Within the block, a library that loads OpenMP gets idle threads that sleep.

    By default they spin, which on a busy machine makes LightGBM many times slower. OpenMP reads its wait
    policy from the environment once, as it is loaded. The caller's environment is left as it was.
    """
    if _POLICY in os.environ:
        yield
        return
    os.environ[_POLICY] = "passive"
    try:
        yield
    finally:
        os.environ.pop(_POLICY, None)


@cache
def _polars_answers(process_id: int) -> bool:
    """Whether Polars finishes a tiny job. It cannot say whether the parent had started its pool."""
    import polars as pl

    probe = threading.Thread(target=pl.LazyFrame({"a": [2, 1]}).sort("a").collect, daemon=True)
    probe.start()
    probe.join(_PATIENCE_SECONDS)
    return not probe.is_alive()


def _note_fork() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


def give_back_memory(cells: int = _MANY_CELLS) -> None:
    """glibc would keep much of what was freed, each thread's apart. After work on few cells, it may."""
    if cells >= _MANY_CELLS and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
