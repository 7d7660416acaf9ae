"""A look at a data set before fitting: what was read, who has which evidence, and what looks wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from likeminded.arrays import Array, column_sizes, row_sizes
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Instant, Periods, Span, cut
from likeminded.data.snapshot import Basis, Snapshot, as_matrix
from likeminded.data.vocabulary import Vocabulary
from likeminded.kernels.runtime import core_count
from likeminded.kernels.workspace import using

_FEW_ACTIVE = 100
_GIANT = 100
"""Nothing smaller than this is called a giant group, a hub or a bot."""


@dataclass(frozen=True)
class Overview:
    tables: pl.DataFrame
    """One row per table: its file, rows read and kept, encoding, and the format and range of its times."""

    periods: str
    """The time cut, the window and the past."""

    basis: pl.DataFrame
    """How many users have each `basis`."""

    coverage: pl.DataFrame
    """For each other table: the share of the users or items with events that it describes."""

    attributes: pl.DataFrame
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def check(
    data: Dataset, *, as_of: Instant | None = None, window: Span | None = None, past: Span | None = None
) -> Overview:
    """Describe the data as `LikeMinded.fit` would see it with the same settings."""
    evidence, periods = cut(data, Periods.parse(as_of, window, past))
    with using(core_count()):
        everyone = Snapshot.of(evidence, periods)
    coverage = _coverage(evidence, everyone)
    return Overview(
        _tables(data),
        str(periods),
        basis_counts(everyone),
        coverage,
        _attributes(evidence),
        data.notes,
        (*_gaps(data, everyone, periods, coverage), *_giants(evidence, everyone)),
    )


def basis_counts(everyone: Snapshot) -> pl.DataFrame:
    counts = np.bincount(everyone.basis, minlength=Basis.UNKNOWN)
    return pl.DataFrame([Basis.words(np.arange(len(counts))), pl.Series("users", counts)])


def _tables(data: Dataset) -> pl.DataFrame:
    rows = []
    for name, table in data.tables.items():
        source = data.sources[name]
        dated = isinstance(table.schema.get("time"), pl.Datetime)
        span = (table["time"].min(), table["time"].max()) if dated else (None, None)
        rows.append(
            (name, source.name, source.rows, table.height, source.encoding, source.time_format, *span)
        )
    schema = {
        **dict.fromkeys(("table", "file"), pl.String),
        **dict.fromkeys(("rows_read", "rows_kept"), pl.Int64),
        **dict.fromkeys(("encoding", "times"), pl.String),
        **dict.fromkeys(("first", "last"), pl.Datetime("us", "UTC")),
    }
    return pl.DataFrame(rows, schema, orient="row")  # type: ignore[arg-type]


def _coverage(evidence: Evidence, everyone: Snapshot) -> pl.DataFrame:
    with_events = {"users": row_sizes(everyone.seen) > 0, "items": column_sizes(everyone.seen) > 0}
    named: list[tuple[str, str, Array]] = []
    if evidence.item_tags is not None:
        named.append(("item_tags", "items", evidence.item_tags.left))
    if evidence.titles.utf8.size:
        named.append(("items", "items", np.flatnonzero(np.diff(evidence.titles.starts))))
    if evidence.attributes:
        named.append(("users", "users", np.flatnonzero(~np.isnan(everyone.attributes).all(axis=1))))
    for name in ("friends", "follows", "messages"):
        if (links := getattr(evidence, name)) is not None:
            named.append((name, "users", np.r_[links.left, links.right]))
    if evidence.groups is not None:
        named.append(("groups", "users", evidence.groups.left))
    rows = []
    for name, kind, mentions in named:
        shared = with_events[kind][np.flatnonzero(np.bincount(mentions))]
        rows.append((name, kind, len(shared), int(shared.sum()), shared.sum() / with_events[kind].sum()))
    schema = {"table": str, "describes": str, "ids": int, "with_events": int, "coverage": float}
    return pl.DataFrame(rows, schema, orient="row")


def _attributes(evidence: Evidence) -> pl.DataFrame:
    rows = []
    for attribute in evidence.attributes:
        known = attribute.values[~np.isnan(attribute.values)]
        kind = "number" if attribute.categories is None else "category"
        rows.append((attribute.name, kind, len(known), len(np.unique(known))))
    return pl.DataFrame(rows, {"attribute": str, "kind": str, "users": int, "values": int}, orient="row")


def _gaps(data: Dataset, everyone: Snapshot, periods: Periods, coverage: pl.DataFrame) -> Iterator[str]:
    if (active := everyone.active.sum()) < _FEW_ACTIVE:
        advice = "" if periods.window is None else " Try a longer --window or an earlier --as-of."
        yield f"Only {active} of {len(everyone):,} users are active: that is little to learn from.{advice}"
    if "item_tags" not in data.tables:
        yield "There is no item_tags table, so profiles are by item, and most pairs will share nothing."
    for row in coverage.filter(
        pl.col("with_events") < pl.col("ids") / 10, pl.col("coverage") < 0.1
    ).to_dicts():
        yield f"Few ids in {row['table']} match those in events. Check that both use the same numbering."
    for share in coverage.filter(pl.col("table") == "item_tags", pl.col("coverage") < 0.5)["coverage"]:
        yield f"Only {share:.0%} of the viewed items have a tag. Only --profile item counts the others."


def _giants(evidence: Evidence, everyone: Snapshot) -> Iterator[str]:
    users, viewed = len(everyone), row_sizes(everyone.seen)
    members = column_sizes(as_matrix(evidence.groups, users, len(evidence.group_ids)))
    if named := _largest(members, users / 2, evidence.group_ids, "members"):
        yield f"Groups that hold over half of all users say little about taste: {named}."
    if named := _largest(column_sizes(everyone.friends), users / 4, evidence.users, "links"):
        yield f"Over a quarter of all users link to: {named}."
    plausible = min(100 * max(np.median(viewed[viewed > 0]), 10), 0.8 * len(evidence.items))
    if named := _largest(viewed, plausible, evidence.users, "items"):
        yield f"Possible bots, which saw far more items than others, or nearly all: {named}."


def _largest(sizes: Array, limit: float, ids: Vocabulary, unit: str) -> str:
    over = np.flatnonzero(sizes > max(limit, _GIANT))
    first = over[np.argsort(-sizes[over], kind="stable")[:3]]
    named = ", ".join(
        f"{name!r} ({size:,} {unit})" for name, size in zip(ids.texts(first), sizes[first], strict=True)
    )
    return named + (f" and {len(over) - len(first):,} more" if len(over) > len(first) else "")
