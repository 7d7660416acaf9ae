"""Guards against two traps of a host process: Polars after a fork, and OpenMP's spinning threads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from likeminded.core.errors import UsageError

# SECTION: A guard against the hang of Polars in a forked process.
#
# A fork copies Polars' thread pool without its threads, so work handed to the pool is never done.


_PATIENCE_SECONDS = 2
_inherited_polars = False


def refuse_if_forked() -> None:
    """Call before Polars works on anything that a caller gave."""
    if _inherited_polars and not _polars_answers(os.getpid()):
        raise UsageError(
            "this process was forked after its parent had used Polars, which then hangs. Start workers with "
            'multiprocessing.get_context("spawn"), use threads, or load the model in each worker and not '
            "before (in gunicorn, leave out --preload)"
        )


@cache
def _polars_answers(process_id: int) -> bool:
    """Polars cannot say whether the parent had started the pool, so give it a trifle to do."""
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


# SECTION: Loading OpenMP so that its idle threads sleep.
#
# By default they spin, which on a busy machine makes LightGBM many times slower. OpenMP reads its wait policy
# from the environment once, as it is loaded.


_POLICY = "OMP_WAIT_POLICY"


@contextmanager
def passive_openmp() -> Iterator[None]:
    """For the import of a library that loads OpenMP. The caller's environment is left as it was."""
    if _POLICY in os.environ:
        yield
        return
    os.environ[_POLICY] = "passive"
    try:
        yield
    finally:
        os.environ.pop(_POLICY, None)
