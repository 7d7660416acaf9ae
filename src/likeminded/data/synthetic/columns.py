"""The period, and the step from row numbers and seconds to ids and times."""

from datetime import UTC, datetime, timedelta

import polars as pl

DAYS = 60
DAY_SECONDS = 86_400
END = datetime(2025, 3, 1, tzinfo=UTC)
START = END - timedelta(days=DAYS)

_ID_PREFIXES = {
    "user_id": "u",
    "friend_id": "u",
    "followee_id": "u",
    "other_id": "u",
    "item_id": "v",
    "group_id": "g",
}


def published(table: pl.DataFrame) -> pl.DataFrame:
    """The table with text ids for its row numbers, and UTC times for its seconds since `START`."""
    columns = [
        pl.concat_str(pl.lit(prefix), pl.col(name) + 1).alias(name)
        for name, prefix in _ID_PREFIXES.items()
        if name in table.columns
    ]
    if "time" in table.columns:
        seconds = pl.col("time").cast(pl.Int64) + int(START.timestamp())
        columns.append((seconds * 1_000_000).cast(pl.Datetime("us", "UTC")))
    return table.with_columns(columns)
