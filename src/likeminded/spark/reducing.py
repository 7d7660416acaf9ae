"""Reducing a data folder whose logs are too big for one machine.

Each log is read as pieces on the executors, and cleaned and merged by the code that reads it on one machine.
"""

import io
import os
import pickle
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash
from pyspark import RDD, SparkContext, TaskContext
from pyspark.sql import DataFrame, SparkSession

from likeminded.core.errors import DataError, OutputError, UsageError, counted, whole_number
from likeminded.core.progress import report
from likeminded.data.erasure import Erasures, rows_without, tables_without
from likeminded.io.cleaning import (
    clean_id_table,
    clean_table,
    column_stats,
    merge_notes,
    merged_rows,
    reading_notes,
    skip_notes,
    usable_rows,
)
from likeminded.io.compact import coded
from likeminded.io.files import (
    BYTES_PER_ROW,
    Partition,
    Schema,
    check_present,
    find_partitions,
    find_tables,
    locate,
    read_file,
    sample_of,
)
from likeminded.io.frames import read_frame
from likeminded.io.items import with_tags_moved
from likeminded.io.raw import (
    SAMPLE_ROWS,
    ColumnStatistics,
    RawTable,
    match_columns,
    row_numbers,
    unread_places,
)
from likeminded.io.schema import LOGS, SETTINGS_FILE, TABLES, Settings, Table, settings_text
from likeminded.io.unread_times import refuse_unread_times
from likeminded.spark.sessions import columns_at, one_by_one, packed, persisted, unpacked
from likeminded.storage.addresses import Address, as_path
from likeminded.storage.atomic import DRAFT_PREFIX, filling

_MOST_MESSAGES = 30
_STEPS = 4

Piece = RawTable | DataError
"""A fault travels as data. Raised, it would be tried again, and come back inside a Java stack trace."""

Part = tuple[bytes, int, int, int]
"""Parquet; its rows; the rows dropped for saying nothing; and those skipped for naming an erased user."""


@dataclass(frozen=True)
class Reduction:
    """What `reduce` returns: the size of each log before and after, and what was done to it.

    Args:
        rows_read: By log, "events" or "messages", the rows that it had.
        rows_written: By log, the rows that are left once it is merged.
        notes: What was merged, dropped or left out, as sentences.

    Example:
        >>> result = lms.reduce(spark, "export", "compact")
        >>> result.rows_written["events"] <= result.rows_read["events"]
        True
    """

    rows_read: Mapping[str, int]
    rows_written: Mapping[str, int]
    notes: tuple[str, ...]


def reduce(
    spark: SparkSession,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    events: DataFrame | None = None,
    messages: DataFrame | None = None,
    piece_bytes: int = 64 * 2**20,
) -> Reduction:
    """Write a new data folder that gives the same model as `data`, with its events and messages merged.

    Args:
        spark: A classic session, not Spark Connect.
        data: A data folder, or one file of events. Executors must find its logs at the driver's path.
        output: A new or empty folder on the driver, written whole or not at all.
        events: Takes the place of the folder's events.
        messages: Takes the place of the folder's messages.
        piece_bytes: About how much a task reads at a time.

    Returns:
        The rows of each log before and after, and notes.

    Example:
        >>> log = spark.createDataFrame([("ana", "v1"), ("ana", "v1")], "user_id string, item_id string")
        >>> lms.reduce(spark, "export", "compact", events=log).rows_written["events"]
        1
    """
    size = whole_number("piece_bytes", piece_bytes, 2**10, 2**29)
    frames = {name: frame for name, frame in zip(LOGS, (events, messages), strict=True) if frame is not None}
    if not all(isinstance(frame, DataFrame) for frame in frames.values()):
        raise UsageError("events and messages must be Spark DataFrames: put a file in the folder instead")
    _check_local(data, output)
    folder, given = locate(Path(data))
    settings = dict.fromkeys(TABLES, Settings()) | given
    found = find_tables(folder, {name: one for name, one in given.items() if name not in frames})
    if found.problems:
        raise DataError(*found.problems)
    _check_local(*found.paths.values())
    check_place(Path(output), found.paths.values())
    read, written, notes = {}, {}, list(found.notes)
    others = {name: path for name, path in found.paths.items() if name not in LOGS}
    erased = pl.Series(dtype=pl.String)
    if "erased" in others:
        erased = clean_id_table(read_file(others["erased"], TABLES["erased"], settings["erased"])).to_series()
    with filling(Path(output), private=True) as draft:
        if len(erased):
            notes += _write_without(erased, others, settings, draft)
            others = {"erased": others["erased"]}
        carried = {name: _carry(path, name, draft) for name, path in others.items()}
        for log in (name for name in LOGS if name in frames or name in found.paths):
            if log in frames:
                name, pieces = f"{log} frame", _frame_pieces(frames[log], TABLES[log], settings[log])
            else:
                name = found.paths[log].name
                pieces = _file_pieces(spark.sparkContext, found.paths[log], TABLES[log], settings[log], size)
            read[log], written[log], more = _reduce_log(pieces, name, TABLES[log], draft / log, size, erased)
            notes += more
        _write_settings(draft, settings, carried)
    return Reduction(read, written, tuple(notes))


