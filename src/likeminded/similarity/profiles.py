"""Interest profiles (eq. 1, 2), their cosines (eq. 3 to 5) and individuality (eq. 6, 7)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import (
    Float32,
    Float64,
    Sparse,
    column_sizes,
    row_sizes,
    scaled_rows,
    unit_rows,
    with_values,
)
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import as_matrix
from likeminded.errors import require
from likeminded.products import product, product_sizes

PROFILES = ("ptp", "rtp", "item")


def possible_profile(evidence: Evidence, asked: str) -> str:
    """Without tags, profiles are by item."""
    return "item" if evidence.item_tags is None else asked


@dataclass(frozen=True)
class Profiler:
    """Turns viewed items into profiles, for one span of time. Without tags, each item is its own tag."""

    item_tags: Sparse | None
    tag_shares: Float64  # |U_i| / |U|, among the users active in the span.
    representative: bool

    @classmethod
    def of(cls, evidence: Evidence, profile: str, viewed: Sparse) -> Self:
        """`viewed` (users, items) holds 1 for what each user viewed in the span."""
        shape = len(evidence.items), len(evidence.tags)
        item_tags = None if profile == "item" else as_matrix(evidence.item_tags, *shape)
        holders = column_sizes(viewed) if item_tags is None else product_sizes(viewed, item_tags)[1]
        return cls(item_tags, holders / max(int(np.count_nonzero(row_sizes(viewed))), 1), profile == "rtp")

    def weights(self, viewed: Sparse) -> Sparse:
        """(users, tags): items viewed with the tag (eq. 1), for RTP times log2(|U| / |U_i|) (eq. 2)."""
        return self._weighed(viewed if self.item_tags is None else product(viewed, self.item_tags))

    def unit_factors(self, viewed: Sparse) -> list[Sparse]:
        """Matrices whose product is `units`, which for everyone's history is several times their size."""
        if self.item_tags is None:
            return [unit_rows(viewed)]
        tags = self._weighed(self.item_tags)
        lengths, _ = product_sizes(viewed, tags)
        return [scaled_rows(viewed, 1 / np.where(lengths > 0, lengths, 1)), tags]

    def _weighed(self, counts: Sparse) -> Sparse:
        if not self.representative:
            return counts
        shares = self.tag_shares[counts.indices]
        return with_values(counts, counts.data * np.log2(1 / np.where(shares > 0, shares, 1)))

    def units(self, viewed: Sparse) -> Sparse:
        """Profiles of length 1 or 0, whose dot products are the similarities of eq. 3 to 5."""
        return unit_rows(self.weights(viewed))

    def individuality(self, units: Sparse) -> Float32:
        """Eq. 6 and 7. Despite the name, it is high for mainstream taste."""
        return np.asarray(units @ self.tag_shares, np.float32)

    def check(self) -> None:
        require(self.item_tags is None or self.item_tags.shape[1:] == self.tag_shares.shape, "tags")


def mean_similarity(units: Sparse) -> float:
    """The mean cosine over all pairs of different rows: (‖Σp‖² - Σ‖p‖²) / (n² - n)."""
    count = units.shape[0]
    values = units.data.astype(np.float64)
    between = np.sum(np.bincount(units.indices, values) ** 2) - np.sum(values**2)
    return max(float(between), 0.0) / max(count * (count - 1), 1)
