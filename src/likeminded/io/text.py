"""A file's bytes as text: unpacking within limits, decoding, and cells that a spreadsheet would run."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TextIO

import polars as pl
import polars.selectors as cs

from likeminded.core.errors import DataError, UsageError, brief, on_command_line

# Sizes far above real use, past which input is refused before it can exhaust memory.
MAX_FIELD_LENGTH = 100_000
MAX_COLUMNS = 5_000
MAX_BYTES = 16 * 2**30
MAX_SHEET_CELLS = 100_000_000
MAX_EXPANSION = 250
_ALWAYS_SAFE_BYTES = 64 * 2**20
# Where a format stores a repeated value, or a run of ids, only once, real tables pack far tighter than text.
SAFE_REPEATED_BYTES = 2**30

chosen_encoding = ContextVar[str | None]("chosen_encoding", default=None)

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


@contextmanager
def text_encoding(name: str) -> Iterator[None]:
    """Within the block, read text files in this encoding, and not as Unicode.

    Args:
        name: Such as "cp1252" or "gbk". A byte-order mark, or `encoding` in `likeminded.toml`, wins over it.

    Yields:
        Nothing.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("who.csv").write_text("user_id,city\\nu2,Zürich", "cp1252")
        >>> with lm.text_encoding("cp1252"):
        ...     model.recommend(Path("who.csv"), k=1)["user_id"].to_list()
        ['u2']
    """
    if not is_encoding(name):
        raise UsageError(f'{name!r} is not an encoding: give a name such as "cp1252" or "gbk"')
    token = chosen_encoding.set(name)
    try:
        yield
    finally:
        chosen_encoding.reset(token)


def encoding_option(name: str) -> str:
    """How the caller would name the encoding of a single file."""
    return f"give --encoding {name}" if on_command_line() else f'read it within lm.text_encoding("{name}")'


def is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def read_text(path: Path, encoding: str | None, fix: str) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte-order mark, and the file's encoding: by default, Unicode.

    `fix` tells the user how to name another encoding.
    """
    with _reading(path):
        check_size(path.name, path.stat().st_size)
        data = _unpack(path) if _is_packed(path) else path.read_bytes()
    encoding = _encoding(data, encoding)
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except UnicodeError as error:
        raise _undecodable(path.name, partial(io.BytesIO, data), encoding, fix) from error


def is_longer(path: Path, size: int) -> bool:
    """Whether the file unpacks to more than `size` bytes."""
    with _reading(path), _open(path) as stream:
        stream.seek(size)
        return bool(stream.read(1))


@contextmanager
def open_text(path: Path, encoding: str | None, fix: str) -> Iterator[TextIO]:
    """As `read_text`, for a file of any size."""
    with _reading(path), _open(path) as stream:
        encoding = _encoding(stream.read(4), encoding)
        stream.seek(0)
        try:
            yield io.TextIOWrapper(stream, encoding, newline="")
        except UnicodeError as error:
            raise _undecodable(path.name, partial(_open, path), encoding, fix) from error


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


def _encoding(start: bytes, named: str | None) -> str:
    """The form of Unicode that the first bytes declare, or else the named encoding, or else UTF-8."""
    unicode = json.detect_encoding(start)
    return named if named and unicode == "utf-8" else unicode


def _undecodable(name: str, open_bytes: Callable[[], Any], encoding: str, fix: str) -> DataError:
    """The error that cites the first line in which a byte cannot be decoded."""
    number, line = 1, ""
    with (
        suppress(UnicodeError, StopIteration),
        io.TextIOWrapper(open_bytes(), encoding, "backslashreplace") as shown,
        io.TextIOWrapper(open_bytes(), encoding, "ignore") as decoded,
    ):
        lines = enumerate(zip_longest(shown, decoded, fillvalue=""), 1)
        number, line = next((number, line) for number, (line, rest) in lines if line != rest)
    return DataError(
        f"{name}, line {number}: '{brief(line.strip())}' is not {encoding.removesuffix('-sig')} text. If the "
        f"rest of the file is, correct this line. If not, save it as UTF-8{fix}."
    )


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
