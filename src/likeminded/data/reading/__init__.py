"""Files and frames into clean tables. Each format gives a `RawTable`, and all share one cleaning."""

from likeminded.data.reading.requests import clean_ids, read_ids
from likeminded.data.reading.times import parse_instant

__all__ = ["clean_ids", "parse_instant", "read_ids"]
