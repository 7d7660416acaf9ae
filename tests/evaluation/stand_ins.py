"""Backtests of models whose answers a test decides, which take no time to fit."""

from collections import Counter, defaultdict
from unittest.mock import patch

import numpy as np
import polars as pl

from likeminded.data.periods import Periods, cut
from likeminded.evaluation import lists
from likeminded.evaluation.backtest import Backtest


def viewed(events):
    items = defaultdict(set)
    for user, item in events.select("user_id", "item_id").iter_rows():
        items[user].add(item)
    return items


def most_viewed(items):
    counts = Counter(item for own in items.values() for item in own)
    return sorted(counts, key=lambda item: (-counts[item], item))


def popular(data):
    order = most_viewed(viewed(data.tables["events"]))
    return lambda user: order


def guess(pairs):
    return np.linspace(0, 1, pairs.height)


def stand_in(fits, ranker=popular, chances=guess):
    """`ranker(data)` gives each user's order of items. Every fitted model is added to `fits`."""

    class StandIn:
        def __init__(self, **settings):
            self.settings, self.users, self.pairs = settings, None, None

        def fit(self, data):
            self.data = data
            fits.append(self)
            return self

        def recommend(self, users, k):
            self.users, seen, order = users, viewed(self.data.tables["events"]), ranker(self.data)
            lists = {user: [item for item in order(user) if item not in seen[user]][:k] for user in users}
            rows = [(user, rank, item) for user in users for rank, item in enumerate(lists[user], 1)]
            return pl.DataFrame(rows, ["user_id", "rank", "item_id"], orient="row")

        def score(self, pairs):
            self.pairs = pairs
            return pairs.with_columns(probability=np.asarray(chances(pairs), float))

    return patch.multiple(lists, LikeMinded=StandIn, METHODS=("best", "paper"))


def run(data, ranker=popular, chances=guess, **settings):
    """The result, and the models that were fitted."""
    fits = []
    with stand_in(fits, ranker, chances):
        return lists.evaluate(data, **settings), fits


def backtest_of(data, seed=0, window=None):
    """What `evaluate` would hide, with nothing fitted."""
    asked = Periods.parse(None, window, None)
    fold = lists.list_fold(*cut(data, asked), np.random.default_rng(seed), "events")
    return Backtest.prepare(fold, data, asked)
