"""How good predictions are."""

from collections.abc import Iterable

import numpy as np

from likeminded.arrays import Array, Float64


def squared_error(labels: Array, predictions: Array, weights: Array) -> float:
    return float(np.average((labels - predictions) ** 2, weights=weights))


def log_loss(labels: Array, logits: Array, weights: Array) -> float:
    return float(np.average(np.logaddexp(0, logits) - labels * logits, weights=weights))


def aucs(labels: Array, scores: Array, weightings: Iterable[Array]) -> Float64:
    """Under each weighting, the chance that a true case outscores a false one, a tie counting half.

    It is NaN without both kinds.
    """
    levels = np.unique(scores, return_inverse=True)[1]
    return np.array([_auc(labels, levels, weights) for weights in weightings])


def _auc(labels: Array, levels: Array, weights: Array) -> float:
    true, false = np.bincount(levels, weights * labels), np.bincount(levels, weights * (1 - labels))
    contests = true.sum() * false.sum()
    return float(true @ (np.cumsum(false) - false / 2) / contests) if contests else np.nan
