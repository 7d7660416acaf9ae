"""The simple methods that a model has to beat: for lists, and for ratings."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import (
    Array,
    Float64,
    Int32,
    Sparse,
    canonical,
    cell_rows,
    column_sizes,
    indicator,
    l2_normalize,
    row_sizes,
    scaled_columns,
    sum_cells,
    take,
    with_values,
)
from likeminded.core.products import without_cells
from likeminded.core.ranking import Ranked, largest
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.feedback import Role
from likeminded.data.history import longest_pause
from likeminded.data.item_filter import ItemFilter
from likeminded.data.periods import SECOND, Periods
from likeminded.data.user_matrices import UserMatrices, as_matrix
from likeminded.evaluation.tasks import ListTask
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.training import Holdout

_STEPS = 3  # How far apart two items of a visit may be, to count as one following the other.
_COMMON_TASTE = 0.1  # The weight of all users' tags beside a user's own.

_BIAS_PENALTIES = (1, 3, 10, 30)
_UNTUNED_BIAS_PENALTIES = (10, 10)
_BIAS_ROUNDS = 10


@dataclass(frozen=True)
class Counting:
    """The baselines for lists that only count known events. Each gives ranks, and leaves out seen items."""

    evidence: Evidence
    all_users: UserMatrices
    as_of: int | None

    def popularity(self, task: ListTask) -> Sparse:
        return self._ranks(task, self._popularity)

    def trending(self, task: ListTask, span: int) -> Sparse:
        """By popularity in the span before the cut, and then by popularity ever."""
        events = self.evidence.events
        lately = Periods(self.as_of, span).in_window(events.time, len(events.left))
        return self._ranks(task, self._takers(lately) + self._popularity)

    def friends(self, task: ListTask) -> Sparse:
        """By how many of the user's friends have the item, and then by popularity."""
        return self._ranks(task, self._popularity, task.users.friends)

    def reminders(self, task: ListTask) -> Sparse:
        """What the user has looked at without reaching a goal, the latest first. Lists can be short."""
        steps = without_cells(task.users.steps, task.users.seen)
        return task.ranks(lambda rows: Ranked.from_sparse(-steps[rows], task.k))

    def sequence(self, task: ListTask) -> Sparse:
        """What most often came soon after the user's last few items in a visit. Lists can be short."""
        latest = largest(with_values(task.users.steps, task.users.steps.data**-2), _STEPS)

        def block(rows: slice) -> Ranked:
            followers = canonical(latest[rows] @ self._transitions)
            return Ranked.from_sparse(without_cells(followers, task.users.seen[rows]), task.k)

        return task.ranks(block)

    def tags(self, task: ListTask) -> Sparse:
        """The task's catalogue, by how well an item's tags match the user's history and, less, everyone's."""
        items = np.flatnonzero(task.catalogue).astype(np.int32)
        tags = as_matrix(self.evidence.item_tags, len(self.evidence.items), len(self.evidence.tags))
        tags = l2_normalize(scaled_columns(tags, np.log1p(tags.shape[0] / (1 + column_sizes(tags)))))
        common, offered = self._popularity @ tags, tags[items].T
        liking = common @ offered * (_COMMON_TASTE / (np.linalg.norm(common) or 1))

        def scores(rows: slice) -> Array:
            profiles = l2_normalize(canonical(task.users.history[rows] @ tags))
            return np.asarray((profiles @ offered).toarray() + liking)

        return task.ranks_among(items, scores)

    def newest(self, task: ListTask) -> Sparse:
        """The task's catalogue, by how near to the cut an item was published."""
        published = np.asarray(self.evidence.published)
        distances = np.abs(published - (self.as_of or np.nanmax(published)))
        return self._ranks(task, task.catalogue / (2.0 + distances.argsort(kind="stable").argsort()))

    def random(self, task: ListTask, rng: Generator) -> Sparse:
        """The task's catalogue, shuffled for each user."""
        items = np.flatnonzero(task.catalogue).astype(np.int32)
        return task.ranks_among(items, lambda rows: rng.random((rows.stop - rows.start, len(items))))

    @cached_property
    def _popularity(self) -> Float64:
        """Each item's takers, with its viewers to break ties, scaled into [0, 1) to break ties in turn."""
        viewers = column_sizes(self.all_users.history)
        counts = self._takers(True) + viewers / (viewers.max() + 1)
        return np.asarray(counts / (counts.max() + 1))

    def _takers(self, among: Array | bool) -> Array:
        """For each item, how many users reached a goal with it in these events."""
        events = self.evidence.events.without_columns()
        goals = events.where(among & (self.evidence.standing_roles(self.evidence.events) == Role.GOAL.value))
        return column_sizes(indicator(goals.left, goals.right, self.all_users.history.shape))

    @cached_property
    def _transitions(self) -> Sparse:
        """(items, items): how often the column's item came soon after the row's, the sooner the more."""
        events: CodedTable = self.evidence.positive_events()
        events = events.where(np.lexsort((np.asarray(events.time), events.left)))
        users, items, times = events.left, events.right, np.asarray(events.time)
        pause, shape = longest_pause(self.all_users.clock) * SECOND, (len(self.evidence.items),) * 2

        def apart(steps: int) -> Sparse:
            follows = (users[steps:] == users[:-steps]) & (times[steps:] - times[:-steps] <= pause)
            weights = np.full(follows.sum(), 1 / steps, np.float32)
            return sum_cells(items[:-steps][follows], items[steps:][follows], weights, shape)

        return canonical(sum(map(apart, range(1, _STEPS + 1))))

    def _ranks(self, task: ListTask, scores: Float64, friends: Sparse | None = None) -> Sparse:
        """Rank each user's unseen items by how many of their `friends` have them, and then by `scores`."""
        order, had = np.argsort(-scores, kind="stable").astype(np.int32), self.all_users.history

        def block(rows: slice) -> Ranked:
            item_filter = ItemFilter(scores > 0, task.users.seen[rows])
            filler = item_filter.first(order, task.k)
            counts = 0 * filler if friends is None else item_filter.keep(canonical(friends[rows] @ had))
            candidates = canonical(filler + counts)
            return Ranked.from_sparse(counts + with_values(candidates, scores[candidates.indices]), task.k)

        return task.ranks(block)


