"""The public face of the model: ids in, frames out."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from likeminded.answering import PAIRS_PER_JOB, Model
from likeminded.arguments import one_of, seed_number
from likeminded.arrays import Array
from likeminded.data.asking import Asked, Located, item_row
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.overview import basis_counts
from likeminded.data.periods import Instant, Periods, Span, cut
from likeminded.data.snapshot import Basis, Snapshot
from likeminded.errors import UsageError
from likeminded.explaining.items import explain_item
from likeminded.explaining.pairs import explain_pair
from likeminded.explaining.reasons import Reason, as_frame
from likeminded.fitted import Fitted, Settings
from likeminded.kernels.runtime import spans
from likeminded.ranking import Ranked, figures
from likeminded.similarity.profiles import PROFILES

METHODS = ("best", "paper")


class LikeMinded(Model[Fitted, Snapshot]):
    """Learns which users are alike in taste, and what to show them.

    `method` is "best", or "paper" for the published one. `profile` is "ptp", "rtp" or "item". `as_of` keeps
    only what is strictly before it; `window` is the span before it that counts as recent, and `past` the span
    before that, each in days or as "12h", "7d" or a `timedelta`. All three are chosen from the data by
    default. Answers never depend on `threads`.
    """

    KIND = "LikeMinded"

    def __init__(
        self,
        *,
        method: str = "best",
        profile: str = "ptp",
        as_of: Instant | None = None,
        window: Span | None = None,
        past: Span | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self._asked = Settings(
            one_of("method", method, METHODS),
            one_of("profile", profile, PROFILES),
            Periods.parse(as_of, window, past),
            seed_number(seed),
        )
        super().__init__(threads)

    def score(self, pairs: object) -> pl.DataFrame:
        """`user_id, other_id, similarity, probability, basis`, row for row.

        `pairs` is a list of pairs of ids or people, a frame with the first two columns, or the path of such a
        file. `basis` is that of the user of whom less is known.
        """
        asked, places = Asked.pairs(pairs)
        located, order = self._locate(asked), np.argsort(places[0], kind="stable")

        def work(span: slice) -> Array:
            distinct, rows = np.unique(places[:, order[span]], return_inverse=True)
            who, (first, second) = located.take(distinct), rows.reshape(2, -1).astype(np.int32)
            scores = np.where(first == second, 1, self._fitted.scorer.pairs(who, first, second))
            return np.vstack([scores, np.maximum(who.basis[first], who.basis[second])])

        results = np.hstack(self._in_parts("Scoring pairs", work, spans(len(order), PAIRS_PER_JOB)))
        similarity, probability, basis = results[:, np.argsort(order)]
        return pl.DataFrame(
            {
                "user_id": asked.ids.gather(places[0]),
                "other_id": asked.ids.gather(places[1]),
                "similarity": figures(similarity),
                "probability": figures(probability),
                "basis": Basis.words(basis.astype(np.uint8)),
            }
        )

    def similar(self, users: object, k: int = 10, *, exact: bool = False) -> pl.DataFrame:
        """`user_id, rank, other_id, similarity, basis`: the k most alike of all active users.

        `users` is an id or a `Person`, a list of them, a frame with `user_id`, or the `Path` of such a file.
        With over 4,000 active users, similarity is predicted only for likely candidates, unless `exact`.
        """
        fitted = self._fitted
        search = replace(fitted.search, shortcut=None) if exact else fitted.search
        lists = self._lists(
            Asked.users(users), k, lambda who, _: search.neighbours(who, k), fitted.evidence.users
        )
        return lists.rename({"id": "other_id", "score": "similarity"})

    def recommend(
        self,
        users: object,
        k: int = 10,
        *,
        only: object = None,
        exclude: object = None,
        include_seen: bool = False,
    ) -> pl.DataFrame:
        """`user_id, rank, item_id, score, basis`: up to k items for each of `users`, given as for `similar`.

        `only` and `exclude` are lists of items, or frames or `Path`s with `item_id`. With a `user_id` column
        too, each row holds for that user alone.
        """
        fitted, asked = self._fitted, Asked.users(users)
        offer = self._offer(asked, fitted.derived.popularity.shared, only, exclude)

        def rank(who: Snapshot, places: Array) -> Ranked:
            return fitted.recommender.recommend(who, offer.for_rows(places, who.seen, include_seen), k)

        return self._lists(asked, k, rank, fitted.evidence.items).rename({"id": "item_id"})

    def explain(self, user: object, *, other: object = None, item: object = None) -> pl.DataFrame:
        """`reason, contribution, detail`: parts that add up to the pair's similarity, or to the item's score.

        It is for operators: it can show what a user's few friends watched, and how much two users write.
        """
        if (other is None) == (item is None):
            raise UsageError("explain needs either another user or an item, and not both")
        fitted, (asked, places) = self._fitted, Asked.pairs([(user, user if other is None else other)])
        pair = self._locate(asked).take(places[:, 0])
        if item is None and len(asked.ids) == 1:
            return as_frame([Reason("same user", 1.0, "everyone is just like themselves")])
        if item is None:
            return as_frame(explain_pair(fitted.scorer, pair))
        row = item_row(item, fitted.evidence.items)
        return as_frame(
            explain_item(fitted.recommender, fitted.derived.everyone, pair.take(np.array([0])), row)
        )

    @property
    def summary(self) -> dict[str, Any]:
        """The settings as the fit settled them, the size of the data, and the features in use."""
        fitted = self._fitted
        settings, predictor = fitted.settings, fitted.parameters.predictor
        return {
            "method": settings.method,
            "profile": settings.profile,
            "periods": str(settings.periods),
            "seed": settings.seed,
            **fitted.summary,
            "basis": dict(basis_counts(fitted.derived.everyone).iter_rows()),
            "features": predictor.features.names,
            "trees": len(predictor.regression.forest),
            "mean_similarity": predictor.mean_similarity,
        }

    def _cut(self, data: Dataset) -> tuple[Evidence, Periods]:
        return cut(data, self._asked.periods)

    def _fit(self, evidence: Evidence, periods: Periods) -> Fitted:
        from likeminded.fitting import fit

        return fit(evidence, replace(self._asked, periods=periods), self._threads)

    @property
    def _everyone(self) -> Snapshot:
        return self._fitted.derived.everyone

    def _locate(self, asked: Asked) -> Located[Snapshot]:
        return asked.located(self._fitted.evidence, self._fitted.settings.periods, self._everyone)
