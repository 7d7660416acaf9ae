"""How kernels are compiled, and the form in which they take a sparse matrix."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba

from likeminded.arrays import Float32, Int32, Sparse

F = TypeVar("F", bound=Callable[..., Any])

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
