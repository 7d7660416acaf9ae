"""The strongest simple prediction: the mean, plus a bias for the user and one for the item."""

from itertools import product

import numpy as np
from numpy.random import Generator

from likeminded.arrays import Array, Int32, Sparse, cell_rows, take
from likeminded.ratings.holdout import Holdout
from likeminded.ratings.raters import Raters
from likeminded.ratings.scale import Scale

_PENALTIES = (1, 3, 10, 30)
_UNTESTED = (10, 10)
_ROUNDS = 10


def bias_ratings(everyone: Raters, scale: Scale, users: Int32, items: Int32, rng: Generator) -> Array:
    """The two penalties are chosen on held-out ratings, as the models' settings are."""
    holdout, penalties = Holdout.of(everyone, scale, rng), _UNTESTED
    if holdout is not None:
        errors = {
            pair: holdout.errors(_biases(holdout.known.ratings, pair, holdout.users, holdout.items))
            for pair in product(_PENALTIES, _PENALTIES)
        }
        penalties = min(errors, key=lambda pair: float(np.square(errors[pair]).mean()))
    return scale.ratings(_biases(everyone.ratings, penalties, users, items))


def _biases(ratings: Sparse, penalties: tuple[int, int], users: Int32, items: Int32) -> Array:
    sides, biases = (cell_rows(ratings), ratings.indices), [np.zeros(size) for size in ratings.shape]
    weights = [
        np.bincount(rows, minlength=n) + p for rows, n, p in zip(sides, ratings.shape, penalties, strict=True)
    ]
    for side in (1, 0) * _ROUNDS:
        left = ratings.data - biases[1 - side][sides[1 - side]]
        biases[side] = np.bincount(sides[side], left, ratings.shape[side]) / weights[side]
    return np.asarray(take(biases[0], users, 0) + take(biases[1], items, 0))
