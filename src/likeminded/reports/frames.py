"""A study's frames as parts of a page. An empty frame gives no chart and no table."""

from collections.abc import Callable, Iterator

import polars as pl
from markupsafe import Markup

from likeminded.reports.page import Cell, Chart, Section, Table
from likeminded.studying.entries import Topic
from likeminded.studying.findings import details
from likeminded.studying.result import PROFILE_LABELS, Study
from likeminded.validation.intervals import Estimate

_FIGURE = ("users", "pairs", "value", "low", "high")


def labelled(frame: pl.DataFrame, column: str = "profile") -> pl.DataFrame:
    """With profiles named as in a sentence."""
    return frame.with_columns(pl.col(column).replace(PROFILE_LABELS)) if column in frame else frame


def chart(
    title: str, frame: pl.DataFrame, draw: Callable[[pl.DataFrame], Markup], source: str = "", size: str = ""
) -> Iterator[Chart]:
    """`source` is its place in the paper. Unless given, `size` is that of the sample behind each mark."""
    if frame.height:
        caption = " · ".join(filter(None, (source, size or _sizes(frame))))
        yield Chart(title, caption, draw(frame))


def grid(title: str, frame: pl.DataFrame, down: list[str], across: list[str]) -> Iterator[Table]:
    """A folded table with a row for each value of the columns `down`, and a column for each of `across`."""
    if frame.is_empty():
        return
    heads = frame.select(across).unique(maintain_order=True).rows()
    rows = []
    for keys, part in frame.partition_by(down, as_dict=True).items():
        found = (
            {key: _cell(one) for key, one in part.partition_by(across, as_dict=True).items()}
            if across
            else {(): _cell(part)}
        )
        rows.append(
            [
                *(Cell(_text(key)) for key in keys),
                *(found.get(head, Cell("")) for head in heads or [()]),
                Cell(_sizes(part)),
            ]
        )
    names = [", ".join(head) for head in heads] if across else ["Figure"]
    yield Table(
        title,
        [*(name.replace("_", " ").capitalize() for name in down), *names, "Sample"],
        rows,
        len(down),
        True,
    )


def listing(title: str, frame: pl.DataFrame) -> Iterator[Table]:
    return grid(title, frame, [name for name in frame.columns if name not in _FIGURE], [])


def topic_section(
    study: Study, topic: Topic, title: str, text: str, drawn: list[Chart], tables: list[Table]
) -> Section:
    """With what was found on the topic, and what was left out. `text` explains the charts, if any."""
    points = list(details(study["comparisons"].filter(topic=topic)))
    return Section(title, [*[text] * bool(drawn), *study.omitted(topic)], drawn, tables, points)


def _cell(row: pl.DataFrame) -> Cell:
    return Cell.of(Estimate(*row.select("value", "low", "high").row()))


def _text(key: object) -> str:
    return f"{key:.4g}" if isinstance(key, float) else str(key)


def _sizes(frame: pl.DataFrame) -> str:
    def extent(name: str) -> str:
        return (
            " to ".join(dict.fromkeys(f"{end:,}" for end in frame[name].sort().gather([0, -1]))) + f" {name}"
        )

    return extent("users") if frame["pairs"].has_nulls() else f"{extent('pairs')} of {extent('users')}"
