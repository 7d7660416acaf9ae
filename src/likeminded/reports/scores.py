"""Charts and tables of the scores in a backtest."""

from collections.abc import Mapping
from typing import TypeAlias

import polars as pl

from likeminded.core.metrics import Estimate
from likeminded.evaluation.backtest import DEFAULT, ESTIMATE, label
from likeminded.evaluation.verdicts import PerList
from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Table

COLOURS = {label(name): charts.SECOND for name in ("paper", "phi", "eta")} | {label(DEFAULT): charts.ACCENT}


AUC_AXIS = "AUC (0.5 is chance)"


_Columns: TypeAlias = dict[str, dict[str, Cell]]
"""A table's cells, by the heading of their column and then the name of their row."""


def figures_by_name(frame: pl.DataFrame, **key: str) -> dict[str, Estimate]:
    """The figures that have these values, by the name of their method or table."""
    rows = frame.filter(**key)
    names = rows["table"] if "table" in rows else map(label, rows["method"])
    kind = PerList if key.get("metric") in ("hits", "dislikes", "net_hits") else Estimate
    return {name: kind(*row) for name, row in zip(names, rows.select(*ESTIMATE).rows(), strict=True)}


def bar_chart(
    title: str, caption: str, scores: pl.DataFrame, metric: str, axis: str, top: float = 0
) -> Chart:
    """A bar for each method's score in one metric."""
    return Chart(title, caption, charts.bars(figures_by_name(scores, metric=metric), axis, COLOURS, top))


def dot_chart(title: str, caption: str, leads: pl.DataFrame, metric: str, axis: str) -> Chart:
    """A dot for each difference in one metric."""
    return Chart(title, caption, charts.differences(figures_by_name(leads, metric=metric), axis))


def metric_columns(
    frame: pl.DataFrame, metrics: Mapping[str, str], sign: str = "", suffix: str = ""
) -> _Columns:
    """A column for each metric. `sign` is "+" for differences, and `suffix` ends each heading."""
    figures = {heading + suffix: figures_by_name(frame, metric=metric) for metric, heading in metrics.items()}
    return {
        head: {name: Cell.from_estimate(one, sign) for name, one in own.items()}
        for head, own in figures.items()
    }


def score_table(title: str, columns: _Columns, corner: str = "Method", *, folded: bool = False) -> Table:
    """A row for each name in the first column."""
    names = next(iter(columns.values()))
    rows = [[Cell(name), *(column.get(name, Cell("")) for column in columns.values())] for name in names]
    return Table(title, [corner, *columns], rows, folded=folded)
