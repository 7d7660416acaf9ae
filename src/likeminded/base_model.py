"""The life of a model, which the two public ones share: fitting, saving, updating and forgetting."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import polars as pl

from likeminded.core import progress
from likeminded.core.arrays import NOBODY, Bool
from likeminded.core.errors import UsageError, listed, one_of, whole_number
from likeminded.core.process import refuse_if_forked
from likeminded.core.threads import core_count, using
from likeminded.data.dataset import Dataset, without
from likeminded.data.erasure import Erasures
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Instant, Periods
from likeminded.data.query import (
    Ids,
    Query,
    Users,
)
from likeminded.data.removal import with_erasures
from likeminded.data.state import ModelSettings, ModelState, read_erasures, write_state
from likeminded.data.updating import AMOUNT_RULES, Batch, updated
from likeminded.data.vocabulary import Vocabulary
from likeminded.io.frames import Frame
from likeminded.storage.atomic import locked


def thread_count(threads: int | None) -> int:
    return core_count() if threads is None else whole_number("threads", threads, 1, 1024)


State = TypeVar("State", bound=ModelState[Any, Any])


class BaseModel(ABC, Generic[State]):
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

    @property
    def id(self) -> str:
        """A short name for exactly this model, which its file keeps and any change replaces.

        Example:
            >>> model.save("model.lm")
            >>> lm.load("model.lm").id == model.id != model.forget("u3").id
            True
        """
        with using(self._threads):
            return self._fitted.id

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
        self._change(evidence, periods)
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
        self._change(evidence, state.settings.periods)
        return notes

    def _change(self, evidence: Evidence, periods: Periods) -> None:
        """Take on changed evidence, and build again if the cache depends on what changed."""
        state = self._fitted
        if evidence.differs_in_substance(state.evidence) or periods != state.settings.periods:
            self._rebuild(replace(state.settings, periods=periods), evidence, state.parameters, state)
        elif evidence is not state.evidence:
            self._state = replace(state, evidence=evidence)

    def _remember(self, erased_ids: pl.Series) -> None:
        self._erased_ids = pl.concat([self._erased_ids, erased_ids])


def _among(users: Vocabulary, ids: pl.Series) -> Bool:
    return np.isin(np.arange(len(users)), users.rows(ids))
