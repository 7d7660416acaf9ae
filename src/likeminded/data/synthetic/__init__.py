"""A seeded synthetic video community with every table and planted tastes."""

from likeminded.data.synthetic.generator import MAX_STRENGTH, MAX_USERS, MIN_USERS, community

__all__ = ["MAX_STRENGTH", "MAX_USERS", "MIN_USERS", "community"]
