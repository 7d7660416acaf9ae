"""Who was forgotten, without their ids."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from likeminded.arrays import Bool, Int64, UInt8
from likeminded.errors import require

_SALT_BYTES = 16


@dataclass(frozen=True)
class Forgotten:
    """It can confirm an id that is put to it, and lists none."""

    salt: UInt8
    hashes: Int64  # Sorted, so that their order says nothing.

    @classmethod
    def nobody(cls) -> Self:
        return cls(np.frombuffer(secrets.token_bytes(_SALT_BYTES), np.uint8), np.empty(0, np.int64))

    def including(self, ids: pl.Series) -> Self:
        return type(self)(self.salt, np.union1d(self.hashes, self._hashed(ids)))

    def holds(self, ids: pl.Series) -> Bool:
        return np.isin(self._hashed(ids), self.hashes)

    def check(self) -> None:
        require(self.salt.shape == (_SALT_BYTES,) and self.hashes.ndim == 1, "forgotten ids")

    def _hashed(self, ids: pl.Series) -> Int64:
        salt = self.salt.tobytes()
        digests = (hashlib.blake2b(one.encode(), digest_size=8, salt=salt).digest() for one in ids)
        return np.frombuffer(b"".join(digests), "<i8")
