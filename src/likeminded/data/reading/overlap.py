"""Catching a table whose ids come from another numbering than the rest."""

from collections.abc import Mapping

import polars as pl

from likeminded.data.reading.raw import Source, listed
from likeminded.data.schema import TABLES, USER_COLUMNS

_FIRST_ROWS = 20_000


def unrelated_tables(tables: Mapping[str, pl.DataFrame], sources: Mapping[str, Source]) -> tuple[str, ...]:
    """A message for each table that shares no user, or no item, with any other table that names them."""
    names = {
        name: f"{name} frame" if source.name == "frame" else source.name for name, source in sources.items()
    }
    problems = []
    for noun, columns in (("user", USER_COLUMNS), ("item", ("item_id",))):
        ids = {
            name: pl.concat([table[column] for column in own])
            for name, table in tables.items()
            if table.height and (own := [column for column in TABLES[name].required if column in columns])
        }
        alone = [name for name in ids if len(ids) > 1 and not _shares_ids(name, ids)]
        # When events and one other table miss each other, that is one fault.
        for name in [name for name in alone if name != "events"] or alone:
            other = next(other for other in ids if other != name)
            problems.append(
                f"{names[name]} shares no {noun} id with any other table: it has {_samples(ids[name])}; "
                f"{names[other]} has {_samples(ids[other])}. Export both with the same ids, or leave one out."
            )
    return tuple(problems)


def _shares_ids(name: str, ids: Mapping[str, pl.Series]) -> bool:
    pairs = [sorted((ids[name], ids[other]), key=len) for other in ids if other != name]
    # Related tables nearly always meet in their first rows, which spares hashing every id.
    firsts = [[column.head(_FIRST_ROWS) for column in pair] for pair in pairs]
    return any(larger.is_in(smaller.unique().implode()).any() for smaller, larger in firsts + pairs)


def _samples(ids: pl.Series) -> str:
    return listed(ids.unique().sort().head(3))
