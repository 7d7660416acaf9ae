"""The default item recommender: components offer candidates and describe them, and a ranker orders them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Annotated, TypeAlias

import numpy as np
import polars as pl

from likeminded.core.arrays import Array, Bool, Int32, Sparse
from likeminded.core.feature_table import FeatureTable
from likeminded.core.kernels.features import clear_unsupported
from likeminded.core.process import give_back_memory
from likeminded.core.ranker import Ranker
from likeminded.core.ranking import Ranked
from likeminded.core.threads import cached
from likeminded.data.item_filter import ItemFilter
from likeminded.data.list_rules import FIRST_ROUND, ListRules
from likeminded.data.query import UserBatch
from likeminded.data.user_matrices import UserMatrices
from likeminded.recommend.component import Component, one_item
from likeminded.recommend.content import Content
from likeminded.recommend.context import Context
from likeminded.recommend.embeddings import ItemEmbeddings
from likeminded.recommend.event_types import EventTypes
from likeminded.recommend.item_neighbours import ItemNeighbours
from likeminded.recommend.item_statistics import ItemStatistics
from likeminded.recommend.neighbours import UserNeighbours
from likeminded.recommend.new_items import NewItems
from likeminded.recommend.niches import Niches
from likeminded.recommend.own_events import OwnEvents
from likeminded.recommend.reasons import ReasonFinder, item_facts
from likeminded.recommend.request import Request, UserSide
from likeminded.recommend.transitions import Transitions
from likeminded.recommend.user_activity import UserActivity
from likeminded.similarity.features import AMOUNTS
from likeminded.similarity.reasons import BASELINE, Reason, gathered

COMPONENTS: tuple[type[Component], ...] = (
    ItemEmbeddings,
    UserNeighbours,
    ItemNeighbours,
    Transitions,
    EventTypes,
    OwnEvents,
    Niches,
    Content,
    NewItems,
    ItemStatistics,
    UserActivity,
)
FEATURES = {feature.name: feature for component in COMPONENTS for feature in component.FEATURES}

# The annotation tells a model file which class each component has.
Components: TypeAlias = Annotated[dict[str, Component], {kind.NAME: kind for kind in COMPONENTS}]


def with_components(context: Context) -> Context:
    context = replace(context, built={})
    for kind in COMPONENTS:
        context.built[kind.NAME] = kind.build(context)
        give_back_memory(context.all_users.strengths.nnz)
    return replace(context, earlier=None)  # Without the cached matrices, which are freed.


def offered_items(context: Context) -> Bool:
    """The items that may be offered unasked: those with enough viewers, and new ones that have content."""
    return context.popularity.eligible | context.component(NewItems).is_new


def candidates_of(request: Request, item_filter: ItemFilter, k: int) -> Sparse:
    """Stage one: at least k items for each user, or the list that they were given."""
    if item_filter.listed is not None:
        return item_filter.keep(item_filter.listed)
    context = request.context
    offers = [offer for one in context.built.values() for offer in one.candidates(request, item_filter)]
    count = item_filter.unexplored_count
    rare = (
        [offer for one in context.built.values() for offer in one.unexplored(request, count)] if count else []
    )
    chosen = item_filter.selection(k + count + sum(offer.size for offer in offers + rare))
    if count:
        chosen.allow(item_filter.exploring().allowed)
        for add, source, size, _ in rare:
            add(chosen, size, *source)
        chosen.add_first(0, context.popularity.order, count)
        chosen.allow(item_filter.allowed)
    for add, source, size, fills in sorted(offers, key=attrgetter("fills")):
        add(chosen, size, *source, k * fills)
    chosen.add_first(0, context.popularity.order, k)
    return chosen.matrix()


def features_of(request: Request, candidates: Sparse) -> FeatureTable:
    """Stage two: the features of every candidate. Training and answering both come through here."""
    table = FeatureTable(candidates, len(FEATURES))
    for component in request.context.built.values():
        component.features(request, table)
    clear_unsupported(table.matrix, *_support_rows(table.names))
    return table


@lru_cache(maxsize=1024)
def _support_rows(names: tuple[str, ...]) -> tuple[Int32, Int32]:
    """The places of the features that give support, and of those that need it."""
    marks = np.array([(FEATURES[name].supports, FEATURES[name].needs_support) for name in names])
    return np.flatnonzero(marks[:, 0]).astype(np.int32), np.flatnonzero(marks[:, 1]).astype(np.int32)


def _shown_as(feature: str) -> str:
    return FEATURES[feature].shown_as or FEATURES[feature].reason


@dataclass(frozen=True)
class TwoStageRecommender:
    context: Context  # All users' rows, and the components.
    all_users: UserSide
    rankers: dict[str, Ranker]  # By `Request.kind`.

    @cached
    def offered(self) -> Bool:
        return offered_items(self.context)

    def recommend(
        self,
        users: UserBatch[UserMatrices],
        item_filter: ItemFilter,
        rules: ListRules,
        *,
        reasons: bool = False,
    ) -> Ranked:
        """Each user's list. With `reasons`, those are its notes."""
        if not reasons:
            return rules.lists(users, self.best, item_filter)
        finder = ReasonFinder(self._item_facts, _shown_as)
        return finder.with_reasons(rules.lists(users, partial(self.best, finder=finder), item_filter))

    def best(
        self,
        users: UserBatch[UserMatrices],
        item_filter: ItemFilter,
        k: int,
        finder: ReasonFinder | None = None,
    ) -> Ranked:
        lists, order, k_found = [], [], min(max(k, FIRST_ROUND), len(self.offered))
        k = len(self.offered) if item_filter.unexplored_count else k
        for places, request in self._requests(users):
            own = item_filter if len(places) == len(users.rows) else item_filter.for_rows(places)
            request.may_repeat = not own.bars_seen or bool(self.context.evidence.feedback.goals)
            candidates, ranker = candidates_of(request, own, k_found), self.rankers[request.kind]
            scores = ranker.scores(table := features_of(request, candidates))
            notes = None if finder is None else finder.keep(request, table, ranker, scores)
            lists.append(Ranked.from_cells(candidates, scores, k, notes))
            order.append(places)
        return lists[0] if len(lists) == 1 else Ranked.joined(lists).take(np.argsort(np.concatenate(order)))

    @cached
    def _item_facts(self) -> Bool:
        return item_facts(self.context)

    def explain(self, user: UserMatrices, item_row: int, item_names: pl.Series) -> Iterator[Reason]:
        """Split one user's score for one item among the features' reasons."""
        ((_, request),) = self._requests(UserBatch.whole(user))
        request.item_names = item_names
        values = dict(features_of(request, one_item(item_row, user.seen.shape[1])))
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

    def _requests(self, users: UserBatch[UserMatrices]) -> Iterator[tuple[Array, Request]]:
        if users.source is self.all_users.matrices:
            return Request.split(self.context, self.all_users, users.rows)
        # A batch keeps the order of its source, so one of all its rows needs no copy.
        own = users.source if len(users.rows) == len(users.source) else users.taken()
        return Request.split(self.context, UserSide.build(self.context, own), UserBatch.whole(own).rows)
