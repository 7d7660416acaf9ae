"""A log, from files or from a Spark DataFrame, as pieces on the executors."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyspark import RDD, SparkContext, TaskContext
from pyspark.sql import DataFrame

from likeminded.data.reading.frames import read_frame
from likeminded.data.reading.headers import match_columns
from likeminded.data.reading.pieces import Stretch, stretches
from likeminded.data.reading.raw import RawTable, row_numbers
from likeminded.data.reading.settings import Settings
from likeminded.data.schema import Table
from likeminded.errors import DataError
from likeminded.spark.transport import columns_at

Piece = RawTable | DataError
"""A fault travels as data. Raised, it would be tried again, and come back inside a Java stack trace."""


def file_pieces(
    context: SparkContext, path: Path, table: Table, settings: Settings, size: int
) -> "RDD[Piece]":
    def read(stretch: Stretch) -> Iterator[Piece]:
        if not stretch.part.exists():
            yield DataError(
                f"{stretch.part} is not there for an executor. Mount the folder at this path on every "
                "machine, or give the log as a Spark DataFrame."
            )
            return
        try:
            yield from stretch.pieces(table, settings, size)
        except DataError as error:
            yield error

    found = stretches(path.absolute(), size)
    weight = sum(part.stat().st_size for part in {stretch.part for stretch in found})
    # Small files share a task, since starting one costs more than reading them.
    tasks = min(len(found), max(context.defaultParallelism, 8 * weight // size))
    pieces = context.parallelize(found, tasks).flatMap(read)
    # A text file is read by one task from start to end, but the rest of the work on it can be shared.
    return pieces.repartition(weight // size) if weight // size > 2 * tasks else pieces


def frame_pieces(frame: DataFrame, table: Table, settings: Settings) -> "RDD[Piece]":
    header = match_columns(frame.columns, table, settings, f"{table.name} frame")

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task, first = TaskContext.get(), 1
        name = f"{header.where}, partition {task.partitionId() if task else 0}"
        for batch in batches:
            raw = read_frame(pa.table(batch), table, replace(settings, columns={}))
            places = row_numbers(batch.num_rows, first)
            yield pa.record_batch(
                {"piece": [pickle.dumps(replace(raw, name=name, header=header, places=places))]}
            )
            first += batch.num_rows

    pickled = columns_at(frame, dict(header.positions)).mapInArrow(read, "piece binary")
    return pickled.rdd.map(lambda row: pickle.loads(row[0]))
