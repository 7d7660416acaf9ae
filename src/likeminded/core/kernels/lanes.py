"""Sixteen floats as one value, which a kernel keeps in vector registers. numba has no such type.

`+`, `-` and `*` work lane by lane, also with a single float32 on the right, and round as single values would.
Arrays must be C-contiguous, and a place in one counts as if it were flat. Nothing is checked against its end.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from likeminded.core.kernels import LANES, address

Lanes: TypeAlias = Any

_WORD = ir.IntType(32)
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _as_lanes(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(ir.Undefined), value, _WORD(0))
    return builder.shuffle_vector(first, first, _WORDS([0] * LANES))


def _define_operator(function: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _TYPE if left == _TYPE and right in (_TYPE, types.float32) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], _as_lanes(builder, arguments[1]))

    type_callable(function)(lambda context: typer)
    for right in _TYPE, types.float32:
        lower_builtin(function, _TYPE, right)(emit)


for _name in "add", "sub", "mul":
    _define_operator(getattr(operator, _name), f"f{_name}")
    _define_operator(getattr(operator, f"i{_name}"), f"f{_name}")


def _of_two(emit: Callable[..., Any]) -> Any:
    """An instruction that `emit(builder, left, right)` makes of two values."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        return _TYPE(_TYPE, _TYPE), lambda context, builder, signature, given: emit(builder, *given)

    return intrinsic(typed)


def _first_address(given: Sequence[Any], kind: Any) -> Any:
    """A pointer to the element that an instruction's first two arguments name."""
    context, builder, signature, arguments = given
    return address(context, builder, signature, arguments, 0, kind)


def _load(_: Any, array: Any, place: Any) -> Any:
    def emit(*given: Any) -> Any:
        builder = given[1]
        if array.dtype == types.float32:
            return builder.load(_first_address(given, _FLOATS), align=4, typ=_FLOATS)
        halves = builder.load(_first_address(given, _HALVES), align=2, typ=_HALVES)
        return builder.bitcast(builder.shl(builder.zext(halves, _WORDS), _WORDS([16] * LANES)), _FLOATS)

    fits = array.dtype in (types.float32, types.uint16) and array.layout == "C"
    return (_TYPE(array, place), emit) if fits else None


def _store(_: Any, array: Any, place: Any, value: Any) -> Any:
    def emit(*given: Any) -> None:
        given[1].store(given[3][2], _first_address(given, _FLOATS), align=4)

    fits = array.dtype == types.float32 and array.layout == "C"
    return (types.void(array, place, _TYPE), emit) if fits else None


def _filled(_: Any, value: Any) -> Any:
    return _TYPE(types.float32), lambda context, builder, signature, given: _as_lanes(builder, given[0])


def _total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,), width = arguments, LANES
        while width := width // 2:
            kind = ir.VectorType(_WORD, width)
            halves = (kind(list(range(first, first + width))) for first in (0, width))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in halves))
        return builder.extract_element(sums, _WORD(0))

    return types.float32(_TYPE), emit


def _totals(_: Any, array: Any, place: Any) -> Any:
    def emit(*given: Any) -> Any:
        builder, first = given[1], _first_address(given, _FLOATS)
        rows = [builder.load(builder.gep(first, [_WORD(row)]), align=4, typ=_FLOATS) for row in range(LANES)]
        while width := len(rows) // 2:  # Each step adds the two halves of every run of lanes that is one sum.
            firsts = [lane for lane in range(2 * LANES) if lane // width % 2 == 0]
            halves = [_WORDS([lane + shift for lane in firsts]) for shift in (0, width)]
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [builder.fadd(*(builder.shuffle_vector(*pair, half) for half in halves)) for pair in pairs]
        return rows[0]

    return (_TYPE(array, place), emit) if array.dtype == types.float32 and array.layout == "C" else None


def _marks(builder: Any, values: Any, floor: Any) -> Any:
    marks = builder.fcmp_ordered(">", values, floor)
    return builder.zext(builder.bitcast(marks, ir.IntType(LANES)), ir.IntType(64))


def _bits_above(_: Any, values: Any, floor: Any) -> Any:
    return types.int64(_TYPE, _TYPE), lambda context, builder, signature, given: _marks(builder, *given)


def _count_above(_: Any, values: Any, floor: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(_marks(builder, *arguments))

    return types.int64(_TYPE, _TYPE), emit


def _cleared_above(_: Any, bits: Any, values: Any, floor: Any, cleared: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        before, values, floor, cleared = arguments
        words = builder.bitcast(before, _WORDS)
        mask = builder.bitcast(_as_lanes(builder, builder.bitcast(cleared, ir.FloatType())), _WORDS)
        is_above = builder.fcmp_ordered(">", values, floor)
        return builder.bitcast(
            builder.select(is_above, builder.and_(words, builder.not_(mask)), words), _FLOATS
        )

    return _TYPE(_TYPE, _TYPE, _TYPE, types.uint32), emit


load: Callable[[Any, Any], Lanes] = intrinsic(_load)
"""`array[place : place + LANES]`, of float32 or bfloat16."""

store: Callable[[Any, Any, Lanes], None] = intrinsic(_store)
"""`array[place : place + LANES] = value`"""

filled: Callable[[Any], Lanes] = intrinsic(_filled)
"""One number in every lane."""

total: Callable[[Lanes], Any] = intrinsic(_total)
"""The sum of the lanes, added in the same order on every processor."""

totals: Callable[[Any, Any], Lanes] = intrinsic(_totals)
"""The `total` of each of `LANES` values that lie in a row from this place on."""

bits_above: Callable[[Lanes, Lanes], int] = intrinsic(_bits_above)
"""A bit for each lane in which the first is larger."""

count_above: Callable[[Lanes, Lanes], int] = intrinsic(_count_above)
"""In how many lanes the first is larger."""

cleared_above: Callable[[Lanes, Lanes, Lanes, Any], Lanes] = intrinsic(_cleared_above)
"""Of `bits, values, floor, cleared`: the bits, less the `cleared` ones where a value is above the floor."""

larger: Callable[[Lanes, Lanes], Lanes] = _of_two(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
smaller: Callable[[Lanes, Lanes], Lanes] = _of_two(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
