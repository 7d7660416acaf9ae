"""How numba kernels are compiled, the forms in which they take matrices, and how they fetch memory ahead."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from likeminded.core.arrays import Float32, Int32, Sparse

F = TypeVar("F", bound=Callable[..., Any])

A = TypeVar("A")

Matrix: TypeAlias = Annotated[A, 2]
Cube: TypeAlias = Annotated[A, 3]
"""Arrays of two and of three dimensions, for the annotations of kernels that are compiled ahead."""

Csr: TypeAlias = tuple[Int32, Int32, Float32]
"""A sparse matrix as a kernel takes it: row starts, columns, values."""

Links: TypeAlias = tuple[Int32, Int32, Matrix[Float32]]
"""As `Csr`, with a row of weights for each cell. A weight's place in that row is its lane."""

LANES = 16
"""32-bit values in a cache line."""

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
"""A check for division by zero would keep loops from being vectorised, and nothing calls a kernel from C."""

_WORD = ir.IntType(32)


def kernel(function: F, **options: Any) -> F:
    """Compile on first use. numba notices edits to one file only, so a kernel calls none from another."""
    try:
        return cast(F, numba.njit(nogil=True, cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:  # No cache folder is writable: compile in each process.
        return cast(F, numba.njit(nogil=True, **_OPTIONS, **options)(function))


def reordering_kernel(function: F) -> F:
    """A kernel that may add several terms at a time. The order is the compiler's, but always the same."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inlined(function: F) -> F:
    """A step of a kernel, compiled into its callers."""
    return cast(F, numba.njit(inline="always")(function))


def csr(matrix: Sparse) -> Csr:
    return matrix.indptr, matrix.indices, matrix.data


def as_links(matrix: Csr) -> Links:
    """With one lane."""
    return matrix[0], matrix[1], matrix[2].reshape(-1, 1)


def address(context: Any, builder: Any, signature: Any, arguments: Any, which: int, kind: Any) -> Any:
    """A pointer to the element that arguments `which` (an array) and `which + 1` (a place) name."""
    array = context.make_array(signature.args[which])(context, builder, arguments[which])
    place = context.cast(builder, arguments[which + 1], signature.args[which + 1], types.intp)
    return builder.bitcast(builder.gep(array.data, [place]), kind.as_pointer())


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = address(context, builder, signature, arguments, 0, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _WORD, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _WORD(0), _WORD(3), _WORD(1)])  # To read, and keep, as data.

    return types.void(array, place), emit


prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
"""Start loading a C-contiguous array at a place, as if it were flat. A place outside it does no harm."""
