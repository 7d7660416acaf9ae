"""How much of a user's taste is their own and how much is shared, and what is typical of each part."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from likeminded.arrays import (
    NOBODY,
    Array,
    Float32,
    Float64,
    Sparse,
    cell_rows,
    places_in_lists,
    row_sizes,
    shares,
    take,
)
from likeminded.data.vocabulary import Vocabulary
from likeminded.products import all_dots
from likeminded.ranking import figures
from likeminded.ratings.fitted import Fitted
from likeminded.ratings.predictions import highest, shares_with_one
from likeminded.ratings.raters import Raters

PARTS = ("individual", "shared")
_FEWEST_RATINGS = 5
_PSEUDO_RATINGS = 20


@dataclass(frozen=True)
class Topics:
    """The tags or items that can be typical of a taste. A vector is measured from that of the mean rating."""

    column: str
    names: Vocabulary
    rows: Array
    vectors: Float32  # (rank, topics)
    covariance: Float32  # (rank, rank): of the items' vectors, over all ratings.

    @classmethod
    def of(cls, fitted: Fitted, *, by_tag: bool) -> Self:
        counts, items = fitted.derived.items.counts.astype(np.float64), fitted.parameters.predictor.items[:-1]
        weights = counts / max(counts.sum(), 1)
        vectors = items - np.einsum("i,ij", counts, items) / max(counts.sum(), 1)
        covariance = np.einsum("ij,ik", vectors * weights[:, None], vectors).astype(np.float32)
        if by_tag:
            # A tag with few ratings is shrunk, or the rarest tags would always stand out.
            sums, counts = fitted.tags.T @ (vectors * counts[:, None]), counts @ fitted.tags
            vectors = sums / (counts + _PSEUDO_RATINGS)[:, None]
        rows = np.flatnonzero(counts >= _FEWEST_RATINGS)
        column, names = ("tag", fitted.evidence.tags) if by_tag else ("item_id", fitted.evidence.items)
        return cls(column, names, rows, np.ascontiguousarray(vectors[rows].T, np.float32), covariance)

    def variances(self, tastes: Float32) -> Float64:
        """How much each taste varies over the items. Rating everything higher is no taste."""
        return np.asarray(
            np.maximum((all_dots(tastes, self.covariance) * tastes).sum(axis=1, dtype=np.float64), 0)
        )


def interests(fitted: Fitted, who: Raters, topics: Topics, k: int) -> pl.DataFrame:
    """Rows for each part of each of `who`, whose row is `owner`. A part that favours nothing has one."""
    tastes, scale = fitted.tastes(who), fitted.parameters.scale
    parts = np.stack([tastes.individual, tastes.shared], axis=1).reshape(-1, tastes.shared.shape[1])
    variances = topics.variances(parts) * (scale.unit > 0)
    totals = variances.reshape(-1, 2).sum(axis=1).repeat(2)
    lists = np.arange(len(parts))
    heads = pl.DataFrame(
        {
            "list": lists,
            "owner": lists // 2,
            "part": pl.Series(PARTS).gather(lists % 2),
            "share": pl.Series(figures(variances / np.where(totals > 0, totals, np.nan)), nan_to_null=True),
            "strength": scale.points(np.sqrt(variances)),
        }
    )
    parts[1::2][shares_with_one(fitted, who)] = 0
    ranked = highest(parts, topics.vectors, k)
    typical = pl.DataFrame(
        {
            "list": ranked.owners,
            "rank": ranked.ranks,
            topics.column: topics.names.texts(topics.rows[ranked.rows]),
            "lift": scale.points(ranked.scores),
        }
    )
    return heads.join(
        typical.filter(pl.col("lift") > 0), on="list", how="left", maintain_order="left_right"
    ).drop("list")


def followee_weights(fitted: Fitted, who: Raters) -> pl.DataFrame:
    """A row for each facet of each link of `who`, whose row is `owner`. A person's links have the prior."""
    profiles, links = fitted.parameters.profiles, who.followees
    a = take(profiles.a.T, _stored_cells(fitted.parameters.links, who), 1)
    facets = len(profiles.g)
    return pl.DataFrame(
        {
            "owner": cell_rows(links).repeat(facets),
            "followee_id": fitted.evidence.users.texts(links.indices.repeat(facets)),
            "facet": np.tile(np.arange(1, facets + 1), links.nnz),
            "weight": figures(profiles.g * a * shares(links).data[:, None]).ravel(),
        }
    )


def _stored_cells(stored: Sparse, who: Raters) -> Array:
    rows = who.user_rows[cell_rows(who.followees)]
    return np.where(rows == NOBODY, NOBODY, stored.indptr[rows] + places_in_lists(row_sizes(who.followees)))
