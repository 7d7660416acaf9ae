"""A guard against the hang of Polars in a forked process.

A fork copies Polars' thread pool without its threads, so work handed to the pool is never done.
"""

import os
import sys
import threading
from functools import cache

from likeminded.errors import UsageError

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
