"""Content: an item's tags, title words, attributes and vector, and its likeness to what the user liked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Bfloat16,
    Float32,
    Sparse,
    as_bfloat16,
    binarize,
    column_sizes,
    l2_normalize,
    scaled_columns,
    unit_rows,
)
from likeminded.core.feature_table import FeatureTable
from likeminded.core.products import matmul, truncated_svd
from likeminded.core.ranker import Feature
from likeminded.core.threads import cached
from likeminded.data.periods import DAY
from likeminded.recommend.component import Component, has_vectors
from likeminded.recommend.context import Context
from likeminded.recommend.item_content import terms_of
from likeminded.recommend.last_items import EVEN, LIKED, MEDIUM
from likeminded.recommend.request import Request, lanes
from likeminded.similarity.reasons import shared_tags


@dataclass(frozen=True)
class ContentSettings:
    term_dimensions: int = 32


SETTINGS = ContentSettings()
_NAMES, _LANES = ("own content", "own content, lately"), lanes(LIKED, MEDIUM)
_EVEN = lanes(EVEN)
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

    vectors: Bfloat16  # (items, dimensions), of length 1 or 0: an SVD of the terms, beside the given vectors.
    freshness: Float32  # (items,) 1 until it is published, and falling with the days since. 0 if not known.
    known_freshness: Float32  # (items, 1) With 0 for a new item, whose freshness is a feature of `NewItems`.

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
        vectors = unit_rows(np.hstack([embedded, blocks["vectors"].toarray()]))
        return cls(as_bfloat16(vectors), freshness, freshness[:, None] * context.popularity.eligible[:, None])

    def features(self, request: Request, table: FeatureTable) -> None:
        table.add_by_item(("freshness",), self.known_freshness)
        if not self._has_content:
            return
        scales = request.context.every_item
        liked = table.add_dots(_NAMES[: 1 + request.is_dated], request.once(self.own), self.vectors, scales)[
            0
        ]
        if dislikes := request.dislikes:  # Only as far as it is more like their dislikes than their likes.
            profiles = request.embed(dislikes, _EVEN, self.vectors, unit=True)
            (disliked,) = table.add_dots(("unlike disliked content",), profiles, self.vectors, scales)
            np.minimum(np.maximum(liked, 0) - disliked, 0, out=disliked)

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        evidence, tags = request.context.evidence, request.context.item_tags

        def likeness(own: Sparse, verb: str) -> str:
            shared = shared_tags((own @ tags).toarray()[0], tags[[item_row]], evidence.tags.series)
            return (
                f"shares {shared} with what they {verb}"
                if shared
                else f"in content, it is like what they {verb}"
            )

        unlike = "in content, it is unlike what they watched"
        return {
            "own tags": likeness(request.users.strengths, "watched")
            if parts.get("own tags", 0) > 0
            else unlike,
            "disliked tags": likeness(binarize(request.users.disliked), "disliked"),
            "freshness": "the later an item was published, the more this counts",
        }

    def fits(self, users: int, items: int) -> bool:
        return has_vectors(self.vectors, items) and len(self.freshness) == self.known_freshness.size == items

    def own(self, request: Request) -> Float32:
        """(users, ways, dimensions): the direction of the content that each liked, and if dated, lately."""
        return request.embed(request.last_items, _LANES[: 1 + request.is_dated], self.vectors, unit=True)

    @cached
    def _has_content(self) -> bool:
        return bool(self.vectors.any())
