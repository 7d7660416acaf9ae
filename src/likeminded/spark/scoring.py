"""Recommendations and neighbours for a Spark DataFrame of users."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import xxhash
from pyspark import Broadcast, SparkContext, SparkFiles, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from likeminded import options
from likeminded.answering import BatchQuestion
from likeminded.base_model import BaseModel
from likeminded.core.errors import ModelFileError, UsageError
from likeminded.core.threads import spans
from likeminded.data.query import ItemList, items_in
from likeminded.io.cleaning import read_ids
from likeminded.io.raw import match_columns
from likeminded.io.schema import Settings, Table
from likeminded.loading import read, save_for_mapping
from likeminded.model import LikeMinded
from likeminded.spark.sessions import columns_at, one_by_one, packed, unpacked

ModelPath = str | os.PathLike[str]
Batches = Iterator[pa.RecordBatch]


_MOST_OPEN = 4  # Models in one worker.
_TASKS_PER_CORE = 4
_GROUPS_PER_TASK, _ROWS_PER_TASK = 8, 1_000_000
_NOBODY = pl.Series("user_id", dtype=pl.String)


def similar(model: ModelPath, users: DataFrame, k: int = options.K.default, **given: Any) -> DataFrame:
    """Find the active users who are most like each user, on the cluster.

    Args:
        model: The path of a model file on the driver.
        users: A Spark DataFrame with `user_id`.
        k: The length of each list.
        **given: The other options of `LikeMinded.similar`, such as `exact`.

    Returns:
        The rows of `LikeMinded.similar`, in no order.

    Example:
        >>> users = spark.createDataFrame([("u2",), ("u7",)], "user_id string")
        >>> lms.similar("model.lm", users, k=3).columns
        ['user_id', 'rank', 'other_id', 'similarity', 'basis']
    """
    return _answers(options.SIMILAR, model, users, k=k, **given)


def recommend(model: ModelPath, users: DataFrame, k: int = options.K.default, **given: Any) -> DataFrame:
    """Choose the items to show each user, on the cluster.

    Args:
        model: The path of a model file on the driver.
        users: A Spark DataFrame with `user_id`.
        k: The length of each list.
        **given: The other options of `LikeMinded.recommend`, such as `only` and `exclude`. A list of items
            may also be a Spark DataFrame, and if it has `user_id`, it never passes through the driver.

    Returns:
        The rows of `LikeMinded.recommend`, in no order.

    Example:
        >>> users = spark.createDataFrame([("u2",), ("u7",)], "user_id string")
        >>> lms.recommend("model.lm", users, k=3, exclude=["v1"]).count()
        6
    """
    return _answers(options.RECOMMEND, model, users, k=k, **given)


def in_order(
    spark: SparkSession,
    path: ModelPath,
    model: BaseModel[Any],
    ask: BatchQuestion,
    groups: Sequence[pl.Series],
) -> Iterator[pl.DataFrame]:
    """The answer to each group of clean ids, in order, as `model`, opened from `path`, would give it."""
    context = spark.sparkContext
    name, sent = ship(context, path, model), context.broadcast(ask)
    # A task costs about as much as a group's answers, so it gets several, unless their lists are long.
    fair_share = len(groups) // (_TASKS_PER_CORE * context.defaultParallelism)
    each = min(_GROUPS_PER_TASK, fair_share, _ROWS_PER_TASK // (ask.batch_size * ask.options.get("k", 1)))
    shares = [[packed(ids.to_frame()) for ids in groups[span]] for span in spans(len(groups), max(each, 1))]
    tasks = context.parallelize(shares, len(shares)).flatMap(iter)
    answers = tasks.map(lambda group: packed(sent.value(shipped(name), unpacked(group).to_series())))
    return map(unpacked, one_by_one(answers))


def ship(context: SparkContext, path: ModelPath, model: BaseModel[Any]) -> str:
    """Send the file at `path`, which `model` was opened from, and give the name that executors know it by.

    Spark knows a file by its name alone, so the name is made from the content. It also reads the file
    whenever an executor joins, so it is given a copy that a later fit cannot replace.
    """
    with Path(path).open("rb") as file:
        name = f"likeminded-{hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()}.lm"
        if not any(sent.endswith(name) for sent in context.listFiles):
            # Spark removes its folder when the session ends.
            copy = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()), name)
            save_for_mapping(model, copy)
            context.addFile(str(copy))
    return name


def shipped(name: str) -> LikeMinded:
    """On an executor: the model, with as many threads as the task has cores."""
    task = TaskContext.get()
    return _open_once(SparkFiles.get(name), int(task.cpus()) if task else 1)


def _open_model(path: object, threads: int | None = None, *, mapped: bool = False) -> LikeMinded:
    if not isinstance(path, str | os.PathLike):
        raise UsageError("Spark takes the path of a model file: call model.save(path), and give the path")
    if not isinstance(model := read(Path(path), threads, mapped=mapped), LikeMinded):
        raise ModelFileError(f"{path} holds a ratings model, and Spark takes one from `likeminded fit`")
    return model


@lru_cache(_MOST_OPEN)
def _open_once(path: str, threads: int) -> LikeMinded:
    # Spark lets everyone on the machine read what it fetches. A copy that is not ours cannot be changed.
    with suppress(PermissionError):
        Path(path).chmod(0o600)
    return _open_model(path, threads, mapped=True)  # The workers of one machine share its pages.


def _answers(question: options.Question, path: ModelPath, users: DataFrame, **given: Any) -> DataFrame:
    """The question's rows for each distinct user. The model is sent and the options are checked at once."""
    model = _open_model(path)
    if not isinstance(users, DataFrame):
        raise UsageError("users must be a Spark DataFrame with user_id: use spark.createDataFrame")
    users, known = _clean_ids(users, ["user_id"]).distinct(), model.items["item_id"]
    lists = [one.name for one in question.options if one.kind == "items" and given.get(one.name) is not None]
    for name in lists:
        if not isinstance(given[name], DataFrame):
            given[name] = ItemList.from_rows(items_in(given[name]), known)
            continue
        rows = _clean_ids(given.pop(name), ["item_id"], ["user_id"])
        items = pl.DataFrame(rows.select("item_id").distinct().toArrow())
        if "user_id" in rows.columns and items["item_id"].is_in(known.implode()).any():
            by_user = rows.groupBy("user_id").agg(sql.collect_set("item_id").alias(name))
            users = users.join(by_user, "user_id", "left")
        else:
            given[name] = ItemList(items)
    ask, context = BatchQuestion(question.method, given), users.sparkSession.sparkContext
    schema = ask(model, _NOBODY).to_arrow().schema  # This also shows that the options are sound.
    work = partial(_answer_batches, ship(context, path, model), context.broadcast(ask))
    # Ids are so small beside the work for each that Spark would put them all in one task.
    spread = users.repartition(_TASKS_PER_CORE * context.defaultParallelism, "user_id")
    return spread.mapInArrow(work, from_arrow_schema(schema))


