"""The kinds of chart, drawn as inline SVG that is narrow enough for a phone.

Altair's own HTML is not used: it loads scripts from the network, and a label can break out of it.
"""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import polars as pl
import vl_convert
from markupsafe import Markup

from likeminded.core.metrics import Estimate

ACCENT, SECOND, PLAIN = "#2456c8", "#d98a2b", "#aab3c0"
INK, MUTED = "#1c2430", "#5b6675"
_TONES = {"better": "#15784f", "worse": "#b8372b", "unclear": "#7b8696"}
_GRID = "#e9ecf0"
_WIDTH, _ROW = 320, 30  # In pixels.
_LABEL = 22  # Characters in a line of a row's name.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_OF_OBJECTS = re.compile(
    r"constructor|valueOf|to(Locale)?String|\w+Propert\w+|isPrototypeOf|propertyIs\w+|__\w+__"
)
"""Vega keeps labels as the keys of JavaScript objects, which have these already."""

_OWN_COLOUR = alt.Color("colour:N", scale=None)
_PADDING = {"left": 2, "top": 2, "bottom": 2, "right": 10}  # The last tick's label may overhang.
_STYLE: dict[str, Any] = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelColor": MUTED,
        "titleColor": MUTED,
        "gridColor": _GRID,
        "domain": False,
        "ticks": False,
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "labelPadding": 6,
    },
    "legend": {"orient": "top", "title": None, "labelFontSize": 12, "labelColor": INK},
}


class Series(NamedTuple):
    """The column that parts a frame's marks, and the colour for each of its values."""

    column: str
    colours: Mapping[str, str]


def bars(figures: Mapping[str, Estimate], axis: str, colours: Mapping[str, str], top: float = 0) -> Markup:
    """A bar from zero for each figure. Charts with the same `top` share a scale."""
    base = _rows(figures, [colours.get(name, PLAIN) for name in figures], "")
    scale = alt.Scale(domain=[0, top or max(figure.high for figure in figures.values()) or 1], nice=False)
    x = alt.X("value:Q", title=axis, scale=scale, axis=_numbers())
    bar = base.mark_bar(size=16).encode(x=x, color=_OWN_COLOUR)
    whisker = base.mark_rule(color=INK, strokeWidth=1.2).encode(x="low:Q", x2="high:Q")
    return _render(bar + whisker + _values(base), alt.Step(_ROW))


def differences(figures: Mapping[str, Estimate], axis: str) -> Markup:
    """A dot for each difference, coloured where its interval leaves out zero."""
    base = _rows(figures, [_TONES[figure.verdict] for figure in figures.values()], "+")
    x = alt.X("value:Q", title=axis, scale=alt.Scale(nice=False, padding=6), axis=_numbers())
    dot = base.mark_circle(size=70, opacity=1).encode(x=x, color=_OWN_COLOUR)
    whisker = base.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q", color=_OWN_COLOUR)
    return _render(dot + _zero() + whisker + _values(base), alt.Step(_ROW))


def curves(points: pl.DataFrame, axes: tuple[str, str], colours: Mapping[str, str]) -> Markup:
    """A calibration curve for each series, over the ideal. `points` has `series, x, value, low, high`."""
    x, y = alt.X("x:Q", title=axes[0], axis=_numbers()), alt.Y("value:Q", title=axes[1], axis=_numbers())
    chart = _banded(_series(points, "x", Series("series", colours)).encode(x=x), y)
    end = points.select(pl.max_horizontal("x", "high").max()).item()
    ideal = _chart([{"x": 0}, {"x": end}]).mark_line(color=MUTED, strokeDash=[4, 4], size=1)
    return _render(chart + ideal.encode(x="x:Q", y="x:Q"), 220)


@dataclass(frozen=True)
class Lines:
    """A line in a band for each series. The column `x` has numbers, or labels in order."""

    x: str
    axes: tuple[str, str]
    series: Series | None = None
    log: bool = False

    def __call__(self, points: pl.DataFrame) -> Markup:
        x, axes, log = self.x, self.axes, self.log
        scale = alt.Scale(type="log" if log else "linear", zero=False, nice=False, padding=8)
        steps = [digit * 10.0**power for power in range(-7, 8) for digit in (1, 3)]
        ticks = alt.Axis(values=steps, format="~f", labelOverlap=True) if log else _numbers()
        across = alt.X("x:Q", title=axes[0], axis=ticks, scale=scale)
        if points[x].dtype == pl.String:
            slant = alt.Axis(labelAngle=-35 if points[x].n_unique() > 3 else 0, labelOverlap=False)
            across = alt.X("x:O", title=axes[0], sort=None, axis=slant)
        if log:  # An interval may reach zero, which has no place on this scale.
            points = points.with_columns(pl.max_horizontal("low", pl.col("value") / 10))
        base = _series(points, x, self.series).encode(x=across)
        return _render(_banded(base, alt.Y("value:Q", title=axes[1], axis=ticks, scale=scale)), 200)


