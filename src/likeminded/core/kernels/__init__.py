"""How numba kernels are compiled, and the processor instructions that they share.

The instructions are a few that numba does not emit by itself, for loops that wait on memory. They take
C-contiguous arrays, and places in them as if they were flat.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from likeminded.core.arrays import Float32, Int32, Sparse

F = TypeVar("F", bound=Callable[..., Any])

Csr: TypeAlias = tuple[Int32, Int32, Float32]
"""A sparse matrix as a kernel takes it: row starts, columns, values."""

Links: TypeAlias = tuple[Int32, Int32, Float32]
"""As `Csr`, with a row of weights for each cell. A weight's place in that row is its lane."""

LANES = 16
"""32-bit values in a cache line."""

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
"""A check for division by zero would keep loops from being vectorised, and nothing calls a kernel from C."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORD = ir.IntType(32)
_WORDS = ir.VectorType(_WORD, LANES)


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


def _scaling(combine: Callable[[Any, Any, Any], None]) -> Any:
    """An instruction that scales `LANES` values, and has `combine(builder, target, scaled)` store them."""

    def typed(_: Any, out: Any, at: Any, source: Any, start: Any, weight: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            target, given = (address(context, builder, signature, arguments, one, _FLOATS) for one in (0, 2))
            first = builder.insert_element(_FLOATS(ir.Undefined), arguments[4], _WORD(0))
            weights = builder.shuffle_vector(first, first, _WORDS([0] * LANES))
            combine(builder, target, builder.fmul(weights, builder.load(given, align=4, typ=_FLOATS)))

        if not out.dtype == source.dtype == types.float32 or not out.layout == source.layout == "C":
            return None
        return types.void(out, at, source, start, types.float32), emit

    return intrinsic(typed)


def _add(builder: Any, target: Any, values: Any) -> None:
    builder.store(builder.fadd(builder.load(target, align=4, typ=_FLOATS), values), target, align=4)


def _and_lanes(_: Any, out: Any, at: Any, left: Any, one: Any, right: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, *given = (address(context, builder, signature, arguments, one, _WORDS) for one in (0, 2, 4))
        both = builder.and_(*(builder.load(one, align=4, typ=_WORDS) for one in given))
        builder.store(both, target, align=4)

    if any(array.dtype != types.uint32 or array.layout != "C" for array in (out, left, right)):
        return None
    return types.void(out, at, left, one, right, other), emit


prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
"""Start loading `array[place]`. A place outside the array does no harm."""

add_scaled: Callable[[Any, Any, Any, Any, Any], None] = _scaling(_add)
"""`out[at : at + LANES] += weight * source[start : start + LANES]`, rounded as single values would be."""


and_lanes: Callable[[Any, Any, Any, Any, Any, Any], None] = intrinsic(_and_lanes)
"""`out[at : at + LANES] = left[one : one + LANES] & right[other : other + LANES]`"""
