"""The default item recommender: components offer candidates and describe them, and a ranker orders them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, TypeAlias

import numpy as np

from likeminded.core.arrays import Array, Bool, Float32, Sparse, binarize, row_sizes, union
from likeminded.core.ranker import Ranker
from likeminded.core.ranking import Ranked
from likeminded.core.threads import cached
from likeminded.data.query import ItemFilter
from likeminded.data.user_matrices import UserMatrices
from likeminded.recommend.component import SUPPORT, Component, Context, Request, one_item
from likeminded.recommend.content import Content
from likeminded.recommend.embeddings import ItemEmbeddings
from likeminded.recommend.event_types import EventTypes
from likeminded.recommend.item_neighbours import ItemNeighbours
from likeminded.recommend.item_statistics import ItemStatistics
from likeminded.recommend.neighbours import UserNeighbours
from likeminded.recommend.new_items import NewItems
from likeminded.recommend.niches import Niches
from likeminded.recommend.own_events import OwnEvents
from likeminded.recommend.transitions import Transitions
from likeminded.recommend.user_activity import UserActivity
from likeminded.similarity.features import AMOUNTS
from likeminded.similarity.reasons import BASELINE, Reason, gathered

COMPONENTS: tuple[type[Component], ...] = (
    ItemNeighbours,
    Transitions,
    EventTypes,
    OwnEvents,
    UserNeighbours,
    ItemEmbeddings,
    Niches,
    Content,
    NewItems,
    ItemStatistics,
    UserActivity,
)
FEATURES = {feature.name: feature for component in COMPONENTS for feature in component.FEATURES}

# The annotation tells a model file which class each component has.
Components: TypeAlias = Annotated[dict[str, Component], {kind.NAME: kind for kind in COMPONENTS}]

_SAME_UP_TO = 100
"""The candidates are the same for any k up to this, so that a shorter list is the start of a longer one."""


def with_components(context: Context) -> Context:
    context = replace(context, built={})
    for kind in COMPONENTS:
        context.built[kind.NAME] = kind.build(context)
    return context


def offered_items(context: Context) -> Bool:
    """The items that may be offered unasked: those with enough viewers, and new ones that have content."""
    return context.popularity.eligible | context.component(NewItems).is_new


def candidates_of(request: Request, item_filter: ItemFilter, k: int) -> Sparse:
    """Stage one: a hundred or two items for each user and at least k, or the list that they were given."""
    if item_filter.listed is not None:
        return binarize(item_filter.keep(item_filter.listed))
    offered = [
        found for one in request.context.built.values() for found in one.candidates(request, item_filter)
    ]
    found = item_filter.keep(union(offered))  # The filter also bars what the user has seen.
    if ((missing := k - row_sizes(found)) <= 0).all():
        return found
    others = replace(item_filter, excluded=union([item_filter.excluded, found]))
    return union([found, others.first(request.context.popularity.order, np.maximum(missing, 0))])


def features_of(request: Request, candidates: Sparse) -> dict[str, Float32]:
    """Stage two: the features of every candidate. Training and answering both come through here."""
    values: dict[str, Array] = {}
    supported = np.zeros(candidates.nnz, bool)
    for component in request.context.built.values():
        values |= component.features(request, candidates)
        supported |= values.pop(SUPPORT, False)
    return {
        name: (value * supported if FEATURES[name].needs_support else value).astype(np.float32, copy=False)
        for name, value in values.items()
    }


@dataclass(frozen=True)
class TwoStageRecommender:
    context: Context  # All users' rows, the pair model and the components.
    rankers: dict[str, Ranker]  # By `Request.kind`.

    @cached
    def offered(self) -> Bool:
        return offered_items(self.context)

    def recommend(self, users: UserMatrices, item_filter: ItemFilter, k: int) -> Ranked:
        lists, order = [], []
        for rows, request in Request.split(self.context, users):
            candidates = candidates_of(request, item_filter.for_rows(rows), max(k, _SAME_UP_TO))
            lists.append(self.rankers[request.kind].top_k(candidates, features_of(request, candidates), k))
            order.append(rows)
        return Ranked.joined(lists).take(np.argsort(np.concatenate(order)))

    def explain(self, user: UserMatrices, item_row: int) -> Iterator[Reason]:
        """Split one user's score for one item among the features' reasons."""
        ((_, request),) = Request.split(self.context, user)
        values = features_of(request, one_item(item_row, user.seen.shape[1]))
        # The user's own features go first.
        by_reason: dict[str, list[str]] = defaultdict(list, {AMOUNTS: []})
        for name in values:
            by_reason[FEATURES[name].reason].append(name)
        baseline, steps = self.rankers[request.kind].contributions(values, list(by_reason.values()))
        parts = dict(zip(by_reason, steps.tolist(), strict=True))
        details = {
            r: text
            for one in self.context.built.values()
            for r, text in one.details(request, item_row, parts).items()
        }
        yield Reason(BASELINE, baseline, "where the score of any item starts")
        yield from gathered(parts.items(), details, user)
