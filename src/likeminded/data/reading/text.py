"""A file's bytes, unpacked and turned into UTF-8."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet

from likeminded.data.reading.limits import check_size
from likeminded.errors import DataError

_FIX = 'Save it as UTF-8 text, or name its encoding in likeminded.toml, such as encoding = "cp1252".'
_SAMPLE_BYTES = 2**20
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Each further candidate is one more way to misread a lone Western accent, in one table and not in the next.
_CODE_PAGES = ("cp1252", "latin-1", "cp1251", "cp932", "euc-jp", "cp949", "gb18030")


def read_text(path: Path, encoding: str | None, code_pages: Sequence[str] = _CODE_PAGES) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte-order mark, and the encoding that the file was in."""
    with _reading(path):
        check_size(path.name, path.stat().st_size)
        data = _unpack(path) if _is_packed(path) else path.read_bytes()
    if (encoding := encoding or _detect(data, code_pages)) is None:
        raise DataError(f"{path.name} does not look like text. {_FIX}")
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except (ValueError, LookupError) as error:
        raise DataError(f"{path.name} cannot be read as {encoding!r} ({error}). {_FIX}") from error


def is_longer(path: Path, size: int) -> bool:
    """Whether the file unpacks to more than `size` bytes."""
    with _reading(path), _open(path) as stream:
        stream.seek(size)
        return bool(stream.read(1))


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """A file of any size, line by line. Only its start is looked at, which cannot settle a code page."""
    with _reading(path), _open(path) as stream:
        if not encoding:
            found = (_detect(stream.read(_SAMPLE_BYTES), _CODE_PAGES) or "").lower()
            encoding = found if found.startswith("utf") else "utf-8"
            stream.seek(0)
        try:
            with io.TextIOWrapper(stream, encoding, newline="") as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except (UnicodeError, LookupError) as error:
            raise DataError(f"{path.name} cannot be read as {encoding!r} ({error}). {_FIX}") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path.name} cannot be read ({error}). Check the file, or copy it again.") from error


def _detect(data: bytes, code_pages: Sequence[str]) -> str | None:
    candidates = [*_UNICODE, *code_pages]
    found = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=False, include_encodings=candidates)
    return found["encoding"]


def _is_packed(path: Path) -> bool:
    return path.suffix.casefold() == ".gz"


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if _is_packed(path) else path.open("rb")


def _unpack(path: Path) -> bytes:
    chunks, size = [], 0
    with path.open("rb") as packed, gzip.open(packed) as stream:
        while chunk := stream.read(2**22):
            chunks.append(chunk)
            check_size(path.name, size := size + len(chunk), packed.tell())
    return b"".join(chunks)
