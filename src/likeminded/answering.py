"""How the two public models answer: from ids to rows, in batches, and from rows to frames."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.base_model import BaseModel, State
from likeminded.core import progress
from likeminded.core.arrays import Array, Bool, Float64, Sparse, cell_rows
from likeminded.core.errors import UsageError
from likeminded.core.ranking import Ranked, rounded
from likeminded.core.threads import in_threads, spans
from likeminded.data.person import Person, unmatched
from likeminded.data.query import (
    Ids,
    ItemFilter,
    ItemList,
    Query,
    QueryRows,
    Rows,
    UserBatch,
    Users,
    items_in,
)
from likeminded.data.user_matrices import BASIS_WORDS, Basis, UserRecords
from likeminded.data.vocabulary import Vocabulary

PAIRS_PER_JOB = 20_000
_FEWEST_USERS_PER_JOB = 256
_FEWEST_CANDIDATES = 100
_ROWS_PER_JOB = 200_000
_MOST_USERS_AT_ONCE = 16_000
_MOST_ROWS_AT_ONCE = 1_000_000


T = TypeVar("T")


class AnsweringModel(BaseModel[State], Generic[State, Rows]):
    """What both kinds of model say of themselves, and the steps that all their questions take."""

    def unmatched(self, person: Person) -> list[str]:
        """Say which ids and values in a description the model does not know.

        Args:
            person: Someone who is not in the data.

        Returns:
            A phrase for each part of the description that counts for nothing.

        Example:
            >>> model.unmatched(lm.Person(friends=["u2", "typo"]))
            ["1 of 2 friends ('typo')"]
        """
        if not isinstance(person, Person):
            raise UsageError("unmatched takes a Person")
        return list(unmatched(person, self._fitted.evidence))

    @property
    def users(self) -> pl.DataFrame:
        """Everyone in the data, as `user_id, basis`. `basis` names the strongest evidence about a user.

        Example:
            >>> model.users.filter(basis="recent").columns
            ['user_id', 'basis']
        """
        ids = self._fitted.evidence.users.series
        return pl.DataFrame({"user_id": ids, "basis": Basis.words(self._all_users.basis)})

    @property
    def items(self) -> pl.DataFrame:
        """Every item in the data, as `item_id, title`. The title is null where none was given.

        Example:
            >>> model.recommend("u2").join(model.items, on="item_id").columns[-1]
            'title'
        """
        evidence = self._fitted.evidence
        return pl.DataFrame(
            {"item_id": evidence.items.series, "title": evidence.titles.series.replace("", None)}
        )

    @property
    def attributes(self) -> pl.DataFrame:
        """The attributes that a `Person` may have, as `name, categories`. A number's categories are null.

        Example:
            >>> model.attributes["name"].to_list()
            ['age', 'gender', 'location']
        """
        found = self._fitted.evidence.attributes
        rows = [
            (one.name, None if one.categories is None else one.categories.series.to_list()) for one in found
        ]
        return pl.DataFrame(rows, {"name": pl.String, "categories": pl.List(pl.String)}, orient="row")

    def __repr__(self) -> str:
        state = "not fitted" if self._state is None else f"{len(self._state.evidence.users):,} users"
        return f"<{self.KIND} {self._settings.method}, {state}>"

    @abstractmethod
    def _describe(self, records: UserRecords) -> Rows:
        """Rows for people outside the data."""

    @property
    def _all_users(self) -> Rows:
        return cast(Rows, self._fitted.cache.all_users)

    def _locate(self, query: Query) -> QueryRows[Rows]:
        return query.locate(
            self._fitted.evidence, self._fitted.settings.periods, self._all_users, self._describe
        )

    def _item_lists(
        self,
        users: Users,
        k: int,
        rank: Callable[[UserBatch[Rows], ItemFilter], Ranked],
        eligible: Bool,
        choice: tuple[Ids | None, Ids | None, bool],
        shown: Callable[[Array], Float64] = rounded,
    ) -> pl.DataFrame:
        """Rank items for each user. `choice` is the caller's `only`, `exclude` and `include_seen`."""
        query, items, (*lists, include_seen) = Query.users(users), self._fitted.evidence.items, choice
        only, exclude = (None if given is None else items_in(given) for given in lists)
        item_filter = ItemFilter.from_lists(query, items, eligible, only, exclude)

        def filtered(batch: UserBatch[Rows], places: Array) -> Ranked:
            return rank(batch, item_filter.for_rows(places, None if include_seen else batch.seen))

        own_items = 0 if item_filter.listed is None else item_filter.listed.nnz // max(len(query), 1)
        return self._lists(query, k, filtered, items, ("item_id", "score"), shown, include_seen, own_items)

    def _in_parts(self, task: str, work: Callable[[slice], T], jobs: list[slice]) -> list[T]:
        return list(progress.track(task, in_threads(work, jobs, self._threads), len(jobs)))

    def _by_batch(self, query: Query, rows_each: int, work: Callable[[UserBatch[Rows], Array], T]) -> list[T]:
        """The result of `work` for each batch of users, which it is given with their places in `query`."""
        located, places = self._locate(query), np.arange(len(query))
        # A large batch reads each table while it is in the processor's cache, but every thread needs work.
        share = max(len(places) // (4 * self._threads), _FEWEST_USERS_PER_JOB)
        jobs = spans(len(places), max(min(_ROWS_PER_JOB // max(rows_each, _FEWEST_CANDIDATES), share), 1))
        return self._in_parts("Ranking", lambda span: work(located.batch(span), places[span]), jobs)

    def _lists(
        self,
        query: Query,
        k: int,
        rank: Callable[[UserBatch[Rows], Array], Ranked],
        names: Vocabulary,
        headers: tuple[str, str],
        shown: Callable[[Array], Float64] = rounded,
        mark_seen: bool = False,
        own_items: int = 0,
    ) -> pl.DataFrame:
        """Rank users in batches: `user_id, rank, *headers, basis, [seen]`, for an id of `names` and a score.

        Where users bring their own candidates, `own_items` is the mean number.
        """

        def work(batch: UserBatch[Rows], places: Array) -> tuple[Ranked, Array, Bool | None]:
            ranked = rank(batch, places)
            return ranked, batch.basis, _is_in(ranked, batch.seen) if mark_seen else None

        lists, bases, seen = zip(
            *self._by_batch(query, max(min(k, len(names)), own_items), work), strict=True
        )
        ranked = Ranked.joined(list(lists))
        # Through Arrow, since Polars' own ways to gather and join columns take as long as one user's list.
        owners = ranked.owners
        columns = {
            "user_id": query.texts.arrow(owners),
            "rank": pa.array(ranked.ranks),
            headers[0]: names.arrow(ranked.rows),
            headers[1]: pa.array(shown(ranked.scores)),
            "basis": BASIS_WORDS.arrow(np.concatenate(bases)[owners]),
        }
        if mark_seen:
            columns["seen"] = pa.array(np.concatenate(seen))
        return pl.DataFrame(pa.RecordBatch.from_arrays(list(columns.values()), list(columns)))


@dataclass(frozen=True)
class BatchQuestion:
    """A question with its options, to put to a model for batch after batch of users, here or on Spark."""

    method: str
    options: Mapping[str, Any]
    """An `ItemList` among them is cut down to each batch's users."""

    def __call__(self, model: BaseModel[Any], users: Users) -> pl.DataFrame:
        options = {
            name: value.for_users(Query.users(users).ids) if isinstance(value, ItemList) else value
            for name, value in self.options.items()
        }
        return cast(pl.DataFrame, getattr(model, self.method)(users, **options))

    @property
    def batch_size(self) -> int:
        """How many users to ask about at once, so that the answer stays small."""
        return int(np.clip(_MOST_ROWS_AT_ONCE // self.options.get("k", 1), 1, _MOST_USERS_AT_ONCE))


def _is_in(ranked: Ranked, matrix: Sparse) -> Bool:
    """Which of the lists' entries are cells of a matrix that has a row for each list."""
    width = np.int64(matrix.shape[1])
    return np.isin(ranked.owners * width + ranked.rows, cell_rows(matrix) * width + matrix.indices)
