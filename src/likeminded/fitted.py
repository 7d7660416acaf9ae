"""A fitted model's three parts: evidence, parameters learned from it, and what follows from the two."""

from dataclasses import dataclass
from functools import cached_property

from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.data.snapshot import Snapshot
from likeminded.errors import require
from likeminded.recommending.popularity import Popularity
from likeminded.similarity.features import Features, Population
from likeminded.similarity.scorer import Predictor, Scorer, SearchIndex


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


@dataclass(frozen=True)
class Derived:
    """Stored only so that a model opens fast: `derive` gives it again."""

    everyone: Snapshot
    population: Population
    index: SearchIndex
    popularity: Popularity


@dataclass(frozen=True)
class Fitted:
    settings: Settings
    summary: dict[str, int]  # Users by basis and the like, readable from the file's manifest alone.
    evidence: Evidence
    parameters: Parameters
    derived: Derived

    @cached_property
    def scorer(self) -> Scorer:
        predictor, derived = self.parameters.predictor, self.derived
        features = Features(predictor.features, self.evidence, derived.everyone, derived.population)
        return Scorer(predictor, features, derived.index)

    def check(self) -> None:
        users, items = len(self.evidence.users), len(self.evidence.items)
        require(self.derived.everyone.recent.shape == (users, items), "users and items")
        require(self.derived.popularity.scores.shape == (items,), "items")
        self.scorer.check()


def derive(settings: Settings, evidence: Evidence, parameters: Parameters) -> Fitted:
    """Everything that answering needs, with no training."""
    predictor, everyone = parameters.predictor, Snapshot.of(evidence, settings.periods)
    population = Population.of(evidence, everyone, settings.profile)
    index = SearchIndex.of(predictor, Features(predictor.features, evidence, everyone, population))
    summary = {
        "users": len(evidence.users),
        "active_users": int(everyone.active.sum()),
        "items": len(evidence.items),
        "events": len(evidence.events.left),
    }
    derived = Derived(everyone, population, index, Popularity.of(everyone))
    return Fitted(settings, summary, evidence, parameters, derived)
