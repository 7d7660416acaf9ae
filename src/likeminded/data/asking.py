"""Who a question is about."""

import os
from typing import Any

import polars as pl

from likeminded.data.reading import clean_ids, read_ids
from likeminded.errors import UsageError


def ids_in(given: object, column: str) -> pl.Series:
    """The distinct ids, in order, of one id, many ids, or the column of a frame or of a file at a `Path`."""
    is_table = isinstance(given, os.PathLike) or hasattr(given, "columns")
    ids = read_ids(given, [column]).to_series() if is_table else clean_ids(given, column)  # type: ignore[arg-type]
    return ids.unique(maintain_order=True)


def pairs_in(pairs: object) -> pl.DataFrame:
    """`user_id, other_id`, row for row, of a list of pairs, a frame, or the path of a file."""
    if isinstance(pairs, str | os.PathLike) or hasattr(pairs, "columns"):
        return read_ids(pairs, ["user_id", "other_id"])
    listed: list[Any] = list(pairs) if hasattr(pairs, "__iter__") else [pairs]
    if any(isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2 for pair in listed):
        raise UsageError(
            'pairs must be a list such as [("ana", "bo")], a frame with user_id and other_id, or a path'
        )
    return pl.DataFrame(
        [clean_ids([a for a, _ in listed], "user_id"), clean_ids([b for _, b in listed], "other_id")]
    )
