"""Reduce a log, and answer for any number of users, on a Spark cluster. It needs the `spark` extra."""

from importlib.util import find_spec

from likeminded.spark.reducing import Reduction, reduce
from likeminded.spark.scoring import recommend, similar
from likeminded.spark.sessions import NO_EXTRA, SparkError

if not (find_spec("pyspark") and find_spec("pandas")):
    raise SparkError(NO_EXTRA)


__all__ = ["Reduction", "SparkError", "recommend", "reduce", "similar"]
