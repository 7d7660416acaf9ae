"""Frames on their way between machines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import polars as pl
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame

T = TypeVar("T")


def packed(rows: pl.DataFrame) -> bytes:
    # In the newest layout, a few rows of text would take along the buffers of the frame that they came from.
    return rows.write_ipc_stream(None, compression="lz4", compat_level=pl.CompatLevel.oldest()).getvalue()


def unpacked(content: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(io.BytesIO(content))


@contextmanager
def kept(results: "RDD[T]") -> Iterator["RDD[T]"]:
    """Within the block, each partition is worked out once and stays on its executor's disk."""
    try:
        yield results.persist(StorageLevel.DISK_ONLY)
    finally:
        results.unpersist()


def one_by_one(results: "RDD[T]") -> Iterator[T]:
    """Work out all partitions at once, then fetch them in order, so that the driver holds only one."""
    results.persist(StorageLevel.DISK_ONLY).count()
    for partition in range(results.getNumPartitions()):
        yield from results.context.runJob(results, iter, [partition])


def columns_at(frame: DataFrame, places: dict[str, int]) -> DataFrame:
    """Columns by their places, under new names. Spark would read a dot or a backtick in a name as syntax."""
    numbered = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
    return numbered.select(*(numbered[f"c{place}"].alias(name) for name, place in places.items()))
