"""Loading OpenMP so that its idle threads sleep.

By default they spin, which on a busy machine makes LightGBM many times slower. OpenMP reads its wait policy
from the environment once, as it is loaded.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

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
