"""Item-based scores by EASE (Steck 2019): each popular item, regressed on all the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float32,
    Int32,
    Sparse,
    binarize,
    cell_rows,
    column_sizes,
    l2_normalize,
    places_of,
    with_columns,
    within,
)
from likeminded.core.errors import counted, require
from likeminded.core.products import matmul
from likeminded.core.ranker import Feature
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import Component, Context, Request, best_of_head, last_items
from likeminded.similarity.reasons import tag_names


@dataclass(frozen=True)
class EASESettings:
    l2: float = 45
    """The penalty is this times the root of the mean number of viewers."""

    last_items: int = 8
    items_named: int = 2


SETTINGS = EASESettings()


@dataclass(frozen=True)
class EASE(Component):
    """The solve is cubic in the items, so it covers only the head. Others are reached through neighbours."""

    NAME = "ease"
    FEATURES = (
        Feature("ease", "own history", contrast=True, prior=0.4),
        Feature("ease, liked", "own history", contrast=True),
        Feature("ease, lately", "own history", contrast=True, needs_time=True),
    )

    items: Int32  # Sorted.
    places: Int32  # Each item's among those, or `NOBODY`.
    weights: Float32  # How much having seen the row's item speaks for the column's.

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls.fit(context.eligible_history, context.head_items)

    @classmethod
    def fit(cls, history: Sparse, items: Int32) -> Self:
        """With P = (XᵀX + λI)⁻¹, the weights are -P / diag(P), and zero on the diagonal."""
        places = places_of(items, history.shape[1])
        if not len(items):
            return cls(items, places, np.zeros((0, 0), np.float32))
        head = with_columns(history, places, len(items))
        gram = (head.T @ head).toarray(order="F")
        gram[np.diag_indices_from(gram)] += SETTINGS.l2 * np.sqrt(column_sizes(head).mean())
        inverse = np.triu(lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0])
        weights = np.ascontiguousarray((inverse + inverse.T) / -inverse.diagonal())
        np.fill_diagonal(weights, 0)
        return cls(items, places, weights)

    def candidates(self, request: Request, item_filter: ItemFilter, k: int) -> Iterator[Sparse]:
        scores = request.once(self._of_history)
        yield best_of_head(np.where(scores > 0, scores, -np.inf), self.items, self.places, item_filter)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        places = self.places[candidates.indices]
        in_head = np.flatnonzero(places != NOBODY)
        cells = cell_rows(candidates)[in_head] * len(self.items) + places[in_head]

        def at_candidates(scores: Float32) -> Float32:
            values = np.zeros(candidates.nnz, np.float32)
            values[in_head] = scores.ravel()[cells]
            return values

        return {
            "ease": at_candidates(request.once(self._of_history)),
            "ease, liked": at_candidates(self._scores(request.last_items)),
            "ease, lately": at_candidates(
                self._scores(binarize(last_items(request.users, SETTINGS.last_items)))
            ),
        }

    def details(self, request: Request, item_row: int) -> dict[str, str]:
        if not (seen := request.users.seen.nnz):
            return {}
        own = np.flatnonzero(np.isin(self.items, request.last_items.indices))
        weights = self.weights[own][:, self.items == item_row].sum(axis=1)
        best = np.argsort(-weights, kind="stable")[: min(SETTINGS.items_named, int((weights > 0).sum()))]
        if len(titles := tag_names(request.context.evidence, "item").gather(self.items[own[best]])):
            return {"own history": "often watched with " + " and ".join(titles)}
        return {"own history": f"from {counted(seen, 'item')} seen, and the users who saw the same"}

    def fits(self, users: int, items: int) -> bool:
        return self.places.shape == (items,) and within(self.items, items)

    def check(self) -> None:
        require(self.weights.shape == (len(self.items),) * 2 and (np.diff(self.items) > 0).all(), "items")
        require(within(self.places + 1, len(self.items) + 1), "items")

    def _of_history(self, request: Request) -> Float32:
        return self._scores(binarize(request.last_items))

    def _scores(self, history: Sparse) -> Float32:
        """(users, head items) from (users, items)."""
        return matmul(with_columns(l2_normalize(history), self.places, len(self.items)), self.weights)
