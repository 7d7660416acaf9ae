"""The public face of the model: ids in, frames out."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from likeminded.answering import MOST_K, PAIRS_PER_JOB, Model
from likeminded.arguments import one_of, seed_number, whole_number
from likeminded.arrays import NOBODY, Array
from likeminded.data.asking import Asked, Located, item_row
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.overview import basis_counts
from likeminded.data.periods import Instant, Periods, Span, cut
from likeminded.data.snapshot import Basis, Snapshot
from likeminded.errors import DataError, UsageError
from likeminded.explaining.items import explain_item
from likeminded.explaining.pairs import explain_pair
from likeminded.explaining.reasons import Reason, as_frame
from likeminded.fitted import Fitted, Settings, derive
from likeminded.kernels.threads import spans
from likeminded.kernels.workspace import one_blas_thread, using
from likeminded.ranking import Ranked, figures
from likeminded.recommending.audiences.audience import FEWEST_TO_TEST, Audience
from likeminded.similarity.interests import interests
from likeminded.similarity.profiles import PROFILES

METHODS = ("best", "paper")


class LikeMinded(Model[Fitted, Snapshot]):
    """Learns which users are alike in taste, and what to show them.

    `method` is "best", or "paper" for the published one. `profile` is "ptp", "rtp" or "item". `as_of` keeps
    only what is strictly before it; `window` is the span before it that counts as recent, and `past` the span
    before that, each in days or as "12h", "7d" or a `timedelta`. All three are chosen from the data by
    default. Answers never depend on `threads`.
    """

    KIND, COMMAND = "LikeMinded", "likeminded fit"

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

        A pair's reasons are for operators: they show the other user's tags, and how much the two write.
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

    def interests(self, users: object, k: int = 10) -> pl.DataFrame:
        """`user_id, rank, tag, weight, basis`: the top of each unit profile, for `users` as in `similar`.

        It is measured for an active user, and otherwise read from their most similar users. In a profile by
        item, `tag` holds the item's id.
        """
        fitted = self._fitted
        names = fitted.evidence.items if fitted.settings.profile == "item" else fitted.evidence.tags
        lists = self._lists(
            Asked.users(users), k, lambda who, _: interests(fitted.search, who, k, fitted.trust), names
        )
        return lists.rename({"id": "tag", "score": "weight"})

    def suggest_friends(self, users: object, k: int = 10) -> pl.DataFrame:
        """`user_id, rank, other_id, score, basis`: whom each of `users` may next befriend or follow."""
        fitted = self._fitted

        def rank(who: Snapshot, _: Array) -> Ranked:
            return fitted.parameters.friend_ranker.suggest(fitted.ties(who), k)

        return self._lists(Asked.users(users), k, rank, fitted.evidence.users).rename({"id": "other_id"})

    def lookalike(self, seeds: object, k: int = 1000, *, exclude: object = None) -> pl.DataFrame:
        """`rank, user_id, score, basis`: the k users who most look like the seeds, with or without history.

        `seeds` and `exclude` are given as `users` are for `similar`. Unknown seeds are passed over.
        """
        k, fitted = whole_number("k", k, 1, MOST_K), self._fitted
        with one_blas_thread(), using(self._threads):
            ranked = self._audience(seeds, exclude).best(k)
        return pl.DataFrame(
            {
                "rank": ranked.ranks,
                "user_id": fitted.evidence.users.texts(ranked.rows),
                "score": figures(ranked.scores),
                "basis": Basis.words(fitted.derived.everyone.basis[ranked.rows]),
            }
        )

    def lookalike_lift(self, seeds: object, k: int | None = None, *, exclude: object = None) -> pl.DataFrame:
        """`size, held_out, recall, low, high, lift, most_active_recall, most_active_lift`, by audience size.

        `recall` is the share of held-out seeds that an audience made from the other seeds finds, `low` to
        `high` its 95% interval, and `lift` its ratio to chance. Sizes run from 1% to 20% of the users, and k.
        """
        k = None if k is None else whole_number("k", k, 1, MOST_K)
        with one_blas_thread(), using(self._threads):
            audience = self._audience(seeds, exclude)
            if (count := len(audience.seed_rows)) < FEWEST_TO_TEST:
                raise DataError(
                    f"Testing an audience takes {FEWEST_TO_TEST} seeds who are in the data, and there are "
                    f"{count}."
                )
            return audience.lift(k)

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

    def _derive(self, evidence: Evidence, periods: Periods) -> Fitted:
        parameters = self._fitted.parameters.without_erased(evidence)
        return derive(replace(self._fitted.settings, periods=periods), evidence, parameters)

    def _audience(self, seeds: object, exclude: object) -> Audience:
        fitted, asked = self._fitted, Asked.users(seeds)
        users, located = fitted.evidence.users, self._locate(asked)
        rows = np.unique(located.user_rows[(located.user_rows != NOBODY) & (located.people_rows == NOBODY)])
        if not len(rows) and not asked.people:
            given = f"the list has {asked.ids[0]!r}" if len(asked.ids) else "the list is empty"
            raise DataError(
                f"None of the seeds is in the data: {given}, and the data has {users.series[0]!r}. "
                "Use the same ids as in events."
            )
        barred = users.rows(Asked.users([] if exclude is None else exclude, may_be_empty=True).ids)
        outsiders = located.take(np.array(list(asked.people), np.int64))
        return Audience(fitted.likeness, rows, outsiders, ~np.isin(np.arange(len(users)), barred))

    @property
    def _everyone(self) -> Snapshot:
        return self._fitted.derived.everyone

    def _locate(self, asked: Asked) -> Located[Snapshot]:
        return asked.located(self._fitted.evidence, self._fitted.settings.periods, self._everyone)
