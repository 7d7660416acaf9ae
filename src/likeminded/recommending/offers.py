"""Which items may be offered to whom. Lists are applied before the top k, so results stay full."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from likeminded.arrays import (
    NOBODY,
    Array,
    Bool,
    Int32,
    Sparse,
    from_rows,
    kept,
    marked,
    places_in_lists,
    row_sizes,
    starts_of,
    take_rows,
    tidy,
)
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import DataError
from likeminded.products import values_at


@dataclass(frozen=True)
class Offer:
    """For some users, a row each."""

    allowed: Bool  # (items,) For all of them.
    excluded: Sparse  # (users, items)
    listed: Sparse | None = None  # (users, items) If given, nothing else is offered.

    @classmethod
    def of(
        cls,
        user_ids: pl.Series,
        items: Vocabulary,
        shared: Bool,
        only: pl.DataFrame | None,
        exclude: pl.DataFrame | None,
    ) -> Self:
        """A list has `item_id`, and perhaps `user_id`. Without `only`, the `shared` items are allowed."""

        def for_each_user(rows: pl.DataFrame) -> Sparse:
            places = rows["user_id"].cast(pl.Enum(user_ids), strict=False).to_physical().cast(pl.Int32)
            users, found = places.fill_null(NOBODY).to_numpy(), items.rows(rows["item_id"])
            both = (users != NOBODY) & (found != NOBODY)
            return marked(users[both], found[both], (len(user_ids), len(items)))

        def for_all(rows: pl.DataFrame) -> Bool:
            return np.isin(np.arange(len(items)), items.rows(rows["item_id"]))

        allowed, excluded, listed = shared, tidy(Sparse((len(user_ids), len(items)))), None
        if only is not None:
            allowed, listed = for_all(only), for_each_user(only) if "user_id" in only else None
            if only.height and not allowed.any():
                raise DataError(
                    f"None of the items to choose from is in the data: the list has {only['item_id'][0]!r}, "
                    f"and the data has {items.series[0]!r}. Use the same ids as in events."
                )
        if exclude is not None and "user_id" in exclude:
            excluded = for_each_user(exclude)
        elif exclude is not None:
            allowed = allowed & ~for_all(exclude)
        return cls(allowed, excluded, listed)

    def for_rows(self, rows: Array, seen: Sparse, include_seen: bool) -> Self:
        """The offer for some of the users, less what they have `seen`."""
        excluded = take_rows(self.excluded, rows)
        listed = None if self.listed is None else take_rows(self.listed, rows)
        return type(self)(self.allowed, excluded if include_seen else tidy(excluded + seen), listed)

    def keep(self, items: Sparse) -> Sparse:
        """Only the cells of `items` (users, items) that may be offered."""
        keep = self.allowed[items.indices] & (values_at(self.excluded, items) == 0)
        return kept(items, keep if self.listed is None else keep & (values_at(self.listed, items) > 0))

    def first(self, order: Int32, k: int) -> Sparse:
        """For each user, the first k items of `order` that may be offered, or all of their own list."""
        if self.listed is not None:
            return self.keep(self.listed)
        needed = k + int(row_sizes(self.excluded).max(initial=0))
        head = order[: 2 * needed]  # Nearly always enough, which spares a pass over the whole catalogue.
        order = head if np.count_nonzero(self.allowed[head]) >= needed else order
        order = order[self.allowed[order]]
        sizes = np.minimum(row_sizes(self.excluded).astype(np.int64) + k, len(order))
        places = places_in_lists(sizes)
        free = self.keep(from_rows(starts_of(sizes), order[places], np.ones(len(places)), len(self.allowed)))
        return tidy(kept(free, places_in_lists(row_sizes(free)) < k))
