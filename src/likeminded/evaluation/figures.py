"""From lists to frames of figures, for all test users and for groups of them."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple

import numpy as np
import polars as pl

from likeminded.arrays import Bool, Sparse, row_sizes
from likeminded.data.snapshot import Basis
from likeminded.evaluation.splits import Split
from likeminded.validation.intervals import SMALLEST_CELL, Estimate

ESTIMATE = dict.fromkeys(("value", "low", "high"), pl.Float64)
_CELL = {"by": pl.String, "group": pl.String, "users": pl.Int64}
_FRIEND_BANDS = {"0": 0, "1-2": 1, "3-9": 3, "10-29": 10, "30+": 30}


def scores(split: Split, k: int, lists: Mapping[str, Sparse]) -> pl.DataFrame:
    """Every metric of each method's lists."""
    rows = [
        (*cell, method, metric, *astuple(Estimate.of(replicates)))
        for cell, members in _cells(split)
        for method, ranks in lists.items()
        for metric, replicates in split.metrics(ranks, k, members).items()
    ]
    return _frame(rows, "method")


def leads(split: Split, k: int, default: Sparse, others: Mapping[str, Sparse], column: str) -> pl.DataFrame:
    """Every metric of the default's lists minus that of each of the others, which `column` names."""
    rows: list[tuple[object, ...]] = []
    for cell, members in _cells(split):
        ours = split.metrics(default, k, members)
        rows += [
            (*cell, name, metric, *astuple(Estimate.of_difference(ours[metric], theirs)))
            for name, ranks in others.items()
            for metric, theirs in split.metrics(ranks, k, members).items()
        ]
    return _frame(rows, column)


def _cells(split: Split) -> Iterator[tuple[tuple[str, str, int], Bool]]:
    groups = {("all", "all"): np.ones(len(split.users), bool)}
    groups |= {("basis", basis.name.lower()): split.who.basis == basis for basis in Basis}
    if split.known.everyone.friends.nnz:
        bands = np.digitize(row_sizes(split.who.friends), list(_FRIEND_BANDS.values())) - 1
        groups |= {("friends", name): bands == band for band, name in enumerate(_FRIEND_BANDS)}
    for (by, group), members in groups.items():
        if members.sum() >= SMALLEST_CELL:
            yield (by, group, int(members.sum())), members


def _frame(rows: list[tuple[object, ...]], column: str) -> pl.DataFrame:
    return pl.DataFrame(rows, {**_CELL, column: pl.String, "metric": pl.String, **ESTIMATE}, orient="row")
