"""The public face of the ratings model: ids in, frames out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from likeminded.answering import MOST_K, PAIRS_PER_JOB, Model
from likeminded.arguments import fraction, one_of, seed_number, whole_number
from likeminded.arrays import Array
from likeminded.data.asking import Asked, Located, item_row
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Instant, Periods
from likeminded.data.person import Person
from likeminded.data.snapshot import Basis
from likeminded.errors import DataError
from likeminded.kernels.threads import spans
from likeminded.ranking import Ranked
from likeminded.ratings import controversy, influence, interests
from likeminded.ratings.fitted import Fitted, Settings, derive
from likeminded.ratings.predictions import best_items, predictions
from likeminded.ratings.raters import Raters, needed
from likeminded.recommending.popularity import FEWEST_USERS

METHODS = ("best", "paper")
FEWEST_RATINGS = 5


class SharedInterests(Model[Fitted, Raters]):
    """Predicts ratings as the sum of a user's own taste and the taste that they share with their links.

    `method` is "best", or "paper" for our reconstruction of the published one. `as_of` keeps only what is
    strictly before it. Answers never depend on `threads`.
    """

    KIND, COMMAND = "SharedInterests", "likeminded ratings fit"

    def __init__(
        self, *, method: str = "best", as_of: Instant | None = None, seed: int = 0, threads: int | None = None
    ) -> None:
        self._asked = Settings(
            one_of("method", method, METHODS),
            Periods.parse(as_of, None, None),
            seed_number(seed),
        )
        super().__init__(threads)

    def predict(self, pairs: object, *, level: float = 0.9) -> pl.DataFrame:
        """`user_id, item_id, rating, baseline, individual, shared, low, high, basis`, row for row.

        `pairs` is a list of pairs of a user or `Person` and an item, a frame with the first two columns, or
        the path of such a file. `rating` is the sum of the next three, kept within the range of the ratings.
        A share `level` of true ratings should lie from `low` to `high`, which the paper's method lacks.
        """
        fitted, level = self._fitted, fraction("level", level, 0.5, 0.99)
        asked, places, item_ids = Asked.with_items(pairs)
        located, order = self._locate(asked), np.argsort(places, kind="stable")
        items = fitted.evidence.items.rows(item_ids)

        def work(span: slice) -> pl.DataFrame:
            distinct, users = np.unique(places[order[span]], return_inverse=True)
            who = located.take(distinct)
            columns = predictions(fitted, who, users.astype(np.int32), items[order[span]], level)
            return pl.DataFrame({**columns, "basis": Basis.words(who.basis[users])})

        results = pl.concat(self._in_parts("Predicting", work, spans(len(order), PAIRS_PER_JOB)))
        named = pl.DataFrame({"user_id": asked.ids.gather(places), "item_id": item_ids})
        return named.hstack(results[np.argsort(order)])

    def recommend(
        self,
        users: object,
        k: int = 10,
        *,
        only: object = None,
        exclude: object = None,
        include_seen: bool = False,
        min_ratings: int = FEWEST_RATINGS,
    ) -> pl.DataFrame:
        """`user_id, rank, item_id, score, basis`: up to k items each, by predicted rating before clipping.

        An item with fewer than `min_ratings` ratings is offered only when `only` names it. A shared part
        that comes from one other user is left out, for their privacy. The other arguments are those of
        `LikeMinded.recommend`.
        """
        fitted, asked = self._fitted, Asked.users(users)
        offer = self._offer(asked, fitted.derived.items.counts >= _fewest(min_ratings), only, exclude)

        def rank(who: Raters, places: Array) -> Ranked:
            return best_items(fitted, who, offer.for_rows(places, who.seen, include_seen), k)

        lists = self._lists(asked, k, rank, fitted.evidence.items, fitted.parameters.scale.levels)
        return lists.rename({"id": "item_id"})

    def interests(self, users: object, k: int = 5, *, by: str | None = None) -> pl.DataFrame:
        """`user_id, part, share, strength, rank, tag, lift, basis`: the individual and the shared part.

        `strength` is how much the part varies over items, in points of rating, and `share` is its share of
        the two parts' variances. Each part lists up to k tags that it lifts most, or with `by="item"`, the
        default without tags, `item_id`s.
        """
        fitted, k = self._fitted, whole_number("k", k, 1, MOST_K)
        tagged = bool(fitted.tags.nnz)
        by_tag = tagged if by is None else one_of("by", by, ("tag", "item")) == "tag"
        if by_tag and not tagged:
            raise DataError("The model's data has no item_tags. Ask by item, or fit it with that table.")
        topics = interests.Topics.of(fitted, by_tag=by_tag)
        rows_each = 2 * min(k, len(topics.rows))
        return self._by_user(users, rows_each, lambda who: interests.interests(fitted, who, topics, k))

    def followee_weights(self, users: object) -> pl.DataFrame:
        """`user_id, followee_id, facet, weight, basis`: the learned similarity w of each link and facet.

        Single weights are mostly their prior, and facets mean nothing outside one fit: do not act on them.
        """
        return self._by_user(users, 1, lambda who: interests.followee_weights(self._fitted, who))

    def influencers(self, item: object = None, k: int = 10) -> pl.DataFrame:
        """`rank, user_id, score, reach, followers, phi, eta`: up to k seed users, for an item or overall.

        `score` is the share of the next adopters expected among a seed's followers, leaving out those of
        earlier seeds, and `reach` is its running total. It is association, not proof of cause.
        """
        fitted = self._fitted
        row = None if item is None else item_row(item, fitted.evidence.items)
        return influence.influencers(fitted, row, whole_number("k", k, 1, MOST_K))

    def controversial(self, k: int = 10, *, fans: int = 3, min_ratings: int = FEWEST_RATINGS) -> pl.DataFrame:
        """`rank, item_id, ratings, mean, spread, fan_rank, user_id, liking, theta`: a row for each fan.

        Items are ranked by `spread`, the shrunk standard deviation of their ratings. Fans are ranked by
        `liking`, their predicted rating less the item's baseline, whether or not they have rated it.
        """
        k, fans = whole_number("k", k, 1, MOST_K), whole_number("fans", fans, 1, MOST_K)
        return controversy.controversial(self._fitted, k, fans, _fewest(min_ratings))

    def unmatched(self, person: Person) -> list[str]:
        """What in a description counts for nothing: unknown ids, and all attributes, groups and messages."""
        lost = [text for text in super().unmatched(person) if " messages (" not in text]
        return lost + ["messages"] * ("messages" in person.tables)

    @property
    def summary(self) -> dict[str, Any]:
        """The settings as the fit settled them, the size of the data, and the range of its ratings."""
        fitted = self._fitted
        settings, parameters = fitted.settings, fitted.parameters
        return {
            "method": settings.method,
            "periods": str(settings.periods),
            "seed": settings.seed,
            **fitted.summary,
            "lowest": parameters.scale.low,
            "highest": parameters.scale.high,
            "mean": parameters.scale.mean,
            "chosen": dict(parameters.chosen),
        }

    def _cut(self, data: Dataset) -> tuple[Evidence, Periods]:
        from likeminded.ratings.fitting import rated_evidence

        return rated_evidence(data, self._asked.periods)

    def _fit(self, evidence: Evidence, periods: Periods) -> Fitted:
        from likeminded.ratings.fitting import fit

        return fit(evidence, replace(self._asked, periods=periods), self._threads)

    def _derive(self, evidence: Evidence, periods: Periods) -> Fitted:
        return derive(
            replace(self._fitted.settings, periods=periods), needed(evidence), self._fitted.parameters
        )

    @property
    def _everyone(self) -> Raters:
        return self._fitted.derived.everyone

    def _locate(self, asked: Asked) -> Located[Raters]:
        fitted = self._fitted
        return asked.among(fitted.evidence, fitted.settings.periods, self._everyone, fitted.describe)

    def _by_user(self, users: object, rows_each: int, ask: Callable[[Raters], pl.DataFrame]) -> pl.DataFrame:
        asked = Asked.users(users)

        def named(who: Raters, places: Array) -> pl.DataFrame:
            rows = ask(who)
            owners = rows["owner"].to_numpy()
            ids, basis = asked.ids.gather(places[owners]), Basis.words(who.basis[owners])
            return pl.DataFrame([ids, *rows.drop("owner"), basis])

        return pl.concat(self._by_batch(asked, rows_each, named))


def _fewest(min_ratings: object) -> int:
    return whole_number("min_ratings", min_ratings, FEWEST_USERS, 2**31 - 1)
