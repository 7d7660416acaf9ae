"""Nested frozen dataclasses as JSON plus named plain arrays, and back.

Their type annotations are the schema, so a file cannot name a class or run code. Renaming a stored field
changes the file format. A record may define `check()`, which is called on what is read.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np
import scipy.sparse as sp

from likeminded.arrays import Array, Sparse
from likeminded.errors import require

T = TypeVar("T")


def flatten(record: object) -> tuple[Any, dict[str, Array]]:
    """The record's outline, in which each array is replaced by its name, and the arrays by name."""
    arrays: dict[str, Array] = {}
    names: dict[object, str] = {}

    def outline(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            memory = (value.ctypes.data, value.shape, value.strides, value.dtype) if value.size else path
            name = names.setdefault(memory, path)  # An array that two parts share is stored once.
            arrays[name] = value
            return name
        if sp.issparse(value):
            shape = tuple(map(int, value.shape))
            value = {"shape": shape, "starts": value.indptr, "columns": value.indices, "values": value.data}
        elif is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, dict):
            return {key: outline(part, f"{path}.{key}".lstrip(".")) for key, part in value.items()}
        if isinstance(value, tuple):
            return [outline(part, f"{path}.{number}") for number, part in enumerate(value)]
        return value

    return outline(record, ""), arrays


def restore(kind: type[T], outline: Any, arrays: Mapping[str, Array]) -> T:
    """The inverse of `flatten`. Arrays are used where they lie, not copied."""
    return cast(T, _restore(kind, outline, arrays))


def _restore(kind: Any, outline: Any, arrays: Mapping[str, Array]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        (present,) = set(arguments) - {NoneType}
        return None if outline is None else _restore(present, outline, arrays)
    if origin is np.ndarray:
        require(arrays[outline].dtype == get_args(arguments[1])[0], "array types")
        return arrays[outline]
    if origin is tuple:
        return tuple(_restore(arguments[0], part, arrays) for part in outline)
    if origin is dict:
        return {key: _restore(arguments[1], part, arrays) for key, part in outline.items()}
    if kind is Sparse:
        return _sparse(outline["shape"], *(arrays[outline[key]] for key in ("starts", "columns", "values")))
    if isinstance(kind, type) and is_dataclass(kind):
        kinds = get_type_hints(kind)
        record = kind(**{key: _restore(kinds[key], part, arrays) for key, part in outline.items()})
        if check := getattr(record, "check", None):
            check()
        return record
    require(isinstance(outline, kind), "settings")
    return outline


def _sparse(shape: list[int], starts: Array, columns: Array, values: Array) -> Sparse:
    require(starts.dtype == columns.dtype == np.int32 and values.dtype == np.float32, "array types")
    matrix = Sparse((values, columns, starts), tuple(shape))
    matrix.check_format(full_check=True)
    require(starts[-1] == len(columns) and (np.diff(starts) >= 0).all(), "sparse matrices")
    require(matrix.has_canonical_format, "sparse matrices")
    return matrix
