"""The public face of the model: ids in, frames out."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from likeminded import progress
from likeminded.arguments import one_of, whole_number
from likeminded.arrays import take
from likeminded.data.asking import ids_in, pairs_in
from likeminded.data.dataset import Dataset
from likeminded.data.overview import basis_counts
from likeminded.data.periods import Instant, Periods, Span
from likeminded.data.snapshot import Basis, Snapshot
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import UsageError
from likeminded.fitted import Fitted, Settings
from likeminded.kernels.runtime import core_count, in_threads, spans
from likeminded.ranking import Ranked, figures
from likeminded.recommending import neighbour_votes
from likeminded.similarity.profiles import PROFILES
from likeminded.storage.model_file import read_model, write_model

METHODS = ("paper",)
MOST_K = 10_000_000
_KIND = "LikeMinded"
_MOST_THREADS = 1024
_USERS_PER_JOB = 128
_PAIRS_PER_JOB = 20_000


class LikeMinded:
    """Learns which users are alike in taste, and what to show them.

    `profile` is "ptp", "rtp" or "item". `as_of` keeps only what is strictly before it; `window` is the span
    before it that counts as recent, and `past` the span before that, each in days or as "12h", "7d" or a
    `timedelta`. All three are chosen from the data by default. Answers never depend on `threads`.
    """

    def __init__(
        self,
        *,
        method: str = "paper",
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

        `pairs` is a list of id pairs, a frame with the first two columns, or the path of such a file.
        `basis` is that of the user of whom less is known.
        """
        fitted, asked = self._fitted, pairs_in(pairs)
        user_rows, other_rows = (fitted.evidence.users.rows(column) for column in asked)
        order = np.argsort(np.where(fitted.derived.everyone.active[user_rows], other_rows, user_rows))
        jobs = [order[span] for span in spans(asked.height, _PAIRS_PER_JOB)]
        parts = in_threads(
            lambda job: fitted.scorer.pairs(user_rows[job], other_rows[job]), jobs, self._threads
        )
        scores = np.empty((2, asked.height))
        scores[:, order] = np.hstack(list(progress.track("Scoring pairs", parts, len(jobs))))
        scores[:, (asked["user_id"] == asked["other_id"]).to_numpy()] = 1
        known = (take(fitted.derived.everyone.basis, rows, Basis.UNKNOWN) for rows in (user_rows, other_rows))
        return asked.with_columns(
            similarity=figures(scores[0]),
            probability=figures(scores[1]),
            basis=Basis.words(np.maximum(*known)),
        )

    def similar(self, users: object, k: int = 10) -> pl.DataFrame:
        """`user_id, rank, other_id, similarity, basis`: the k most alike of all active users.

        `users` is an id, a list of ids, a frame with `user_id`, or the `Path` of such a file.
        """
        fitted = self._fitted
        lists = self._lists(users, k, fitted.scorer.neighbours, fitted.evidence.users)
        return lists.rename({"id": "other_id", "score": "similarity"})

    def recommend(self, users: object, k: int = 10) -> pl.DataFrame:
        """`user_id, rank, item_id, score, basis`: up to k items that each user has not seen.

        `users` is as for `similar`.
        """
        fitted = self._fitted

        def rank(who: Snapshot, k: int) -> Ranked:
            return neighbour_votes.recommend(fitted.scorer, fitted.derived.popularity, who, k)

        return self._lists(users, k, rank, fitted.evidence.items).rename({"id": "item_id"})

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

    def _lists(
        self, users: object, k: int, rank: Callable[[Snapshot, int], Ranked], names: Vocabulary
    ) -> pl.DataFrame:
        k, ids = whole_number("k", k, 1, MOST_K), ids_in(users, "user_id")
        everyone, rows = self._fitted.derived.everyone, self._fitted.evidence.users.rows(ids)
        jobs = spans(len(rows), _USERS_PER_JOB)
        parts = in_threads(lambda job: rank(everyone.take(rows[job]), k), jobs, self._threads)
        ranked = Ranked.joined(list(progress.track("Ranking", parts, len(jobs))))
        return pl.DataFrame(
            {
                "user_id": ids.gather(ranked.owners),
                "rank": ranked.ranks,
                "id": names.texts(ranked.rows),
                "score": figures(ranked.scores),
                "basis": Basis.words(take(everyone.basis, rows, Basis.UNKNOWN)[ranked.owners]),
            }
        )


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> LikeMinded:
    """Open a saved model. Nothing in the file is run, and LightGBM and scikit-learn are not imported."""
    model = LikeMinded(threads=threads)
    model._state = read_model(Path(path), {_KIND: Fitted})
    model._asked = model._state.settings
    return model
