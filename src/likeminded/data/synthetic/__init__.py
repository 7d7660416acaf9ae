"""A seeded synthetic video community with every table and planted tastes."""

from collections.abc import Callable

import numpy as np
import polars as pl

from likeminded.core import progress
from likeminded.core.errors import fraction, seed_number, whole_number
from likeminded.core.process import refuse_if_forked
from likeminded.data.dataset import Dataset
from likeminded.data.synthetic import users
from likeminded.data.synthetic.catalogue import draw_catalogue, item_tags_table, items_table, published
from likeminded.data.synthetic.users import draw_people, draw_tastes, events_table, users_table

# SECTION: Checks the settings and runs the stages in order.


MIN_USERS = 20
MAX_USERS = 10_000_000
MAX_STRENGTH = 3


def community(
    user_count: int, *, seed: int = 0, homophily: float = 1.0, demographics: float = 1.0, drift: float = 1.0
) -> dict[str, pl.DataFrame]:
    """The eight tables of a synthetic video community of 20 to 10 million users, by table name.

    Each strength runs from 0, which plants nothing, to 3. `homophily` is how much friends, follows, messages
    and groups say about taste; `demographics` is how much gender, age and location do; `drift` is how fast
    tastes change. The same arguments give the same tables.
    """
    refuse_if_forked()
    user_count = whole_number("user_count", user_count, MIN_USERS, MAX_USERS)
    for name, strength in ("homophily", homophily), ("demographics", demographics), ("drift", drift):
        fraction(name, strength, 0, MAX_STRENGTH)
    # Links draw from a stream of their own, so `homophily` leaves the other tables as they were.
    rng, social_rng = np.random.default_rng(seed_number(seed)).spawn(2)
    catalogue = draw_catalogue(rng, user_count)
    people = draw_people(rng, user_count)
    tastes = draw_tastes(rng, people, catalogue.subjects_per_topic, demographics, drift)
    members = users.draw_members(social_rng, people, tastes, homophily)
    tables: dict[str, pl.DataFrame] = {}
    stages: dict[str, Callable[[], pl.DataFrame]] = {
        "item_tags": lambda: item_tags_table(rng, catalogue),
        "items": lambda: items_table(rng, catalogue),
        "users": lambda: users_table(rng, people),
        "events": lambda: events_table(rng, people, tastes, catalogue),
        "friends": lambda: users.friends_table(social_rng, members),
        "follows": lambda: users.follows_table(social_rng, members),
        "messages": lambda: users.messages_table(social_rng, tables["friends"], tastes, homophily),
        "groups": lambda: users.groups_table(social_rng, members),
    }
    for name, stage in progress.track("Making synthetic tables", stages.items()):
        tables[name] = stage()
    return {name: published(table) for name, table in tables.items()}


__all__ = ["community", "synthesize"]


def synthesize(user_count: int, *, seed: int = 0, **strengths: float) -> Dataset:
    """A synthetic community with all eight tables.

    `homophily`, `demographics` and `drift` each run from 0, which plants nothing, to 3, and are 1 by default.
    """
    return Dataset(**community(user_count, seed=seed, **strengths), date_order=None)
