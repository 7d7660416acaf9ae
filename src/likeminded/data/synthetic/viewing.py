"""Events: users watch a few items at a sitting, and rate some."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.data.synthetic.catalogue import Catalogue
from likeminded.data.synthetic.columns import DAY_SECONDS, DAYS
from likeminded.data.synthetic.people import LAST_WEEK, Kind, People
from likeminded.data.synthetic.sampling import Ints, Urns, weighted
from likeminded.data.synthetic.tastes import INTEREST_SHARES, Tastes

EVENTS_PER_USER = 20
# A small community watches more for its size, so that it has enough to learn from.
MIN_EVENTS, MAX_EVENTS_PER_USER = 80_000, 40
EVENTS_PER_SITTING = 4
GROWTH = 1.8
SITTING_SECONDS = 3_600
MAX_IDLE_DAYS = 10
ACTIVITY_SPREAD = 0.9
BROWSING_SHARE = 0.4
REPLAY_CHANCE = 0.15
RATED_SHARE = 0.25
BASE_STARS, TASTE_STARS, BIAS_SPREAD, RATING_NOISE = 3.0, 0.8, 0.45, 0.6


def events_table(rng: Generator, people: People, tastes: Tastes, catalogue: Catalogue) -> pl.DataFrame:
    bias = rng.normal(0, BIAS_SPREAD, len(people.kind))
    days = []
    for day, sitter in enumerate(_sittings(rng, people)):
        user_row, second = _views(rng, sitter)
        item_row = _choices(rng, user_row, day, tastes, catalogue)
        topics = tastes.on(day)[:, user_row] // tastes.subjects_per_topic
        to_taste = (topics == catalogue.subject[item_row] // tastes.subjects_per_topic).any(axis=0)
        stars = BASE_STARS + catalogue.quality[item_row] + bias[user_row] + TASTE_STARS * to_taste
        rating = rng.normal(stars, RATING_NOISE).round().clip(1, 5)
        rating[rng.random(len(rating)) >= RATED_SHARE] = np.nan
        views = {
            "user_id": user_row.astype(np.int32),
            "item_id": item_row.astype(np.int32),
            "time": (day * DAY_SECONDS + second).astype(np.int32),
            "weight": rng.geometric(1 - REPLAY_CHANCE, len(user_row)).astype(np.float64),
            "rating": pl.Series(rating, nan_to_null=True),
        }
        days.append(pl.DataFrame(views).unique(["user_id", "time"], keep="first").sort("time", "user_id"))
    # The default cut is just after the last event: at the period's end, its windows are whole days.
    events = pl.concat(days)
    return events.with_columns(events["time"].scatter(len(events) - 1, DAYS * DAY_SECONDS - 1))


def _sittings(rng: Generator, people: People) -> Iterator[Ints]:
    """The user of each sitting, day by day."""
    viewer = np.flatnonzero(people.kind <= Kind.DORMANT)
    active, joined = people.kind[viewer] == Kind.ACTIVE, people.join_day[viewer]
    stop = np.where(active, DAYS, rng.integers(np.minimum(joined, LAST_WEEK - 1), LAST_WEEK) + 1)
    # Those who join late make links before they watch, so a backtest has newcomers at any cut.
    idle = np.where(joined > 0, rng.integers(0, MAX_IDLE_DAYS, len(viewer)), 0)
    start = np.minimum(joined + idle, stop - 1)
    # One sitting each is certain, and puts the user in their kind.
    certain_day = rng.integers(np.where(active, np.maximum(start, LAST_WEEK), start), stop)
    activity = rng.lognormal(0, ACTIVITY_SPREAD, len(viewer))
    for day, wanted in enumerate(_daily_sittings(len(people.kind))):
        certain = viewer[certain_day == day]
        present = (start <= day) & (day < stop)
        more = weighted(rng, activity * present, max(wanted - len(certain), 0))
        yield np.append(certain, viewer[more])


def _daily_sittings(user_count: int) -> Ints:
    """Steady growth, so that the last week does not stand out from those before it."""
    events = np.clip(MIN_EVENTS, EVENTS_PER_USER * user_count, MAX_EVENTS_PER_USER * user_count)
    growth = np.linspace(1, GROWTH, DAYS)
    return np.asarray(events / EVENTS_PER_SITTING * growth / growth.sum()).round().astype(np.int64)


def _views(rng: Generator, sitter: Ints) -> tuple[Ints, Ints]:
    """The user and the second of the day of each view in these sittings, most of them late in the day."""
    lengths = 1 + rng.poisson(EVENTS_PER_SITTING - 1, len(sitter))
    begins = (rng.beta(3, 1.5, len(sitter)) * (DAY_SECONDS - SITTING_SECONDS)).astype(np.int64)
    return sitter.repeat(lengths), begins.repeat(lengths) + rng.integers(0, SITTING_SECONDS, lengths.sum())


def _choices(rng: Generator, user_row: Ints, day: int, tastes: Tastes, catalogue: Catalogue) -> Ints:
    """An item for each view: on a subject of the user's, elsewhere in its topic, or just popular."""
    count, appeal, width = len(user_row), catalogue.appeal(day), tastes.subjects_per_topic
    subject = tastes.on(day)[weighted(rng, np.array(INTEREST_SHARES), count), user_row].astype(np.int64)
    browsing = rng.random(count) < BROWSING_SHARE
    subject = np.where(browsing, subject // width * width + rng.integers(0, width, count), subject)
    item_row = Urns.fill(catalogue.subject, appeal).draw(rng, subject)
    mainstream = np.flatnonzero(rng.random(count) < tastes.mainstream[user_row])
    item_row[mainstream] = weighted(rng, appeal, len(mainstream))
    return item_row
