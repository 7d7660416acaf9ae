"""The state of a fitted `SharedInterests`, and the steps that train and build it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from likeminded.core import progress
from likeminded.core.arrays import NOBODY, Float32, Float64, Int32, Sparse, row_sizes
from likeminded.core.errors import DataError, argument, require
from likeminded.core.threads import current_threads, one_blas_thread
from likeminded.data.dataset import Dataset, compact_tables
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.feedback import Feedback
from likeminded.data.periods import Periods, cut, instant_text
from likeminded.data.state import ModelSettings, ModelState
from likeminded.data.user_matrices import UserRecords
from likeminded.ratings.adoption import Adoption, AdoptionHistory, ages_by_pair
from likeminded.ratings.agreement import Agreement
from likeminded.ratings.parameters import Equations, Parameters, UserEmbeddings
from likeminded.ratings.raters import Raters, Scale, latest_ratings, tag_matrix, without_unused_data
from likeminded.ratings.residuals import Residuals
from likeminded.ratings.training import Holdout, train_best, train_paper
from likeminded.ratings.uncertainty import RatingMoments
from likeminded.similarity.embeddings import shrinkage_of


@dataclass(frozen=True)
class Cache:
    """What follows from the evidence and the parameters. It is stored only so that a model opens fast."""

    all_users: Raters
    embeddings: UserEmbeddings
    items: RatingMoments
    ages: Sparse  # (users, items): see `ages_by_pair`.


@dataclass(frozen=True)
class RatingsState(ModelState[Parameters, Cache]):
    """A fitted ratings model, with what the questions derive from its stored parts."""

    VERSION = 2

    parameters: Parameters
    cache: Cache

    @property
    def sizes(self) -> dict[str, int]:
        all_users = self.cache.all_users
        counts = *all_users.ratings.shape, all_users.ratings.nnz, all_users.followees.nnz
        return dict(zip(("users", "items", "ratings", "links"), map(int, counts), strict=True))

    @cached_property
    def shrinkage(self) -> Float32:
        """How well each user's ratings show their taste, from 0 to 1."""
        return shrinkage_of(self.cache.all_users.ratings)

    @cached_property
    def rating_counts(self) -> Int32:
        return row_sizes(self.cache.all_users.ratings)

    @property
    def shares_taste(self) -> bool:
        """Whether the fit lets any taste come through links."""
        return bool(self.parameters.profiles.g.any())

    @cached_property
    def tags(self) -> Sparse:
        return tag_matrix(self.evidence)

    @cached_property
    def item_columns(self) -> Float32:
        """(rank, items): the layout for scoring all items at once."""
        return np.ascontiguousarray(self.parameters.predictor.items[:-1].T)

    @cached_property
    def mean_item(self) -> Float64:
        """The mean of the items' vectors over all ratings. A user's product with it is their generosity."""
        counts = self.cache.items.counts
        return np.asarray(
            np.einsum("i,ij", counts / max(counts.sum(), 1), self.parameters.predictor.items[:-1])
        )

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals.fit(self.cache.all_users.ratings)

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.parameters.profiles, self.parameters.links)

    @cached_property
    def adoption_history(self) -> AdoptionHistory:
        return AdoptionHistory(self.evidence, self.cache.ages, self.tags)

    def describe(self, records: UserRecords) -> Raters:
        """Rows for people outside the data."""
        return Raters.from_records(records, self.evidence, self.settings.periods, self.parameters.scale)

    def renewed(self, batch: Raters, events: CodedTable) -> Raters:
        """The rows with other events. They are then folded in, as those of people outside the data are."""
        nobody, links = np.full(len(batch), NOBODY, np.int32), (batch.followees, batch.followers)
        return Raters.from_events(
            nobody, events, links, self.evidence, self.settings.periods, self.parameters.scale
        )

    def embeddings(self, batch: Raters) -> UserEmbeddings:
        """The batch's embeddings: stored ones for users, and folded in for people outside the data."""
        found = self.cache.embeddings.take(batch.user_rows)
        if len(outsiders := np.flatnonzero(batch.user_rows == NOBODY)):
            theirs = UserEmbeddings.build(batch.take(outsiders), self.parameters.predictor)
            found.individual[outsiders], found.shared[outsiders] = theirs.individual, theirs.shared
        return found

    def check(self) -> None:
        parameters, cache = self.parameters, self.cache
        shape, vectors = (len(self.evidence.users), len(self.evidence.items)), cache.embeddings
        require((len(parameters.users), len(parameters.items)) == shape, "users and items")
        require(cache.all_users.ratings.shape == cache.ages.shape == shape, "users and items")
        require(np.array_equal(cache.all_users.followees.indptr, parameters.links.indptr), "links")
        require(vectors.individual.shape == vectors.shared.shape == parameters.predictor.own.shape, "users")
        require({column.shape for column in vars(cache.items).values()} == {shape[1:]}, "items")


