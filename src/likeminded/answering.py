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
from likeminded.arguments import one_of, whole_number
from likeminded.arrays import NOBODY, Array, Bool, Float64
from likeminded.data.asking import Asked, Located, Who, items_in
from likeminded.data.batch import Batch
from likeminded.data.dataset import Dataset, without
from likeminded.data.erasure import Erasures
from likeminded.data.evidence import Evidence
from likeminded.data.joining import AMOUNTS
from likeminded.data.periods import Instant, Periods
from likeminded.data.person import Person, unmatched
from likeminded.data.reading.raw import counted, listed
from likeminded.data.removal import without_mentions, without_users
from likeminded.data.snapshot import Basis
from likeminded.data.updating import updated
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import DataError, UsageError
from likeminded.forks import refuse_if_forked
from likeminded.kernels.threads import core_count, in_threads, spans
from likeminded.kernels.workspace import using
from likeminded.ranking import Ranked, figures
from likeminded.recommending.offers import Offer
from likeminded.storage.atomic import locked
from likeminded.storage.model_file import read_erasures, write_model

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
        # Erased ids that this object was given in the clear. They are never saved: see `Erasures.joined`.
        self._erased_ids = pl.Series("user_id", dtype=pl.String)
        self.notes: tuple[str, ...] = ()
        """What the last `fit`, `update` or `forget` did or left out, and `save` after it, as sentences."""

    def fit(self, data: Dataset, *, erasures_from: str | os.PathLike[str] | None = None) -> Self:
        """Learn from a data set, and return this model.

        Nobody is learned from who is in the data's `erased` table, whom this model has forgotten before, or
        who was erased from the model file at `erasures_from`, if there is one yet.
        """
        if not isinstance(data, Dataset):
            raise UsageError("fit takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)")
        progress.report("Preparing", 0, 1)
        erasures = Erasures.nobody() if self._state is None else self._state.evidence.erasures
        if erasures_from is not None:
            erasures = erasures.joined(_erasures_in(Path(erasures_from)), self._erased_ids)
        ids, (data, notes) = data.erased, without(data, erasures)
        evidence, periods = self._cut(data)
        del data  # The tables are larger than the evidence, and are freed here unless the caller keeps them.
        evidence = replace(evidence, forgotten=erasures.including(ids, evidence.users.utf8) or None)
        self._state, self.notes = self._fit(evidence, periods), tuple(notes)
        self._remember(ids)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, whole or not at all. It holds personal data, so only its owner may read it.

        Whoever was erased from a model file that is already at `path` is first forgotten by this model too.
        """
        path, evidence = Path(path), self._fitted.evidence
        with locked(path):
            if not evidence.erasures.covers(theirs := _erasures_in(path)):
                erasures = evidence.erasures.joined(theirs, self._erased_ids)
                gone = erasures.holds(evidence.users.series)
                notes = self._erase(erasures, gone)
                self.notes += tuple(f"Kept the erasures of {path}. {text}" for text in notes)
            write_model(path, self.KIND, self._fitted)

    def update(
        self,
        data: Dataset | str | os.PathLike[str] | None = None,
        *,
        as_of: Instant | None = None,
        amounts: str | None = None,
        date_order: str | None = None,
        **frames: object,
    ) -> Self:
        """Take new rows into this model and move its window on, without training again. Then `save` it.

        Give a folder, a `Dataset`, or frames by their tables' names, such as `users=frame`. `as_of` is by
        default just after the last event. `amounts` is "add" or "replace": what a weight or count does to
        the stored one with its key. By default it replaces, unless it is smaller. See `notes` afterwards.
        """
        fitted, frames = self._fitted, {name: frame for name, frame in frames.items() if frame is not None}
        if bool(frames) == (data is not None) or not isinstance(data, Dataset | str | os.PathLike | None):
            raise UsageError("update takes a folder, a Dataset, or frames such as events=frame")
        asked, evidence = Periods.parse(as_of, None, None).as_of, fitted.evidence
        amounts = amounts and one_of("amounts", amounts, AMOUNTS)
        if not isinstance(data, Dataset):
            data = Batch(frames if data is None else Path(data), evidence, date_order)
        batch, notes = without(data, evidence.erasures)
        evidence, periods, changes = updated(evidence, fitted.settings.periods, batch, asked, amounts)
        if erasures := evidence.erasures.including(data.erased, evidence.users.utf8):
            gone = _among(evidence.users, data.erased)
            evidence, more = _erased_from(evidence, erasures, gone)
            notes += more
        self._change(evidence, periods)
        self.notes = (*data.notes, *changes, *notes)
        self._remember(data.erased)
        return self

    def forget(self, users: object) -> Self:
        """Remove users from this model, with their events, links, attributes and vectors. Then `save` it.

        `users` is an id, a list of them, a frame with `user_id`, or the `Path` of such a file. What they
        taught the trained parameters stays until the next fit.
        """
        evidence, asked = self._fitted.evidence, Asked.users(users, may_be_empty=True)
        if asked.people:
            raise UsageError("forget takes ids: a Person is never stored")
        strangers, gone = self.unknown(asked.ids), _among(evidence.users, asked.ids)
        before = evidence.erasures.holds(strangers)
        notes = self._erase(evidence.erasures.including(asked.ids, evidence.users.utf8), gone)
        notes = notes if gone.any() else ["Forgot 0 users.", *notes]
        if before.any():
            notes.append(f"Already forgotten: {before.sum():,}.")
        if len(strangers := strangers.filter(~before)):
            notes.append(
                f"Not in the model: {len(strangers):,} of {len(asked.ids):,}, such as "
                f"{listed(strangers.head(5))}. Check their spelling."
            )
        self.notes = tuple(notes)
        self._remember(asked.ids)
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
        refuse_if_forked()
        if self._state is None:
            raise UsageError("the model is not fitted: call fit(data) first, or use load(path)")
        return self._state

    def _change(self, evidence: Evidence, periods: Periods) -> None:
        progress.report("Indexing", 0, 1)
        with using(self._threads):
            self._state = self._derive(evidence, periods)
        progress.report("Indexing", 1, 1)

    def _erase(self, erasures: Erasures, gone: Bool) -> list[str]:
        """Take on these erasures, which hold the users who are `gone`. Give notes on what was removed."""
        state: Any = self._fitted
        evidence, notes = _erased_from(state.evidence, erasures, gone)
        if notes:
            self._change(evidence, state.settings.periods)
        else:  # Nothing is derived from the hashes.
            self._state = replace(state, evidence=evidence)
        return notes

    def _remember(self, erased_ids: pl.Series) -> None:
        self._erased_ids = pl.concat([self._erased_ids, erased_ids])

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


def _among(users: Vocabulary, ids: pl.Series) -> Bool:
    return np.isin(np.arange(len(users)), users.rows(ids))


def _erasures_in(path: Path) -> Erasures:
    return read_erasures(path, Erasures) or Erasures.nobody()


def _erased_from(evidence: Evidence, erasures: Erasures, gone: Bool) -> tuple[Evidence, list[str]]:
    """Evidence with these erasures, and without the users who are `gone`. No notes means no other change."""
    rest, notes = without_mentions(replace(evidence, forgotten=erasures or None), erasures)
    if gone.any() or notes:
        rest = without_users(rest, gone)
    if not len(rest.events.left):
        raise DataError("No event would be left in the model. Delete its file instead.")
    rows = counted(evidence.row_count - rest.row_count, "row")
    return rest, [f"Forgot {counted(int(gone.sum()), 'user')} and {rows}."] * bool(gone.any()) + notes
