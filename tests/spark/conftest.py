"""CI names its cluster in LIKEMINDED_SPARK. Without it, Spark runs within one Java process."""

import os
import shutil
import sys

import pytest
from cli.conftest import likeminded, model_path  # noqa: F401


@pytest.fixture(scope="session")
def pyspark():
    return pytest.importorskip("pyspark", reason='install the extra: pip install ".[spark]"')


@pytest.fixture(scope="session")
def master(pyspark):
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17 or later")
    return os.environ.get("LIKEMINDED_SPARK", "local[2]")


@pytest.fixture(scope="session")
def spark(master):
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    # Jobs this short end before Java's optimising compiler has paid for itself.
    java = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": java,
        "spark.executor.extraJavaOptions": java,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.scheduler.minRegisteredResourcesRatio": 1.0,
        "spark.cores.max": 2,
    }
    with SparkSession.builder.master(master).config(map=settings).getOrCreate() as session:
        yield session


@pytest.fixture
def lms(spark):
    import likeminded.spark

    return likeminded.spark
