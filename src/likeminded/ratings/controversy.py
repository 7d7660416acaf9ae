"""The items whose ratings disagree most, and the users who like each more than others do."""

import numpy as np
import polars as pl

from likeminded.arrays import row_sizes
from likeminded.ranking import Ranked, figures
from likeminded.ratings.fitted import Fitted
from likeminded.ratings.predictions import highest


def controversial(fitted: Fitted, k: int, fans: int, fewest_ratings: int) -> pl.DataFrame:
    """A row for each fan of each item. Only users with ratings can be fans."""
    parameters, spreads, scale = fitted.parameters, fitted.derived.items, fitted.parameters.scale
    variances = spreads.variances(spreads.pooled).astype(np.float32)
    able = (spreads.counts >= fewest_ratings) & (spreads.squares > 0)
    divisive = Ranked.of_dense(np.where(able, variances, np.float32(-np.inf))[None], k)
    raters = np.flatnonzero(row_sizes(fitted.derived.everyone.ratings))
    liking = highest(
        parameters.predictor.items[divisive.rows], fitted.derived.tastes.whole[raters].T.copy(), fans
    )
    items, users = divisive.rows[liking.owners], raters[liking.rows]
    return pl.DataFrame(
        {
            "rank": divisive.ranks[liking.owners],
            "item_id": fitted.evidence.items.texts(items),
            "ratings": spreads.counts[items].astype(np.int64),
            "mean": scale.ratings(spreads.means[items]),
            "spread": scale.points(np.sqrt(variances[items])),
            "fan_rank": liking.ranks,
            "user_id": fitted.evidence.users.texts(users),
            "liking": scale.points(liking.scores),
            "theta": figures(fitted.equations.theta.of(users, parameters.profiles.items[items], scale)),
        }
    )
