"""A cheap guess at who the pair model will score highest, so that only those need to be scored.

The model's scores of targets against users form a matrix that is close to one of low rank. Some anchor
targets are scored against everyone, once, which places each user in a space of few dimensions. A new target
is scored against some probe users, and least squares puts them in the same space (a CUR decomposition).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Float32, Int32, Sparse, from_rows, tidy, within
from likeminded.errors import require
from likeminded.kernels.selection import largest_dots
from likeminded.products import all_dots, largest_products
from likeminded.ranking import largest
from likeminded.similarity.features import OVERLAPS, Targets
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.index import SearchIndex

ANCHORS = 192
_DIMENSIONS = 32
_MOST_KEYS = 32
_MOST_PER_KEY = 200
_TIED = 32


@dataclass(frozen=True)
class Sketch:
    coordinates: Float32  # (dimensions, users)
    probes: Int32  # Places in the index, sorted.
    reading: Float32  # (probes, dimensions) From a target's scores of the probes to their place.

    @classmethod
    def of(cls, scores: Float32, probe_count: int) -> Self:
        """From (anchors, users) scores."""
        count, coordinates = scores.shape[1], np.zeros((_DIMENSIONS, scores.shape[1]), np.float32)
        squares, turn = np.linalg.eigh((scores @ scores.T).astype(np.float64))
        leading = np.flatnonzero(squares > max(1e-6 * squares.max(initial=0), 1e-12))[-_DIMENSIONS:]
        coordinates[: len(leading)] = (turn[:, leading] * np.sqrt(count / squares[leading])).T.astype(
            np.float32
        ) @ scores
        probes = np.sort(np.random.default_rng(0).permutation(count)[:probe_count]).astype(np.int32)
        known = coordinates[:, probes].astype(np.float64)
        reading = np.linalg.solve(known @ known.T + np.eye(_DIMENSIONS), known)
        return cls(coordinates, probes, np.ascontiguousarray(reading.T, np.float32))

    def likeliest(
        self, index: SearchIndex, model: HybridScorer, targets: Targets, count: int, handicaps: Float32 | None
    ) -> Sparse:
        """(targets, users) with `count` cells a row. `handicaps` are those taken off the anchors' scores."""
        rows = len(targets.values)
        require(self.coordinates.shape[1] == len(index) >= count, "active users")
        probed = index.predicted_at(model, targets, _in_rows(np.tile(self.probes, (rows, 1)), len(index)))
        probed = probed.reshape(rows, len(self.probes)) - (0 if handicaps is None else handicaps[self.probes])
        return _in_rows(largest_dots(all_dots(probed, self.reading), self.coordinates, count), len(index))

    def check(self) -> None:
        require(
            len(self.coordinates) == _DIMENSIONS and within(self.probes, self.coordinates.shape[1]),
            "active users",
        )
        require(self.reading.shape == (len(self.probes), _DIMENSIONS), "active users")


def leaders_of(index: SearchIndex) -> dict[str, Sparse]:
    """(keys, users): for each friend, group or past tag, the few users who have most of it."""
    return {
        name: largest(tidy(half.T), _MOST_PER_KEY) for name, half in index.halves.items() if name != "recent"
    }


def tied(targets: Targets, leaders: dict[str, Sparse]) -> list[Sparse]:
    """The users who share most with each target, by each overlap. Rare ties leave no trace in a sketch."""
    return [
        largest_products(largest(half, _MOST_KEYS), leaders[OVERLAPS[name].half], _TIED)
        for name, half in targets.halves.items()
        if half.nnz
    ]


def _in_rows(columns: Int32, width: int) -> Sparse:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return from_rows(starts, columns.ravel(), np.ones(columns.size, np.float32), width)
