"""What the two public models share: fitting, saving, updating, and turning ids to rows and rows to frames."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.core import progress
from likeminded.core.arrays import NOBODY, Array, Bool, Float64, Sparse, cell_rows
from likeminded.core.errors import UsageError, listed, one_of, whole_number
from likeminded.core.process import refuse_if_forked
from likeminded.core.ranking import Ranked, rounded
from likeminded.core.threads import core_count, in_threads, spans, using
from likeminded.data.dataset import Dataset, without
from likeminded.data.erasure import Erasures
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Instant, Periods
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
from likeminded.data.removal import with_erasures
from likeminded.data.state import ModelSettings, ModelState, read_erasures, write_state
from likeminded.data.updating import AMOUNT_RULES, Batch, updated
from likeminded.data.user_matrices import BASIS_WORDS, Basis, UserRecords
from likeminded.data.vocabulary import Vocabulary
from likeminded.io.frames import Frame
from likeminded.storage.atomic import locked

PAIRS_PER_JOB = 20_000
_FEWEST_USERS_PER_JOB = 256
_FEWEST_CANDIDATES = 100
_ROWS_PER_JOB = 200_000
_MOST_USERS_AT_ONCE = 16_000
_MOST_ROWS_AT_ONCE = 1_000_000


def thread_count(threads: int | None) -> int:
    return core_count() if threads is None else whole_number("threads", threads, 1, 1024)


T = TypeVar("T")
State = TypeVar("State", bound=ModelState[Any, Any])


class BaseModel(ABC, Generic[State, Rows]):
    """The life of a model, which both kinds share. A subclass says how to train and build its state."""

    KIND: ClassVar[str]
    """The model's name in a file's manifest."""

    COMMAND: ClassVar[str]
    """The command that fits one."""

    STATE: ClassVar[type[ModelState[Any, Any]]]

    _settings: ModelSettings
    """As they were asked for. Those in the state have their defaults settled."""

    def __init__(self, threads: int | None) -> None:
        self._threads = thread_count(threads)
        self._state: State | None = None
        # Erased ids that this object was given in the clear. They are never saved: see `Erasures.joined`.
        self._erased_ids = pl.Series("user_id", dtype=pl.String)
        self.notes: tuple[str, ...] = ()
        """What the last `fit`, `update` or `forget` did or left out, and `save` after it, as sentences."""

    def fit(self, data: Dataset, *, erasures_from: str | os.PathLike[str] | None = None) -> Self:
        """Learn from a data set.

        Nobody is learned from who is in the data's `erased` table, or whom this model has forgotten before.

        Args:
            data: The tables, from `Dataset.read(folder)` or `Dataset(events=frame)`.
            erasures_from: A model file, which need not exist yet. Those erased from it are left out too.

        Returns:
            This model.

        Example:
            >>> lm.LikeMinded(method="paper").fit(lm.Dataset.read("export"))
            <LikeMinded paper, 100 users>
        """
        if not isinstance(data, Dataset):
            raise UsageError("fit takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)")
        progress.report("Preparing", 0, 1)
        erasures = Erasures.nobody() if self._state is None else self._state.evidence.erasures
        if erasures_from is not None:
            erasures = erasures.joined(read_erasures(Path(erasures_from)), self._erased_ids)
        ids, (data, notes) = data.erased, without(data, erasures)
        with using(self._threads):
            evidence, periods = self._cut(data)
        del data  # The tables are larger than the evidence, and are freed here unless the caller keeps them.
        evidence = replace(evidence, erasures=erasures.including(ids, evidence.users.utf8))
        self._train(self._settle(evidence, periods), evidence)
        self.notes = tuple(notes)
        self._remember(ids)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file, whole or not at all, which only its owner may read.

        Args:
            path: Where to write. This model first forgets whoever was erased from a model already there.

        Example:
            >>> model.save("model.lm")
        """
        path, evidence = Path(path), self._fitted.evidence
        with locked(path), using(self._threads):
            if not evidence.erasures.covers(theirs := read_erasures(path)):
                erasures = evidence.erasures.joined(theirs, self._erased_ids)
                gone = erasures.holds(evidence.users.series)
                notes = self._erase(erasures, gone)
                self.notes += tuple(f"Kept the erasures of {path}. {text}" for text in notes)
            write_state(path, self.KIND, self._fitted)

    def update(
        self,
        data: Dataset | str | os.PathLike[str] | None = None,
        *,
        as_of: Instant | None = None,
        amounts: str | None = None,
        date_order: str | None = None,
        **frames: Frame | None,
    ) -> Self:
        """Take in new rows and move the window on, without training again. No file changes before `save`.

        Args:
            data: A folder or a `Dataset` with new rows of any of the tables.
            as_of: The new end of the window. By default, just after the last event.
            amounts: What a weight or count does to the stored one with the same ids, time and type: "add" or
                "replace". By default it replaces, and a smaller one is refused.
            date_order: "day-first" or "month-first", for frames with dates such as 01/02/2024.
            **frames: In place of `data`, frames by their tables' names.

        Returns:
            This model. Its `notes` say what was taken in and what was left out.

        Example:
            >>> model.update(users=pl.DataFrame({"user_id": ["zoe"], "age": [24]})).notes[0]
            'Took in 1 row. New: 1 user, 0 items, 0 events.'
        """
        fitted, given = self._fitted, {name: frame for name, frame in frames.items() if frame is not None}
        if bool(given) == (data is not None) or not isinstance(data, Dataset | str | os.PathLike | None):
            raise UsageError("update takes a folder, a Dataset, or frames such as events=frame")
        instant, evidence = Periods.parse(as_of, None, None).as_of, fitted.evidence
        amounts = amounts and one_of("amounts", amounts, AMOUNT_RULES)
        if not isinstance(data, Dataset):
            data = Batch(given if data is None else Path(data), evidence, date_order)
        batch, notes = without(data, evidence.erasures)
        with using(self._threads):
            evidence, periods, changes = updated(evidence, fitted.settings.periods, batch, instant, amounts)
        if erasures := evidence.erasures.including(data.erased, evidence.users.utf8):
            gone = _among(evidence.users, data.erased)
            evidence, more = with_erasures(evidence, erasures, gone)
            notes += more
        if evidence is not fitted.evidence or periods != fitted.settings.periods:
            self._rebuild(replace(fitted.settings, periods=periods), evidence, fitted.parameters, fitted)
        self.notes = (*data.notes, *changes, *notes)
        self._remember(data.erased)
        return self

    def forget(self, users: Ids) -> Self:
        """Remove users, with their events, links, attributes and vectors. No file changes before `save`.

        What they taught the trained parameters stays until the next fit.

        Args:
            users: An id, a list of them, a frame with `user_id`, or the `Path` of such a file.

        Returns:
            This model, which keeps them out of every later `update` and `fit`.

        Example:
            >>> model.forget("u3").unknown(["u2", "u3"]).to_list()
            ['u3']
        """
        evidence, query = self._fitted.evidence, Query.users(users, may_be_empty=True)
        if query.people:
            raise UsageError("forget takes ids: a Person is never stored")
        strangers, gone = self.unknown(query.ids), _among(evidence.users, query.ids)
        before = evidence.erasures.holds(strangers)
        notes = self._erase(evidence.erasures.including(query.ids, evidence.users.utf8), gone)
        notes = notes if gone.any() else ["Forgot 0 users.", *notes]
        if before.any():
            notes.append(f"Already forgotten: {before.sum():,}.")
        if len(strangers := strangers.filter(~before)):
            notes.append(
                f"Not in the model: {len(strangers):,} of {len(query.ids):,}, such as "
                f"{listed(strangers.head(5))}. Check their spelling."
            )
        self.notes = tuple(notes)
        self._remember(query.ids)
        return self

    def unknown(self, users: Users) -> pl.Series:
        """Find the ids that the data does not mention, such as typos.

        Args:
            users: An id, a list of them, a frame with `user_id`, or the `Path` of such a file.

        Returns:
            Those ids, in order.

        Example:
            >>> model.unknown(["u2", "typo"]).to_list()
            ['typo']
        """
        query = Query.users(users)
        is_unknown = self._fitted.evidence.users.rows(query.ids) == NOBODY
        is_unknown[list(query.people)] = False
        return query.ids.filter(is_unknown)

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
    def _cut(self, data: Dataset) -> tuple[Evidence, Periods]:
        """The evidence to learn from and its periods, or a `DataError` if there is too little."""

    def _settle(self, evidence: Evidence, periods: Periods) -> ModelSettings:
        return replace(self._settings, periods=periods)

    @abstractmethod
    def _learn(self, settings: ModelSettings, evidence: Evidence) -> Any:
        """Train the parameters."""

    @abstractmethod
    def _build(
        self, settings: ModelSettings, evidence: Evidence, parameters: Any, earlier: State | None
    ) -> State:
        """Compute the cache, without training. `earlier` has the same parameters, and other evidence."""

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

    @property
    def _fitted(self) -> State:
        refuse_if_forked()
        if self._state is None:
            raise UsageError("the model is not fitted: call fit(data) first, or use load(path)")
        return self._state

    def _train(self, settings: ModelSettings, evidence: Evidence) -> None:
        with using(self._threads):
            parameters = self._learn(settings, evidence)
        self._rebuild(settings, evidence, parameters, None)

    def _rebuild(
        self, settings: ModelSettings, evidence: Evidence, parameters: Any, earlier: State | None
    ) -> None:
        progress.report("Indexing", 0, 1)
        with using(self._threads):
            self._state = self._build(settings, evidence, parameters, earlier)
        progress.report("Indexing", 1, 1)

    def _erase(self, erasures: Erasures, gone: Bool) -> list[str]:
        """Take on these erasures, which hold the users who are `gone`. Give notes on what was removed."""
        state = self._fitted
        with using(self._threads):
            evidence, notes = with_erasures(state.evidence, erasures, gone)
        if notes:
            self._rebuild(state.settings, evidence, state.parameters, state)
        else:  # Nothing is derived from the hashes.
            self._state = replace(state, evidence=evidence)
        return notes

    def _remember(self, erased_ids: pl.Series) -> None:
        self._erased_ids = pl.concat([self._erased_ids, erased_ids])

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

    def __call__(self, model: BaseModel[Any, Any], users: Users) -> pl.DataFrame:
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


def _among(users: Vocabulary, ids: pl.Series) -> Bool:
    return np.isin(np.arange(len(users)), users.rows(ids))
