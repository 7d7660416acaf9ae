"""A user's predicted ratings and best items."""

from dataclasses import replace

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Bool,
    Float32,
    Float64,
    Int32,
    cell_rows,
    row_sums,
    with_values,
)
from likeminded.core.products import all_dots, row_dots
from likeminded.core.ranking import Ranked
from likeminded.core.threads import spans
from likeminded.data.item_filter import ItemFilter
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.raters import Raters
from likeminded.ratings.uncertainty import RatingMoments, error_features
from likeminded.similarity.embeddings import lone_sources

_MOST_CELLS = 1_000_000  # Of a block of scores.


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
    vectors = np.where(has_lone_source(state, batch)[:, None], embeddings.individual, embeddings.whole)
    baselines, items = predictor.baselines[:-1], state.cache.items
    # The paper's method predicts the mean of every item for someone it knows nothing of. Such a list is put
    # in the order of the items' own mean ratings.
    blank = np.asarray(~vectors.any(axis=1) & (not baselines.any()))
    if not blank.any():
        return _ranked(vectors, state.item_columns, baselines, item_filter, k)
    columns = np.vstack([state.item_columns, items.shrunk_means])
    ranked = _ranked(np.column_stack([vectors, blank]), columns, baselines, item_filter, k)
    return replace(ranked, scores=np.where(blank[ranked.owners], np.float32(0), ranked.scores))


def has_lone_source(state: RatingsState, batch: Raters) -> Bool:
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
    blocks, excluded = (
        spans(len(vectors), max(_MOST_CELLS // max(len(baselines), 1), 1)),
        item_filter.excluded,
    )
    return Ranked.joined(
        [
            Ranked.from_dense(all_dots(vectors[span], columns) + baselines, k, excluded[span])
            for span in blocks
        ]
    )
