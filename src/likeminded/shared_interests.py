"""The public model of ratings: ids in, frames out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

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
from likeminded.data.periods import Instant, Periods
from likeminded.data.person import Person
from likeminded.data.query import Id, IdPairs, Ids, ItemFilter, Query, UserBatch, Users, item_row
from likeminded.data.state import ModelSettings
from likeminded.data.user_matrices import Basis, UserRecords
from likeminded.options import MaxPer
from likeminded.ratings import fitting, influence, predictions
from likeminded.ratings.fitting import RatingsState, rated_evidence
from likeminded.ratings.predictions import best_items, predicted_columns
from likeminded.ratings.raters import Raters

METHODS = ("best", "paper")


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
            is the sum of the next three, kept within the range of the ratings. The paper's method has no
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
        """Split each user's taste into an individual and a shared part, and list what each part favours.

        Args:
            users: An id or a `Person`, a list of them, a frame with `user_id`, or the `Path` of such a file.
            k: How many tags or items to list for each part.
            by: "tag" or "item". By default tags, if there are any.
            events: The users' newest ratings, as for `LikeMinded.recommend`.

        Returns:
            `user_id, part, share, strength, rank, tag, lift, basis`, with `item_id` in place of `tag` if by
            item. `strength` is how much the part varies over items, in points of rating, and `share` is its
            share of the two parts' variances.

        Example:
            >>> ratings.interests("u2")["part"].unique(maintain_order=True).to_list()
            ['individual', 'shared']
        """
        state = self._fitted
        tagged = bool(state.tags.nnz)
        by_tag = tagged if by is None else by == "tag"
        if by_tag and not tagged:
            raise DataError("The model's data has no item_tags. Ask by item, or fit it with that table.")
        topics = predictions.Topics.build(state, by_tag=by_tag)
        rows_each = 2 * min(k, len(topics.rows))
        return self._by_user(
            Query.users(users).with_events(events),
            rows_each,
            lambda batch: predictions.interests(state, batch, topics, k),
        )

    @options.FOLLOWEE_WEIGHTS
    def followee_weights(self, users: Users) -> pl.DataFrame:
        """List the learned similarity of each link, on each facet.

        Single weights are mostly their prior, and facets mean nothing outside one fit: do not act on them.

        Args:
            users: An id or a `Person`, a list of them, a frame with `user_id`, or the `Path` of such a file.

        Returns:
            `user_id, followee_id, facet, weight, basis`.

        Example:
            >>> set(ratings.followee_weights(lm.Person(follows=["u2"]))["followee_id"])
            {'u2'}
        """
        return self._by_user(
            Query.users(users), 1, lambda batch: predictions.followee_weights(self._fitted, batch)
        )

    @options.INFLUENCERS
    def influencers(self, item: Id | None = None, k: int = options.K.default) -> pl.DataFrame:
        """Choose the seed users who together reach the most likely adopters. This is association, not cause.

        Args:
            item: The item to spread. By default, any item.
            k: How many seeds to choose.

        Returns:
            `rank, user_id, score, reach, followers, phi, eta`. `score` is the share of the next adopters
            expected among a seed's followers, leaving out those of earlier seeds, and `reach` is its running
            total.

        Example:
            >>> ratings.influencers("v1", k=3)["reach"].is_sorted()
            True
        """
        state = self._fitted
        row = None if item is None else item_row(item, state.evidence.items)
        return influence.influencers(state, row, k)

    @options.CONTROVERSIAL
    def controversial(
        self,
        k: int = options.K.default,
        *,
        fans: int = options.FANS.default,
        min_ratings: int = options.MIN_RATINGS.default,
    ) -> pl.DataFrame:
        """Find the items whose ratings disagree most, and the users who like each most.

        Args:
            k: How many items to list.
            fans: How many users to list for each item, whether or not they have rated it.
            min_ratings: Leave out items with fewer ratings.

        Returns:
            `rank, item_id, ratings, mean, spread, fan_rank, user_id, liking, theta`: a row for each fan.
            `spread` is the shrunk standard deviation of the ratings, and `liking` a fan's predicted rating
            less the baseline.

        Example:
            >>> ratings.controversial(k=2, fans=3).height
            6
        """
        return influence.controversial(self._fitted, k, fans, min_ratings)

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

    def _by_user(self, query: Query, rows_each: int, ask: Callable[[Raters], pl.DataFrame]) -> pl.DataFrame:
        def named(batch: UserBatch[Raters], places: Array) -> pl.DataFrame:
            rows = ask(batch.taken())
            owners = rows["owner"].to_numpy()
            ids, basis = query.ids.gather(places[owners]), Basis.words(batch.basis[owners])
            return pl.DataFrame([ids, *rows.drop("owner"), basis])

        return pl.concat(self._by_batch(query, rows_each, named))


@once_per_state
def _most_rated(state: RatingsState) -> Int32:
    return np.argsort(-state.cache.items.counts, kind="stable").astype(np.int32)
