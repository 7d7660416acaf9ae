"""Whom to tell about an item: users by their lift, their chance of taking it up over the average user's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from likeminded.catalogue.affinity import Affinities
from likeminded.catalogue.uptake import learn_weights
from likeminded.core.arrays import (
    NOBODY,
    Bool,
    Float32,
    Int32,
    Sparse,
    cell_rows,
    starts_of,
    take_rows,
    transposed,
)
from likeminded.core.ranking import Ranked
from likeminded.core.threads import one_blas_thread, spans
from likeminded.recommend.context import Context

_ITEMS_AT_ONCE = 16
_USERS_AT_ONCE = 8192
_LARGEST_LOG = 30


@dataclass(frozen=True)
class ItemAudiences:
    affinities: Affinities
    weights: Float32  # See `learn_weights`.
    seen: Sparse  # (items, users)
    disliked: Sparse

    @classmethod
    def build(cls, context: Context) -> Self:
        users = context.all_users
        with one_blas_thread():
            weights = learn_weights(context)
            return cls(Affinities.build(context), weights, transposed(users.seen), transposed(users.disliked))

    def best(self, item_rows: Int32, allowed: Bool, k: int, include_seen: bool) -> Ranked:
        """The k likeliest of the `allowed` users for each item. The list of `NOBODY` is empty."""

        def lists(rows: Int32) -> Ranked:
            lifts = self.lifts(rows)
            lifts[:, ~allowed] = -np.inf
            return Ranked.from_dense(lifts, k, None if include_seen else take_rows(self.seen, rows))

        rows = item_rows[is_known := item_rows != NOBODY]
        found = Ranked.joined([lists(rows[span]) for span in spans(len(rows), _ITEMS_AT_ONCE)])
        return replace(found, starts=found.starts[starts_of(is_known)])

    def lifts(self, item_rows: Int32) -> Float32:
        """(items, users), with a mean of 1 over those who have not seen the item, and 0 for a dislike."""
        asked, user_rows = self.affinities.asked(item_rows), np.arange(self.seen.shape[1], dtype=np.int32)
        new, well_known = self.weights[:, :, None, None]
        weights = new + (well_known - new) * asked.known[:, None]
        logs = np.zeros((len(item_rows), len(user_rows)), np.float32)
        for span in spans(len(user_rows), _USERS_AT_ONCE):
            for weight, values in zip(weights, self.affinities.features(asked, user_rows[span]), strict=True):
                logs[:, span] += weight * values
        logs -= logs.mean(axis=1, keepdims=True)
        chances = np.exp(np.minimum(logs, _LARGEST_LOG, out=logs), out=logs)
        is_open = take_rows(self.seen, item_rows).toarray() == 0
        is_open[~is_open.any(axis=1)] = True
        chances /= np.mean(chances, axis=1, keepdims=True, where=is_open, dtype=np.float64)
        disliked = take_rows(self.disliked, item_rows)
        chances[cell_rows(disliked), disliked.indices] = 0
        return chances
