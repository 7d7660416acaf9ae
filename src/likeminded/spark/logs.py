"""One log, cleaned and merged across the executors by the code that reads it on one machine."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import xxhash
from pyspark import RDD

from likeminded.data.erasure import rows_without
from likeminded.data.reading.merging import coded, merge_notes, merged_rows
from likeminded.data.reading.pieces import BYTES_PER_ROW, Mould, sample_of
from likeminded.data.reading.raw import RawTable, counted
from likeminded.data.reading.tables import clean_columns, reading_notes, tally_columns, with_plain_cells
from likeminded.data.reading.tallies import Tally
from likeminded.data.schema import Table
from likeminded.errors import DataError
from likeminded.progress import report
from likeminded.spark.pieces import Piece
from likeminded.spark.transport import kept, one_by_one, packed, unpacked

_MOST_MESSAGES = 30
_STEPS = 4

Part = tuple[bytes, int, int, int]
"""Parquet; its rows; the rows dropped for saying nothing; and those skipped for naming an erased user."""


@dataclass(frozen=True)
class Findings:
    """What some pieces showed. Its size does not grow with their number."""

    rows: int = 0
    samples: Mapping[str, RawTable] = field(default_factory=dict)  # One for each layout.
    tallies: Mapping[str, Tally] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    faulty: int = 0  # Pieces with problems.

    def __add__(self, more: "Findings") -> "Findings":
        return Findings(
            self.rows + more.rows,
            {**self.samples, **more.samples},
            {
                name: self.tallies.get(name, Counter()) + more.tallies.get(name, Counter())
                for name in {*self.tallies, *more.tallies}
            },
            tuple(dict.fromkeys(self.notes + more.notes))[: _MOST_MESSAGES + 1],
            tuple(dict.fromkeys(self.problems + more.problems))[: _MOST_MESSAGES + 1],
            self.faulty + more.faulty,
        )


def reduce_log(
    pieces: "RDD[Piece]", name: str, table: Table, folder: Path, size: int, erased: pl.Series
) -> tuple[int, int, list[str]]:
    """Write the merged log, less the `erased` users, to `folder` as Parquet parts.

    Gives the rows read, the rows written, and notes.
    """
    task = f"Reducing {table.name}"
    with kept(pieces):
        report(task, 0, _STEPS)
        outline = _sound(pieces.map(partial(_outline, name)), name)
        if not outline.rows:
            raise DataError(f"{name}: there is a header but no rows. Export it again with its rows.")
        mould = Mould.of(list(outline.samples.values()), name)
        raws = pieces.flatMap(lambda raw: [raw] if isinstance(raw, RawTable) and raw.cells.height else [])
        report(task, 1, _STEPS)
        mould = replace(mould, tallies=_sound(raws.map(partial(_tally, mould)), name).tallies)
        report(task, 2, _STEPS)
        _sound(raws.map(partial(_check, mould)), name)
        report(task, 3, _STEPS)
        count = -(-outline.rows * BYTES_PER_ROW // (2 * size))
        shares = raws.flatMap(partial(_shares, mould, count)).partitionBy(count, int)
        with kept(shares.mapPartitions(partial(_merge, table, erased))) as parts:
            written, dropped, skipped = _write(parts, folder)
    report(task, _STEPS, _STEPS)
    notes = merge_notes(table, dropped, outline.rows - dropped - skipped - written)
    notes += [f"skipped {counted(skipped, 'row')} of erased users."] * bool(skipped)
    return outline.rows, written, [*outline.notes, *(f"{name}: {note}" for note in notes)]


def _sound(each: "RDD[Findings]", name: str) -> Findings:
    found = each.fold(Findings(), Findings.__add__)
    if len(found.problems) > _MOST_MESSAGES:
        rest = f"{name}: there are more faults, in {counted(found.faulty, 'piece')} of it in all."
        raise DataError(*found.problems[:_MOST_MESSAGES], rest)
    if found.problems:
        raise DataError(*found.problems)
    if len(found.notes) > _MOST_MESSAGES:
        return replace(found, notes=(*found.notes[:_MOST_MESSAGES], f"{name}: there are more such notes."))
    return found


def _outline(name: str, piece: Piece) -> Findings:
    if isinstance(piece, DataError):
        return Findings(problems=piece.problems, faulty=1)
    layout = f"{piece.cells.schema} {piece.unit} {piece.separator} {piece.cells.is_empty()}"
    notes, faulty = (*piece.notes, *reading_notes(replace(piece, name=name))), int(bool(piece.problems))
    return Findings(piece.cells.height, {layout: sample_of(piece)}, {}, notes, piece.problems, faulty)


def _tally(mould: Mould, piece: RawTable) -> Findings:
    return Findings(tallies=tally_columns(mould.cast(piece)))


def _check(mould: Mould, piece: RawTable) -> Findings:
    try:
        _clean(mould, piece)
    except DataError as error:
        return Findings(problems=error.problems, faulty=1)
    return Findings()


def _clean(mould: Mould, piece: RawTable) -> pl.DataFrame:
    columns, problems = clean_columns(with_plain_cells(mould.cast(piece)))
    if problems:
        raise DataError(*problems)
    return pl.DataFrame({name: column.values for name, column in columns.items()})


def _shares(mould: Mould, count: int, piece: RawTable) -> Iterator[tuple[int, bytes]]:
    """The clean rows for each merging task. Sums taken here would depend on where pieces happen to end."""
    rows = _clean(mould, piece)
    tasks = _key_hashes(rows, piece.table) % np.uint64(count)
    for (task,), share in (
        rows.with_columns(task=tasks).partition_by("task", as_dict=True, include_key=False).items()
    ):
        yield int(task), packed(share)


def _key_hashes(rows: pl.DataFrame, table: Table) -> np.ndarray:
    """A hash of the whole key, which spreads even a bot's rows. Polars' own may differ between machines."""
    hashes = np.zeros(rows.height, np.uint64)
    if "time" in rows:
        hashes += rows["time"].to_physical().to_numpy().view(np.uint64)
    for column in table.required:
        distinct, places = coded(rows[column])
        each = np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in distinct), np.uint64)
        hashes = (hashes ^ each[places.to_numpy()]) * np.uint64(0x9E3779B97F4A7C15)
    return hashes >> np.uint64(32)  # A product's low bits are poorly mixed.


def _merge(table: Table, erased: pl.Series, shares: Iterable[tuple[int, bytes]]) -> Iterator[Part]:
    if frames := [unpacked(share) for _, share in shares]:
        whole = pl.concat(frames)
        rest = rows_without(whole, table.name, erased)
        rows, dropped = merged_rows(rest, table)
        rows.write_parquet(part := io.BytesIO())
        yield part.getvalue(), rows.height, dropped, whole.height - rest.height


def _write(parts: "RDD[Part]", folder: Path) -> list[int]:
    """Give the totals of the parts' counts.

    Parts pass through the driver one at a time, so executors need no right to write anywhere.
    """
    totals = [0, 0, 0]
    for number, (content, *counts) in enumerate(one_by_one(parts)):
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        if counts[0]:
            folder.mkdir(exist_ok=True)
            (folder / f"part-{number:05}.parquet").write_bytes(content)
    return totals
