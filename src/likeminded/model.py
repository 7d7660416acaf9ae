"""The public face of the model: ids in, frames out."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from likeminded import progress
from likeminded.arguments import one_of, whole_number
from likeminded.arrays import NOBODY, Array
from likeminded.data.asking import Asked, Located, ids_in, items_in
from likeminded.data.dataset import Dataset
from likeminded.data.overview import basis_counts
from likeminded.data.periods import Instant, Periods, Span
from likeminded.data.person import Person, unmatched
from likeminded.data.snapshot import Basis, Snapshot
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import DataError, UsageError
from likeminded.explaining.items import explain_item
from likeminded.explaining.pairs import explain_pair
from likeminded.explaining.reasons import Reason, as_frame
from likeminded.fitted import Fitted, Settings
from likeminded.kernels.runtime import core_count, in_threads, spans
from likeminded.ranking import Ranked, figures
from likeminded.recommending.offers import Offer
from likeminded.similarity.profiles import PROFILES
from likeminded.storage.model_file import read_model, write_model

T = TypeVar("T")

METHODS = ("best", "paper")
MOST_K = 10_000_000
_KIND = "LikeMinded"
_MOST_THREADS = 1024
_USERS_PER_JOB = 128
_ROWS_PER_JOB = 100_000
_PAIRS_PER_JOB = 20_000


class LikeMinded:
    """Learns which users are alike in taste, and what to show them.

    `method` is "best", or "paper" for the published one. `profile` is "ptp", "rtp" or "item". `as_of` keeps
    only what is strictly before it; `window` is the span before it that counts as recent, and `past` the span
    before that, each in days or as "12h", "7d" or a `timedelta`. All three are chosen from the data by
    default. Answers never depend on `threads`.
    """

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
            whole_number("seed", seed, 0, 2**31 - 1),
        )
        self._threads = (
            core_count() if threads is None else whole_number("threads", threads, 1, _MOST_THREADS)
        )
        self._state: Fitted | None = None

    def fit(self, data: Dataset) -> Self:
        from likeminded.fitting import fit

        if not isinstance(data, Dataset):
            raise UsageError("fit takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)")
        self._state = fit(data, self._asked, self._threads)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, whole or not at all. It holds personal data, so only its owner may read it."""
        write_model(Path(path), _KIND, self._fitted)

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

        results = np.hstack(self._in_parts("Scoring pairs", work, spans(len(order), _PAIRS_PER_JOB)))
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

    def similar(self, users: object, k: int = 10) -> pl.DataFrame:
        """`user_id, rank, other_id, similarity, basis`: the k most alike of all active users.

        `users` is an id or a `Person`, a list of them, a frame with `user_id`, or the `Path` of such a file.
        """
        fitted = self._fitted
        lists = self._lists(
            Asked.users(users), k, lambda who, _: fitted.search.neighbours(who, k), fitted.evidence.users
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
        only_rows, exclude_rows = (None if given is None else items_in(given) for given in (only, exclude))
        offer = Offer.of(
            asked.ids, fitted.evidence.items, fitted.derived.popularity.shared, only_rows, exclude_rows
        )

        def rank(who: Snapshot, places: Array) -> Ranked:
            return fitted.recommender.recommend(who, offer.for_rows(places, who, include_seen), k)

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
        item_id = ids_in([item], "item_id")
        if (item_row := int(fitted.evidence.items.rows(item_id)[0])) == NOBODY:
            raise DataError(f"The data has no item {item_id[0]!r}. Give an id as in events.")
        return as_frame(
            explain_item(fitted.recommender, fitted.derived.everyone, pair.take(np.array([0])), item_row)
        )

    def unmatched(self, person: Person) -> list[str]:
        """What in a description counts for nothing, because the data does not know those ids or values."""
        if not isinstance(person, Person):
            raise UsageError("unmatched takes a Person")
        return list(unmatched(person, self._fitted.evidence))

    @property
    def users(self) -> pl.DataFrame:
        """`user_id, basis` of everyone in the data."""
        fitted = self._fitted
        basis = Basis.words(fitted.derived.everyone.basis)
        return pl.DataFrame({"user_id": fitted.evidence.users.series, "basis": basis})

    @property
    def items(self) -> pl.DataFrame:
        """`item_id, title` of every item in the data. The title is null where none was given."""
        evidence = self._fitted.evidence
        return pl.DataFrame(
            {"item_id": evidence.items.series, "title": evidence.titles.series.replace("", None)}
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

    def __repr__(self) -> str:
        state = "not fitted" if self._state is None else f"{self._state.summary['users']:,} users"
        return f"<LikeMinded {self._asked.method}, {state}>"

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise UsageError("the model is not fitted: call fit(data) first, or use load(path)")
        return self._state

    def _locate(self, asked: Asked) -> Located:
        fitted = self._fitted
        return asked.located(fitted.evidence, fitted.settings.periods, fitted.derived.everyone)

    def _in_parts(self, task: str, work: Callable[[slice], T], jobs: list[slice]) -> list[T]:
        return list(progress.track(task, in_threads(work, jobs, self._threads), len(jobs)))

    def _lists(
        self, asked: Asked, k: int, rank: Callable[[Snapshot, Array], Ranked], names: Vocabulary
    ) -> pl.DataFrame:
        longest = min(whole_number("k", k, 1, MOST_K), len(names))
        located, places = self._locate(asked), np.arange(len(asked.ids))

        def work(span: slice) -> tuple[Ranked, Array]:
            who = located.take(places[span])
            return rank(who, places[span]), who.basis

        jobs = spans(len(places), int(np.clip(_ROWS_PER_JOB // longest, 1, _USERS_PER_JOB)))
        lists, bases = zip(*self._in_parts("Ranking", work, jobs), strict=True)
        ranked = Ranked.joined(list(lists))
        return pl.DataFrame(
            {
                "user_id": asked.ids.gather(ranked.owners),
                "rank": ranked.ranks,
                "id": names.texts(ranked.rows),
                "score": figures(ranked.scores),
                "basis": Basis.words(np.concatenate(bases)[ranked.owners]),
            }
        )


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> LikeMinded:
    """Open a saved model. Nothing in the file is run, and LightGBM and scikit-learn are not imported."""
    model = LikeMinded(threads=threads)
    model._state = read_model(Path(path), {_KIND: Fitted})
    model._asked = model._state.settings
    return model
