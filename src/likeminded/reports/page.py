"""The parts of a report, and the one page that they make. All text is escaped, whatever its source."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from likeminded.core.metrics import Estimate, Verdict
from likeminded.core.progress import track

R = TypeVar("R")


@dataclass(frozen=True)
class Cell:
    """A text with small print under it, such as a figure and its interval."""

    text: str
    detail: str = ""
    tone: Verdict | None = None

    @classmethod
    def of(cls, figure: Estimate, sign: str = "") -> Self:
        """`sign` is "+" for a difference, which takes the colour of its verdict."""
        return cls(*figure.texts(sign), figure.verdict if sign else None)


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name a row. A folded table opens on a click."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1
    folded: bool = False

    @classmethod
    def of_facts(cls, title: str, facts: Mapping[str, str]) -> Self:
        return cls(title, [], [[Cell(name), Cell(text)] for name, text in facts.items()], 2)


@dataclass(frozen=True)
class Chart:
    """`svg` goes into the page as it is, so take it from `charts` alone."""

    title: str
    caption: str
    svg: Markup


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    points: Sequence[str] = ()  # What the section found.


Tile: TypeAlias = tuple[str, Cell]


@dataclass(frozen=True)
class Page:
    """The first finding is the headline, in the colour of `tone`. Tiles are a few named figures under it."""

    title: str
    subtitle: str
    findings: Sequence[str]
    sections: Sequence[Section]
    tone: Verdict | None = None
    tiles: Sequence[Tile] = ()
    notes: Sequence[str] = ()

    def html(self) -> str:
        templates = Environment(
            loader=PackageLoader("likeminded.reports"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return templates.get_template("page.html").render(page=self)


def sections_of(result: R, *makers: Callable[[R], Iterable[Section]]) -> list[Section]:
    return [section for make in track("Drawing charts", makers) for section in make(result)]
