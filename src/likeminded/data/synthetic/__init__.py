"""A seeded synthetic video community with every table and planted tastes."""

from likeminded.data.dataset import Dataset
from likeminded.data.synthetic.generator import community

__all__ = ["community", "synthesize"]


def synthesize(user_count: int, *, seed: int = 0, **strengths: float) -> Dataset:
    """A synthetic community with all eight tables.

    `homophily`, `demographics` and `drift` each run from 0, which plants nothing, to 3, and are 1 by default.
    """
    return Dataset(**community(user_count, seed=seed, **strengths), date_order=None)
