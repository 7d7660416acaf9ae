"""Niches: scores that reach the long tail, from an SVD in which rare items and light users count more."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Sparse,
    binarize,
    column_sizes,
    row_sizes,
    scaled_columns,
    scaled_rows,
    unit_rows,
    without_noise,
)
from likeminded.core.products import cell_dots, matmul, truncated_svd
from likeminded.core.ranker import Feature
from likeminded.recommend.component import Component, Context, Request
from likeminded.recommend.neighbours import UserNeighbours


@dataclass(frozen=True)
class NicheSettings:
    dimensions: tuple[int, int] = (16, 256)
    rows_each: int = 16
    """In that range, each takes so many items and half as many users, so that none is one person's."""

    most_values: int = 2**26
    item_power: float = 0.35
    """An item counts as its viewers to the power of minus this, and a user as their items to minus a half."""

    broad_share: int = 4
    """One in so many dimensions, the leading ones, are also scored by themselves."""


SETTINGS = NicheSettings()
_CIRCLES = "contacts' niche", "circle's niche"
_own = partial(Feature, reason="own history", monotone=False, needs_support=False)


@dataclass(frozen=True)
class Niches(Component):
    NAME = "niches"
    FEATURES = (
        _own("niche", prior=0.3),
        *map(_own, ["niche, liked", "niche cosine", "broad niche", "broad niche cosine"]),
        *(Feature(name, "predicted taste", monotone=False) for name in _CIRCLES),
    )

    vectors: Float32  # (items, dimensions)
    rarity: Float32  # (items,)
    scales: Float32  # (3, items) From a dot product to a score, a cosine, and a broad cosine. 0 if too rare.

    @classmethod
    def build(cls, context: Context) -> Self:
        history = context.eligible_history
        viewers, lengths = column_sizes(history), row_sizes(history)
        rarity = np.maximum(viewers, 1).astype(np.float32) ** -SETTINGS.item_power
        rows = int(min(np.count_nonzero(viewers), 2 * np.count_nonzero(lengths)))
        fewest, most = SETTINGS.dimensions
        rank = max(min(rows // SETTINGS.rows_each, SETTINGS.most_values // len(viewers), most), fewest)
        vectors, _ = truncated_svd(
            [scaled_rows(scaled_columns(history, rarity), np.maximum(lengths, 1) ** -0.5)], rank
        )
        norms = (np.linalg.norm(part, axis=1) + 1e-6 for part in (vectors, vectors[:, : _broad(vectors)]))
        return cls(vectors, rarity, (context.well_known / np.array([rarity, *norms])).astype(np.float32))

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        def dots(vectors: list[Float32]) -> Float32:
            return without_noise(cell_dots(vectors, self.vectors, candidates))

        values: dict[str, Array] = {}
        to_score, to_cosine, to_broad_cosine = self.scales[:, candidates.indices]
        if request.is_cold:
            circles = request.context.component(UserNeighbours).circles(request)
            values |= zip(_CIRCLES, dots(list(map(self._embed, circles))) * to_score, strict=True)
        if (history := request.last_items).nnz:
            own = self._embed(binarize(history))
            own, liked, broad = dots(
                [own, self._embed(history), unit_rows(own * (np.arange(own.shape[1]) < _broad(own)))]
            )
            values |= {
                "niche": own * to_score,
                "niche, liked": liked * to_score,
                "niche cosine": own * to_cosine,
                "broad niche": broad * to_score,
                "broad niche cosine": broad * to_broad_cosine,
            }
        return values

    def fits(self, users: int, items: int) -> bool:
        return len(self.vectors) == len(self.rarity) == items and self.scales.shape == (3, items)

    def _embed(self, items: Sparse) -> Float32:
        return unit_rows(matmul(scaled_columns(items, self.rarity), self.vectors))


def _broad(vectors: Float32) -> int:
    return len(vectors.T) // SETTINGS.broad_share
