"""What the default recommender's signals are read from. It follows from the evidence, with no training."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from likeminded.arrays import (
    Bool,
    Float32,
    Int32,
    Sparse,
    column_sizes,
    kept,
    ones,
    row_sizes,
    scaled_rows,
    tidy,
    with_values,
    within,
)
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.kernels.workspace import side_by_side
from likeminded.products import leading_directions, times
from likeminded.ranking import among_largest, largest
from likeminded.recommending.item_facts import item_facts
from likeminded.recommending.item_links import ItemLinks
from likeminded.recommending.popularity import FEWEST_USERS
from likeminded.similarity.features import Population
from likeminded.similarity.ridge import choose_penalties
from likeminded.similarity.tastes import Tastes

LONGEST_HISTORY = 500
_MOST_PER_KEY = 500
_DIMENSIONS = 64
_FRESH = 0.05


@dataclass(frozen=True)
class Sources:
    history: Sparse  # (users, items) What each voter votes for.
    liked: Sparse  # The same, by strength.
    fresh: Sparse  # The same, fading with age.
    viewers: Sparse  # (items, users) To find users with items in common.
    members: Sparse  # (groups, users) To find users with groups in common.
    facts: dict[str, Float32]
    trending: Int32  # All items, by their trend.
    links: ItemLinks
    item_vectors: Float32  # (items, dimensions) The leading directions of the histories.
    importance: Float32  # (dimensions,) Each direction's singular value, over the first's.
    tastes: Tastes  # Along those directions.
    tag_vectors: Float32  # (items, dimensions) Each item's own tags in the space of profiles.

    @classmethod
    def of(cls, everyone: Snapshot, population: Population, penalties: Mapping[str, float]) -> Self:
        space, cells = population.required_space, _latest_cells(everyone, LONGEST_HISTORY)
        history = kept(everyone.seen, cells)
        shared, item_vectors, sizes = _item_space(history)
        groups = space.circles.group_block(everyone)
        facts, viewers, links = side_by_side(
            lambda: item_facts(everyone),
            lambda: viewers_of(history),
            lambda: ItemLinks.of(shared),
        )
        return cls(
            history,
            with_values(history, kept(everyone.strengths, cells).data),
            with_values(history, np.exp(-everyone.ages.data[cells] / _FRESH)),
            viewers,
            largest(space.tastes.informed(tidy(groups.T)), _MOST_PER_KEY),
            facts,
            np.argsort(-facts["trend"], kind="stable").astype(np.int32),
            links,
            item_vectors,
            sizes / max(sizes[0], np.float32(1e-30)),
            Tastes.of(times(shared, item_vectors), everyone, space.circles, penalties),
            space.vectors(population.recent.units(tidy(sp.eye_array(history.shape[1])))),
        )

    @cached_property
    def head_vectors(self) -> Float32:
        """(dimensions, items) of the most popular items, those that `links` has."""
        return np.ascontiguousarray(self.item_vectors[self.links.items].T)

    def check(self) -> None:
        items = self.history.shape[1]
        parts = [*self.facts.values(), self.item_vectors, self.tag_vectors]
        require(all(len(part) == items for part in parts) and within(self.trending, items), "items")
        require(self.links.places.shape == (items,) and within(self.links.items, items), "items")
        require(self.history.shape == self.liked.shape == self.fresh.shape, "items")


def item_penalties(everyone: Snapshot, population: Population) -> dict[str, float]:
    """The ridge's penalties for predicting a user's items, chosen on held-out users."""
    circles, trust = population.required_space.circles, population.required_space.tastes.trust
    shared, item_vectors, _ = _item_space(ones(latest(everyone, LONGEST_HISTORY)))
    return choose_penalties(circles.blocks(everyone), circles.steps, times(shared, item_vectors), trust)


def _item_space(history: Sparse) -> tuple[Sparse, Float32, Float32]:
    """The histories without items that too few have seen, their leading directions, and their sizes."""
    shared = kept(history, (column_sizes(history) >= FEWEST_USERS)[history.indices])
    return shared, *leading_directions([shared], _DIMENSIONS)


def viewers_of(history: Sparse) -> Sparse:
    """(items, users): those of each item's viewers who saw least else."""
    return largest(tidy(scaled_rows(history, np.maximum(row_sizes(history), 1) ** -0.5).T), _MOST_PER_KEY)


def latest(who: Snapshot, count: int) -> Sparse:
    """The strengths of each user's last `count` items, so that a bot costs no more than a keen user."""
    return kept(who.strengths, _latest_cells(who, count))


def _latest_cells(who: Snapshot, count: int) -> Bool:
    return among_largest(with_values(who.ages, -who.ages.data), count)
