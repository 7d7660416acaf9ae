"""Vectors in a quarter of the space, for tables with a row for every user."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import Float32, Sparse, UInt8
from likeminded.core.errors import require
from likeminded.core.kernels import csr
from likeminded.core.kernels.codes import ZERO, gather_codes
from likeminded.core.threads import spans

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class CompactVectors:
    """Each value is kept to within 0.4% of the largest in its row."""

    codes: UInt8  # (rows, dimensions)
    scales: Float32  # (rows,) What one step of a code stands for.

    @classmethod
    def encode(cls, vectors: Float32) -> Self:
        codes, scales = np.empty(vectors.shape, np.uint8), np.empty(len(vectors), np.float32)
        for rows in spans(len(vectors), _ROWS_AT_ONCE):
            scales[rows] = np.abs(vectors[rows]).max(axis=1, initial=1e-30) / (ZERO - 1)
            codes[rows] = vectors[rows] / scales[rows, None] + (ZERO + 0.5)
        return cls(codes, scales)

    def sums(self, weights: Sparse) -> Float32:
        """`weights @ vectors`"""
        require(weights.shape[1] == len(self.codes), "vectors")
        out = np.zeros((weights.shape[0], self.codes.shape[1]), np.float32)
        gather_codes(csr(weights), self.codes, self.scales, out)
        return out

    def check(self) -> None:
        require(self.codes.ndim == 2 and self.scales.shape == self.codes.shape[:1], "vectors")
