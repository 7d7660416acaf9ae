"""A file's bytes, unpacked and turned into UTF-8."""

import gzip
import zlib
from pathlib import Path

import chardet

from likeminded.data.reading.limits import check_size
from likeminded.errors import DataError


def read_text(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte-order mark, and the encoding that the file was in."""
    try:
        check_size(path.name, size := path.stat().st_size, size)
        data = _unpack(path) if path.suffix.casefold() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path.name} cannot be read ({error}). Check the file, or copy it again.") from error
    if not encoding:
        # Plain ASCII ids can look like the escapes of UTF-7 or HZ, which no export uses.
        encoding = chardet.detect(
            data, max_bytes=len(data) + 1, prefer_superset=False, exclude_encodings=("utf-7", "hz")
        )["encoding"]
    fix = 'Save it as UTF-8 text, or name its encoding in likeminded.toml, such as encoding = "cp1252".'
    if encoding is None:
        raise DataError(f"{path.name} does not look like text. {fix}")
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except (ValueError, LookupError) as error:
        raise DataError(f"{path.name} cannot be read as {encoding!r} ({error}). {fix}") from error


def _unpack(path: Path) -> bytes:
    chunks, size = [], 0
    with path.open("rb") as packed, gzip.open(packed) as stream:
        while chunk := stream.read(2**22):
            chunks.append(chunk)
            check_size(path.name, size := size + len(chunk), packed.tell())
    return b"".join(chunks)
