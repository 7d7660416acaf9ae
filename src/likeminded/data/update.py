"""One update from start to end: new rows, a journal, removed rows and erasures, in that order."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from likeminded.core.errors import argument
from likeminded.data.backlog import Backlog, Spent, following_window
from likeminded.data.batch import Batch, updated
from likeminded.data.dataset import Dataset, compact_tables, without
from likeminded.data.erasure import Erasures
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.data.removal import among, with_erasures
from likeminded.data.removed_rows import Removed, RemovedRows
from likeminded.io.files import removed_folder


class Outcome(NamedTuple):
    """What an update makes of a model. Parts of the evidence that did not change are the same objects."""

    evidence: Evidence
    periods: Periods
    has_lost_rows: bool
    spent: tuple[Spent, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Update:
    """All that an update was given, read and cleaned."""

    batch: Dataset
    removed: RemovedRows
    backlog: Backlog | None

    @classmethod
    def read(
        cls,
        data: Dataset | Mapping[str, object] | str | os.PathLike[str],
        removed: Removed | None,
        journal: str | os.PathLike[str] | None,
        stored: Evidence,
        date_order: str | None,
    ) -> Self:
        rows = RemovedRows() if removed is None else RemovedRows.read(removed, date_order)
        if isinstance(data, Dataset):
            batch = data
        elif isinstance(data, Mapping):
            batch = Batch(data, stored, date_order)
        else:
            batch = Batch(Path(data), stored, date_order)
            if within := removed_folder(Path(data)):
                rows += RemovedRows.read(within, date_order, Path(data))
        return cls(batch, rows, None if journal is None else Backlog.read(journal, stored, batch, rows))

    def applied_to(self, old: Evidence, then: Periods, as_of: int | None, amounts: str | None) -> Outcome:
        """See `updated` for `as_of` and `amounts`. Neither leaves out or changes an event of the journal."""
        backlog, spent = self.backlog, list[Spent]()
        erasures = old.erasures.including(self.batch.erased, old.users.utf8)
        erasures = backlog.added_to(erasures, old) if backlog else erasures
        batch, skipped = without(self.batch, erasures)
        evidence, periods, notes = updated(old, then, batch, as_of, amounts)
        if (backlog or self.removed.tables) and not any(one.rows for one in self.batch.sources.values()):
            notes = notes[1:]  # That no row was taken in.
        if backlog:
            evidence, spent, more = backlog.folded_into(old, evidence, batch, erasures)
            notes += more
        grown = evidence
        evidence, removals = self.removed.taken_from(evidence, batch)
        evidence, erased = self._with_erasures(evidence, erasures)
        if has_lost_rows := evidence.differs_in_substance(grown):
            evidence = old.with_changes_from(evidence)  # What came may be just what went.
        if backlog and as_of is None and backlog.events.height:
            periods, more = following_window(evidence, periods)
            notes += more
        notes = [
            *self.batch.notes,
            *notes,
            *removals,
            *skipped,
            *erased,
            *self._journal_reminder(old, amounts),
        ]
        return Outcome(evidence, periods, has_lost_rows, tuple(spent), tuple(notes))

    def _with_erasures(self, evidence: Evidence, erasures: Erasures) -> tuple[Evidence, list[str]]:
        if not erasures:
            return evidence, []
        users, items = among(evidence.users, self.batch.erased), None
        if self.backlog:
            items = among(evidence.items, self.backlog.items)
            if not evidence.erasures.covers(self.backlog.users):
                users |= self.backlog.users.holds(evidence.users.series)
        return with_erasures(evidence, erasures, users, items)

    def _journal_reminder(self, old: Evidence, amounts: str | None) -> list[str]:
        has_events = "events" in self.removed.tables or compact_tables(self.batch)["events"].rows.height
        if not has_events or not (old.journals or old.inherited_journals):
            return []
        if self.backlog:
            adding = argument("amounts", "add")
            return [f"With {adding}, an event that was folded before counts again."] * (amounts == "add")
        return [
            f"This model follows a journal. Give {argument('journal')} with any update of events, so that an "
            "event that is in both counts once, and a removed one leaves the journal too."
        ]
