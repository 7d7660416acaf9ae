"""The rows of an explanation, and the words that they share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from likeminded.arrays import Array, Sparse
from likeminded.data.evidence import Attribute, Evidence
from likeminded.data.reading.raw import counted
from likeminded.data.snapshot import Snapshot
from likeminded.similarity.circle_features import AMOUNTS

BASELINE = "baseline"
REST = "the rest"
_TAGS_NAMED = 4


class Reason(NamedTuple):
    name: str
    contribution: float
    detail: str


def gathered(
    parts: Iterable[tuple[str, float]], details: Mapping[str, str], who: Snapshot
) -> Iterator[Reason]:
    """The parts added up by name. Those with no detail are about evidence that the user lacks."""
    totals: dict[str, float] = defaultdict(float)
    for name, part in parts:
        totals[name if details.get(name) else AMOUNTS] += part
    sizes = zip((who.seen, who.contacts, who.groups), ("item", "contact", "group"), strict=True)
    amounts = ", ".join(counted(matrix.nnz, noun) for matrix, noun in sizes)
    return (Reason(name, total, details.get(name, amounts)) for name, total in totals.items())


def as_frame(reasons: Iterable[Reason]) -> pl.DataFrame:
    """The baseline, then the largest contributions first, leaving out what is nothing."""
    rows = sorted(reasons, key=lambda one: (one.name != BASELINE, one.name == REST, -abs(one.contribution)))
    rows = [row for row in rows if round(row.contribution, 6)] or [
        Reason(BASELINE, 0.0, "nothing speaks for it")
    ]
    frame = pl.DataFrame(
        rows, {"reason": pl.String, "contribution": pl.Float64, "detail": pl.String}, orient="row"
    )
    return frame.with_columns(pl.col("contribution").round(6))


def tag_names(evidence: Evidence, profile: str) -> pl.Series:
    """In a profile by item, the titles, or the ids of items without one."""
    if profile != "item":
        return evidence.tags.series
    return evidence.titles.series.zip_with(evidence.titles.series != "", evidence.items.series)


def shared_tags(weights: Array, profile: Sparse, names: pl.Series) -> str:
    """The tags of `profile` (1, tags) that `weights` (tags,) favour most, or nothing."""
    products = weights[profile.indices] * profile.data
    best = np.argsort(-products, kind="stable")[: min(_TAGS_NAMED, int((products > 0).sum()))]
    return ", ".join(names.gather(profile.indices[best]))


def attribute_text(attribute: Attribute, value: float) -> str:
    if np.isnan(value):
        return "unknown"
    return f"{value:g}" if attribute.categories is None else str(attribute.categories.series[int(value)])
