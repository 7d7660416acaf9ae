"""A ratings model's three parts: evidence, parameters learned from it, and what follows from the two."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.arrays import NOBODY, Float32, Sparse
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.data.snapshot import Accounts
from likeminded.errors import require
from likeminded.ratings.adoption import Past, ages_by_pair
from likeminded.ratings.equations import Equations
from likeminded.ratings.parameters import Parameters
from likeminded.ratings.raters import Raters
from likeminded.ratings.spreads import Spreads
from likeminded.ratings.tastes import Tastes
from likeminded.ratings.terms import tag_matrix
from likeminded.similarity.tastes import trust_in


@dataclass(frozen=True)
class Settings:
    method: str
    periods: Periods
    seed: int


@dataclass(frozen=True)
class Derived:
    """Stored only so that a model opens fast: `derive` gives it again."""

    everyone: Raters
    tastes: Tastes
    items: Spreads
    ages: Sparse  # (users, items): see `ages_by_pair`.


@dataclass(frozen=True)
class Fitted:
    settings: Settings
    summary: dict[str, int]  # The size of the data, for those who read only the file's manifest.
    evidence: Evidence
    parameters: Parameters
    derived: Derived

    @cached_property
    def trust(self) -> Float32:
        return trust_in(self.derived.everyone.ratings)

    @cached_property
    def tags(self) -> Sparse:
        return tag_matrix(self.evidence)

    @cached_property
    def item_columns(self) -> Float32:
        """(rank, items): the layout for scoring all items at once."""
        return np.ascontiguousarray(self.parameters.predictor.items[:-1].T)

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.parameters.profiles, self.parameters.links)

    @cached_property
    def past(self) -> Past:
        return Past.of(self.derived.ages, self.evidence, self.tags)

    def describe(self, accounts: Accounts) -> Raters:
        return Raters.of(accounts, self.evidence, self.settings.periods, self.parameters.scale)

    def tastes(self, who: Raters) -> Tastes:
        tastes = self.derived.tastes.take(who.user_rows)
        if len(outsiders := np.flatnonzero(who.user_rows == NOBODY)):
            theirs = Tastes.of(who.take(outsiders), self.parameters.predictor)
            tastes.individual[outsiders], tastes.shared[outsiders] = theirs.individual, theirs.shared
        return tastes

    def check(self) -> None:
        parameters, derived = self.parameters, self.derived
        shape, tastes = (len(self.evidence.users), len(self.evidence.items)), derived.tastes
        require((len(parameters.users), len(parameters.items)) == shape, "users and items")
        require(derived.everyone.ratings.shape == derived.ages.shape == shape, "users and items")
        require(np.array_equal(derived.everyone.followees.indptr, parameters.links.indptr), "links")
        require(tastes.individual.shape == tastes.shared.shape == parameters.predictor.own.shape, "users")
        require({column.shape for column in vars(derived.items).values()} == {shape[1:]}, "items")


def derive(settings: Settings, evidence: Evidence, parameters: Parameters) -> Fitted:
    """Everything that answering needs, with no training. The evidence may have changed since."""
    everyone = Raters.of(Accounts.of(evidence), evidence, settings.periods, parameters.scale)
    parameters, ratings = parameters.aligned(evidence, everyone.followees), everyone.ratings
    derived = Derived(
        everyone,
        Tastes.of(everyone, parameters.predictor, parameters.predictor.a),
        Spreads.of_items(ratings),
        ages_by_pair(evidence.events, *ratings.shape),
    )
    sizes = *ratings.shape, ratings.nnz, everyone.followees.nnz
    summary = dict(zip(("users", "items", "ratings", "links"), map(int, sizes), strict=True))
    return Fitted(settings, summary, evidence, parameters, derived)