def bias_ratings(state: RatingsState, users: Int32, items: Int32, rng: Generator) -> Array:
    """Predict each pair's rating as the mean, plus a shrunk bias for the user and one for the item."""
    all_users, scale, penalties = state.cache.all_users, state.parameters.scale, _UNTUNED_BIAS_PENALTIES
    holdout = Holdout.draw(state.evidence, state.settings.periods, scale, rng)
    if holdout is not None:
        errors = {
            pair: holdout.errors(_biases(holdout.known.ratings, pair, holdout.users, holdout.items))
            for pair in product(_BIAS_PENALTIES, _BIAS_PENALTIES)
        }
        penalties = min(errors, key=lambda pair: float(np.square(errors[pair]).mean()))
    return scale.ratings(_biases(all_users.ratings, penalties, users, items))


def _biases(ratings: Sparse, penalties: tuple[int, int], users: Int32, items: Int32) -> Array:
    """Fit both sides' biases by alternating ridge regression, and add them up for each pair."""
    sides, biases = (cell_rows(ratings), ratings.indices), [np.zeros(size) for size in ratings.shape]
    weights = row_sizes(ratings) + penalties[0], column_sizes(ratings) + penalties[1]
    for side in (1, 0) * _BIAS_ROUNDS:
        residuals = ratings.data - biases[1 - side][sides[1 - side]]
        biases[side] = np.bincount(sides[side], residuals, ratings.shape[side]) / weights[side]
    return np.asarray(take(biases[0], users, 0) + take(biases[1], items, 0))
