"""Taking a batch of new rows into stored evidence, and moving the time cut on."""

from typing import NamedTuple

import polars as pl

from likeminded.arrays import NOBODY
from likeminded.data.dataset import Dataset, subset
from likeminded.data.evidence import Evidence
from likeminded.data.joining import joined
from likeminded.data.periods import Periods, instant, instant_text, moved_on
from likeminded.data.reading.merging import merged_rows
from likeminded.data.reading.raw import counted, listed
from likeminded.data.schema import TABLES, USER_COLUMNS
from likeminded.errors import DataError

_TOO_MANY_STRANGERS = 100
"""Events, among which some user or item would be known if the export used the model's ids."""


class Update(NamedTuple):
    evidence: Evidence
    periods: Periods
    notes: list[str]


def updated(old: Evidence, periods: Periods, batch: Dataset, as_of: int | None) -> Update:
    """Without `as_of`, no row is too late: one left out today might never be sent again."""
    notes: list[str] = []
    batch = _dated_alike(old, _remembered(old, batch, notes), notes)
    periods = moved_on(periods, old, batch, as_of)
    if as_of is not None and periods.as_of is not None:
        whole, batch = _row_count(batch), batch.before(instant(periods.as_of))
        if late := whole - _row_count(batch):
            notes.append(f"Left out {counted(late, 'row')} from {instant_text(periods.as_of)} on.")
    new, described = Evidence.of(batch), batch.tables.get("users")
    _refuse_strangers(old, new, batch.sources["events"].name)
    evidence = joined(old, new, described)
    notes.insert(0, _growth(old, evidence, _row_count(batch)))
    if unknown := sorted({one.name for one in new.attributes} - {one.name for one in old.attributes}):
        notes.append(f"Left out {listed(unknown)}: only a new fit can take in a new attribute.")
    if first := sorted(evidence.tables.keys() - old.tables.keys()):
        notes.append(
            f"The model was fitted without {listed(first)}, and will make full use of it after a new fit."
        )
    return Update(evidence, periods, notes)


def _remembered(old: Evidence, batch: Dataset, notes: list[str]) -> Dataset:
    """Without the rows that name a forgotten user."""
    if old.forgotten is None:
        return batch
    named = {name: [c for c in TABLES[name].required if c in USER_COLUMNS] for name in batch.tables}
    ids = pl.concat(table[c].unique() for name, table in batch.tables.items() for c in named[name]).unique()
    ids = ids.filter(old.users.rows(ids) == NOBODY)
    gone = ids.filter(old.forgotten.holds(ids)).implode()
    rest = subset(
        batch,
        {
            n: t.remove(pl.any_horizontal(False, pl.col(named[n]).is_in(gone)))
            for n, t in batch.tables.items()
        },
    )
    if skipped := _row_count(batch) - _row_count(rest):
        notes.append(f"Skipped {counted(skipped, 'row')} of {counted(len(gone[0]), 'forgotten user')}.")
    return rest


def _dated_alike(old: Evidence, batch: Dataset, notes: list[str]) -> Dataset:
    """Each table with times if the stored one has them, and only then."""
    tables, problems = dict(batch.tables), []
    for name, stored in old.tables.items():
        if (table := tables.get(name)) is None or ("time" in table) == (stored.time is not None):
            continue
        source = batch.sources[name].name
        if stored.time is None:
            tables[name] = merged_rows(table.drop("time"), TABLES[name])[0]
            notes.append(f"{source}: times are passed over, since the model's {name} have none.")
        elif table.is_empty():
            tables[name] = table.with_columns(time=pl.lit(None, pl.Datetime("us", "UTC")))
        else:
            problems.append(
                f"{source} has no time column, and the model's {name} have one. Export it with times."
            )
    if problems:
        raise DataError(*problems)
    return subset(batch, tables)


def _refuse_strangers(old: Evidence, new: Evidence, source: str) -> None:
    found = (getattr(old, kind).rows(getattr(new, kind).series) for kind in ("users", "items"))
    if len(new.events.left) >= _TOO_MANY_STRANGERS and all((rows == NOBODY).all() for rows in found):
        raise DataError(
            f"{source} shares no user and no item with the model: it has the users "
            f"{listed(new.users.series.head(3))}; the model has {listed(old.users.series.head(3))}. "
            "Export it with the same ids, or fit a new model."
        )


def _row_count(data: Dataset) -> int:
    return sum(table.height for table in data.tables.values())


def _growth(old: Evidence, new: Evidence, rows: int) -> str:
    sizes = {"user": len(new.users) - len(old.users), "item": len(new.items) - len(old.items)}
    sizes["event"] = len(new.events.left) - len(old.events.left)
    return f"Took in {counted(rows, 'row')}. New: {', '.join(counted(n, noun) for noun, n in sizes.items())}."
