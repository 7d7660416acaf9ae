"""How good predictions are."""

import numpy as np

from likeminded.arrays import Array


def squared_error(labels: Array, predictions: Array, weights: Array) -> float:
    return float(np.average((labels - predictions) ** 2, weights=weights))


def log_loss(labels: Array, logits: Array, weights: Array) -> float:
    return float(np.average(np.logaddexp(0, logits) - labels * logits, weights=weights))
