"""What users can have in common with seeds, as matrices with a row per user."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import (
    Sparse,
    column_sizes,
    scaled_columns,
    scaled_rows,
    unit_rows,
    with_values,
)
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import Snapshot, as_matrix
from likeminded.products import product_sizes
from likeminded.similarity.circles import Circles


@dataclass(frozen=True)
class Traits:
    """Each kind is a list of factors, since everyone's tags would be several times the size of the events."""

    circles: Circles
    tags: Sparse  # (items, tags), weighed by rarity. An item with many tags counts no more than one with few.

    @classmethod
    def of(cls, evidence: Evidence, everyone: Snapshot, circles: Circles) -> Self:
        tags = as_matrix(evidence.item_tags, len(evidence.items), len(evidence.tags))
        holders = product_sizes(everyone.seen, tags)[1] if tags.nnz else column_sizes(tags)
        rarity = np.log((len(everyone) + 1) / np.maximum(holders, 1))
        return cls(circles, unit_rows(scaled_columns(tags, rarity)))

    def __call__(self, who: Snapshot) -> dict[str, list[Sparse]]:
        liked = unit_rows(with_values(who.strengths, np.sqrt(who.strengths.data)))
        lengths, _ = product_sizes(liked, self.tags)
        return {
            "liked items": [liked],
            "seen items": [who.seen],
            "tags": [scaled_rows(liked, 1 / np.where(lengths > 0, lengths, 1)), self.tags],
            **{name: [block] for name, block in self.circles.blocks(who).items()},
        }
