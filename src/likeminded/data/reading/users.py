"""The users table: one row for each user, with the attributes worth keeping."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from likeminded.data.reading.attributes import (
    Kind,
    attribute_kind,
    clean_attribute,
    identifies_users,
    is_answer,
)
from likeminded.data.reading.raw import Fault, RawTable, counted


def clean_users(
    raw: RawTable, ids: pl.Series, kinds: Mapping[str, Kind]
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The table, notes on it, and its problems."""
    clean = partial(clean_attribute, settings=raw.settings, separator=raw.separator)
    users = ids.unique().sort().to_frame("user_id")
    places = ids.rank("dense")  # Numbers group and sort much faster than text.
    notes, problems = [], []
    for name in sorted(set(raw.cells.columns) - {"user_id"}):
        cells = raw.cells[name]
        cleaned = clean(cells, kinds.get(name) or attribute_kind(cells, clean))
        values, conflicts = _one_per_user(places, cleaned.values)
        if name not in kinds and not values.count():
            notes.append(f"{raw.name}: left out {name}, which has no usable value.")
        elif name not in kinds and identifies_users(values.alias(name)):
            notes.append(f"{raw.name}: left out {name}, which identifies users rather than describing them.")
        else:
            users = users.with_columns(values.alias(name))
            for fault in (*cleaned.faults, conflicts):
                problems += raw.describe(name, fault)
            if name in kinds:
                problems += raw.describe(name, _mostly_unreadable(cells, cleaned.values))
            if missing := values.null_count():
                gap = "missing or impossible" if values.dtype == pl.Float64 else "missing"
                notes.append(f"{raw.name}: {name} is {gap} for {counted(missing, 'user')}.")
    return users, notes, problems


def _mostly_unreadable(cells: pl.Series, values: pl.Series) -> Fault:
    """Such a column of a batch is in another form than the stored one, such as birth years for ages."""
    given = is_answer(cells)
    unreadable = given & values.is_null()
    complaint = (
        "is not a possible value, nor are most in this column. Send it as at the fit, or leave it out."
    )
    return Fault(unreadable & (2 * unreadable.sum() > given.sum()), complaint)


def _one_per_user(ids: pl.Series, values: pl.Series) -> tuple[pl.Series, Fault]:
    """Each user's value in the order of the ids. A gap in one of a user's rows contradicts nothing."""
    rows = pl.DataFrame({"id": ids, "value": values})
    first = pl.col("value").drop_nulls().first()
    differs = rows.select((pl.col("value") != first.over("id")) & pl.col("id").is_not_null()).to_series()
    conflict = Fault(differs, "contradicts an earlier row for the same user. Keep one row for each user.")
    return rows.group_by("id").agg(first).sort("id")["value"], conflict
