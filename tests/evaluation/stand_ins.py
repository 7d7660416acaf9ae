"""Backtests of models whose answers a test decides, which take no time to fit."""

from collections import Counter, defaultdict
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import polars as pl

from likeminded.data.feedback import Feedback
from likeminded.data.periods import Periods
from likeminded.evaluation import lists, rivals
from likeminded.evaluation.split import draw_split
from likeminded.evaluation.tasks import ListTask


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


def as_rows(lists):
    rows = [(user, rank, item) for user in lists for rank, item in enumerate(lists[user], 1)]
    return pl.DataFrame(rows, ["user_id", "rank", "item_id"], orient="row")


def guess(pairs):
    return np.linspace(0, 1, pairs.height)


@contextmanager
def stand_in(fits, ranker=popular, chances=guess, standard=False):
    """`ranker(data)` gives each user's order of items. Every fitted model is added to `fits`.

    ALS and EASE are left out, unless `standard` asks for them.
    """

    class StandIn:
        def __init__(self, **settings):
            self.settings, self.users, self.pairs = settings, None, None

        def fit(self, data):
            self.data = data
            fits.append(self)
            return self

        def recommend(self, users, k, only=None, events=None):
            self.users, seen, order = (
                self.users or users,
                viewed(self.data.tables["events"]),
                ranker(self.data),
            )
            if only is not None:
                self.only = only["item_id"].to_list()
                order = lambda user: self.only  # noqa: E731
            if events is not None:
                self.events = events
                seen = {user: seen[user] | items for user, items in viewed(events).items()}
            lists = {user: [item for item in order(user) if item not in seen[user]][:k] for user in users}
            return as_rows(lists)

        def score(self, pairs):
            self.pairs = pairs
            return pairs.with_columns(probability=np.asarray(chances(pairs), float))

    models = nullcontext() if standard else patch.object(rivals, "standard_models", lambda seed: {})
    with patch.multiple(lists, LikeMinded=StandIn, METHODS=("best", "paper")), models:
        yield


def run(data, ranker=popular, chances=guess, standard=False, **settings):
    """The result, and the models that were fitted."""
    fits = []
    with stand_in(fits, ranker, chances, standard):
        return lists.evaluate(data, **settings), fits


def backtest_of(data, seed=0, window=None):
    """What `evaluate` would hide, with nothing fitted."""
    return draw_split(data, Periods.parse(None, window, None), Feedback(), np.random.default_rng(seed))


def task_of(backtest, k=10):
    return ListTask.at_cut(backtest.fold, backtest.all_users, k)


def items_by_user(backtest, task, matrix):
    """A matrix of the task as ids, with each user's items by rising value."""
    whole = backtest.fold.whole
    return {
        user: whole.items.texts(row.indices[np.argsort(row.data, kind="stable")]).to_list()
        for user, row in zip(whole.users.texts(task.user_rows), matrix, strict=True)
    }
