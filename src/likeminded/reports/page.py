"""The parts of a report, and the one page that they make. All text is escaped, whatever its source."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from likeminded.core.metrics import Estimate, Verdict
from likeminded.core.progress import track
from likeminded.evaluation.backtest import Result

R = TypeVar("R")


@dataclass(frozen=True)
class Cell:
    """A text with small print under it, such as a figure and its interval."""

    text: str
    detail: str = ""
    tone: Verdict | None = None

    @classmethod
    def from_estimate(cls, figure: Estimate, sign: str = "") -> Self:
        """A figure over its interval. `sign` is "+" for a difference, which is coloured by its verdict."""
        return cls(*figure.texts(sign), figure.verdict if sign else None)


@dataclass(frozen=True)
class Table:
    """Rows of cells, of which the first `labels` name the row. A folded table opens on a click."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1
    folded: bool = False

    @classmethod
    def of_facts(cls, title: str, facts: Mapping[str, str]) -> Self:
        """A table of names and texts, with no headings."""
        return cls(title, [], [[Cell(name), Cell(text)] for name, text in facts.items()], 2)


@dataclass(frozen=True)
class Chart:
    """A titled picture. `svg` goes into the page as it is, so take it from `charts` alone."""

    title: str
    caption: str
    svg: Markup


@dataclass(frozen=True)
class Section:
    """A heading, and under it paragraphs, points, charts and tables, in that order."""

    title: str
    paragraphs: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    points: Sequence[str] = ()  # What the section found.
    verdicts: Table | None = None  # The same as a table, which stands above the charts.


@dataclass(frozen=True)
class Page:
    """A whole report. Its first finding is the headline, in the colour of `tone`, with `tiles` under it."""

    title: str
    subtitle: str
    findings: Sequence[str]
    sections: Sequence[Section]
    tone: Verdict | None = None
    tiles: Sequence[tuple[str, Cell]] = ()
    notes: Sequence[str] = ()

    @classmethod
    def from_result(
        cls, result: Result, title: str, subtitle: str, sections: Sequence[Section], tiles: Mapping[str, Cell]
    ) -> Self:
        """A page that opens with a result's findings and notes."""
        findings, named = result.findings, list(tiles.items())
        return cls(title, subtitle, findings, sections, tone=result.verdict, tiles=named, notes=result.notes)

    def html(self) -> str:
        """The page as one file, which loads nothing else."""
        templates = Environment(
            loader=PackageLoader("likeminded.reports"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return templates.get_template("page.html").render(page=self)


def sections_of(result: R, *makers: Callable[[R], Iterable[Section]]) -> list[Section]:
    """The sections that each function makes of a result, with progress reported."""
    return [section for make in track("Drawing charts", makers) for section in make(result)]
