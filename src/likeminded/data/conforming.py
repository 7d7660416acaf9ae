"""A batch of new rows, made to suit the evidence that it is to join. What is done to it goes to `notes`."""

import polars as pl

from likeminded.data.dataset import Dataset, subset
from likeminded.data.evidence import Evidence
from likeminded.data.reading.merging import merged_rows
from likeminded.data.reading.times import floored
from likeminded.data.schema import TABLES
from likeminded.errors import DataError


def row_count(data: Dataset) -> int:
    return sum(table.height for table in data.tables.values())


def dated_alike(batch: Dataset, old: Evidence, notes: list[str]) -> Dataset:
    """Each table with times if the stored one has them, and only then, and rounded as those were."""
    tables, problems = dict(batch.tables), []
    for name in (name for name in old.tables if name in tables):
        table, source, step = tables[name], batch.sources[name].name, old.time_steps.get(name, 1)
        was_dated = old.tables[name].time is not None
        if "time" in table and not was_dated:
            tables[name] = merged_rows(table.drop("time"), TABLES[name])[0]
            notes.append(f"{source}: times are passed over, since the model's {name} have none.")
        elif "time" in table and step > 1:
            tables[name] = merged_rows(table.with_columns(floored(table["time"], step)), TABLES[name])[0]
        elif was_dated and table.is_empty():
            tables[name] = table.with_columns(time=pl.lit(None, pl.Datetime("us", "UTC")))
        elif was_dated and "time" not in table:
            problems.append(
                f"{source} has no time column, and the model's {name} have one. Export it with times."
            )
    if problems:
        raise DataError(*problems)
    return subset(batch, tables)
