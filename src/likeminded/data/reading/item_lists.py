"""A list of items to allow or deny, cut down to the users of one batch."""

from dataclasses import dataclass
from typing import Self

import polars as pl


@dataclass(frozen=True)
class ItemList:
    """Clean `item_id`s, sorted by `user_id` if they have one, so that a batch costs only its own rows."""

    rows: pl.DataFrame

    @classmethod
    def of(cls, rows: pl.DataFrame, known_items: pl.Series) -> Self:
        if "user_id" not in rows:
            return cls(rows)
        # A model refuses a list with no known item. That must be judged of the whole list, not of a batch.
        known = rows.filter(pl.col("item_id").is_in(known_items.implode()))
        return cls(known.sort("user_id") if known.height else rows.select("item_id").head(1))

    def for_users(self, user_ids: pl.Series) -> pl.DataFrame:
        if "user_id" not in self.rows:
            return self.rows
        owners = self.rows["user_id"]
        starts, ends = owners.search_sorted(user_ids, "left"), owners.search_sorted(user_ids, "right")
        return self.rows[pl.int_ranges(starts, ends, eager=True).explode(empty_as_null=False)]
