"""The default item recommender: components offer candidates and describe them, and the ranker orders them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from likeminded.core.arrays import Float32, Sparse, binarize, union
from likeminded.core.ranker import Ranker
from likeminded.core.ranking import Ranked
from likeminded.data.query import ItemFilter
from likeminded.data.user_matrices import UserMatrices
from likeminded.recommend.component import FEWEST_USERS, SUPPORT, Component, Context, Request, one_item
from likeminded.recommend.ease import EASE
from likeminded.recommend.embeddings import ItemEmbeddings
from likeminded.recommend.item_statistics import ItemStatistics
from likeminded.recommend.neighbours import UserNeighbours
from likeminded.recommend.user_activity import UserActivity
from likeminded.similarity.reasons import BASELINE, Reason, gathered

COMPONENTS: tuple[type[Component], ...] = (
    UserNeighbours,
    ItemEmbeddings,
    EASE,
    ItemStatistics,
    UserActivity,
)
FEATURES = {feature.name: feature for component in COMPONENTS for feature in component.FEATURES}

# The annotation tells a model file which class each component has.
Components: TypeAlias = Annotated[dict[str, Component], {kind.NAME: kind for kind in COMPONENTS}]


def build_components(context: Context) -> Components:
    return {kind.NAME: kind.build(context) for kind in COMPONENTS}


def candidates_of(components: Components, request: Request, item_filter: ItemFilter, k: int) -> Sparse:
    """Stage one: a few hundred items for each user, or the user's own list if they were given one."""
    if item_filter.listed is not None:
        return binarize(item_filter.keep(item_filter.listed))
    offered = [found for one in components.values() for found in one.candidates(request, item_filter, k)]
    return item_filter.keep(union(offered))  # The filter also bars what the user has seen.


def features_of(components: Components, request: Request, candidates: Sparse) -> dict[str, Float32]:
    """Stage two: every feature of every candidate. Training and answering both come through here."""
    values = {name: v for one in components.values() for name, v in one.features(request, candidates).items()}
    # For privacy, an item needs two viewers among the user's neighbours, whom `UserNeighbours` counts.
    supported = values.pop(SUPPORT) >= FEWEST_USERS
    return {
        name: (value * supported if FEATURES[name].needs_support else value).astype(np.float32, copy=False)
        for name, value in values.items()
    }


@dataclass(frozen=True)
class TwoStageRecommender:
    context: Context  # All users' rows, popularity and the pair model.
    components: Components
    ranker: Ranker

    def recommend(self, users: UserMatrices, item_filter: ItemFilter, k: int) -> Ranked:
        request = Request(self.context, users)
        # The same candidates for any k up to 100, so that a shorter list is the start of a longer one.
        candidates = candidates_of(self.components, request, item_filter, max(k, 100))
        return self.ranker.top_k(candidates, features_of(self.components, request, candidates), k)

    def explain(self, user: UserMatrices, item_row: int) -> Iterator[Reason]:
        """Split one user's score for one item among the features' reasons."""
        request, item = Request(self.context, user), one_item(item_row, user.seen.shape[1])
        baseline, parts = self.ranker.contributions(features_of(self.components, request, item))
        details = {
            r: text for one in self.components.values() for r, text in one.details(request, item_row).items()
        }
        yield Reason(BASELINE, baseline, "where the score of any item starts")
        yield from gathered(((FEATURES[name].reason, part) for name, part in parts.items()), details, user)
