"""The features of some candidates as one matrix, which kernels fill a few rows at a time."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from likeminded.core.arrays import Array, Bfloat16, Float32, Int32, Sparse, cell_rows
from likeminded.core.kernels import Csr, Links
from likeminded.core.kernels.features import SUM, dots, looked_up, votes
from likeminded.core.threads import cached, scratch

ONES, VALUES, SECONDS = range(3)
WHOLE_TABLE_ROWS = 1000


class Vote(NamedTuple):
    """A feature that is users' weighted links times a table, such as their items times item neighbours."""

    lane: int
    combined: int = SUM
    """Or `LARGEST`, or `CAPPED`."""

    of: int = VALUES
    """What of the table is multiplied: its `VALUES`, `ONES`, or the `SECONDS` that are given beside it."""


class Votes:
    """Features by name that one pass over a table gives. Those that share a lane multiply the same thing."""

    def __init__(self, by_name: Mapping[str, Vote]) -> None:
        self.names, self.ways = tuple(by_name), np.array(list(by_name.values()), np.int32)


class FeatureTable(Mapping[str, Float32]):
    """By name, a value for each stored cell of `candidates`. A feature that is left out is 0."""

    def __init__(self, candidates: Sparse, room: int) -> None:
        self.candidates, self.item_rows, self._starts = candidates, candidates.indices, candidates.indptr
        self.names: tuple[str, ...] = ()
        self.matrix = np.empty((room, len(candidates.indices)), np.float32)
        """A row for each of `names`, and spare ones."""

    def __getitem__(self, name: str) -> Float32:
        return np.asarray(self.matrix[dict(zip(self.names, range(len(self)), strict=True))[name]])

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def rows(self, *names: str) -> Float32:
        """Add features, and give their rows for the caller to fill."""
        first, self.names = len(self.names), self.names + names
        if len(rows := self.matrix[first : len(self.names)]) < len(names):
            raise ValueError(f"there is no room for {names}")
        return rows

    def add(self, name: str, values: Array) -> None:
        self.rows(name)[0] = values

    def add_votes(
        self,
        kinds: Votes,
        links: Links,
        gate: int,
        table: Csr,
        seconds: Float32 | None = None,
        depth: int = WHOLE_TABLE_ROWS,
    ) -> Float32:
        """Only links with a weight in lane `gate` count, and up to `depth` cells of a row of the table."""
        rows, seconds = self.rows(*kinds.names), table[2] if seconds is None else seconds
        votes(
            rows, self._starts, self.item_rows, kinds.ways, links, gate, table, seconds, depth, self._places
        )
        return rows

    def add_dots(self, names: tuple[str, ...], users: Float32, items: Bfloat16, scales: Float32) -> Float32:
        """Products of (users, names, dimensions) vectors with the candidates', times each item's scale."""
        dots(rows := self.rows(*names), self._starts, self.item_rows, users, items, scales)
        return rows

    def add_by_item(self, names: tuple[str, ...], values: Float32) -> Float32:
        """From (items, names) values."""
        looked_up(rows := self.rows(*names), values, self.item_rows)
        return rows

    def add_by_user(self, names: tuple[str, ...], values: Float32) -> None:
        """From (users, names) values."""
        looked_up(self.rows(*names), values, self._users)

    @cached
    def _users(self) -> Int32:
        return cell_rows(self.candidates)

    @cached
    def _places(self) -> Int32:
        return scratch(self.candidates.shape[1])
