"""A fitted model's three parts: evidence, parameters learned from it, and what follows from the two."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from likeminded.arrays import Float32, within
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.kernels.workspace import one_blas_thread, side_by_side
from likeminded.recommending.audiences.likeness import Likeness
from likeminded.recommending.audiences.traits import Traits
from likeminded.recommending.blend import Blend
from likeminded.recommending.electorate import Electorate
from likeminded.recommending.friends.directory import Directory
from likeminded.recommending.friends.ranker import FriendRanker
from likeminded.recommending.friends.ties import Ties, signal_names
from likeminded.recommending.neighbour_votes import NeighbourVotes
from likeminded.recommending.panel import Panel
from likeminded.recommending.popularity import Popularity
from likeminded.recommending.ranker import Ranker
from likeminded.recommending.sources import Sources
from likeminded.similarity.features import Features, Population
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.index import SearchIndex
from likeminded.similarity.scorer import Predictor, Scorer
from likeminded.similarity.search import Search, Shortcut
from likeminded.similarity.tastes import trust_in


@dataclass(frozen=True)
class Settings:
    method: str
    profile: str
    periods: Periods
    seed: int


@dataclass(frozen=True)
class Parameters:
    """What training learned. It names no user or item, so it outlives changes to the evidence."""

    predictor: Predictor
    ranker: Ranker | None  # The paper's method has none.
    penalties: dict[str, float]  # Of the ridge that predicts a user's items.
    friend_ranker: FriendRanker

    def without_erased(self, evidence: Evidence) -> Self:
        """They do name categories, and a category can be a user's id."""
        features = self.predictor.features
        attributes = tuple(one.without_erased(evidence) for one in features.attributes)
        predictor = replace(self.predictor, features=replace(features, attributes=attributes))
        return replace(self, predictor=predictor)


@dataclass(frozen=True)
class Derived:
    """Stored only so that a model opens fast: `derive` gives it again."""

    everyone: Snapshot
    population: Population
    index: SearchIndex
    shortcut: Shortcut | None
    popularity: Popularity
    sources: Sources | None
    panel: Panel | None
    directory: Directory


@dataclass(frozen=True)
class Fitted:
    settings: Settings
    summary: dict[str, int]  # The size of the data, for those who read only the file's manifest.
    evidence: Evidence
    parameters: Parameters
    derived: Derived

    @cached_property
    def trust(self) -> Float32:
        return trust_in(self.derived.everyone.seen)

    @cached_property
    def scorer(self) -> Scorer:
        predictor = self.parameters.predictor
        return Scorer(predictor, Features(predictor.features, self.evidence, self.derived.population))

    @cached_property
    def search(self) -> Search:
        return Search(self.scorer.regression, self.scorer.features, self.derived.index, self.derived.shortcut)

    @cached_property
    def recommender(self) -> Blend | NeighbourVotes:
        derived, ranker, scorer = self.derived, self.parameters.ranker, self.scorer
        if ranker is None or derived.sources is None or derived.panel is None:
            return NeighbourVotes(self.search, derived.everyone, derived.popularity, self.trust)
        return Blend(
            Electorate(
                scorer.features, scorer.regression, derived.panel, derived.sources, derived.popularity
            ),
            ranker,
        )

    @cached_property
    def likeness(self) -> Likeness:
        everyone = self.derived.everyone
        return Likeness(
            Traits.of(self.evidence, everyone, self.derived.directory.circles), everyone, self.settings.seed
        )

    def ties(self, who: Snapshot) -> Ties:
        derived = self.derived
        return Ties.of(derived.directory, self.evidence, derived.everyone, derived.population.recent, who)

    def check(self) -> None:
        derived, shape = self.derived, (len(self.evidence.users), len(self.evidence.items))
        require(derived.everyone.recent.shape == shape, "users and items")
        require(derived.sources is None or derived.sources.history.shape == shape, "users and items")
        require(derived.panel is None or within(derived.panel.index.user_rows, shape[0]), "active users")
        require((len(derived.directory.admirers), len(derived.directory.rarity)) == shape, "users and items")
        require(set(self.parameters.friend_ranker.names) <= set(signal_names(self.evidence)[0]), "signals")
        require(derived.popularity.scores.shape == shape[1:], "items")
        require(
            np.array_equal(derived.index.user_rows, np.flatnonzero(derived.everyone.active)), "active users"
        )
        require(
            derived.index.masks.shape[1:] == (self.parameters.predictor.regression.forest.mask_width,),
            "trees",
        )


def derive(settings: Settings, evidence: Evidence, parameters: Parameters) -> Fitted:
    """Everything that answering needs, with no training."""
    predictor, everyone = parameters.predictor, Snapshot.of(evidence, settings.periods)
    model, sources, panel = HybridScorer.of(predictor.regression, predictor.features), None, None
    with one_blas_thread():
        features = Features.within(predictor.features, evidence, everyone)
        if parameters.ranker is not None:
            sources = Sources.of(everyone, features.population, parameters.penalties)
            panel = Panel.of(model, features, everyone)
        index = SearchIndex.of(model, features, everyone.take(np.flatnonzero(everyone.active)))
        circles = None if features.population.space is None else features.population.space.circles
        shortcut, directory = side_by_side(
            # What a copy of the index caches is let go.
            lambda: Shortcut.of(Search(model, features, replace(index)), everyone),
            lambda: Directory.of(evidence, everyone, circles, sources and sources.viewers),
        )
    summary = {
        "users": len(evidence.users),
        "active_users": len(index.user_rows),
        "items": len(evidence.items),
        "events": len(evidence.events.left),
    }
    derived = Derived(
        everyone, features.population, index, shortcut, Popularity.of(everyone), sources, panel, directory
    )
    return Fitted(settings, summary, evidence, parameters, derived)
