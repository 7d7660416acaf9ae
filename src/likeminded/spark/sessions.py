"""A Spark session for one command, whose failures are put in a line."""

import os
import re
import shutil
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from likeminded.spark.failures import NO_JAVA, SparkError

_QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false", "spark.ui.enabled": "false"}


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


def _start(master: str) -> SparkSession:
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
