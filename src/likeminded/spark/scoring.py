"""Recommendations and neighbours for a Spark DataFrame of users."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl
import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from likeminded.data.asking import items_in
from likeminded.data.reading import read_ids
from likeminded.data.reading.headers import match_columns
from likeminded.data.reading.item_lists import ItemList
from likeminded.data.reading.settings import Settings
from likeminded.data.schema import Table
from likeminded.errors import UsageError
from likeminded.model import LikeMinded
from likeminded.queries import Query, Recommend, Similar, batch_size
from likeminded.spark.shipping import open_model, ship, shipped
from likeminded.spark.transport import columns_at, one_by_one, packed, unpacked

ModelPath = str | os.PathLike[str]
Batches = Iterator[pa.RecordBatch]

_TASKS_PER_CORE = 4
_NOBODY = pl.Series("user_id", dtype=pl.String)


def similar(model: ModelPath, users: DataFrame, k: int = 10, *, exact: bool = False) -> DataFrame:
    """The rows of `LikeMinded.similar` for the `user_id`s of `users`, in no order."""
    query = Similar(k, exact)
    return _answers(model, _distinct_users(users), query, query(open_model(model), _NOBODY))


def recommend(
    model: ModelPath,
    users: DataFrame,
    k: int = 10,
    *,
    only: object = None,
    exclude: object = None,
    include_seen: bool = False,
) -> DataFrame:
    """The rows of `LikeMinded.recommend` for the `user_id`s of `users`, in no order.

    `only` and `exclude` may also be Spark DataFrames. Lists for each user then never pass through the driver.
    """
    local, asked = open_model(model), _distinct_users(users)
    known, lists = local.items["item_id"], dict[str, ItemList]()
    for name, given in {"only": only, "exclude": exclude}.items():
        if isinstance(given, DataFrame):
            rows = _clean_ids(given, ["item_id"], ["user_id"])
            items = pl.DataFrame(rows.select("item_id").distinct().toArrow())
            if "user_id" in rows.columns and items["item_id"].is_in(known.implode()).any():
                own = rows.groupBy("user_id").agg(sql.collect_set("item_id").alias(name))
                asked = asked.join(own, "user_id", "left")
            else:
                lists[name] = ItemList(items)
        elif given is not None:
            lists[name] = ItemList.of(items_in(given), known)
    query = Recommend(k, lists.get("only"), lists.get("exclude"), include_seen)
    return _answers(model, asked, query, query(local, _NOBODY))


def in_order(
    spark: SparkSession, model: ModelPath, query: Query, groups: Sequence[pl.Series]
) -> Iterator[pl.DataFrame]:
    """The answer to each group of clean ids, as the driver would have given it."""
    context = spark.sparkContext
    name, sent = ship(context, model), context.broadcast(query)
    tasks = context.parallelize([packed(group.to_frame()) for group in groups], len(groups))
    answers = tasks.map(lambda group: packed(sent.value(shipped(name), unpacked(group).to_series())))
    return map(unpacked, one_by_one(answers))


def _answers(model: ModelPath, asked: DataFrame, query: Query, no_rows: pl.DataFrame) -> DataFrame:
    """`no_rows` is the answer for nobody, which shows that the options are sound and gives the columns."""
    context, schema = asked.sparkSession.sparkContext, no_rows.to_arrow().schema
    work = _answering(ship(context, model), context.broadcast(query))
    # Ids are so small beside the work for each that Spark would put them all in one task.
    spread = asked.repartition(_TASKS_PER_CORE * context.defaultParallelism, "user_id")
    return spread.mapInArrow(work, from_arrow_schema(schema))


def _answering(name: str, sent: "Broadcast[Query]") -> Callable[..., Batches]:
    def work(batches: Batches) -> Batches:
        for batch in batches:
            model, query = shipped(name), sent.value
            for users in pl.DataFrame(batch).iter_slices(batch_size(query.k)):
                yield from _for_spark(_with_own_lists(query, users, model)(model, users["user_id"]))

    return work


def _with_own_lists(query: Query, users: pl.DataFrame, model: LikeMinded) -> Query:
    """Beside `user_id`, each column holds the users' items for the option that it is named after."""
    for name in users.columns[1:]:
        rows = users.select("user_id", item_id=name).explode("item_id", empty_as_null=False)
        rows = rows.filter(pl.col("item_id").is_in(model.items["item_id"].implode()))
        query = replace(query, **{name: ItemList(rows.sort("user_id"))})  # type: ignore[arg-type]
    return query


def _distinct_users(users: object) -> DataFrame:
    if not isinstance(users, DataFrame):
        raise UsageError("users must be a Spark DataFrame with user_id: use spark.createDataFrame")
    return _clean_ids(users, ["user_id"]).distinct()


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
    fields = [
        (name, pa.string() if kind == pl.String else rows[name].to_arrow().type)
        for name, kind in rows.schema.items()
    ]
    return list(rows.to_arrow().cast(pa.schema(fields)).to_batches())
