"""A table too big for memory, as pieces that the usual readers parse and the usual cleaning takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from likeminded.data.reading.delimited import delimited_pieces, read_delimited
from likeminded.data.reading.files import check_present, part_files, read_part, reader_of
from likeminded.data.reading.json_lines import json_pieces, read_json_lines
from likeminded.data.reading.parquet import parquet_pieces, read_parquet, row_group_runs
from likeminded.data.reading.parts import joined_cells, joined_separator, part_name, with_partitions
from likeminded.data.reading.raw import RawTable
from likeminded.data.reading.settings import Settings
from likeminded.data.reading.tallies import Tally
from likeminded.data.reading.text import is_longer
from likeminded.data.schema import Table

BYTES_PER_ROW = 64
"""What a row of a log is taken to weigh, where sizes are counted in rows."""

_TEXT_PIECES = {read_delimited: delimited_pieces, read_json_lines: json_pieces}


@dataclass(frozen=True)
class Stretch:
    """What one reader goes through from start to end: a file, or some row groups of one."""

    part: Path
    root: Path
    groups: range | None = None

    def pieces(self, table: Table, settings: Settings, size: int) -> Iterator[RawTable]:
        """Pieces of about `size` bytes."""
        check_present(self.part)
        if self.groups is not None:
            yield from parquet_pieces(
                self.part, self.root, table, settings, self.groups, size // BYTES_PER_ROW
            )
        elif (split := _TEXT_PIECES.get(reader_of(self.part, self.root))) and is_longer(self.part, size):
            for piece in split(self.part, part_name(self.part, self.root), table, settings, size):
                yield with_partitions(piece, self.part, self.root)
        else:
            yield read_part(self.part, self.root, table, settings)


def stretches(path: Path, size: int) -> list[Stretch]:
    """A table's file or folder, divided as far as can be done without reading its rows."""
    found = []
    for part in part_files(path):
        if reader_of(part, path) is read_parquet:
            found += [Stretch(part, path, run) for run in row_group_runs(part, path, size // BYTES_PER_ROW)]
        else:
            found.append(Stretch(part, path))
    return found


def sample_of(piece: RawTable) -> RawTable:
    """All that `Mould.of` needs of a piece: its types, and whether it has rows."""
    rows = min(piece.cells.height, 1)
    return replace(piece, cells=piece.cells.clear(rows), places=piece.places.head(0), notes=(), problems=())


@dataclass(frozen=True)
class Mould:
    """What the pieces of a table must share, so that each is cleaned as it would be within the whole."""

    types: pl.DataFrame
    separator: str | None
    tallies: Mapping[str, Tally]

    @classmethod
    def of(cls, samples: Sequence[RawTable], name: str) -> "Mould":
        return cls(joined_cells(samples, name).clear(), joined_separator(samples), {})

    def cast(self, piece: RawTable) -> RawTable:
        cells = pl.concat([self.types, piece.cells], how="diagonal_relaxed")
        return replace(piece, cells=cells, separator=self.separator, whole=self.tallies)