def _answer_batches(name: str, sent: "Broadcast[BatchQuestion]", batches: Batches) -> Batches:
    """Answer on an executor. Beside `user_id`, each column holds lists for the option of its name."""
    for batch in batches:
        model, ask = shipped(name), sent.value
        for users in pl.DataFrame(batch).iter_slices(ask.batch_size):
            own = {option: _own_lists(users, option, model) for option in users.columns[1:]}
            yield from _for_spark(replace(ask, options={**ask.options, **own})(model, users["user_id"]))


def _own_lists(users: pl.DataFrame, column: str, model: LikeMinded) -> ItemList:
    """Each user's known items, from a column of lists."""
    rows = users.select("user_id", item_id=column).explode("item_id", empty_as_null=False)
    return ItemList(rows.filter(pl.col("item_id").is_in(model.items["item_id"].implode())).sort("user_id"))


def _clean_ids(frame: DataFrame, required: list[str], optional: Sequence[str] = ()) -> DataFrame:
    """Id columns under our names, cleaned as a local call would clean them."""
    table = Table("request", tuple(required), tuple(optional))
    places = match_columns(frame.columns, table, Settings(in_folder=False), "The Spark DataFrame").positions
    names = list(places)

    def clean(batches: Batches) -> Batches:
        for batch in filter(len, batches):
            yield from _for_spark(read_ids(pa.table(batch), names))

    return columns_at(frame, dict(places)).mapInArrow(clean, ", ".join(f"{name} string" for name in names))


def _for_spark(rows: pl.DataFrame) -> list[pa.RecordBatch]:
    """The rows as Arrow batches, with text in the layout that Spark takes."""
    fields = [
        (name, pa.string() if kind == pl.String else rows[name].to_arrow().type)
        for name, kind in rows.schema.items()
    ]
    return list(rows.to_arrow().cast(pa.schema(fields)).to_batches())
