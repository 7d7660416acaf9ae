"""Which items divide people beyond chance, which tastes they divide, and who their fans are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.optimize import nnls
from scipy.special import gammainccinv, ndtri

from likeminded.core.arrays import (
    Array,
    Bool,
    Float64,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    column_sizes,
    filter_cells,
    row_sizes,
    take_rows,
    transposed,
)
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.core.products import all_dots
from likeminded.core.ranking import Ranked, rounded
from likeminded.data.vocabulary import without_hidden
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.residuals import Residuals, centred


@dataclass(frozen=True)
class ControversySettings:
    risk: float = 0.05
    """That an interval misses the truth, and that chance names a taste for an item."""

    pseudo_ratings: int = 10
    """Of the usual variance, added to each rater's own."""

    least_variance: float = 0.2
    """That is expected at any level, as a share of the usual one."""

    few_ratings: int = 5
    many_ratings: int = 50
    """In judging how far items truly differ, one with fewer does not count, and one with more no further."""

    most_raters: int = 2000
    """Of an item, whose other ratings are searched for the tastes that it divides."""


SETTINGS = ControversySettings()


@dataclass(frozen=True)
class Disagreement:
    """For each item, the variance of its residuals over that expected of its level and raters, less 1."""

    excess: Float64  # Shrunk towards 0 as far as chance could explain it.
    low: Float64
    high: Float64

    @classmethod
    def measure(cls, residuals: Residuals) -> Self:
        """By empirical Bayes. If items differ no more than chance would make them, every excess is 0.

        An item's true ratio has an inverse gamma prior with mean 1, and each rating gives a gamma draw of it.
        """
        raters, width = column_sizes(residuals.cells), residuals.cells.shape[1]
        cells = filter_cells(residuals.cells, raters[residuals.cells.indices] > 1)
        users, items = cell_rows(cells), cells.indices
        squares = np.square(cells.data, dtype=np.float64) * raters[items] / (raters[items] - 1)
        if not cells.nnz or squares.mean() < 1e-10:
            return cls(*np.zeros((3, width)))
        levels = residuals.levels[items] + residuals.generosity[users]
        squares /= _expected_variances(levels, levels + cells.data, squares)
        elsewhere = np.bincount(users, squares)[users] - squares + SETTINGS.pseudo_ratings * squares.mean()
        ratios = squares * (row_sizes(cells)[users] - 1 + SETTINGS.pseudo_ratings) / elsewhere
        ratios = ratios / ratios.mean() - 1
        freedom = np.maximum(raters - 1, 0)
        raw = np.bincount(items, ratios, width) / np.maximum(raters, 1)
        # The variance of one ratio within its item, and that of the items' true ratios.
        within = np.square(ratios - raw[items]).sum() / freedom.sum()
        if (between := _between(raw, freedom, within)) < 1e-6:
            return cls(*np.zeros((3, width)))
        distinct, places = np.unique(freedom, return_inverse=True)
        draws = distinct * (1 + between) / max(within, 1e-3)
        shapes, scales = 2 + 1 / between + draws, 1 + 1 / between + draws[places] * (1 + raw)
        tails = (gammainccinv(shapes, tail) for tail in (SETTINGS.risk / 2, 1 - SETTINGS.risk / 2))
        return cls(*(scales / divisors[places] - 1 for divisors in (shapes - 1, *tails)))


def controversial(
    state: RatingsState, found: Disagreement, k: int, fans: int, fewest_ratings: int
) -> pl.DataFrame:
    """The items whose ratings surely disagree more than usual, with a row for each of their fans."""
    moments, scale = state.cache.items, state.parameters.scale
    lows = found.low.astype(np.float32)
    eligible = without_hidden((moments.counts >= fewest_ratings) & (lows > 0), state.evidence.items)
    items = Ranked.from_dense(np.where(eligible, lows, np.float32(-np.inf))[None], k).rows
    ratings = transposed(canonical(state.cache.all_users.ratings[:, items]))
    sides = [_divided_tastes(state, item, ratings[[place]].indices) for place, item in enumerate(items)]
    heads = pl.DataFrame(
        {
            "rank": np.arange(1, len(items) + 1),
            "item_id": state.evidence.items.texts(items),
            "ratings": moments.counts[items].astype(np.int64),
            "mean": scale.ratings(moments.means[items]),
            "spread": scale.points(np.sqrt(moments.variances(moments.pooled)[items])),
        }
    )
    tails = pl.DataFrame(
        {
            "rank": heads["rank"],
            "excess": rounded(found.excess[items]),
            "low": rounded(lows[items]),
            "high": rounded(found.high[items]),
            "liked_with": pl.Series([liked for liked, _ in sides], dtype=pl.String),
            "disliked_with": pl.Series([disliked for _, disliked in sides], dtype=pl.String),
        }
    )
    rows = heads.join(_fans(state, items, ratings, fans), on="rank", how="left", maintain_order="left_right")
    return rows.join(tails, on="rank", maintain_order="left")


