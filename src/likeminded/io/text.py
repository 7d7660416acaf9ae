"""A file's bytes as text: unpacking within limits, decoding, and cells that a spreadsheet would run."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet
import polars as pl
import polars.selectors as cs

from likeminded.core.errors import DataError, brief

# Sizes far above real use, past which input is refused before it can exhaust memory.
MAX_FIELD_LENGTH = 100_000
MAX_COLUMNS = 5_000
MAX_BYTES = 16 * 2**30
MAX_SHEET_CELLS = 100_000_000
MAX_EXPANSION = 250
_ALWAYS_SAFE_BYTES = 64 * 2**20
# Where a format stores a repeated value, or a run of ids, only once, real tables pack far tighter than text.
SAFE_REPEATED_BYTES = 2**30

_FIX = 'Save it as UTF-8 text, or name its encoding in likeminded.toml, such as encoding = "cp1252".'
_SAMPLE_BYTES = 2**20
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Each further candidate is one more way to misread a lone Western accent, in one table and not in the next.
_CODE_PAGES = ("cp1252", "latin-1", "cp1251", "cp932", "euc-jp", "cp949", "gb18030")

# Apostrophes already in front count as part of the pattern. Otherwise `=x` and `'=x` would be written alike.
# Spreadsheets for East Asia take the four signs in their full-width forms too.
_FORMULA = r"^'*(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_NUMBER = r"^'*[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def check_size(name: str, unpacked: int, packed: int | None = None, safe: int = _ALWAYS_SAFE_BYTES) -> None:
    """Refuse too many unpacked bytes, or more than `safe` bytes that were packed implausibly tightly."""
    if unpacked > MAX_BYTES:
        raise DataError(
            f"{name} holds more than the limit of {MAX_BYTES >> 30} GiB. Export a shorter period."
        )
    if packed is not None and unpacked > max(safe, MAX_EXPANSION * packed):
        raise DataError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it is a real table, save it as uncompressed CSV."
        )


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export only those needed."
        )


@contextmanager
def open_zip(path: Path, name: str, kind: str, fix: str) -> Iterator[zipfile.ZipFile]:
    """Open a zip file or a workbook within the limits. `kind` and `fix` go into the error message.

    `zipfile` gives no more of a member than the size that it declares, so the declared sizes are enough.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            check_size(name, sum(member.file_size for member in members), path.stat().st_size)
            # Other methods are unpacked in one go, before the declared size is looked at.
            if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in members):
                raise zipfile.BadZipFile("it is packed by an unusual method")
            yield archive
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise DataError(f"{name} cannot be read as {kind} ({brief(str(error))}). {fix}") from error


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
    """Open a file of any size as a stream of text.

    The encoding is judged from the start alone, which cannot settle a code page.
    """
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


def inert(expr: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run. Plain numbers such as -5 are untouched."""
    return pl.when(~_is_formula(expr)).then(expr).otherwise("'" + expr)


def inert_table(table: pl.DataFrame) -> pl.DataFrame:
    """The table with `inert` applied to every heading, and to every column of text or categories."""
    headings = pl.select(inert(pl.lit(pl.Series(table.columns, dtype=pl.String)))).to_series()
    texts = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    return table.with_columns(inert(texts)).rename(dict(zip(table.columns, headings, strict=True)))


def original(expr: pl.Expr) -> pl.Expr:
    """The exact inverse of `inert`."""
    return pl.when(expr.str.starts_with("'") & _is_formula(expr)).then(expr.str.slice(1)).otherwise(expr)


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
    """A gzip file's contents, checked against the limits as they grow."""
    chunks, size = [], 0
    with path.open("rb") as packed, gzip.open(packed) as stream:
        while chunk := stream.read(2**22):
            chunks.append(chunk)
            check_size(path.name, size := size + len(chunk), packed.tell())
    return b"".join(chunks)


def _is_formula(expr: pl.Expr) -> pl.Expr:
    return expr.str.contains(_FORMULA) & ~expr.str.contains(_NUMBER)