def rated_evidence(data: Dataset, asked: Periods) -> tuple[Evidence, Periods]:
    """The evidence to learn from and its periods, or a `DataError` if they hold no rating."""
    events, source = compact_tables(data)["events"].rows, data.sources["events"].name
    advice = "For views, plays or purchases alone, use `likeminded fit`."
    if "rating" not in events:
        raise DataError(
            f"{source} has no ratings: add a rating column, or name it in likeminded.toml. {advice}"
        )
    if events["rating"].is_null().all():
        raise DataError(f"{source} has no ratings: its rating column is empty. {advice}")
    evidence, periods = cut(data, asked, Feedback(all_goals=True))
    if np.isnan(np.asarray(evidence.events.rating)).all():
        end = instant_text(periods.as_of or 0)
        raise DataError(f"{source} has no ratings before {end}: give a later {argument('as_of')}")
    return without_unused_data(evidence), periods


def train(settings: ModelSettings, evidence: Evidence) -> Parameters:
    """Learn the adoption mixture and the factor model, on the threads that `using` allows."""
    if np.isnan(ratings := np.asarray(evidence.events.rating)).all():
        # A stored model may have forgotten every rater. It must still open, and then predicts a constant.
        zeros = {**evidence.events.columns, "rating": np.zeros_like(ratings)}
        evidence = replace(evidence, events=replace(evidence.events, columns=zeros))
    with one_blas_thread():
        is_best, rng = settings.method == "best", np.random.default_rng(settings.seed)
        scale = Scale.fit(latest_ratings(evidence.events)[1], standardised=is_best)
        all_users = Raters.from_evidence(evidence, settings.periods, scale)
        adoption = Adoption.fit(evidence, settings.periods, rng)
        # Not by the model's seed: whether links count must not change with it.
        agreement = Agreement.measure(all_users, tag_matrix(evidence), np.random.default_rng(0))
        progress.report("Preparing", 1, 1)
        draw_holdout = partial(Holdout.draw, evidence, settings.periods, scale)
        if is_best:
            tags = tag_matrix(evidence, len(evidence.items) + 1)
            learned = train_best(all_users, tags, agreement, draw_holdout, rng)
        else:
            learned = train_paper(all_users, agreement, draw_holdout, settings.seed, current_threads())
        users, items, links = evidence.users, evidence.items, all_users.followees
        return Parameters(users, items, links, scale, adoption, agreement.tests, *learned)


def build(settings: ModelSettings, evidence: Evidence, parameters: Parameters) -> RatingsState:
    """Compute all that answering needs, with no training. The evidence may have changed since that."""
    evidence = without_unused_data(evidence)
    all_users = Raters.from_evidence(evidence, settings.periods, parameters.scale)
    parameters = parameters.aligned(evidence, all_users.followees)
    embeddings = UserEmbeddings.build(all_users, parameters.predictor, parameters.predictor.a)
    cache = Cache(all_users, embeddings, RatingMoments.by_item(all_users.ratings), ages_by_pair(evidence))
    return RatingsState(settings, evidence, parameters, cache)
