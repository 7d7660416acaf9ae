"""The model file: safetensors arrays, with a JSON manifest under one metadata key.

This module knows how the file is packed and checked. `data/state.py` says what is in it.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from io import BufferedReader
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeAlias, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
import scipy.sparse as sp
import xxhash
from safetensors import SafetensorError
from safetensors.numpy import save_file

from likeminded.core.arrays import Array, Sparse, from_rows, with_values, within
from likeminded.core.errors import ModelFileError, require
from likeminded.storage.atomic import replacing

T = TypeVar("T")
Manifest: TypeAlias = dict[str, Any]

FORMAT = 2
_KEY = "likeminded"
_LONGEST_HEADER = 100_000_000  # The limit of safetensors itself.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)
_TYPES = {
    "BOOL": "?",
    "U8": "u1",
    "U16": "<u2",
    "U32": "<u4",
    "I32": "<i4",
    "I64": "<i8",
    "F32": "<f4",
    "F64": "<f8",
}


class NoModelError(ModelFileError):
    """There is no file at a path, or it is something other than a model."""


def write_model(path: Path, parts: dict[str, object]) -> None:
    """Write the parts as the keys of the manifest, whole or not at all, for the owner's eyes only."""
    outline, arrays = flatten(parts)
    # safetensors writes an array's buffer as it lies, whatever its strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    manifest = {"format": FORMAT, **outline}
    manifest["checksum"] = _checksum(manifest, arrays)
    with replacing(path, private=True) as draft:
        try:
            save_file(arrays, draft, {_KEY: json.dumps(manifest)})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def read_model(path: Path, build: Callable[[Manifest, dict[str, Array]], T], *, mapped: bool = False) -> T:
    """Read the whole file into memory, so that it may change afterwards, and check it.

    Args:
        path: The model file.
        build: Makes the result of the manifest and the arrays by name. Its failure means a damaged file.
        mapped: Map the file instead. Processes then share its pages, and crash if it changes, so it must be a
            private copy.
    """
    with _opened(path) as (manifest, entries, file), ThreadPoolExecutor(1) as pool:
        # Copy-on-write, though nothing writes: numba would compile each kernel again for read-only arrays.
        body = np.memmap(file, mode="c", offset=file.tell()) if mapped else np.fromfile(file, np.uint8)
        arrays = {name: _array(body[slice(*one["data_offsets"])].data, one) for name, one in entries.items()}
        # The checksum and the records' own checks each read most of the file, so they do so side by side.
        expected, checksum = manifest.pop("checksum"), pool.submit(_checksum, manifest, arrays)
        try:
            return build(manifest, arrays)
        finally:
            if sum(array.nbytes for array in arrays.values()) != len(body) or checksum.result() != expected:
                raise ModelFileError("its checksum does not match")


def peek_model(path: Path, build: Callable[[Manifest, Callable[[str], Array]], T]) -> T:
    """As `read_model`, where `build` fetches only the arrays that it needs. The checksum is not checked."""
    with _opened(path) as (manifest, entries, file):
        body_start = file.tell()

        def fetch(name: str) -> Array:
            start, end = entries[name]["data_offsets"]
            file.seek(body_start + start)
            return _array(file.read(end - start), entries[name])

        return build(manifest, fetch)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Manifest, dict[str, Any], BufferedReader]]:
    """The manifest, each array's entry, and the file at its first array. safetensors would map the file."""
    advice = "Give the file that `likeminded fit` wrote"
    try:
        with path.open("rb") as file:
            try:
                entries = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), _LONGEST_HEADER)))
                text = entries.pop("__metadata__")[_KEY]
            except _MALFORMED as error:
                raise NoModelError(
                    f"{path} is not a likeminded model, or its start is damaged. {advice}"
                ) from error
            with _blamed_on_damage(path):
                manifest = json.loads(text)
                if manifest["format"] <= FORMAT:
                    yield manifest, entries, file
                    return
    except OSError as error:
        kind = NoModelError if isinstance(error, FileNotFoundError) else ModelFileError
        raise kind(f"cannot open the model {path}: {error.strerror}. {advice}") from error
    raise ModelFileError(
        f"{path} has format {manifest['format']}, and this release reads up to format {FORMAT}: "
        "upgrade likeminded"
    )


@contextmanager
def _blamed_on_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ModelFileError, *_MALFORMED) as error:
        reason = error if isinstance(error, ModelFileError) else "it is cut short or altered"
        raise ModelFileError(f"{path} is damaged: {reason}. Copy it again, or fit a new model") from error


def _array(buffer: memoryview | bytes, entry: Mapping[str, Any]) -> Array:
    # Through a buffer, since SciPy copies an array that it can see is a small part of a larger one.
    array = np.frombuffer(buffer, _TYPES[entry["dtype"]]).reshape(entry["shape"])
    start, end = entry["data_offsets"]
    require(array.nbytes == end - start and list(array.shape) == entry["shape"], "header and arrays")
    return array


def _checksum(manifest: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    digest = xxhash.xxh3_128(json.dumps(manifest, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.reshape(math.prod(array.shape)).view(np.uint8).data)
    return digest.hexdigest()


def flatten(record: object) -> tuple[Any, dict[str, Array]]:
    """Split nested dataclasses, mappings and tuples into JSON and arrays.

    Returns:
        The outline, in which each array is replaced by its name, and the arrays by name.
    """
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
    """The inverse of `flatten`. Arrays are used where they lie, not copied.

    Type annotations are the schema, so a file cannot name a class or run code. The values of an
    `Annotated[dict[str, Base], classes]` are of the class that `classes` has for their key. A record may
    define `check()`, which is called on what is read.
    """
    return cast(T, _restore(kind, outline, arrays, {}))


def _restore(kind: Any, outline: Any, arrays: Mapping[str, Array], layouts: dict[str, Sparse]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        (present,) = set(arguments) - {NoneType}
        return None if outline is None else _restore(present, outline, arrays, layouts)
    if origin is Annotated:
        return {key: _restore(arguments[1][key], part, arrays, layouts) for key, part in outline.items()}
    if origin is np.ndarray:
        require(arrays[outline].dtype == get_args(arguments[1])[0], f"type annotations and array {outline}")
        return arrays[outline]
    if origin is tuple:
        return tuple(_restore(arguments[0], part, arrays, layouts) for part in outline)
    if origin is dict:
        return {key: _restore(arguments[1], part, arrays, layouts) for key, part in outline.items()}
    if kind is Sparse:
        return _sparse(outline, arrays, layouts)
    if isinstance(kind, type) and is_dataclass(kind):
        kinds = get_type_hints(kind, include_extras=True)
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
