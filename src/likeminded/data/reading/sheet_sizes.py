"""How much memory a workbook would take, judged before fastexcel, which has no limits, opens it."""

import re
from collections.abc import Iterator
from zipfile import ZipFile

from likeminded.data.reading.limits import MAX_SHEET_CELLS, SAFE_REPEATED_BYTES, check_size
from likeminded.errors import DataError

_CHUNK_BYTES = 2**22
_LONGEST_TAG = 256
_SHORT_TEXT = 256
_WIDE_CELL = re.compile(rb' r="([A-Z]{2,3})[0-9]+"[^<>]*(?<!/)>')
_CELL_ROW = re.compile(rb' r="[A-Z]+([0-9]+)"')
_SHARED_TEXT = re.compile(rb' t="s"[^<]*<v>([0-9]+)<')


def check_sheets(archive: ZipFile, name: str, packed: int) -> None:
    """Reading each part to its end also proves the size that it declares."""
    long_texts, repeated = _long_texts(archive), 0
    for part in archive.namelist():
        # The whole rectangle around the values is allocated. The extent that a sheet declares is no guide:
        # some writers leave it out, and formatting alone widens it.
        column, row = b"Z", 0
        for text in _chunks(archive, part):
            column = max({column, *_WIDE_CELL.findall(text)}, key=_column_number)
            last_value = max(text.rfind(b"v>"), text.rfind(b"is>"), 0)
            if cell := _CELL_ROW.match(text, text.rfind(b' r="', 0, last_value)):
                row = max(row, int(cell[1]))
            if _column_number(column) * row > MAX_SHEET_CELLS:
                raise DataError(
                    f"{name} has a sheet that reaches to {column.decode()}{row}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the cells outside the table."
                )
            if long_texts:
                repeated += sum(long_texts.get(number, 0) for number in _SHARED_TEXT.findall(text))
                check_size(name, repeated, packed, SAFE_REPEATED_BYTES)


def _long_texts(archive: ZipFile) -> dict[bytes, int]:
    """The lengths of texts that are stored once, by the number under which any cell may repeat them."""
    return {
        b"%d" % number: len(text)
        for part in archive.namelist()
        if part.casefold().endswith("sharedstrings.xml")
        for number, text in enumerate(b"".join(_chunks(archive, part, 0)).split(b"<si>")[1:])
        if len(text) > _SHORT_TEXT
    }


def _chunks(archive: ZipFile, part: str, overlap: int = _LONGEST_TAG) -> Iterator[bytes]:
    text = b""
    with archive.open(part) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield (text := text[len(text) - overlap :] + chunk)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
