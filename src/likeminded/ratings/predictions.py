"""A user's predicted ratings, best items, and individual and shared interests."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Sparse,
    cell_rows,
    l1_normalize,
    places_in_lists,
    row_sizes,
    row_sums,
    take,
    with_values,
)
from likeminded.core.products import all_dots, row_dots
from likeminded.core.ranking import Ranked, rounded
from likeminded.core.threads import spans
from likeminded.data.evidence import Vocabulary
from likeminded.data.query import ItemFilter
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.raters import Raters
from likeminded.ratings.uncertainty import Spreads, error_causes
from likeminded.similarity.embeddings import lone_sources

# SECTION: Predicted ratings for given pairs, and the items with the highest.


_MOST_CELLS = 1_000_000


def predicted_columns(
    fitted: RatingsState, batch: Raters, users: Int32, items: Int32, level: float
) -> dict[str, Float64]:
    """The columns of `predict` for rows of `batch` and of items, among which may be `NOBODY`."""
    parameters, tastes = fitted.parameters, fitted.tastes(batch)
    scale, predictor = parameters.scale, parameters.predictor
    rows = items % np.int32(len(predictor.items))
    values = predictor.baselines[rows] + row_dots(tastes.whole, predictor.items, users, rows)
    columns = {
        "rating": scale.ratings(values),
        "baseline": scale.levels(predictor.baselines[rows]),
        "individual": scale.points(row_dots(tastes.individual, predictor.items, users, rows)),
        "shared": scale.points(row_dots(tastes.shared, predictor.items, users, rows)),
    }
    if parameters.intervals is None:
        return columns
    spreads = Spreads.of_users(batch.ratings).take(users), fitted.cache.items.take(items)
    margins = parameters.intervals.margins(error_causes(*spreads, scale.fractions(values)), level)
    values = values.clip(*scale.bounds)
    return columns | {"low": scale.ratings(values - margins), "high": scale.ratings(values + margins)}


def best_items(fitted: RatingsState, batch: Raters, offer: ItemFilter, k: int) -> Ranked:
    """Scores are not clipped, or many items at the top of the range would tie."""
    predictor, tastes = fitted.parameters.predictor, fitted.tastes(batch)
    vectors = np.where(shares_with_one(fitted, batch)[:, None], tastes.individual, tastes.whole)
    baselines, items = predictor.baselines[:-1], fitted.cache.items
    # The paper's method predicts the mean of every item for someone it knows nothing of. Such a list is put
    # in the order of the items' own mean ratings.
    blank = np.asarray(~vectors.any(axis=1) & (not baselines.any()))
    if not blank.any():
        return _ranked(vectors, fitted.item_columns, baselines, offer, k)
    ranked = _ranked(
        np.column_stack([vectors, blank]),
        np.vstack([fitted.item_columns, items.shrunk_means]),
        baselines,
        offer,
        k,
    )
    return replace(ranked, scores=np.where(blank[ranked.owners], np.float32(0), ranked.scores))


def shares_with_one(fitted: RatingsState, batch: Raters) -> Bool:
    """Whose shared part is nearly all one other user's taste, which a list made from it would show."""
    follows_raters = row_sums(batch.followees, fitted.shrinkage[batch.followees.indices]) > 0
    followee, follower = (
        lone_sources(links, fitted.shrinkage) for links in (batch.followees, batch.followers)
    )
    return np.asarray(np.where(follows_raters, followee, follower) != NOBODY)


def _ranked(vectors: Float32, columns: Float32, baselines: Float32, offer: ItemFilter, k: int) -> Ranked:
    if offer.listed is not None:
        cells = offer.keep(offer.listed)
        dots = row_dots(vectors, columns.T, cell_rows(cells), cells.indices)
        return Ranked.from_sparse(with_values(cells, baselines[cells.indices] + dots), k)
    baselines = np.where(offer.allowed, baselines, np.float32(-np.inf))
    return Ranked.joined(
        [
            Ranked.from_dense(scores + baselines, k, offer.excluded[span])
            for span, scores in _in_blocks(vectors, columns)
        ]
    )


def _in_blocks(vectors: Float32, columns: Float32) -> Iterator[tuple[slice, Float32]]:
    """`vectors @ columns`, a few rows at a time, so that memory stays bounded."""
    for span in spans(len(vectors), max(_MOST_CELLS // max(columns.shape[1], 1), 1)):
        yield span, all_dots(vectors[span], columns)


def highest(vectors: Float32, columns: Float32, k: int) -> Ranked:
    """For each of the vectors, the k columns that it has the highest products with."""
    return Ranked.joined([Ranked.from_dense(scores, k) for _, scores in _in_blocks(vectors, columns)])


# SECTION: How much of a user's taste is their own and how much is shared, and what is typical of each part.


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
    def of(cls, fitted: RatingsState, *, by_tag: bool) -> Self:
        counts, items = fitted.cache.items.counts.astype(np.float64), fitted.parameters.predictor.items[:-1]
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


def interests(fitted: RatingsState, batch: Raters, topics: Topics, k: int) -> pl.DataFrame:
    """Rows for each part of each of `batch`, whose row is `owner`. A part that favours nothing has one."""
    tastes, scale = fitted.tastes(batch), fitted.parameters.scale
    parts = np.stack([tastes.individual, tastes.shared], axis=1).reshape(-1, tastes.shared.shape[1])
    variances = topics.variances(parts) * (scale.unit > 0)
    totals = variances.reshape(-1, 2).sum(axis=1).repeat(2)
    lists = np.arange(len(parts))
    heads = pl.DataFrame(
        {
            "list": lists,
            "owner": lists // 2,
            "part": pl.Series(PARTS).gather(lists % 2),
            "share": pl.Series(rounded(variances / np.where(totals > 0, totals, np.nan)), nan_to_null=True),
            "strength": scale.points(np.sqrt(variances)),
        }
    )
    parts[1::2][shares_with_one(fitted, batch)] = 0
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


def followee_weights(fitted: RatingsState, batch: Raters) -> pl.DataFrame:
    """A row for each facet of each link of `batch`, whose row is `owner`. A person's links have the prior."""
    profiles, links = fitted.parameters.profiles, batch.followees
    a = take(profiles.a.T, _stored_cells(fitted.parameters.links, batch), 1)
    facets = len(profiles.g)
    return pl.DataFrame(
        {
            "owner": cell_rows(links).repeat(facets),
            "followee_id": fitted.evidence.users.texts(links.indices.repeat(facets)),
            "facet": np.tile(np.arange(1, facets + 1), links.nnz),
            "weight": rounded(profiles.g * a * l1_normalize(links).data[:, None]).ravel(),
        }
    )


def _stored_cells(stored: Sparse, batch: Raters) -> Array:
    rows = batch.user_rows[cell_rows(batch.followees)]
    return np.where(rows == NOBODY, NOBODY, stored.indptr[rows] + places_in_lists(row_sizes(batch.followees)))
