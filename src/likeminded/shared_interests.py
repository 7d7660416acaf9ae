"""The public model of ratings: ids in, frames out."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from likeminded import options
from likeminded.answering import PAIRS_PER_JOB, AnsweringModel, Layout, once_per_state
from likeminded.core.arrays import Array, Int32
from likeminded.core.errors import DataError, one_of, seed_number
from likeminded.core.ranking import Ranked
from likeminded.core.threads import spans
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.fresh_events import Events
from likeminded.data.item_filter import ItemFilter
from likeminded.data.periods import Instant, Periods
from likeminded.data.person import Person
from likeminded.data.query import Id, IdPairs, Ids, Query, UserBatch, Users, item_row
from likeminded.data.state import ModelSettings
from likeminded.data.user_matrices import Basis, UserRecords
from likeminded.io.frames import Frame
from likeminded.options import MaxPer
from likeminded.ratings import controversy, fitting, influence, interests
from likeminded.ratings.agreement import NO_SHARING
from likeminded.ratings.fitting import RatingsState, rated_evidence
from likeminded.ratings.predictions import best_items, predicted_columns
from likeminded.ratings.raters import Raters

METHODS = ("best", "paper")
_log = logging.getLogger("likeminded")


class SharedInterests(AnsweringModel[RatingsState, Raters]):
    """Predicts ratings as the sum of a user's own taste and the taste that they share with their links.

    Args:
        method: "best", or "paper" for our reconstruction of the published method.
        as_of: Use only what is strictly before this time. By default, everything.
        seed: The same seed gives the same model.
        threads: By default, all cores. Answers never depend on it.

    Example:
        >>> lm.SharedInterests().fit(lm.Dataset.read("export"))
        <SharedInterests best, 100 users>
    """

    KIND, COMMAND, STATE = "SharedInterests", "likeminded ratings fit", RatingsState

    def __init__(
        self, *, method: str = "best", as_of: Instant | None = None, seed: int = 0, threads: int | None = None
    ) -> None:
        self._settings = ModelSettings(
            one_of("method", method, METHODS),
            Periods.parse(as_of, None, None),
            seed_number(seed),
        )
        super().__init__(threads)

    def fit(self, data: Dataset | Frame, *, erasures_from: str | os.PathLike[str] | None = None) -> Self:
        """Learn from a data set. If its links show no shared taste, the model's `notes` say so.

        Args:
            data: The tables, with a `rating` column in `events`. A frame alone is taken as the events.
            erasures_from: A model file, which need not exist yet. What was forgotten in it is left out too.

        Returns:
            This model.

        Example:
            >>> lm.SharedInterests().fit(lm.Dataset.read("export")).notes
            ('The links show no shared taste beyond chance, so every taste counts as individual.',)
        """
        held = [data]
        del data  # So that the tables can be freed once they are read.
        state = super().fit(held.pop(), erasures_from=erasures_from)._fitted
        if state.sizes["links"] and not state.shares_taste:
            self.notes += (f"The {NO_SHARING}, so every taste counts as individual.",)
        return self

    @options.PREDICT
    def predict(
        self, pairs: IdPairs, *, level: float = options.LEVEL.default, events: Events = None
    ) -> pl.DataFrame:
        """Predict the rating that each user would give an item.

        Args:
            pairs: Pairs of a user or `Person` and an item, a frame with `user_id` and `item_id`, or such a
                file.
            level: The share of true ratings that should lie from `low` to `high`: 0.5 to 0.99.
            events: The users' newest ratings, as for `LikeMinded.recommend`.

        Returns:
            `user_id, item_id, rating, baseline, individual, shared, low, high, basis`, row for row. `rating`
            is the sum of the next three, kept within the range of the ratings. The method "paper" has no
            interval.

        Example:
            >>> 1 <= ratings.predict([("u2", "v1")])["rating"].item() <= 5
            True
        """
        state = self._fitted
        query, places, item_ids = Query.with_items(pairs)
        located, order = self._locate(query.with_events(events)), np.argsort(places, kind="stable")
        items = state.evidence.items.rows(item_ids)

        def work(span: slice) -> pl.DataFrame:
            distinct, users = np.unique(places[order[span]], return_inverse=True)
            batch = located.take(distinct)
            columns = predicted_columns(state, batch, users.astype(np.int32), items[order[span]], level)
            return pl.DataFrame({**columns, "basis": Basis.words(batch.basis[users])})

        results = pl.concat(self._in_parts("Predicting", work, spans(len(order), PAIRS_PER_JOB)))
        named = pl.DataFrame({"user_id": query.ids.gather(places), "item_id": item_ids})
        return named.hstack(results[np.argsort(order)])

    @options.RECOMMEND_RATED
    def recommend(
        self,
        users: Users,
        k: int = options.K.default,
        *,
        only: Ids | None = None,
        exclude: Ids | None = None,
        include_seen: bool = options.INCLUDE_SEEN.default,
        events: Events = None,
        where: str | None = None,
        max_per: MaxPer | None = None,
        offset: int = options.OFFSET.default,
        titles: bool = options.TITLES.default,
        min_ratings: int = options.MIN_RATINGS.default,
    ) -> pl.DataFrame:
        """Choose the items that each user would rate highest.

        A shared part that comes from one other user is left out, for their privacy.

        Args:
            users: An id or a `Person`, a list of them, a frame with `user_id`, or the `Path` of such a file.
            k: The length of each list.
            only: Offer only these items, given as for `LikeMinded.recommend`.
            exclude: Never offer these items.
            include_seen: Also offer what the user has seen, marked in a last column, `seen`.
            events: The users' newest ratings, as for `LikeMinded.recommend`.
            where: Offer only items that meet this SQL condition on the items' columns.
            max_per: At most so many items for each value of a column: `{"creator_id": 2}`.
            offset: Skip so many ranks, for a later page.
            titles: Add each item's `title`.
            min_ratings: An item with fewer ratings is offered only when `only` names it.

        Returns:
            `user_id, rank, item_id, score, basis`. The score is the predicted rating before clipping.

        Example:
            >>> ratings.recommend("u2", k=3, min_ratings=2).height
            3
        """
        state, query = self._fitted, Query.users(users).with_events(events)
        evidence, levels = state.evidence, state.parameters.scale.levels

        def best(batch: UserBatch[Raters], item_filter: ItemFilter, count: int) -> Ranked:
            return best_items(state, batch.taken(), item_filter, count)

        return self._item_lists(
            query,
            lambda batch, item_filter, rules: rules.lists(batch, best, item_filter),
            self._item_filter(query, state.cache.items.counts >= min_ratings, only, exclude, where=where),
            replace(self._list_rules(k, offset, _most_rated(self._fitted), max_per), is_exact=True),
            Layout(evidence.items, "item_id", "score", offset, evidence.titles if titles else None, levels),
            include_seen=include_seen,
        )

    @options.SHARED_INTERESTS
    def interests(
        self, users: Users, k: int = options.TAGS_K.default, *, by: str | None = None, events: Events = None
    ) -> pl.DataFrame:
        """Split each user's taste into an individual and a shared part, and list what each clearly favours.

        Args:
            users: An id or a `Person`, a list of them, a frame with `user_id`, or the `Path` of such a file.
            k: The most tags or items to list for each part.
            by: "tag" or "item". By default tags, if there are any.
            events: The users' newest ratings, as for `LikeMinded.recommend`.

        Returns:
            `user_id, part, share, strength, rank, tag, lift, basis, evidence, note`, with `item_id` in place
            of `tag` if by item. `strength` is how much the part varies over items, in points of rating, and
            `share` is its share of the two parts' variances. Rows are ranked by `evidence`, in standard
            errors. A part that lists nothing has one row, whose `note` says why.

        Example:
            >>> ratings.interests("u2")["part"].unique(maintain_order=True).to_list()
            ['individual', 'shared']
        """
        state = self._fitted
        tagged = bool(state.tags.nnz)
        by_tag = tagged if by is None else by == "tag"
        if by_tag and not tagged:
            raise DataError("The model's data has no item_tags. Ask by item, or fit it with that table.")
        topics = interests.Topics.build(state, by_tag=by_tag)
        rows_each = 2 * min(k, len(topics.rows))
        return self._by_user(
            Query.users(users).with_events(events),
            rows_each,
            lambda batch: interests.listed(state, batch, topics, k),
            "lift",
        )

    @options.FOLLOWEE_WEIGHTS
    def followee_weights(self, users: Users) -> pl.DataFrame:
        """List how much of each followee's taste a user shares, on each facet, and how sure that is.

        Facets mean nothing outside one fit.

        Args:
            users: An id or a `Person`, a list of them, a frame with `user_id`, or the `Path` of such a file.

        Returns:
            `user_id, followee_id, facet, weight, basis, low, high, certainty, note`. `low` and `high` are a
            90% interval. `certainty` runs from 0, for a weight that is only that of similar links, to 1.

        Example:
            >>> set(ratings.followee_weights(lm.Person(follows=["u2"]))["followee_id"])
            {'u2'}
        """
        return self._by_user(
            Query.users(users), 1, lambda batch: interests.followee_weights(self._fitted, batch), "weight"
        )

    @options.INFLUENCERS
    def influencers(self, item: Id | None = None, k: int = options.K.default) -> pl.DataFrame:
        """Choose seed users who like an item, and together reach the most users who would adopt and like it.

        This is association, not cause.

        Args:
            item: The item to spread. By default, any item.
            k: How many seeds to choose.

        Returns:
            `rank, user_id, score, reach, followers, phi, eta, likes, note`. `likes` is the chance that the
            seed likes the item. `score` is that, times the share of its next pleased adopters expected among
            the seed's followers, leaving out those of earlier seeds. `reach` is the running total.

        Example:
            >>> ratings.influencers("v1", k=3)["reach"].is_sorted()
            True
        """
        state = self._fitted
        row = None if item is None else item_row(item, state.evidence.items)
        if not state.sizes["links"]:
            _log.warning("Nobody has followers: the model's data has no follows or friends.")
        return influence.influencers(state, row, k)

    @options.CONTROVERSIAL
    def controversial(
        self,
        k: int = options.K.default,
        *,
        fans: int = options.FANS.default,
        min_ratings: int = options.MIN_RATINGS.default,
    ) -> pl.DataFrame:
        """Find the items that divide people beyond chance, the tastes that they divide, and their fans.

        Args:
            k: The most items to list.
            fans: How many users to list for each item, whether or not they have rated it.
            min_ratings: Leave out items with fewer ratings.

        Returns:
            `rank, item_id, ratings, mean, spread, fan_rank, user_id, liking, theta, excess, low, high,
            liked_with, disliked_with`: a row for each fan. `excess` is how much more the item's ratings vary
            than its raters' do elsewhere, as a share, and items are ranked by the `low` end of its interval.
            `liking` is how far a fan puts the item above their usual rating.

        Example:
            >>> ratings.controversial(k=2, fans=3).height  # These synthetic ratings have no such item.
            0
        """
        rows = controversy.controversial(self._fitted, _disagreement(self._fitted), k, fans, min_ratings)
        if rows.is_empty():
            _log.warning("No item with %d or more ratings divides people beyond chance.", min_ratings)
        return rows

    def unmatched(self, person: Person) -> list[str]:
        """Say what in a description is not used: unknown ids, and all attributes, groups and messages.

        Args:
            person: Someone who is not in the data.

        Returns:
            A phrase for each part of the description that counts for nothing.

        Example:
            >>> ratings.unmatched(lm.Person(friends=["u2", "typo"]))
            ["1 of 2 friends ('typo')"]
        """
        lost = [text for text in super().unmatched(person) if " messages (" not in text]
        return lost + ["messages"] * ("messages" in person.tables)

    @property
    def summary(self) -> dict[str, Any]:
        """The settings as the fit settled them, the size of the data, and the range of its ratings.

        `agreement` is how far linked users agree in taste and in generosity, in standard errors above chance.

        Example:
            >>> ratings.summary["lowest"], ratings.summary["highest"]
            (1.0, 5.0)
        """
        state = self._fitted
        settings, parameters = state.settings, state.parameters
        return {
            "id": self.id,
            "method": settings.method,
            "periods": str(settings.periods),
            "seed": settings.seed,
            **state.sizes,
            "lowest": parameters.scale.low,
            "highest": parameters.scale.high,
            "mean": parameters.scale.mean,
            "agreement": dict(parameters.link_tests),
            "chosen": dict(parameters.chosen),
        }

    def _cut(self, data: Dataset) -> tuple[Evidence, Periods]:
        return rated_evidence(data, self._settings.periods)

    _learn = staticmethod(fitting.train)

    def _build(
        self, settings: ModelSettings, evidence: Evidence, parameters: Any, earlier: object
    ) -> RatingsState:
        return fitting.build(settings, evidence, parameters)

    def _describe(self, records: UserRecords) -> Raters:
        return self._fitted.describe(records)

    def _renewed(self, rows: Raters, events: CodedTable) -> Raters:
        return self._fitted.renewed(rows, events)

    def _by_user(
        self, query: Query, rows_each: int, ask: Callable[[Raters], pl.DataFrame], before_basis: str
    ) -> pl.DataFrame:
        def named(batch: UserBatch[Raters], places: Array) -> pl.DataFrame:
            rows = ask(batch.taken())
            owners = rows["owner"].to_numpy()
            ids, basis = query.ids.gather(places[owners]), Basis.words(batch.basis[owners])
            columns = [ids, *rows.drop("owner")]
            columns.insert(rows.columns.index(before_basis) + 1, basis)
            return pl.DataFrame(columns)

        return pl.concat(self._by_batch(query, rows_each, named))


@once_per_state
def _disagreement(state: RatingsState) -> controversy.Disagreement:
    return controversy.Disagreement.measure(state.residuals)


@once_per_state
def _most_rated(state: RatingsState) -> Int32:
    return np.argsort(-state.cache.items.counts, kind="stable").astype(np.int32)
