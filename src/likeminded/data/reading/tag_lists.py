"""Several tags in one cell, as in `Comedy|Drama`."""

import polars as pl

from likeminded.data.reading.ids import as_text
from likeminded.data.reading.raw import Header
from likeminded.data.schema import plain_name


def split_tags(rows: pl.DataFrame, header: Header) -> tuple[pl.DataFrame, list[str]]:
    """A row for each tag, and notes. One tag may hold a comma, so only a plural heading announces lists."""
    if "tag" not in rows:
        return rows, []
    is_plural = plain_name(header.names[header.positions["tag"]]).endswith("s")
    for mark in "|;," if is_plural else "":
        if rows["tag"].str.contains(mark, literal=True).any():
            rows = rows.with_columns(pl.col("tag").str.split(mark)).explode("tag", empty_as_null=True)
            return rows.with_columns(as_text(rows["tag"])), [f"split the lists of tags at {mark!r}."]
    return rows, []
