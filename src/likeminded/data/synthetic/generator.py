"""Checks the settings and runs the stages in order."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import cast

import numpy as np
import polars as pl

from likeminded import progress
from likeminded.data.synthetic import labels, social
from likeminded.data.synthetic.catalogue import draw_catalogue
from likeminded.data.synthetic.columns import published
from likeminded.data.synthetic.people import draw_people, users_table
from likeminded.data.synthetic.tastes import draw_tastes
from likeminded.data.synthetic.viewing import events_table
from likeminded.errors import UsageError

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
    _check(user_count, seed, homophily=homophily, demographics=demographics, drift=drift)
    # Links draw from a stream of their own, so `homophily` leaves the other tables as they were.
    rng, social_rng = np.random.default_rng(seed).spawn(2)
    catalogue = draw_catalogue(rng, int(user_count))
    people = draw_people(rng, int(user_count))
    tastes = draw_tastes(rng, people, catalogue.subjects_per_topic, demographics, drift)
    members = social.draw_members(social_rng, people, tastes, homophily)
    tables: dict[str, pl.DataFrame] = {}
    stages: dict[str, Callable[[], pl.DataFrame]] = {
        "item_tags": lambda: labels.item_tags_table(rng, catalogue),
        "items": lambda: labels.items_table(rng, catalogue),
        "users": lambda: users_table(rng, people),
        "events": lambda: events_table(rng, people, tastes, catalogue),
        "friends": lambda: social.friends_table(social_rng, members),
        "follows": lambda: social.follows_table(social_rng, members),
        "messages": lambda: social.messages_table(social_rng, tables["friends"], tastes, homophily),
        "groups": lambda: social.groups_table(social_rng, members),
    }
    for name, stage in progress.track("Making synthetic tables", stages.items()):
        tables[name] = stage()
    return {name: published(table) for name, table in tables.items()}


def _check(user_count: object, seed: object, **strengths: object) -> None:
    if not _is_within(user_count, Integral, MIN_USERS, MAX_USERS):
        raise UsageError(
            f"user_count is {user_count!r}; give a whole number from {MIN_USERS} to {MAX_USERS:,}."
        )
    if not _is_within(seed, Integral, 0, np.inf):
        raise UsageError(f"seed is {seed!r}; give a whole number, 0 or more.")
    for name, strength in strengths.items():
        if not _is_within(strength, Real, 0, MAX_STRENGTH):
            raise UsageError(f"{name} is {strength!r}; give a number from 0 (none) to {MAX_STRENGTH}.")


def _is_within(value: object, kind: type, low: float, high: float) -> bool:
    return not isinstance(value, bool) and isinstance(value, kind) and bool(low <= cast(float, value) <= high)
