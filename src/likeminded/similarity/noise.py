"""Noise on the features of training pairs, which keeps the model from learning the wrong things.

A target appears in hundreds of pairs, and a few attributes are enough to single them out, so trees would
learn those people rather than people like them. And active users may all have an age, and all have an
individuality, while the users asked about need not.
"""

import numpy as np

from likeminded.arrays import Float32
from likeminded.similarity.features import FeatureSet

_TARGET_BLANKS = 0.25
_OTHER_BLANKS = 0.02
_WHOLE_SIDE_BLANKS = 0.03
_INACTIVE_OTHERS = 0.05
_BLUR = 0.7


def with_noise(values: Float32, chosen: FeatureSet, target_count: int, rng: np.random.Generator) -> Float32:
    """Blur the target's numbers, blank attributes of either side, and make some others look inactive."""
    values = values.copy()
    attributes, other = (
        values[:, : len(chosen.attributes)],
        values[:, chosen.other_columns.start : chosen.other_columns.stop],
    )
    for column, attribute in zip(attributes.T, chosen.attributes, strict=True):
        if attribute.categories is None:
            # The more targets there are, the finer the differences that they can vouch for.
            _blur(column, _BLUR / target_count ** (1 / 3), rng)
    for side, share in (attributes, _TARGET_BLANKS), (other[:, : len(chosen.attributes)], _OTHER_BLANKS):
        side[(rng.random(side.shape) < share) | (rng.random((len(side), 1)) < _WHOLE_SIDE_BLANKS)] = np.nan
    inactive = rng.random(len(values)) < _INACTIVE_OTHERS
    other[inactive, len(chosen.attributes) :] = np.nan
    values[inactive, values.shape[1] - len(chosen.tastes) :] = 0
    return values


def _blur(column: Float32, spread: float, rng: np.random.Generator) -> None:
    """Swap each value for one of nearby rank, which suits any scale or skew."""
    known = rng.permutation(np.flatnonzero(~np.isnan(column)))
    known = known[np.argsort(column[known], kind="stable")]
    places = np.arange(len(known)) + rng.normal(0, spread * len(known), len(known))
    last = len(known) - 1
    reflected = np.clip(last - np.abs(last - np.abs(places)), 0, last)
    column[known] = column[known[np.rint(reflected).astype(int)]]
