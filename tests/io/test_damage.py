"""Whatever happens to a file, reading gives tables or a DataError."""

import contextlib
import io
import random
from datetime import datetime

import polars as pl
import pytest

from likeminded.core.errors import DataError

EVENTS = pl.DataFrame(
    {
        "user_id": ["ana", 'b,"o'],
        "item_id": [1, 2],
        "time": [datetime(2015, 8, 30), datetime(2016, 1, 2, 3)],
        "rating": [1.5, None],
    }
)


@pytest.mark.parametrize(
    ("ending", "write"),
    [("csv", "write_csv"), ("jsonl", "write_ndjson"), ("xlsx", "write_excel"), ("parquet", "write_parquet")],
)
def test_cut_and_altered_files(read, ending, write):
    getattr(EVENTS, write)(stream := io.BytesIO())
    assert read({f"events.{ending}": stream.getvalue()}).tables["events"].height == 2
    rng = random.Random(0)
    for _ in range(60):
        damaged = bytearray(stream.getvalue())
        damaged[rng.randrange(len(damaged))] = rng.choice(b'",;\n\r{}[ 09-\0\xff')
        with contextlib.suppress(DataError):
            read({f"events.{ending}": damaged[: rng.choice([None, None, rng.randrange(len(damaged))])]})
