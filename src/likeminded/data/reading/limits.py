"""Sizes far above real use, past which input is refused before it can exhaust memory."""

from likeminded.errors import DataError

MAX_FIELD_LENGTH = 100_000
MAX_COLUMNS = 5_000
MAX_BYTES = 16 * 2**30
MAX_SHEET_CELLS = 100_000_000
MAX_EXPANSION = 250
_ALWAYS_SAFE_BYTES = 64 * 2**20
# Where a format stores a repeated value, or a run of ids, only once, real tables pack far tighter than text.
SAFE_REPEATED_BYTES = 2**30


def check_size(name: str, unpacked: int, packed: int | None = None, safe: int = _ALWAYS_SAFE_BYTES) -> None:
    """Up to `safe` bytes, it does not matter how tightly they were packed."""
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
