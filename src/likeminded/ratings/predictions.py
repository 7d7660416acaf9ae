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
from likeminded.data.query import ItemFilter
from likeminded.data.vocabulary import Vocabulary, without_hidden
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.raters import Raters
from likeminded.ratings.uncertainty import RatingMoments, error_features
from likeminded.similarity.embeddings import lone_sources

PARTS = ("individual", "shared")
_MOST_CELLS = 1_000_000  # Of a block of scores.
_FEWEST_RATINGS = 5  # Of a tag or an item that is listed as typical.
_PSEUDO_RATINGS = 20


def predicted_columns(
    state: RatingsState, batch: Raters, users: Int32, items: Int32, level: float
) -> dict[str, Float64]:
    """The columns of `predict` for rows of `batch` and of items, among which may be `NOBODY`."""
    parameters, embeddings = state.parameters, state.embeddings(batch)
    scale, predictor = parameters.scale, parameters.predictor
    rows = items % np.int32(len(predictor.items))
    values = predictor.baselines[rows] + row_dots(embeddings.whole, predictor.items, users, rows)
    columns = {
        "rating": scale.ratings(values),
        "baseline": scale.levels(predictor.baselines[rows]),
        "individual": scale.points(row_dots(embeddings.individual, predictor.items, users, rows)),
        "shared": scale.points(row_dots(embeddings.shared, predictor.items, users, rows)),
    }
    if parameters.intervals is None:
        return columns
    moments = RatingMoments.by_user(batch.ratings).take(users), state.cache.items.take(items)
    margins = parameters.intervals.margins(error_features(*moments, scale.fractions(values)), level)
    values = values.clip(*scale.bounds)
    return columns | {"low": scale.ratings(values - margins), "high": scale.ratings(values + margins)}


def best_items(state: RatingsState, batch: Raters, item_filter: ItemFilter, k: int) -> Ranked:
    """Each user's k items with the highest predicted ratings: unclipped, or many at the top would tie."""
    predictor, embeddings = state.parameters.predictor, state.embeddings(batch)
    vectors = np.where(_has_lone_source(state, batch)[:, None], embeddings.individual, embeddings.whole)
    baselines, items = predictor.baselines[:-1], state.cache.items
    # The paper's method predicts the mean of every item for someone it knows nothing of. Such a list is put
    # in the order of the items' own mean ratings.
    blank = np.asarray(~vectors.any(axis=1) & (not baselines.any()))
    if not blank.any():
        return _ranked(vectors, state.item_columns, baselines, item_filter, k)
    columns = np.vstack([state.item_columns, items.shrunk_means])
    ranked = _ranked(np.column_stack([vectors, blank]), columns, baselines, item_filter, k)
    return replace(ranked, scores=np.where(blank[ranked.owners], np.float32(0), ranked.scores))


@dataclass(frozen=True)
class Topics:
    """The tags or items that can be typical of a taste. A vector is measured from that of the mean rating."""

    column: str
    names: Vocabulary
    rows: Array
    vectors: Float32  # (rank, topics)
    covariance: Float32  # (rank, rank): of the items' vectors, over all ratings.

    @classmethod
    def build(cls, state: RatingsState, *, by_tag: bool) -> Self:
        counts, items = state.cache.items.counts.astype(np.float64), state.parameters.predictor.items[:-1]
        weights = counts / max(counts.sum(), 1)
        vectors = items - np.einsum("i,ij", counts, items) / max(counts.sum(), 1)
        covariance = np.einsum("ij,ik", vectors * weights[:, None], vectors).astype(np.float32)
        if by_tag:
            # A tag with few ratings is shrunk, or the rarest tags would always stand out.
            sums, counts = state.tags.T @ (vectors * counts[:, None]), counts @ state.tags
            vectors = sums / (counts + _PSEUDO_RATINGS)[:, None]
        column, names = ("tag", state.evidence.tags) if by_tag else ("item_id", state.evidence.items)
        rows = np.flatnonzero(without_hidden(counts >= _FEWEST_RATINGS, names))
        return cls(column, names, rows, np.ascontiguousarray(vectors[rows].T, np.float32), covariance)

    def variances(self, embeddings: Float32) -> Float64:
        """How much each taste varies over the items. Rating everything higher is no taste."""
        variances = (all_dots(embeddings, self.covariance) * embeddings).sum(axis=1, dtype=np.float64)
        return np.asarray(np.maximum(variances, 0))


