"""Users: their attributes, what will be known of them, and when they were around."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.data.synthetic.columns import DAYS
from likeminded.data.synthetic.sampling import Ints, weighted, zipf
from likeminded.data.synthetic.words import GENDERS, TOWNS


class Kind(IntEnum):
    """From the most evidence to the least."""

    ACTIVE = 0
    DORMANT = 1
    NEW = 2
    REGISTERED = 3
    BLANK = 4


KIND_SHARES = (0.40, 0.42, 0.11, 0.05, 0.02)
GENDER_SHARES = (0.49, 0.49, 0.02)
MIN_AGE, MAX_AGE = 18, 80
MISSING_SHARE = 0.06
LAST_WEEK = DAYS - 7
NEW_USER_DAYS = 21
LATE_JOINER_SHARE = 0.25


@dataclass(frozen=True)
class People:
    kind: Ints
    gender: Ints
    age: Ints
    town: Ints
    join_day: Ints


def draw_people(rng: Generator, count: int) -> People:
    # Quotas, not draws, so that a small community has every kind.
    kind = np.searchsorted(np.cumsum(KIND_SHARES), (rng.permutation(count) + 0.5) / count)
    earliest = np.where(kind == Kind.NEW, DAYS - NEW_USER_DAYS, 0)
    latest = np.where(kind == Kind.DORMANT, LAST_WEEK, DAYS)
    late = (kind == Kind.NEW) | (rng.random(count) < LATE_JOINER_SHARE)
    # Someone must be there to watch on every day, however small the community.
    late[np.argmax(kind == Kind.ACTIVE)] = False
    return People(
        kind=kind,
        gender=weighted(rng, np.array(GENDER_SHARES), count),
        age=np.minimum(MIN_AGE + rng.gamma(2, 8, count).astype(np.int64), MAX_AGE),
        town=weighted(rng, zipf(len(TOWNS), 0.7), count),
        join_day=np.where(late, rng.integers(earliest, latest), 0),
    )


def users_table(rng: Generator, people: People) -> pl.DataFrame:
    count = len(people.kind)
    attributes = (
        pl.Series("gender", GENDERS).gather(people.gender),
        pl.Series("age", people.age),
        pl.Series("location", TOWNS).gather(people.town),
    )
    missing = (rng.random((len(attributes), count)) < MISSING_SHARE) | (people.kind == Kind.BLANK)
    return pl.DataFrame({"user_id": np.arange(count)}).with_columns(
        column.scatter(np.flatnonzero(gaps), None) for column, gaps in zip(attributes, missing, strict=True)
    )
