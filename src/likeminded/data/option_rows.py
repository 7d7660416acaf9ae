"""The lists of items and users that come with a question, for all or for each user."""

from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from likeminded.core.errors import DataError, OptionError
from likeminded.data.fresh_events import table_in
from likeminded.data.query import ids_in, is_table
from likeminded.io.cleaning import read_ids
from likeminded.io.schema import LINKS, TABLES, Table


def _link_spellings(place: int) -> tuple[str, ...]:
    """The spellings of the first or the second column of any table of links, best first."""
    tables = (TABLES[name] for name in ("blocks", *LINKS))
    return tuple(" ".join(rank) for table in tables for rank in table.spellings(table.required[place]))


_OTHER_SPELLINGS = {"user_id": _link_spellings(0), "other_id": _link_spellings(1)}


OTHERS = Table("request", ("other_id",), ("user_id",), own_spellings=_OTHER_SPELLINGS)
"""Users to leave out of lists of users. Their columns may be named as in any table of links."""


_OTHERS_OR_USERS = replace(OTHERS, required=("user_id",), optional=("other_id",))


@dataclass(frozen=True)
class OptionRows:
    """An option's clean rows, sorted by `user_id` if they have one, so that a batch costs only its own."""

    rows: pl.DataFrame

    @classmethod
    def from_rows(cls, rows: pl.DataFrame) -> Self:
        return cls(rows.sort("user_id", maintain_order=True) if "user_id" in rows else rows)

    @classmethod
    def from_items(cls, rows: pl.DataFrame, known_items: pl.Series) -> Self:
        """The list from `items_in`. A list for each user keeps only the items that the model knows."""
        if "user_id" not in rows:
            return cls(rows)
        # A model refuses a list with no known item. That must be judged of the whole list, not of a batch.
        known = rows.filter(pl.col("item_id").is_in(known_items.implode()))
        return cls(known.sort("user_id") if known.height else rows.select("item_id").head(1))

    def for_users(self, user_ids: pl.Series) -> pl.DataFrame:
        """The rows that hold for these users."""
        if "user_id" not in self.rows:
            return self.rows
        owners = self.rows["user_id"]
        starts, ends = owners.search_sorted(user_ids, "left"), owners.search_sorted(user_ids, "right")
        return self.rows[pl.int_ranges(starts, ends, eager=True).explode(empty_as_null=False)]


def items_in(given: object) -> pl.DataFrame:
    """A frame of the `item_id`s given, with `user_id` too where a frame or file lists items for each user."""
    if is_table(given):
        return read_ids(given, ["item_id"], ["user_id"], may_be_empty=True)
    return ids_in(given, "item_id").to_frame()


def one_list(given: object, option: str) -> pl.DataFrame:
    """As `items_in`, where a list cannot differ by user."""
    if "user_id" in (rows := items_in(given)):
        raise OptionError(option, f"{option} is one list for all here: leave out its user_id column")
    return rows


def others_in(given: Any) -> pl.DataFrame:
    """A frame of `other_id`s, with `user_id` too where a frame or file lists others for each user.

    In a table with `user_id` alone, those are the others.
    """
    if not is_table(given):
        return ids_in(given, "other_id").to_frame()
    if isinstance(given, pl.DataFrame) and given.columns == ["user_id", "other_id"]:
        return read_ids(given, given.columns, may_be_empty=True)  # Which is quick for a few.
    try:
        rows = table_in(given, OTHERS)
    except DataError:  # A fault in a cell, rather than a missing column, is found again.
        rows = table_in(given, _OTHERS_OR_USERS)
    return rows if "other_id" in rows else rows.rename({"user_id": "other_id"})
