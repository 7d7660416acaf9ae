"""Training pairs: drawn so that rare social pairs are plentiful, and weighted so that this biases nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float32, Float64, Int32, Sparse, row_sizes, tidy, with_values
from likeminded.data.snapshot import Snapshot
from likeminded.similarity.features import OVERLAPS, Features, FeatureSet, Others, Targets, feature_matrix

SOCIAL = ("message count", "friendship", "common friends", "common groups")
"""The features that are zero for most pairs, closest tie first."""

_SOCIAL_SHARE = 0.4
_LEAST_EMPHASIS = 0.05


@dataclass(frozen=True)
class Pairs:
    user_rows: Int32
    other_rows: Int32
    values: Float32  # (pairs, columns)
    weights: Float64  # How many of all pairs each one stands for.

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))


def draw_pairs(
    features: Features, everyone: Snapshot, user_rows: Int32, count: int, rng: np.random.Generator
) -> Pairs:
    """About `count` pairs of one of `user_rows`, who must not be active, and an active user.

    Some are drawn evenly, and some in proportion to each social feature. A pair's chance under that mixture
    follows from its features, and its weight is the inverse (multiple importance sampling).
    """
    chosen, active = features.chosen, np.flatnonzero(everyone.active)
    targets = features.targets(everyone.take(user_rows))
    others = features.others(everyone.take(active))
    walks = [_Walk.of(targets, others, name) for name in SOCIAL if name in chosen.overlaps]
    walks = [walk for walk in walks if walk.totals.any()]
    each = int(count * _SOCIAL_SHARE / max(len(walks), 1))
    even = count - each * len(walks)
    draws = [rng.integers(len(user_rows) * len(active), size=even), *(walk.draw(each, rng) for walk in walks)]
    codes, repeats = np.unique(np.concatenate(draws), return_counts=True)
    target_rows, other_rows = (rows.astype(np.int32) for rows in np.divmod(codes, len(active)))
    values = feature_matrix(targets, others, target_rows, other_rows)
    expected = np.full(len(codes), even / (len(user_rows) * len(active)))
    for walk in walks:
        expected += each * walk.chance(target_rows, values[:, _column(chosen, walk.name)])
    return Pairs(user_rows[target_rows], active[other_rows].astype(np.int32), values, repeats / expected)


def emphasis(pairs: Pairs, chosen: FeatureSet) -> Float64:
    """Weights to learn by, with mean 1.

    At their true weights, friends are too small a share of the loss to earn a split. So each kind of tie is
    raised to a minimum share. A pair's kind follows from its features, so the expected label given the
    features, which is what a model learns, stays as it was.
    """
    ties = [pairs.values[:, _column(chosen, name)] > 0 for name in SOCIAL if name in chosen.overlaps]
    kinds = np.argmax([*ties, np.ones(len(pairs.weights), bool)], axis=0)
    shares = np.bincount(kinds, pairs.weights) / pairs.weights.sum()
    raised = np.maximum(shares, np.minimum(_LEAST_EMPHASIS, np.bincount(kinds) / len(kinds)))
    weights = pairs.weights * raised[kinds] / shares[kinds]
    return np.asarray(weights / weights.mean())


def _column(chosen: FeatureSet, name: str) -> int:
    return chosen.pair_columns[chosen.overlaps.index(name)]


@dataclass(frozen=True)
class _Walk:
    """From a target to something they have (a friend, a group), and on to an active user who has it too."""

    name: str
    outward: Sparse  # (targets, keys)
    onward: Sparse  # (keys, active users)
    totals: Float64  # The feature's sum over all active users, for each target.

    @classmethod
    def of(cls, targets: Targets, others: Others, name: str) -> Self:
        half = targets.halves[name]
        onward = tidy(others.halves[OVERLAPS[name].half].T)
        outward = with_values(half, half.data * onward.sum(axis=1, dtype=np.float64)[half.indices]).copy()
        outward.eliminate_zeros()
        return cls(name, outward, onward, outward.sum(axis=1, dtype=np.float64))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Pairs, as target row times the number of active users, plus the other's place among those."""
        target_rows = rng.choice(np.flatnonzero(row_sizes(self.outward)), count)
        others = _step(self.onward, _step(self.outward, target_rows, rng), rng)
        return np.asarray(target_rows * self.onward.shape[1] + others)

    def chance(self, target_rows: Int32, values: Float32) -> Float64:
        totals = np.where(self.totals > 0, self.totals, np.inf)
        return np.asarray(values / totals[target_rows] / np.count_nonzero(self.totals))


def _step(matrix: Sparse, rows: Array, rng: np.random.Generator) -> Array:
    """A column from each of the rows, in proportion to its value."""
    running = np.concatenate([[0], np.cumsum(matrix.data, dtype=np.float64)])
    first, end = matrix.indptr[rows], matrix.indptr[rows + 1]
    cells = np.searchsorted(running, rng.uniform(running[first], running[end]), side="right") - 1
    return np.asarray(matrix.indices[np.clip(cells, first, end - 1)])
