"""Predicted ratings for given pairs, and the items with the highest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from likeminded.arrays import NOBODY, Bool, Float32, Float64, Int32, cell_rows, row_sums, with_values
from likeminded.kernels.threads import spans
from likeminded.products import all_dots, row_dots
from likeminded.ranking import Ranked
from likeminded.ratings.fitted import Fitted
from likeminded.ratings.intervals import error_causes
from likeminded.ratings.raters import Raters
from likeminded.ratings.spreads import Spreads
from likeminded.recommending.offers import Offer
from likeminded.similarity.tastes import lone_sources

_MOST_CELLS = 1_000_000


def predictions(fitted: Fitted, who: Raters, users: Int32, items: Int32, level: float) -> dict[str, Float64]:
    """The columns of `predict` for rows of `who` and of items, among which may be `NOBODY`."""
    parameters, tastes = fitted.parameters, fitted.tastes(who)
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
    spreads = Spreads.of_users(who.ratings).take(users), fitted.derived.items.take(items)
    margins = parameters.intervals.margins(error_causes(*spreads, scale.fractions(values)), level)
    values = values.clip(*scale.bounds)
    return columns | {"low": scale.ratings(values - margins), "high": scale.ratings(values + margins)}


def best_items(fitted: Fitted, who: Raters, offer: Offer, k: int) -> Ranked:
    """Scores are not clipped, or many items at the top of the range would tie."""
    predictor, tastes = fitted.parameters.predictor, fitted.tastes(who)
    vectors = np.where(shares_with_one(fitted, who)[:, None], tastes.individual, tastes.whole)
    baselines, items = predictor.baselines[:-1], fitted.derived.items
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


def shares_with_one(fitted: Fitted, who: Raters) -> Bool:
    """Whose shared part is nearly all one other user's taste, which a list made from it would show."""
    follows_raters = row_sums(who.followees, fitted.trust[who.followees.indices]) > 0
    followee, follower = (lone_sources(links, fitted.trust) for links in (who.followees, who.followers))
    return np.asarray(np.where(follows_raters, followee, follower) != NOBODY)


def _ranked(vectors: Float32, columns: Float32, baselines: Float32, offer: Offer, k: int) -> Ranked:
    if offer.listed is not None:
        cells = offer.keep(offer.listed)
        dots = row_dots(vectors, columns.T, cell_rows(cells), cells.indices)
        return Ranked.of_sparse(with_values(cells, baselines[cells.indices] + dots), k)
    baselines = np.where(offer.allowed, baselines, np.float32(-np.inf))
    return Ranked.joined(
        [
            Ranked.of_dense(scores + baselines, k, offer.excluded[span])
            for span, scores in _in_blocks(vectors, columns)
        ]
    )


def _in_blocks(vectors: Float32, columns: Float32) -> Iterator[tuple[slice, Float32]]:
    """`vectors @ columns`, a few rows at a time, so that memory stays bounded."""
    for span in spans(len(vectors), max(_MOST_CELLS // max(columns.shape[1], 1), 1)):
        yield span, all_dots(vectors[span], columns)


def highest(vectors: Float32, columns: Float32, k: int) -> Ranked:
    """For each of the vectors, the k columns that it has the highest products with."""
    return Ranked.joined([Ranked.of_dense(scores, k) for _, scores in _in_blocks(vectors, columns)])