def _expected_variances(levels: Float64, ratings: Float64, squares: Float64) -> Float64:
    """The variance of a rating at each fitted level: near an end of the scale there is less room to differ.

    The curve is that of normal noise cut off at the ends, as far as the squared residuals follow it. A free
    curve would explain divisive items away, since they gather in the middle of the scale.
    """
    usual, ends, shares = squares.mean(), (ratings.min(), ratings.max()), np.linspace(0, 1, 201)[1::2]
    typical, curves = np.quantile(levels, shares), []
    for spread in np.sqrt(usual) * np.geomspace(1, 16, 40):
        centres = np.linspace(ends[0] - 3 * spread, ends[1] + 3 * spread, 200)
        cut = np.clip(centres[:, None] + spread * ndtri(shares), *ends)
        curves.append((cut.mean(axis=1), cut.var(axis=1)))
    room = np.interp(levels, *min(curves, key=lambda one: abs(np.interp(typical, *one).mean() - usual)))
    (flat, slope), _ = nnls(np.column_stack([np.ones(len(room)), room]), squares)
    return np.asarray(np.maximum(flat + slope * room, SETTINGS.least_variance * usual))


def _between(raw: Float64, freedom: Array, within: float) -> float:
    """The variance of the items' true ratios, from how far their measured ones scatter beyond chance."""
    weights = np.minimum(freedom, SETTINGS.many_ratings) ** 2.0 * (freedom + 1 >= SETTINGS.few_ratings)
    chance = within / np.maximum(freedom, 1)
    return max(float(np.sum(weights * (raw**2 - chance)) / (weights.sum() or 1)), 0.0)


def _divided_tastes(state: RatingsState, item: int, raters: Array) -> tuple[str | None, str | None]:
    """The tag whose lovers rate the item highest, and the one whose lovers rate it lowest, if beyond chance.

    Without tags, they are other items.
    """
    theirs = take_rows(state.residuals.cells, raters[:: -(-len(raters) // SETTINGS.most_raters)])
    is_item = theirs.indices == item
    own, others = theirs.data[is_item].astype(np.float64), filter_cells(theirs, ~is_item)
    # Centred without the item, or a rating above a user's mean would put all their others below it.
    tastes, counts = centred(others, others.data), binarize(others)
    names = state.evidence.tags if state.tags.nnz else state.evidence.items
    if state.tags.nnz:
        counts = canonical(counts @ state.tags)
        tastes = canonical((tastes @ state.tags).multiply(counts.power(-0.5)))
    is_tested = without_hidden(column_sizes(counts) >= SMALLEST_CELL, names)
    errors = np.sqrt(np.square(own) @ tastes.power(2))
    z = np.where(is_tested, (own @ tastes) / np.maximum(errors, 1e-9), 0)
    least = ndtri(1 - SETTINGS.risk / 2 / max(is_tested.sum(), 1))
    liked, disliked = names.texts(np.array([z.argmax(), z.argmin()]))
    return liked if z.max() > least else None, disliked if z.min() < -least else None


def _fans(state: RatingsState, items: Array, ratings: Sparse, count: int) -> pl.DataFrame:
    """For each item by `rank`, the raters who put it furthest above their usual rating.

    `ratings` is (these items, users). Where a user has none, their predicted rating stands in.
    """
    parameters, scale = state.parameters, state.parameters.scale
    predictor, vectors, counts = parameters.predictor, state.cache.embeddings.whole, state.cache.items.counts
    is_shown: Bool = without_hidden(state.rating_counts > 0, state.evidence.users)
    usual = all_dots(vectors, state.mean_item.astype(np.float32)[:, None])[:, 0]
    usual += np.float32(np.sum(predictor.baselines[:-1] * counts) / max(counts.sum(), 1))
    lists = [Ranked.empty(0)]
    for place, item in enumerate(items):
        values = predictor.baselines[item] + all_dots(vectors, predictor.items[item, :, None])[:, 0]
        given = ratings[[place]]
        values[given.indices] = given.data
        liking = values.clip(*scale.bounds) - usual
        lists.append(Ranked.from_dense(np.where(is_shown & (liking > 0), liking, -np.inf)[None], count))
    fans = Ranked.joined(lists)
    theta = state.equations.theta.scores(fans.rows, parameters.profiles.items[items[fans.owners]], scale)
    return pl.DataFrame(
        {
            "rank": fans.owners.astype(np.int64) + 1,
            "fan_rank": fans.ranks,
            "user_id": state.evidence.users.texts(fans.rows),
            "liking": scale.points(fans.scores),
            "theta": rounded(theta),
        }
    )
