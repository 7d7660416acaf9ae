"""What the public models have in common: fitting, saving, and turning ids into rows and rows into frames."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
import polars as pl

from likeminded import progress
from likeminded.arguments import whole_number
from likeminded.arrays import NOBODY, Array, Bool, Float64
from likeminded.data.asking import Asked, Located, Who, items_in
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.forgotten import Forgotten
from likeminded.data.periods import Periods
from likeminded.data.person import Person, unmatched
from likeminded.data.reading.raw import counted, listed
from likeminded.data.removal import without
from likeminded.data.snapshot import Basis
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import DataError, UsageError
from likeminded.kernels.threads import core_count, in_threads, spans
from likeminded.kernels.workspace import using
from likeminded.ranking import Ranked, figures
from likeminded.recommending.offers import Offer
from likeminded.storage.model_file import write_model

PAIRS_PER_JOB = 20_000
MOST_K = 10_000_000
_MOST_THREADS = 1024
_USERS_PER_JOB = 256
_ROWS_PER_JOB = 100_000


def thread_count(threads: int | None) -> int:
    return core_count() if threads is None else whole_number("threads", threads, 1, _MOST_THREADS)


class Stored(Protocol):
    """What a model file holds."""

    @property
    def settings(self) -> Any: ...

    @property
    def evidence(self) -> Evidence: ...


T = TypeVar("T")
State = TypeVar("State", bound=Stored)


class Model(ABC, Generic[State, Who]):
    KIND: ClassVar[str]
    """The model's name in a file's manifest."""

    COMMAND: ClassVar[str]
    """The command that fits one."""

    _asked: Any

    def __init__(self, threads: int | None) -> None:
        self._threads = thread_count(threads)
        self._state: State | None = None
        self.notes: tuple[str, ...] = ()
        """What the last `update` or `forget` did, as sentences."""

    def fit(self, data: Dataset) -> Self:
        if not isinstance(data, Dataset):
            raise UsageError("fit takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)")
        progress.report("Preparing", 0, 1)
        evidence, periods = self._cut(data)
        del data  # The tables are larger than the evidence, and are freed here unless the caller keeps them.
        self._state = self._fit(evidence, periods)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, whole or not at all. It holds personal data, so only its owner may read it."""
        write_model(Path(path), self.KIND, self._fitted)

    def forget(self, users: object) -> Self:
        """Remove users from this model, with their events, links, attributes and vectors. Then `save` it.

        `users` is an id, a list of them, a frame with `user_id`, or the `Path` of such a file. What they
        taught the trained parameters stays until the next fit.
        """
        evidence, asked = self._fitted.evidence, Asked.users(users, may_be_empty=True)
        if asked.people:
            raise UsageError("forget takes ids: a Person is never stored")
        gone = np.isin(np.arange(len(evidence.users)), evidence.users.rows(asked.ids))
        rest = without(evidence, gone)
        if not len(rest.events.left):
            raise DataError("No event would be left in the model. Delete its file instead.")
        forgotten, strangers = evidence.forgotten or Forgotten.nobody(), self.unknown(asked.ids)
        rows, before = counted(evidence.row_count - rest.row_count, "row"), forgotten.holds(strangers)
        notes = [f"Forgot {counted(int(gone.sum()), 'user')} and {rows}."]
        if before.any():
            notes.append(f"Already forgotten: {before.sum():,}.")
        if len(strangers := strangers.filter(~before)):
            notes.append(
                f"Not in the model: {len(strangers):,} of {len(asked.ids):,}, such as "
                f"{listed(strangers.head(5))}. Check their spelling."
            )
        forgotten = forgotten.including(asked.ids)
        self._change(replace(rest, forgotten=forgotten), self._fitted.settings.periods, notes)
        return self

    def unknown(self, users: object) -> pl.Series:
        """Those of the ids, given as for `forget`, that the data does not mention."""
        asked = Asked.users(users)
        is_unknown = self._fitted.evidence.users.rows(asked.ids) == NOBODY
        is_unknown[list(asked.people)] = False
        return asked.ids.filter(is_unknown)

    def unmatched(self, person: Person) -> list[str]:
        """What in a description counts for nothing, because the model does not know those ids or values."""
        if not isinstance(person, Person):
            raise UsageError("unmatched takes a Person")
        return list(unmatched(person, self._fitted.evidence))

    @property
    def users(self) -> pl.DataFrame:
        """`user_id, basis` of everyone in the data."""
        ids = self._fitted.evidence.users.series
        return pl.DataFrame({"user_id": ids, "basis": Basis.words(self._everyone.basis)})

    @property
    def items(self) -> pl.DataFrame:
        """`item_id, title` of every item in the data. The title is null where none was given."""
        evidence = self._fitted.evidence
        return pl.DataFrame(
            {"item_id": evidence.items.series, "title": evidence.titles.series.replace("", None)}
        )

    @property
    def attributes(self) -> pl.DataFrame:
        """`name, categories` of each attribute that a `Person` may have. A number's categories are null."""
        found = self._fitted.evidence.attributes
        rows = [
            (one.name, None if one.categories is None else one.categories.series.to_list()) for one in found
        ]
        return pl.DataFrame(rows, {"name": pl.String, "categories": pl.List(pl.String)}, orient="row")

    def __repr__(self) -> str:
        state = "not fitted" if self._state is None else f"{len(self._state.evidence.users):,} users"
        return f"<{self.KIND} {self._asked.method}, {state}>"

    @abstractmethod
    def _cut(self, data: Dataset) -> tuple[Evidence, Periods]: ...

    @abstractmethod
    def _fit(self, evidence: Evidence, periods: Periods) -> State: ...

    @abstractmethod
    def _derive(self, evidence: Evidence, periods: Periods) -> State: ...

    @property
    @abstractmethod
    def _everyone(self) -> Who: ...

    @abstractmethod
    def _locate(self, asked: Asked) -> Located[Who]: ...

    @property
    def _fitted(self) -> State:
        if self._state is None:
            raise UsageError("the model is not fitted: call fit(data) first, or use load(path)")
        return self._state

    def _change(self, evidence: Evidence, periods: Periods, notes: list[str]) -> None:
        progress.report("Indexing", 0, 1)
        with using(self._threads):
            self._state, self.notes = self._derive(evidence, periods), tuple(notes)
        progress.report("Indexing", 1, 1)

    def _offer(self, asked: Asked, unasked: Bool, only: object, exclude: object) -> Offer:
        lists = (None if given is None else items_in(given) for given in (only, exclude))
        return Offer.of(asked.ids, self._fitted.evidence.items, unasked, *lists)

    def _in_parts(self, task: str, work: Callable[[slice], T], jobs: list[slice]) -> list[T]:
        return list(progress.track(task, in_threads(work, jobs, self._threads), len(jobs)))

    def _by_batch(self, asked: Asked, rows_each: int, work: Callable[[Who, Array], T]) -> list[T]:
        """The result of `work` for each batch of users, which it is given with their places in `asked`."""
        located, places = self._locate(asked), np.arange(len(asked.ids))
        jobs = spans(len(places), int(np.clip(_ROWS_PER_JOB // max(rows_each, 1), 1, _USERS_PER_JOB)))
        return self._in_parts("Ranking", lambda span: work(located.take(places[span]), places[span]), jobs)

    def _lists(
        self,
        asked: Asked,
        k: int,
        rank: Callable[[Who, Array], Ranked],
        names: Vocabulary,
        shown: Callable[[Array], Float64] = figures,
    ) -> pl.DataFrame:
        longest = min(whole_number("k", k, 1, MOST_K), len(names))
        batches = self._by_batch(asked, longest, lambda who, places: (rank(who, places), who.basis))
        lists, bases = zip(*batches, strict=True)
        ranked = Ranked.joined(list(lists))
        return pl.DataFrame(
            {
                "user_id": asked.ids.gather(ranked.owners),
                "rank": ranked.ranks,
                "id": names.texts(ranked.rows),
                "score": shown(ranked.scores),
                "basis": Basis.words(np.concatenate(bases)[ranked.owners]),
            }
        )
