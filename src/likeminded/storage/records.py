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

from likeminded.arrays import Array, Sparse, from_rows, with_values, within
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
    return cast(T, _restore(kind, outline, arrays, {}))


def _restore(kind: Any, outline: Any, arrays: Mapping[str, Array], layouts: dict[str, Sparse]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        (present,) = set(arguments) - {NoneType}
        return None if outline is None else _restore(present, outline, arrays, layouts)
    if origin is np.ndarray:
        require(arrays[outline].dtype == get_args(arguments[1])[0], "array types")
        return arrays[outline]
    if origin is tuple:
        return tuple(_restore(arguments[0], part, arrays, layouts) for part in outline)
    if origin is dict:
        return {key: _restore(arguments[1], part, arrays, layouts) for key, part in outline.items()}
    if kind is Sparse:
        return _sparse(outline, arrays, layouts)
    if isinstance(kind, type) and is_dataclass(kind):
        kinds = get_type_hints(kind)
        record = kind(**{key: _restore(kinds[key], part, arrays, layouts) for key, part in outline.items()})
        if check := getattr(record, "check", None):
            check()
        return record
    require(isinstance(outline, kind), "settings")
    return outline


def _sparse(outline: Any, arrays: Mapping[str, Array], layouts: dict[str, Sparse]) -> Sparse:
    """Many matrices have the same cells, which are checked once."""
    (height, width), layout = outline["shape"], repr([outline[key] for key in ("shape", "starts", "columns")])
    starts, columns, values = (arrays[outline[key]] for key in ("starts", "columns", "values"))
    require(starts.dtype == columns.dtype == np.int32 and values.dtype == np.float32, "array types")
    require(
        starts.shape == (height + 1,) and values.shape == columns.shape == (starts[-1],), "sparse matrices"
    )
    if layout not in layouts:
        sizes, layouts[layout] = np.diff(starts), from_rows(starts, columns, values, width)
        require(starts[0] == 0 and within(sizes, len(columns) + 1), "sparse matrices")
        require(within(starts, len(columns) + 1) and layouts[layout].has_canonical_format, "sparse matrices")
        # Columns rise within a row, so its ends are its extremes.
        ends = starts[:-1][sizes > 0], starts[1:][sizes > 0] - 1
        require(all(within(columns[cells], width) for cells in ends), "sparse matrices")
    return with_values(layouts[layout], values)
