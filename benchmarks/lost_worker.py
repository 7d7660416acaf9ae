"""Kill one of two Spark workers in the middle of a job, and compare its rows with the local ones.

Run as `python benchmarks/lost_worker.py`, with the `spark` extra and Java. Everything listens on 127.0.0.1.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from pyspark.sql import SparkSession

import likeminded as lm
import likeminded.spark as lms

CLUSTER = Path(__file__).parents[1] / ".ci/cluster"
STRANGERS = 20_000
"""Unknown ids, which lengthen the job without lengthening the fit."""


def wait_for(ready: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 300
    while not ready():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}")
        time.sleep(0.02)


@contextmanager
def cluster(folder: Path) -> Iterator[SparkSession]:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "OFF",
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1.0,
    }
    with subprocess.Popen([CLUSTER, sys.executable, folder]) as script:
        try:
            wait_for((folder / "url").exists, "the cluster")
            master = (folder / "url").read_text().strip()
            with SparkSession.builder.master(master).config(map=settings).getOrCreate() as spark:
                yield spark
        finally:
            script.terminate()


def is_half_way(spark: SparkSession) -> bool:
    """Whether the stage that answers, the only one of over two tasks, has begun and has both workers busy."""
    tracker = spark.sparkContext.statusTracker()
    stages = filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))
    return any(one.numTasks > 2 and one.numCompletedTasks and one.numActiveTasks == 2 for one in stages)


def kill_worker(folder: Path) -> None:
    """As a machine fails: the worker and its executor end at once, and tell nobody."""
    worker = (folder / "worker-1.pid").read_text().strip()
    executors = subprocess.run(["pgrep", "-P", worker], capture_output=True, text=True, check=True).stdout
    for pid in worker, *executors.split():
        os.kill(int(pid), signal.SIGKILL)


def failed_tasks(spark: SparkSession) -> int:
    tracker = spark.sparkContext.statusTracker()
    stages = {stage for job in tracker.getJobIdsForGroup() for stage in tracker.getJobInfo(job).stageIds}
    return sum(stage.numFailedTasks for stage in map(tracker.getStageInfo, stages) if stage)


def main(folder: Path) -> None:
    model = lm.LikeMinded(method="paper").fit(lm.synthesize(500))
    model.save(folder / "model.lm")
    users = pl.DataFrame({"user_id": [*model.users["user_id"], *(f"new{n}" for n in range(STRANGERS))]})
    local = model.recommend(users).sort("user_id", "rank")
    with cluster(folder) as spark, ThreadPoolExecutor(1) as pool:
        job = pool.submit(lms.recommend(folder / "model.lm", spark.createDataFrame(users.to_arrow())).toArrow)
        wait_for(lambda: is_half_way(spark) or job.done(), "the job")
        kill_worker(folder)
        rows, failed = pl.DataFrame(job.result()).sort("user_id", "rank"), failed_tasks(spark)
    print(
        f"Tasks lost with the worker: {failed}. Rows: {rows.height:,}. Equal to local: {rows.equals(local)}"
    )
    if not failed or not rows.equals(local):
        sys.exit("The rows differ" if failed else "The kill came too late to show anything: run again")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
