"""The ratings on which a fit chooses its settings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.arrays import Float32, Int32, cell_rows
from likeminded.ratings.raters import Raters
from likeminded.ratings.scale import Scale

_SHARE = 0.1
_FEWEST, _MOST = 50, 200_000


@dataclass(frozen=True)
class Holdout:
    known: Raters  # Everyone, without these ratings or any sign of their items.
    users: Int32
    items: Int32
    ratings: Float32
    bounds: Float32  # The lowest and highest rating, as fitted.

    @classmethod
    def of(cls, everyone: Raters, scale: Scale, rng: Generator) -> Self | None:
        """None where so few could be spared that any choice would be luck."""
        ratings = everyone.ratings
        if (count := min(int(_SHARE * ratings.nnz), _MOST)) < _FEWEST:
            return None
        hidden = np.zeros(ratings.nnz, bool)
        hidden[rng.choice(ratings.nnz, count, replace=False)] = True
        cells = cell_rows(ratings)[hidden], ratings.indices[hidden], ratings.data[hidden]
        return cls(everyone.without(hidden), *cells, scale.bounds)

    def errors(self, predictions: Float32) -> Float32:
        return np.asarray(self.ratings - predictions.clip(*self.bounds))
