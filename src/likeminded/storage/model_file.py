"""The model file: safetensors, with a JSON manifest under one metadata key."""

import json
import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash
from safetensors import SafetensorError
from safetensors.numpy import save_file

from likeminded.arrays import Array
from likeminded.errors import ModelFileError, require
from likeminded.storage.atomic import replacing
from likeminded.storage.records import flatten, restore

T = TypeVar("T")

FORMAT = 1
_KEY = "likeminded"
_LONGEST_HEADER = 100_000_000  # The limit of safetensors itself.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)
_TYPES = {"BOOL": "?", "U8": "u1", "U32": "<u4", "I32": "<i4", "I64": "<i8", "F32": "<f4", "F64": "<f8"}


def write_model(path: Path, kind: str, record: object) -> None:
    outline, arrays = flatten(record)
    # safetensors writes an array's buffer as it lies, whatever its strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    manifest = {"format": FORMAT, "kind": kind, "model": outline}
    manifest["checksum"] = _checksum(manifest, arrays)
    with replacing(path, private=True) as draft:
        try:
            save_file(arrays, draft, {_KEY: json.dumps(manifest)})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def read_model(path: Path, kinds: Mapping[str, type[T]], *, mapped: bool = False) -> T:
    """The record in the file, checked whole and held in memory, so that the file may change afterwards.

    Processes share the pages of a `mapped` file, and crash if it changes: it must be a private copy.
    """
    with _opened(path) as (header, file):
        # Copy-on-write, though nothing writes: numba would compile each kernel again for read-only arrays.
        body = (
            np.asarray(np.memmap(file, mode="c", offset=file.tell())) if mapped else np.fromfile(file, "u1")
        )
    try:
        manifest = json.loads(header.pop("__metadata__")[_KEY])
        if manifest["format"] <= FORMAT:
            arrays = {name: _view(body, entry) for name, entry in header.items()}
            return _checked(manifest, arrays, len(body), kinds)
    except (ModelFileError, *_MALFORMED) as error:
        reason = error if isinstance(error, ModelFileError) else "it is cut short or altered"
        raise ModelFileError(f"{path} is damaged: {reason}. Copy it again, or fit a new model") from error
    raise ModelFileError(
        f"{path} has format {manifest['format']}, and this release reads up to format {FORMAT}: "
        "upgrade likeminded"
    )


def read_erasures(path: Path, kind: type[T]) -> T | None:
    """The erasures of the model at `path`, without reading the rest. None if it has none, or is no model."""
    with ExitStack() as stack:
        try:
            header, file = stack.enter_context(_opened(path))
        except ModelFileError as error:
            if isinstance(error.__cause__, PermissionError):
                raise _unknown_erasures(path, "it may not be read") from error
            return None
        try:
            manifest, body_start = json.loads(header["__metadata__"][_KEY]), file.tell()
            if manifest["format"] <= FORMAT:
                outline = manifest["model"]["evidence"]["forgotten"]
                arrays = {name: _read(file, body_start, header[name]) for name in (outline or {}).values()}
                return outline and restore(kind, outline, arrays)
        except (ModelFileError, OSError, *_MALFORMED) as error:
            raise _unknown_erasures(path, "it is damaged") from error
    raise _unknown_erasures(path, "a newer release wrote it")


def _unknown_erasures(path: Path, reason: str) -> ModelFileError:
    return ModelFileError(
        f"cannot tell who was erased from {path}, since {reason}, and replacing it could bring them back. "
        "List them in the data's erased table, and delete that file or choose another path"
    )


def _checked(
    manifest: dict[str, Any], arrays: Mapping[str, Array], size: int, kinds: Mapping[str, type[T]]
) -> T:
    """The checksum and the record's own checks each read most of the file, so they do so side by side."""
    expected = manifest.pop("checksum")
    with ThreadPoolExecutor(1) as pool:
        checksum = pool.submit(_checksum, manifest, arrays)
        try:
            return restore(kinds[manifest["kind"]], manifest["model"], arrays)
        finally:
            if sum(array.nbytes for array in arrays.values()) != size or checksum.result() != expected:
                raise ModelFileError("its checksum does not match")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], BufferedReader]]:
    """The safetensors header, and the file at the end of it. The library's own loader maps the file."""
    try:
        with path.open("rb") as file:
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), _LONGEST_HEADER)))
            if _KEY not in header["__metadata__"]:
                raise KeyError(_KEY)
            yield header, file
    except OSError as error:
        raise ModelFileError(
            f"cannot open the model {path}: {error.strerror}. Give the file that `likeminded fit` wrote"
        ) from error
    except _MALFORMED as error:
        raise ModelFileError(
            f"{path} is not a likeminded model, or its start is damaged. "
            "Give the file that `likeminded fit` wrote"
        ) from error


def _read(file: BufferedReader, body_start: int, entry: Mapping[str, Any]) -> Array:
    start, end = entry["data_offsets"]
    file.seek(body_start + start)
    return np.frombuffer(file.read(end - start), _TYPES[entry["dtype"]]).reshape(entry["shape"])


def _view(body: Array, entry: Mapping[str, Any]) -> Array:
    start, end = entry["data_offsets"]
    # Through a buffer, since SciPy copies an array that it can see is a small part of a larger one.
    array = np.frombuffer(body[start:end].data, _TYPES[entry["dtype"]]).reshape(entry["shape"])
    require(array.nbytes == end - start and list(array.shape) == entry["shape"], "header and arrays")
    return array


def _checksum(manifest: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    digest = xxhash.xxh3_128(json.dumps(manifest, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.reshape(math.prod(array.shape)).view(np.uint8).data)
    return digest.hexdigest()