@dataclass(frozen=True)
class Dots:
    """A row for each value of the column `y`, with a dot on a whisker for each series."""

    y: str
    axis: str
    series: Series | None = None
    percent: bool = False

    def __call__(self, points: pl.DataFrame) -> Markup:
        y, percent, order = self.y, self.percent, list(self.series.colours) if self.series else None
        wrapped = ["\n".join(textwrap.wrap(name, _LABEL, max_lines=2, placeholder="…")) for name in points[y]]
        if len(set(wrapped)) == points[y].n_unique():
            points = points.with_columns(pl.Series(y, wrapped))
        names = alt.Axis(  # The grid line after the last row has a tick without a value.
            labelColor=INK,
            labelLimit=135,
            labelExpr="split(datum.value || '', '\\n')",
            labelOffset=alt.ExprRef("indexof(datum.value || '', '\\n') < 0 ? 0 : -6"),
            labelLineHeight=12,
            grid=True,
            tickBand="extent",
        )
        base = _series(points, y, self.series).encode(
            y=alt.Y("x:N", sort=None, title=None, axis=names, scale=alt.Scale(type="band", paddingInner=0)),
            yOffset=alt.YOffset("series:N", sort=order, scale=alt.Scale(type="point", padding=1)),
        )
        scale = alt.Scale(zero=percent, nice=False, padding=8)
        x = alt.X("value:Q", title=self.axis, scale=scale, axis=_numbers("~%" if percent else "~f"))
        whisker = base.mark_rule(size=2).encode(x="low:Q", x2="high:Q")
        chart = base.mark_circle(size=55, opacity=1).encode(x=x) + whisker
        return _render(chart + _zero() if percent else chart, _ROW * points[y].n_unique())


def heat(cells: pl.DataFrame) -> Markup:
    """A symmetric map of `first, second, value, low, high`. Each cell gives its figure and margin."""
    levels = pl.concat([cells["first"], cells["second"]]).unique(maintain_order=True).to_list()
    shade = (pl.col("value") - pl.min("value")) / (pl.max("value") - pl.min("value"))
    mirrored = cells.filter(pl.col("first") != pl.col("second")).with_columns(first="second", second="first")
    both = pl.concat([cells, mirrored]).with_columns(shade=shade.fill_nan(0))
    rows = [
        {**cell, "text": [_short(cell["value"]), f"±{_short((cell['high'] - cell['low']) / 2)}"]}
        for cell in both.select("first", "second", "shade", "value", "low", "high").to_dicts()
    ]
    slant = alt.Axis(labelAngle=-35, labelLimit=70, labelOverlap=False)
    base = _chart(rows).encode(
        x=alt.X("first:O", sort=levels, title=None, axis=slant),
        y=alt.Y("second:O", sort=levels, title=None, axis=alt.Axis(labelLimit=60)),
    )
    fill = alt.Color("shade:Q", scale=alt.Scale(domain=[0, 1], range=["#f1f5fc", "#7fa3ee"]), legend=None)
    words = base.mark_text(fontSize=9 if len(levels) > 5 else 12, dy=-5, color=INK).encode(text="text:N")
    return _render(base.mark_rect(stroke="white").encode(color=fill) + words, max(30 * len(levels), 120))


def _short(figure: float) -> str:
    return f"{figure:.3f}".removeprefix("0")


def _series(points: pl.DataFrame, x: str, series: Series | None) -> Any:
    """A chart of `x, value, low, high`, coloured by series, with a legend if there are several."""
    rows = points.select("value", "low", "high", x=x, series=series.column if series else pl.lit(""))
    given = series.colours if series else {"": ACCENT}
    colours = {name: colour for name, colour in given.items() if name in rows["series"]}
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    legend = alt.Legend(symbolType="circle", symbolOpacity=1, columns=3) if len(colours) > 1 else None
    return _chart(rows.to_dicts()).encode(color=alt.Color("series:N", scale=scale, legend=legend))


def _banded(base: Any, y: alt.Y) -> Any:
    """Lines within the bands of their intervals."""
    line = base.mark_line(point=alt.OverlayMarkDef(size=18)).encode(y=y)
    return line + base.mark_area(opacity=0.15).encode(y="low:Q", y2="high:Q")


def _rows(figures: Mapping[str, Estimate], colours: list[str], sign: str) -> Any:
    """A chart with a row for each named figure."""
    rows = [
        {"name": name, "colour": colour, "text": figure.texts(sign)[0], **vars(figure)}
        for (name, figure), colour in zip(figures.items(), colours, strict=True)
    ]
    axis = alt.Axis(labelColor=INK, labelLimit=125)
    return _chart(rows).encode(y=alt.Y("name:N", sort=None, title=None, axis=axis))


def _values(base: Any) -> Any:
    """A column of figures to the right of the plot, where they cover no mark."""
    text = base.mark_text(align="right", dx=56, color=INK, fontSize=12)
    return text.encode(x=alt.value("width"), text="text:N")


def _zero() -> Any:
    return _chart([{"value": 0}]).mark_rule(color=MUTED).encode(x="value:Q")


def _chart(rows: list[dict[str, Any]]) -> Any:
    return alt.Chart(alt.InlineData(values=rows))


def _numbers(form: str = "~f") -> alt.Axis:
    return alt.Axis(tickCount=4, format=form, labelOverlap=True, labelSeparation=6)


def _render(chart: Any, height: int | alt.Step) -> Markup:
    """An Altair chart as SVG, in the reports' style."""
    fitted = alt.AutoSizeParams(type="fit-x", contains="padding")
    spec = chart.properties(width=_WIDTH, height=height, autosize=fitted, padding=_PADDING).to_dict()
    # Vega escapes every text that it draws. With no URL allowed, it can fetch nothing.
    return Markup(vl_convert.vegalite_to_svg({**_drawable(spec), "config": _STYLE}, allowed_base_urls=[]))


def _drawable(part: Any) -> Any:
    """A chart's description, with the few texts changed on which the renderer fails or aborts the process."""
    if isinstance(part, dict):
        return {key: _drawable(value) for key, value in part.items()}
    if isinstance(part, list):
        return [_drawable(value) for value in part]
    if not isinstance(part, str):
        return part
    text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", part)
    return text + "\N{WORD JOINER}" if _OF_OBJECTS.fullmatch(text) else text