def _check_local(*paths: str | os.PathLike[str]) -> None:
    if any(isinstance(as_path(path), Address) for path in paths):
        raise UsageError(
            "reduce needs folders that every executor can open: mount the bucket, or give the log as a "
            "Spark DataFrame"
        )


def check_place(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse a bad place before any work is done."""
    target = output.resolve()
    if target.is_file() or any(not path.name.startswith(DRAFT_PREFIX) for path in target.glob("*")):
        raise UsageError(f"{output} already holds other files: choose a new or empty folder")
    if any(target.is_relative_to(path.resolve()) for path in inputs):
        raise UsageError(f"{output} lies within an input, and would become a part of it: choose another")
    if not target.parent.is_dir():
        raise OutputError(f"cannot write {output}: its folder does not exist. Make it, or choose another")


def _file_pieces(
    context: SparkContext, path: Path, table: Table, settings: Settings, size: int
) -> "RDD[Piece]":
    """A log's file or folder of parts, as pieces of about `size` bytes on the executors."""

    def read(partition: Partition) -> Iterator[Piece]:
        if not partition.part.exists():
            yield DataError(
                f"{partition.part} is not there for an executor. Mount the folder at this path on every "
                "machine, or give the log as a Spark DataFrame."
            )
            return
        try:
            yield from partition.pieces(table, settings, size)
        except DataError as error:
            yield error

    found = find_partitions(path.absolute(), size)
    weight = sum(part.stat().st_size for part in {partition.part for partition in found})
    # Small files share a task, since starting one costs more than reading them.
    tasks = min(len(found), max(context.defaultParallelism, 8 * weight // size))
    pieces = context.parallelize(found, tasks).flatMap(read)
    # A text file is read by one task from start to end, but the rest of the work on it can be shared.
    return pieces.repartition(weight // size) if weight // size > 2 * tasks else pieces


def _frame_pieces(frame: DataFrame, table: Table, settings: Settings) -> "RDD[Piece]":
    """A log's DataFrame, as a piece for each of its Arrow batches."""
    header = match_columns(frame.columns, table, settings, f"{table.name} frame")

    if "time" not in header.positions and unread_places(header):
        sample = columns_at(frame, {str(place): place for place in range(len(header.names))}).limit(
            SAMPLE_ROWS
        )
        refuse_unread_times(read_frame(sample.toArrow().rename_columns(header.names), table, settings), None)

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task, first = TaskContext.get(), 1
        name = f"{header.where}, partition {task.partitionId() if task else 0}"
        for batch in batches:
            raw = read_frame(pa.table(batch), table, replace(settings, columns={}))
            places = row_numbers(batch.num_rows, first)
            piece = replace(raw, name=name, settings=settings, header=header, places=places)
            yield pa.record_batch({"piece": [pickle.dumps(piece)]})
            first += batch.num_rows

    pickled = columns_at(frame, dict(header.positions)).mapInArrow(read, "piece binary")
    return pickled.rdd.map(lambda row: pickle.loads(row[0]))


@dataclass(frozen=True)
class _Findings:
    """What some pieces showed. Its size does not grow with their number."""

    rows: int = 0
    samples: Mapping[str, RawTable] = field(default_factory=dict)  # One for each layout.
    statistics: Mapping[str, ColumnStatistics] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    faulty: int = 0  # Pieces with problems.
    skipped: Counter[str] = field(default_factory=Counter)  # Unusable rows, by their fault.

    def __add__(self, more: "_Findings") -> "_Findings":
        ours, theirs = self.statistics, more.statistics
        return _Findings(
            rows=self.rows + more.rows,
            samples={**self.samples, **more.samples},
            statistics={n: ours.get(n, Counter()) + theirs.get(n, Counter()) for n in {*ours, *theirs}},
            notes=tuple(dict.fromkeys(self.notes + more.notes))[: _MOST_MESSAGES + 1],
            problems=tuple(dict.fromkeys(self.problems + more.problems))[: _MOST_MESSAGES + 1],
            faulty=self.faulty + more.faulty,
            skipped=self.skipped + more.skipped,
        )


def _reduce_log(
    pieces: "RDD[Piece]", name: str, table: Table, folder: Path, size: int, erased: pl.Series
) -> tuple[int, int, list[str]]:
    """Write the merged log, less the `erased` users, to `folder` as Parquet parts.

    Gives the rows read, the rows written, and notes.
    """
    task = f"Reducing {table.name}"
    with persisted(pieces):
        report(task, 0, _STEPS)
        outline = _gathered(pieces.map(partial(_outline, name)), name)
        if not outline.rows:
            raise DataError(f"{name}: there is a header but no rows. Export it again with its rows.")
        schema = Schema.from_samples(list(outline.samples.values()), name)
        raws = pieces.flatMap(lambda raw: [raw] if isinstance(raw, RawTable) and raw.cells.height else [])
        report(task, 1, _STEPS)
        schema = replace(schema, stats=_gathered(raws.map(partial(_statistics, schema)), name).statistics)
        report(task, 2, _STEPS)
        unusable = _gathered(raws.map(partial(_check, schema)), name).skipped
        if unusable.total() == outline.rows:
            raise DataError(f"{name}: no row is left, since it {' and '.join(skip_notes(unusable))}")
        report(task, 3, _STEPS)
        count = -(-outline.rows * BYTES_PER_ROW // (2 * size))
        buckets = raws.flatMap(partial(_split_by_key, schema, count)).partitionBy(count, int)
        with persisted(buckets.mapPartitions(partial(_merge, table, erased))) as parts:
            written, dropped, skipped = _write(parts, folder)
    report(task, _STEPS, _STEPS)
    merged = outline.rows - unusable.total() - dropped - skipped - written
    notes = skip_notes(unusable) + merge_notes(table, dropped, merged)
    notes += [f"skipped {counted(skipped, 'row')} of erased users."] * bool(skipped)
    return outline.rows, written, [*outline.notes, *(f"{name}: {note}" for note in notes)]


def _gathered(each: "RDD[_Findings]", name: str) -> _Findings:
    """The sum of all pieces' findings, or a `DataError` with their problems."""
    found = each.fold(_Findings(), _Findings.__add__)
    if len(found.problems) > _MOST_MESSAGES:
        rest = f"{name}: there are more faults, in {counted(found.faulty, 'piece')} of it in all."
        raise DataError(*found.problems[:_MOST_MESSAGES], rest)
    if found.problems:
        raise DataError(*found.problems)
    if len(found.notes) > _MOST_MESSAGES:
        return replace(found, notes=(*found.notes[:_MOST_MESSAGES], f"{name}: there are more such notes."))
    return found


def _outline(name: str, piece: Piece) -> _Findings:
    """A piece's size, layout, notes and problems, before any cell is cleaned."""
    if isinstance(piece, DataError):
        return _Findings(problems=piece.problems, faulty=1)
    layout = f"{piece.cells.schema} {piece.unit} {piece.separator} {piece.cells.is_empty()}"
    notes, faulty = (*piece.notes, *reading_notes(replace(piece, name=name))), int(bool(piece.problems))
    samples = {layout: sample_of(piece)}
    return _Findings(piece.cells.height, samples, notes=notes, problems=piece.problems, faulty=faulty)


def _statistics(schema: Schema, piece: RawTable) -> _Findings:
    return _Findings(statistics=column_stats(schema.cast(piece)))


def _check(schema: Schema, piece: RawTable) -> _Findings:
    try:
        return _Findings(skipped=usable_rows(schema.cast(piece))[1])
    except DataError as error:
        return _Findings(problems=error.problems, faulty=1)


def _split_by_key(schema: Schema, count: int, piece: RawTable) -> Iterator[tuple[int, bytes]]:
    """The clean rows for each merging task. Sums taken here would depend on where pieces happen to end."""
    rows = usable_rows(schema.cast(piece))[0]
    tasks = _key_hashes(rows, piece.table) % np.uint64(count)
    buckets = rows.with_columns(task=tasks).partition_by("task", as_dict=True, include_key=False)
    return ((int(task), packed(bucket)) for (task,), bucket in buckets.items())


def _key_hashes(rows: pl.DataFrame, table: Table) -> np.ndarray:
    """A hash of ids and time, which spreads even a bot's rows. Polars' own may differ between machines."""
    hashes = np.zeros(rows.height, np.uint64)
    if "time" in rows:
        hashes += rows["time"].to_physical().to_numpy().view(np.uint64)
    for column in table.required:
        distinct, places = coded(rows[column])
        each = np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in distinct), np.uint64)
        hashes = (hashes ^ each[places.to_numpy()]) * np.uint64(0x9E3779B97F4A7C15)
    return hashes >> np.uint64(32)  # A product's low bits are poorly mixed.


def _merge(table: Table, erased: pl.Series, buckets: Iterable[tuple[int, bytes]]) -> Iterator[Part]:
    """One task's rows, less those of erased users, merged into a part."""
    if frames := [unpacked(bucket) for _, bucket in buckets]:
        whole = pl.concat(frames)
        rest = rows_without(whole, table.name, erased)
        rows, dropped = merged_rows(rest, table)
        rows.write_parquet(part := io.BytesIO())
        yield part.getvalue(), rows.height, dropped, whole.height - rest.height


def _write(parts: "RDD[Part]", folder: Path) -> list[int]:
    """Write the parts to `folder`, and give the totals of their counts.

    Parts pass through the driver one at a time, so executors need no right to write anywhere.
    """
    totals = [0, 0, 0]
    for number, (content, *counts) in enumerate(one_by_one(parts)):
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        if counts[0]:
            folder.mkdir(exist_ok=True)
            (folder / f"part-{number:05}.parquet").write_bytes(content)
    return totals


def _carry(path: Path, table: str, draft: Path) -> str:
    """Copy a table as it is, and give its new name. It is named after the table, so that none can clash."""
    check_present(path)
    if path.is_dir():
        return shutil.copytree(path, draft / table, copy_function=shutil.copyfile).name
    return shutil.copyfile(path, draft / (table + "".join(path.suffixes[-2:]))).name


def _write_without(
    erased: pl.Series, paths: Mapping[str, Path], settings: Mapping[str, Settings], draft: Path
) -> list[str]:
    """Write these tables clean and without the erased users, whom a plain copy would keep. Give notes."""
    raws = (read_file(path, TABLES[name], settings[name]) for name, path in paths.items() if name != "erased")
    tables = with_tags_moved({raw.table.name: clean_table(raw)[0] for raw in raws})
    tables, notes = tables_without(tables, Erasures.from_ids(erased))
    for name, table in tables.items():
        if table.height:
            table.write_parquet(draft / f"{name}.parquet")
    return notes


def _write_settings(draft: Path, settings: Mapping[str, Settings], carried: Mapping[str, str]) -> None:
    """Write the new settings. Clean logs keep only those that say what their rows mean."""
    tables = {
        name: Settings(encoding=None, missing_ids=one.missing_ids, list_separator=one.list_separator)
        for name, one in settings.items()
    }
    for name in LOGS:
        one = settings[name]
        tables[name] = replace(
            tables[name], resolution=one.resolution, rating_scale=one.rating_scale, types=one.types
        )
    tables |= {name: replace(settings[name], file=file) for name, file in carried.items()}
    (draft / SETTINGS_FILE).write_text(settings_text(tables), encoding="utf-8")
