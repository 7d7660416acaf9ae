"""Content: an item's tags, title words, attributes and vector, and its likeness to what the user liked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Sparse,
    column_sizes,
    l2_normalize,
    scaled_columns,
    unit_rows,
    with_values,
    without_noise,
)
from likeminded.core.products import cell_dots, matmul, truncated_svd
from likeminded.core.ranker import Feature
from likeminded.data.periods import DAY
from likeminded.data.user_matrices import as_matrix
from likeminded.recommend.component import Component, Context, Request
from likeminded.recommend.item_content import terms_of
from likeminded.similarity.reasons import shared_tags


@dataclass(frozen=True)
class ContentSettings:
    term_dimensions: int = 32
    lately: float = 5.0
    """The steps in which a recent item's weight falls by e."""


SETTINGS = ContentSettings()
_alike = partial(Feature, reason="own tags", needs_support=False)


@dataclass(frozen=True)
class Content(Component):
    NAME = "content"
    FEATURES = (
        _alike("own content", prior=0.1),
        _alike("own content, lately"),
        Feature(
            "unlike disliked content", "disliked tags", prior=0.15, fixed=True, scale=1, needs_support=False
        ),
        Feature("freshness", "freshness", prior=0.1, needs_support=False),
    )

    vectors: Float32  # (items, dimensions), of length 1 or 0: an SVD of the terms, beside the given vectors.
    freshness: Float32  # (items,) 1 until it is published, and falling with the days since. 0 if not known.

    @classmethod
    def build(cls, context: Context) -> Self:
        blocks, published = context.content, context.evidence.published
        terms = terms_of(blocks)
        rarity = np.log((terms.shape[0] + 1) / np.maximum(column_sizes(terms), 1))
        units = l2_normalize(scaled_columns(terms, rarity))
        embedded = unit_rows(matmul(units, truncated_svd([units], SETTINGS.term_dimensions)[0]))
        freshness = np.zeros(len(embedded), np.float32)
        if published is not None and not np.isnan(published).all():
            now = context.periods.as_of or np.nanmax(published)
            freshness[:] = np.nan_to_num((1 + np.maximum(now - published, 0) / DAY) ** -0.5)
        return cls(unit_rows(np.hstack([embedded, blocks["vectors"].toarray()])), freshness)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        own = {"own content": request.once(self.own)}
        if request.users.is_dated:
            own["own content, lately"] = self._profile(
                with_values(request.last_items, request.lately(SETTINGS.lately))
            )
        if request.users.disliked.nnz:
            own["unlike disliked content"] = self._profile(request.dislikes)
        values: dict[str, Array] = dict(
            zip(own, without_noise(cell_dots(list(own.values()), self.vectors, candidates)), strict=True)
        )
        if (
            "unlike disliked content" in values
        ):  # Only as far as it is more like their dislikes than their likes.
            values["unlike disliked content"] = -np.maximum(
                values["unlike disliked content"] - np.maximum(values["own content"], 0), 0
            )
        items = candidates.indices  # A new item's freshness is a feature of `NewItems`.
        return values | {"freshness": (self.freshness[items] * request.context.popularity.eligible[items])}

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        evidence = request.context.evidence
        tags = as_matrix(evidence.item_tags, len(evidence.items), len(evidence.tags))

        def likeness(own: Sparse, verb: str) -> str:
            shared = shared_tags((own @ tags).toarray()[0], tags[[item_row]], evidence.tags.series)
            return (
                f"shares {shared} with what they {verb}"
                if shared
                else f"in content, it is like what they {verb}"
            )

        unlike = "in content, it is unlike what they watched"
        return {
            "own tags": likeness(request.last_items, "watched") if parts.get("own tags", 0) > 0 else unlike,
            "disliked tags": likeness(request.dislikes, "disliked"),
            "freshness": "the later an item was published, the more this counts",
        }

    def fits(self, users: int, items: int) -> bool:
        return len(self.vectors) == len(self.freshness) == items

    def own(self, request: Request) -> Float32:
        """(users, dimensions): the direction of the content that each has watched."""
        return self._profile(request.last_items)

    def _profile(self, items: Sparse) -> Float32:
        return unit_rows(matmul(items, self.vectors))
