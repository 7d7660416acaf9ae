"""A synthetic catalogue with planted genres, for the tests of questions about items.

Item `i7` and user `u7` belong to genre 7 % GENRES, and so do the tag `genre 7` and the group `club 7`.
"""

from functools import cache

import numpy as np
import polars as pl

import likeminded as lm

GENRES, USERS, ITEMS = 8, 800, 400
NEW, NEWCOMERS = [f"i{ITEMS + n}" for n in range(GENRES)], [f"u{USERS + n}" for n in range(10 * GENRES)]
"""Items with a tag, and users with a group. Neither has an event."""


def genres(ids):
    return pl.Series(ids).str.slice(1).cast(pl.Int64).to_numpy() % GENRES


def events_of(pairs, **columns):
    return pl.DataFrame(list(pairs), ["user_id", "item_id"], orient="row").with_columns(**columns)


def tables(loyalty=30.0, seed=0):
    """A user is `loyalty` times as likely to take an item of their genre. With 1, nothing is planted."""
    rng, pairs = np.random.default_rng(seed), []
    for user in range(USERS):
        chances = np.where(np.arange(ITEMS) % GENRES == user % GENRES, loyalty, 1)
        items = rng.choice(ITEMS, 8 + user // GENRES % 10 * 2, replace=False, p=chances / chances.sum())
        pairs += [(f"u{user}", f"i{item}") for item in items]
    items, users = [f"i{n}" for n in range(ITEMS)] + NEW, [f"u{n}" for n in range(USERS)] + NEWCOMERS
    return {
        "events": events_of(pairs),
        "item_tags": pl.DataFrame({"item_id": items, "tag": [f"genre {n}" for n in genres(items)]}),
        "groups": pl.DataFrame({"user_id": users, "group_id": [f"club {n}" for n in genres(users)]}),
    }


def fitted(method="best", loyalty=30.0):
    return _fitted(method, loyalty)


@cache
def _fitted(method, loyalty):
    return lm.LikeMinded(method=method).fit(lm.Dataset(**tables(loyalty)))


def fit_events(events, method="paper", **others):
    """By default with the quicker method, which answers questions about items just as the other does."""
    return lm.LikeMinded(method=method).fit(lm.Dataset(events, **others))


def share_within_genre(lists, other="other_id"):
    return np.mean(genres(lists["item_id"]) == genres(lists[other]))
