"""A seeded synthetic video community with every table and planted tastes."""

from collections.abc import Callable

import numpy as np
import polars as pl

from likeminded.core import progress
from likeminded.core.errors import fraction, seed_number, whole_number
from likeminded.core.process import refuse_if_forked
from likeminded.data.dataset import Dataset
from likeminded.data.synthetic import users
from likeminded.data.synthetic.catalogue import (
    draw_catalogue,
    item_attributes,
    item_tags_table,
    items_table,
    with_ids_and_times,
)
from likeminded.data.synthetic.users import draw_population, draw_tastes, events_table, users_table

MIN_USERS = 20
MAX_USERS = 10_000_000
MAX_STRENGTH = 3


def synthesize(
    user_count: int, *, seed: int = 0, homophily: float = 1.0, demographics: float = 1.0, drift: float = 1.0
) -> Dataset:
    """Make a synthetic video community with all eight tables, over the 60 days before 1 March 2025.

    Each of the three strengths runs from 0, which plants nothing, to 3.

    Args:
        user_count: From 20 to 10 million.
        seed: The same arguments give the same tables.
        homophily: How much friends, follows, messages and groups say about taste.
        demographics: How much gender, age and location do.
        drift: How fast tastes change.

    Returns:
        The clean tables. Users are `u1`, `u2` and so on, and items are `v1`, `v2` and so on.

    Example:
        >>> lm.synthesize(50, seed=1, homophily=2).tables["users"].height
        50
    """
    tables = community(user_count, seed=seed, homophily=homophily, demographics=demographics, drift=drift)
    return Dataset(
        **tables, date_order=None, event_types=None, rating_scale=None, unusable_rows=None, missing_ids=None
    )


def community(
    user_count: int, *, seed: int = 0, homophily: float = 1.0, demographics: float = 1.0, drift: float = 1.0
) -> dict[str, pl.DataFrame]:
    """The eight tables of `synthesize` by name, as they are before cleaning. The arguments are the same."""
    refuse_if_forked()
    user_count = whole_number("user_count", user_count, MIN_USERS, MAX_USERS)
    for name, strength in ("homophily", homophily), ("demographics", demographics), ("drift", drift):
        fraction(name, strength, 0, MAX_STRENGTH)
    # Links draw from a stream of their own, so `homophily` leaves the other tables as they were.
    rng, social_rng, item_rng = np.random.default_rng(seed_number(seed)).spawn(3)
    catalogue = draw_catalogue(rng, user_count)
    population = draw_population(rng, user_count)
    tastes = draw_tastes(rng, population, catalogue.subjects_per_topic, demographics, drift)
    members = users.draw_members(social_rng, population, tastes, homophily)
    tables: dict[str, pl.DataFrame] = {}
    stages: dict[str, Callable[[], pl.DataFrame]] = {
        "item_tags": lambda: item_tags_table(rng, catalogue),
        "items": lambda: items_table(rng, catalogue).hstack(item_attributes(item_rng, catalogue)),
        "users": lambda: users_table(rng, population),
        "events": lambda: events_table(rng, population, tastes, catalogue),
        "friends": lambda: users.friends_table(social_rng, members),
        "follows": lambda: users.follows_table(social_rng, members),
        "messages": lambda: users.messages_table(social_rng, tables["friends"], tastes, homophily),
        "groups": lambda: users.groups_table(social_rng, members),
    }
    for name, stage in progress.track("Making synthetic tables", stages.items()):
        tables[name] = stage()
    return {name: with_ids_and_times(table) for name, table in tables.items()}
