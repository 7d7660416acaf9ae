"""The state of a fitted `SharedInterests`, and the steps that train and build it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.core import progress
from likeminded.core.arrays import NOBODY, Float32, Sparse
from likeminded.core.errors import DataError, argument, require
from likeminded.core.threads import current_threads, one_blas_thread
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods, cut, instant_text
from likeminded.data.state import ModelSettings, ModelState
from likeminded.data.user_matrices import UserRecords
from likeminded.ratings.adoption import Adoption, Past, ages_by_pair
from likeminded.ratings.parameters import Equations, Parameters, Tastes
from likeminded.ratings.raters import Raters, Scale, latest_ratings, needed, tag_matrix
from likeminded.ratings.training import train_best, train_paper
from likeminded.ratings.uncertainty import Spreads
from likeminded.similarity.embeddings import shrinkage_of

# SECTION: A ratings model's three parts: evidence, parameters learned from it, and what follows from the two.


@dataclass(frozen=True)
class Cache:
    """Stored only so that a model opens fast: `build` gives it again."""

    all_users: Raters
    tastes: Tastes
    items: Spreads
    ages: Sparse  # (users, items): see `ages_by_pair`.


@dataclass(frozen=True)
class RatingsState(ModelState[Parameters, Cache]):
    """It puts its stored parts together into what answers each question."""

    VERSION = 1

    parameters: Parameters
    cache: Cache

    @property
    def sizes(self) -> dict[str, int]:
        all_users = self.cache.all_users
        counts = *all_users.ratings.shape, all_users.ratings.nnz, all_users.followees.nnz
        return dict(zip(("users", "items", "ratings", "links"), map(int, counts), strict=True))

    @cached_property
    def shrinkage(self) -> Float32:
        return shrinkage_of(self.cache.all_users.ratings)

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
        return Past.of(self.cache.ages, self.evidence, self.tags)

    def describe(self, records: UserRecords) -> Raters:
        return Raters.of(records, self.evidence, self.settings.periods, self.parameters.scale)

    def tastes(self, batch: Raters) -> Tastes:
        tastes = self.cache.tastes.take(batch.user_rows)
        if len(outsiders := np.flatnonzero(batch.user_rows == NOBODY)):
            theirs = Tastes.of(batch.take(outsiders), self.parameters.predictor)
            tastes.individual[outsiders], tastes.shared[outsiders] = theirs.individual, theirs.shared
        return tastes

    def check(self) -> None:
        parameters, cache = self.parameters, self.cache
        shape, tastes = (len(self.evidence.users), len(self.evidence.items)), cache.tastes
        require((len(parameters.users), len(parameters.items)) == shape, "users and items")
        require(cache.all_users.ratings.shape == cache.ages.shape == shape, "users and items")
        require(np.array_equal(cache.all_users.followees.indptr, parameters.links.indptr), "links")
        require(tastes.individual.shape == tastes.shared.shape == parameters.predictor.own.shape, "users")
        require({column.shape for column in vars(cache.items).values()} == {shape[1:]}, "items")


def build(settings: ModelSettings, evidence: Evidence, parameters: Parameters) -> RatingsState:
    """Everything that answering needs, with no training. The evidence may have changed since."""
    evidence = needed(evidence)
    all_users = Raters.of(UserRecords.from_evidence(evidence), evidence, settings.periods, parameters.scale)
    parameters, ratings = parameters.aligned(evidence, all_users.followees), all_users.ratings
    cache = Cache(
        all_users,
        Tastes.of(all_users, parameters.predictor, parameters.predictor.a),
        Spreads.of_items(ratings),
        ages_by_pair(evidence.events, *ratings.shape),
    )
    return RatingsState(settings, evidence, parameters, cache)


# SECTION: From a data set to a fitted ratings model.


def rated_evidence(data: Dataset, asked: Periods) -> tuple[Evidence, Periods]:
    """As `cut` gives them, if there is a rating."""
    events, source = data.tables["events"], data.sources["events"].name
    advice = "For views, plays or purchases alone, use `likeminded fit`."
    if "rating" not in events:
        raise DataError(
            f"{source} has no ratings: add a rating column, or name it in likeminded.toml. {advice}"
        )
    if events["rating"].is_null().all():
        raise DataError(f"{source} has no ratings: its rating column is empty. {advice}")
    evidence, periods = cut(data, asked)
    if np.isnan(np.asarray(evidence.events.rating)).all():
        raise DataError(
            f"{source} has no ratings before {instant_text(periods.as_of or 0)}: give a later {argument('as_of')}"
        )
    return needed(evidence), periods


def train(settings: ModelSettings, evidence: Evidence) -> Parameters:
    """Learn the factor model, on the threads that `using` lends."""
    with one_blas_thread():
        is_best, rng = settings.method == "best", np.random.default_rng(settings.seed)
        scale = Scale.of(latest_ratings(evidence.events)[1], standardised=is_best)
        all_users = Raters.of(UserRecords.from_evidence(evidence), evidence, settings.periods, scale)
        adoption = Adoption.of(evidence, tag_matrix(evidence), rng)
        progress.report("Preparing", 1, 1)
        if is_best:
            learned = train_best(all_users, tag_matrix(evidence, len(evidence.items) + 1), scale, rng)
        else:
            learned = train_paper(all_users, scale, settings.seed, current_threads())
        return Parameters(evidence.users, evidence.items, all_users.followees, scale, adoption, *learned)