def interests(state: RatingsState, batch: Raters, topics: Topics, k: int) -> pl.DataFrame:
    """Each user's individual and shared part: its share, its strength, and the k topics most typical of it.

    `owner` is the user's row in `batch`. A part that favours nothing has one row, without a topic.
    """
    embeddings, scale = state.embeddings(batch), state.parameters.scale
    parts = np.stack([embeddings.individual, embeddings.shared], axis=1).reshape(
        -1, embeddings.shared.shape[1]
    )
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
    parts[1::2][_has_lone_source(state, batch)] = 0
    ranked = top_products(parts, topics.vectors, k)
    typical = pl.DataFrame(
        {
            "list": ranked.owners,
            "rank": ranked.ranks,
            topics.column: topics.names.texts(topics.rows[ranked.rows]),
            "lift": scale.points(ranked.scores),
        }
    )
    favoured = typical.filter(pl.col("lift") > 0)
    return heads.join(favoured, on="list", how="left", maintain_order="left_right").drop("list")


def followee_weights(state: RatingsState, batch: Raters) -> pl.DataFrame:
    """A row for each facet of each link of `batch`, whose row is `owner`. A person's links have the prior."""
    profiles, links = state.parameters.profiles, batch.followees
    user_rows, facets = batch.user_rows[cell_rows(links)], len(profiles.g)
    stored_cells = state.parameters.links.indptr[user_rows] + places_in_lists(row_sizes(links))
    a = take(profiles.a.T, np.where(user_rows == NOBODY, NOBODY, stored_cells), 1)
    return pl.DataFrame(
        {
            "owner": cell_rows(links).repeat(facets),
            "followee_id": state.evidence.users.texts(links.indices.repeat(facets)),
            "facet": np.tile(np.arange(1, facets + 1), links.nnz),
            "weight": rounded(profiles.g * a * l1_normalize(links).data[:, None]).ravel(),
        }
    )


def top_products(vectors: Float32, columns: Float32, k: int) -> Ranked:
    """For each of the vectors, the k columns that it has the highest products with."""
    return Ranked.joined([Ranked.from_dense(scores, k) for _, scores in _in_blocks(vectors, columns)])


def _has_lone_source(state: RatingsState, batch: Raters) -> Bool:
    """Mark the users whose shared part is nearly all one other's taste, which their lists would show."""
    follows_raters = row_sums(batch.followees, state.shrinkage[batch.followees.indices]) > 0
    followee, follower = (lone_sources(one, state.shrinkage) for one in (batch.followees, batch.followers))
    return np.asarray(np.where(follows_raters, followee, follower) != NOBODY)


def _ranked(
    vectors: Float32, columns: Float32, baselines: Float32, item_filter: ItemFilter, k: int
) -> Ranked:
    """The k best items that the filter allows, by `baselines + vectors @ columns`."""
    if item_filter.listed is not None:
        cells = item_filter.keep(item_filter.listed)
        dots = row_dots(vectors, columns.T, cell_rows(cells), cells.indices)
        return Ranked.from_sparse(with_values(cells, baselines[cells.indices] + dots), k)
    baselines = np.where(item_filter.allowed, baselines, np.float32(-np.inf))
    blocks, excluded = _in_blocks(vectors, columns), item_filter.excluded
    return Ranked.joined([Ranked.from_dense(dots + baselines, k, excluded[span]) for span, dots in blocks])


def _in_blocks(vectors: Float32, columns: Float32) -> Iterator[tuple[slice, Float32]]:
    """`vectors @ columns`, a few rows at a time, so that memory stays bounded."""
    for span in spans(len(vectors), max(_MOST_CELLS // max(columns.shape[1], 1), 1)):
        yield span, all_dots(vectors[span], columns)
