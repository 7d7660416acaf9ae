"""A Spark session, its failures, and frames on their way between its machines."""

import io
import os
import re
import shutil
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import polars as pl
from py4j.protocol import Py4JError
from pyspark import RDD, StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from likeminded.core.errors import SparkError

NO_JAVA = (
    "Spark needs Java 17 or later. Install it, as with `apt install openjdk-17-jre-headless` or "
    "`brew install openjdk@17`, and put it on PATH or name its folder in JAVA_HOME"
)


_QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false", "spark.ui.enabled": "false"}

T = TypeVar("T")


@contextmanager
def session(master: str) -> Iterator[SparkSession]:
    """A session on `master`, stopped at the end. One that is running already is used, and left so."""
    running = SparkSession.getActiveSession()
    try:
        spark = running or _start(master)
        try:
            yield spark
        finally:
            if not running:
                spark.stop()
    except (Py4JError, PySparkException) as error:
        raise SparkError(f"Spark failed on {master}: {_cause(str(error))}") from error


def packed(rows: pl.DataFrame) -> bytes:
    """The rows as bytes, for `unpacked` on another machine."""
    # In the newest layout, a few rows of text would take along the buffers of the frame that they came from.
    return rows.write_ipc_stream(None, compression="lz4", compat_level=pl.CompatLevel.oldest()).getvalue()


def unpacked(content: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(io.BytesIO(content))


@contextmanager
def persisted(results: "RDD[T]") -> Iterator["RDD[T]"]:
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


def _start(master: str) -> SparkSession:
    """Start a quiet session, or say what is wrong with Java."""
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home, "bin") if home else None):
        raise SparkError(NO_JAVA)
    # Only Arrow passes through Spark here, so the version of pandas is of no concern.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    # Spark would run whichever python3 is on the path, where this package may be missing.
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master.startswith("local"):
        # Nothing on another machine has business with a local run.
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.master(master).appName("likeminded").config(map=dict(_QUIET))
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        return builder.getOrCreate()
    except PySparkException as error:
        if error.getCondition() == "JAVA_GATEWAY_EXITED":
            raise SparkError(f"Java did not start. {NO_JAVA}") from error
        raise
    finally:
        # PySpark's handler prints stack traces. Java stops the jobs anyway once this process has ended.
        signal.signal(signal.SIGINT, on_interrupt)


def _cause(report: str) -> str:
    """Of the stack traces of two languages, the message of the innermost exception."""
    in_python = re.findall(r"^(?:likeminded[\w.]+|[A-Z]\w*)Error: .*", report, re.MULTILINE)
    in_java = re.findall(r"(?:Exception|Error): (.*)", report)
    return str((in_python or in_java or [report.partition("\n")[0]])[-1])
