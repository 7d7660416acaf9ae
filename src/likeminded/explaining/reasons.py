"""The rows of an explanation, and the words that they share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from likeminded.arrays import Array, Sparse
from likeminded.data.evidence import Attribute, Evidence
from likeminded.data.vocabulary import Vocabulary

BASELINE = "baseline"
_TAGS_NAMED = 4


class Reason(NamedTuple):
    name: str
    contribution: float
    detail: str


def as_frame(reasons: Iterable[Reason]) -> pl.DataFrame:
    """The baseline, then the largest contributions first, leaving out what is nothing."""
    rows = sorted(reasons, key=lambda reason: (reason.name != BASELINE, -abs(reason.contribution)))
    rows = [row for row in rows if round(row.contribution, 6)] or [
        Reason(BASELINE, 0.0, "nothing speaks for it")
    ]
    frame = pl.DataFrame(
        rows, {"reason": pl.String, "contribution": pl.Float64, "detail": pl.String}, orient="row"
    )
    return frame.with_columns(pl.col("contribution").round(6))


def tag_names(evidence: Evidence, profile: str) -> Vocabulary:
    return evidence.items if profile == "item" else evidence.tags


def shared_tags(weights: Array, profile: Sparse, names: Vocabulary) -> str:
    """The tags of `profile` (1, tags) that `weights` (tags,) favour most, or nothing."""
    products = weights[profile.indices] * profile.data
    best = np.argsort(-products, kind="stable")[: min(_TAGS_NAMED, int((products > 0).sum()))]
    return ", ".join(names.texts(profile.indices[best]))


def attribute_text(attribute: Attribute, value: float) -> str:
    if np.isnan(value):
        return "unknown"
    return f"{value:g}" if attribute.categories is None else str(attribute.categories.series[int(value)])


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
