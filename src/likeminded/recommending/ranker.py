"""The learned ranker: a linear blend of the signals, corrected by small monotone boosted trees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from likeminded.arrays import Float32
from likeminded.errors import require
from likeminded.kernels.ranker import bend, score
from likeminded.recommending.signal_kinds import SIGNALS
from likeminded.trees.forest import Forest

_HALF_SETTLED = 5


@dataclass(frozen=True)
class Ranker:
    """Trees alone rank coarsely at the very top of a list, and a blend alone misses interactions."""

    names: tuple[str, ...]
    scales: Float32  # (signals,)
    weights: Float32  # (2, 2, signals): without and with history, for each of `shapes`.
    forest: Forest

    def scores(self, signals: Mapping[str, Float32]) -> Float32:
        values = np.array([signals[name] for name in self.names])
        return score(
            values, settledness(signals), np.reciprocal(self.scales), self.weights, self.forest.splits
        )

    def contributions(self, signals: Mapping[str, Float32]) -> tuple[float, dict[str, float]]:
        """For a single item: a constant, and what each signal adds to it."""
        values = matrix(signals, self.names)
        mean, parts = self.forest.contributions(values[0])
        return mean, dict(zip(self.names, (parts + self._terms(values, signals)[0]).tolist(), strict=True))

    def _terms(self, values: Float32, signals: Mapping[str, Float32]) -> Float32:
        straight, bent = shapes(values, self.scales)
        new, settled = (straight * weights[0] + bent * weights[1] for weights in self.weights)
        return np.asarray(new + (settled - new) * settledness(signals)[:, None])

    def check(self) -> None:
        count = len(self.names)
        require(set(self.names) <= set(SIGNALS), "signals")
        require(self.scales.shape == (count,) and self.weights.shape == (2, 2, count), "ranker's weights")
        require(self.forest.category_counts.shape == (count,), "trees")


def matrix(signals: Mapping[str, Float32], names: tuple[str, ...]) -> Float32:
    return np.column_stack([signals[name] for name in names])


def shapes(values: Float32, scales: Float32) -> tuple[Float32, Float32]:
    """Each signal as it is, and with diminishing returns."""
    scaled = values / scales
    return scaled, bend(scaled.ravel()).reshape(scaled.shape)


def settledness(signals: Mapping[str, Float32]) -> Float32:
    """How far the blend has moved from a newcomer's weights to those of a user with a long history."""
    return signals["items seen"] / (signals["items seen"] + _HALF_SETTLED)
