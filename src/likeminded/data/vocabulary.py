"""Text as plain arrays, and the one translation between ids and row numbers."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.arrays import NOBODY, Array, Int32, Int64, UInt8, starts_of
from likeminded.data.reading.ids import FEW_IDS
from likeminded.data.reading.merging import coded
from likeminded.errors import require


@dataclass(frozen=True)
class Texts:
    """Text number i is `utf8[starts[i]:starts[i + 1]]`."""

    utf8: UInt8
    starts: Int64

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        utf8 = np.frombuffer(texts.str.join("").item().encode(), np.uint8)
        return cls(utf8, starts_of(texts.str.len_bytes().to_numpy()))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def series(self) -> pl.Series:
        texts = pa.LargeStringArray.from_buffers(
            len(self), pa.py_buffer(self.starts), pa.py_buffer(self.utf8)
        )
        texts.validate(full=True)
        return pl.Series(texts)

    def texts(self, rows: Array) -> pl.Series:
        return self.series.gather(rows)

    def check(self) -> None:
        require(len(self.series) == len(self), "texts")


@dataclass(frozen=True)
class Vocabulary(Texts):
    """Distinct ids in sorted order, so that row numbers never depend on the order of the input."""

    @classmethod
    def gather(cls, *columns: pl.Series) -> Self:
        distinct = [pl.Series(dtype=pl.String), *(column.unique() for column in columns)]
        return cls.of(pl.concat(distinct).drop_nulls().unique().sort())

    @classmethod
    def numbering(cls, columns: list[pl.Series]) -> tuple[Self, list[Int32]]:
        """The vocabulary of columns without gaps, and each one's rows in it, from one pass of hashing."""
        distinct, places = coded(pl.concat(list(filter(len, columns)) or [pl.Series(dtype=pl.String)]))
        order = distinct.arg_sort()
        rows = np.argsort(order.to_numpy()).astype(np.int32)[places.to_numpy()]
        ends = np.cumsum([len(column) for column in columns], dtype=int)
        return cls.of(distinct.gather(order)), [part.copy() for part in np.split(rows, ends)[:-1]]

    def rows(self, ids: pl.Series) -> Int32:
        """The row of each id, or `NOBODY`."""
        if len(ids) <= FEW_IDS and ids.dtype == pl.String and not ids.has_nulls():
            return np.array([self._row(one.encode()) for one in ids.to_list()], np.int32)
        if len(ids) >= len(self):  # Hashing pays once the ids outnumber the vocabulary.
            codes = ids.cast(pl.Enum(self.series), strict=False).to_physical().cast(pl.Int32)
            return codes.fill_null(NOBODY).to_numpy(writable=True)
        near = self.series.search_sorted(ids).clip(upper_bound=len(self) - 1)
        found = (self.series.gather(near) == ids).fill_null(False)
        return np.where(found.to_numpy(), near.to_numpy().astype(np.int32), np.int32(NOBODY))

    def _row(self, wanted: bytes) -> int:
        def text(row: int) -> bytes:
            return self.utf8[self.starts[row] : self.starts[row + 1]].tobytes()

        row = bisect_left(range(len(self)), wanted, key=text)
        return row if row < len(self) and text(row) == wanted else NOBODY

    def check(self) -> None:
        require((self.series[1:] > self.series[:-1]).all(), "ids")
