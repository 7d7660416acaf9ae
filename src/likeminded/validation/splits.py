"""Splits by user, since pairs that share a user are not independent."""

import numpy as np

from likeminded.arrays import Int32


def user_folds(user_rows: Int32, count: int, most_users: int, rng: np.random.Generator) -> list[Int32]:
    """Up to `count` disjoint, sorted, non-empty random groups, of at most `most_users` users in all."""
    chosen = rng.permutation(user_rows)[:most_users]
    return [np.sort(chosen[fold::count]) for fold in range(min(count, len(chosen)))]
