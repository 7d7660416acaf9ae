"""Sizes far above real use, past which input is refused before it can exhaust memory."""

from likeminded.errors import DataError

MAX_FIELD_LENGTH = 100_000
MAX_COLUMNS = 5_000
MAX_BYTES = 16 * 2**30
MAX_SHEET_CELLS = 100_000_000
MAX_EXPANSION = 250
_ALWAYS_SAFE_BYTES = 64 * 2**20


def check_size(name: str, unpacked: int, packed: int) -> None:
    if unpacked > MAX_BYTES:
        raise DataError(
            f"{name} holds more than the limit of {MAX_BYTES >> 30} GiB. Export a shorter period."
        )
    if unpacked > max(_ALWAYS_SAFE_BYTES, MAX_EXPANSION * packed):
        raise DataError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it is a real table, save it as uncompressed CSV."
        )


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export only those needed."
        )
