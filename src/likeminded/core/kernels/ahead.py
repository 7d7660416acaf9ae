"""Compiling kernels ahead of need, on another core. numba compiles one at a time in each process.

As a script, it compiles each `module:name` that it is given into numba's cache, where others find it.
"""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types


@contextmanager
def compiling(names: Iterable[str]) -> Iterator[None]:
    """While the block runs, another process compiles these kernels of this folder, each `module:name`."""
    nowhere = subprocess.DEVNULL  # Whatever it fails at is compiled when it is needed.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *names], stdin=nowhere, stderr=nowhere
    ) as child:
        try:
            yield
        finally:
            child.kill()


def kernel_named(name: str) -> Any:
    return resolve_name(f"likeminded.core.kernels.{name}")


def signature_of(kernel: Any) -> tuple[Any, ...]:
    """The types of a kernel's arguments, as its annotations give them."""
    hints = get_type_hints(kernel.py_func, include_extras=True)
    return tuple(_numba_type(hint) for argument, hint in hints.items() if argument != "return")


def _numba_type(hint: Any, dimensions: int = 1) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _numba_type(*arguments)
    if origin is np.ndarray:
        return types.Array(numba.from_dtype(np.dtype(get_args(arguments[1])[0])), dimensions, "C")
    if origin is tuple:
        return types.BaseTuple.from_types([_numba_type(one) for one in arguments])
    if issubclass(hint, tuple):
        fields = get_type_hints(hint, include_extras=True).values()
        return types.BaseTuple.from_types([_numba_type(one) for one in fields], hint)
    return numba.typeof(hint())


if __name__ == "__main__":
    for one in map(kernel_named, sys.argv[1:]):
        one.compile(signature_of(one))
