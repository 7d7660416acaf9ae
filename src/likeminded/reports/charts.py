"""The kinds of chart, drawn as inline SVG that is narrow enough for a phone.

Altair's own HTML is not used: it loads scripts from the network, and a label can break out of it.
"""

import re
import string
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
_LABEL, _MAP_LABEL = 20, 13  # Characters in a line of a row's name.
_MOST_LINES = 8  # Of one name.
_LETTER, _LINE = 6.2, 13  # About the width of a character and the height of a line, in pixels.
_FULL_SHADE = 0.4
"""The difference at which a heat map's colour is deepest. It is fixed, so that noise stays pale."""

_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_OF_OBJECTS = re.compile(
    r"constructor|valueOf|to(Locale)?String|\w+Propert\w+|isPrototypeOf|propertyIs\w+|__\w+__"
)
"""Vega keeps labels as the keys of JavaScript objects, which have these already."""

_LINES = "split(datum.value || '', '\\n')"  # The grid line after the last row has a tick without a value.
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
    """A line in a band for each series.

    The column `x` has numbers, or labels in order. Those run up the side, where each has room.
    """

    x: str
    axes: tuple[str, str]
    series: Series | None = None
    log: bool = False
    percent: bool = False

    def __call__(self, points: pl.DataFrame) -> Markup:
        x, axes, log = self.x, self.axes, self.log
        scale = alt.Scale(type="log" if log else "linear", zero=False, nice=False, padding=8)
        steps = [digit * 10.0**power for power in range(-7, 8) for digit in (1, 3)]
        plain, own = (
            alt.Axis(values=steps, format=form, labelOverlap=True, labelSeparation=6)
            if log
            else _numbers(form)
            for form in ("~f", "~%" if self.percent else "~f")
        )
        if log:  # An interval may reach zero, which has no place on this scale.
            points = points.with_columns(pl.max_horizontal("low", pl.col("value") / 10))
        base = _series(points, x, self.series)
        if points[x].dtype == pl.String:
            upward, names = alt.Scale(reverse=True), alt.Axis(labelColor=INK)
            base = base.encode(y=alt.Y("x:O", title=axes[0], sort=None, scale=upward, axis=names))
            line = _line(base).encode(x=alt.X("value:Q", title=axes[1], axis=own, scale=scale))
            return _render(line + _band(base).encode(x="low:Q", x2="high:Q"), alt.Step(24))
        base = base.encode(x=alt.X("x:Q", title=axes[0], axis=plain, scale=scale))
        return _render(_banded(base, alt.Y("value:Q", title=axes[1], axis=own, scale=scale)), 200)


@dataclass(frozen=True)
class Dots:
    """A row for each value of the column `y`, with a dot on a whisker for each series.

    Where a column `clear` is false, the dot is hollow and its whisker faint.
    """

    y: str
    axis: str
    series: Series | None = None
    percent: bool = False
    from_zero: bool = False  # As percentages always are.

    def __call__(self, points: pl.DataFrame) -> Markup:
        percent, order = self.percent, list(self.series.colours) if self.series else None
        names = _wrapped(points[self.y], _LABEL)
        base = _series(points.with_columns(pl.col(self.y).replace(names)), self.y, self.series).encode(
            y=alt.Y(
                "x:N",
                sort=None,
                title=None,
                axis=_names(grid=True, tickBand="extent"),
                scale=alt.Scale(type="band", paddingInner=0),
            ),
            yOffset=alt.YOffset("series:N", sort=order, scale=alt.Scale(type="point", padding=1)),
        )
        scale = alt.Scale(zero=percent or self.from_zero, nice=False, padding=8)
        x = alt.X("value:Q", title=self.axis, scale=scale, axis=_numbers("~%" if percent else "~f"))
        faint = alt.condition("datum.clear", alt.value(1), alt.value(0.35))
        whisker = base.mark_rule(size=2).encode(x="low:Q", x2="high:Q", opacity=faint)
        dot = base.mark_circle(size=70, opacity=1).encode(x=x)
        hole = base.transform_filter("!datum.clear").mark_point(size=28, filled=True, opacity=1)
        layers = [whisker, dot, hole.encode(x=x, color=alt.value("white")), *[_zero()] * percent]
        return _render(alt.layer(*layers), _row_height(names) * len(names))


def heat(cells: pl.DataFrame) -> Markup:
    """A symmetric map of `first, second, value, low, high`, which are shares above or below a reference.

    Each cell gives its figure in percent, and is coloured where its interval leaves out zero. Where the
    columns have no room for their labels, they take the letters of the rows.
    """
    levels = pl.concat([cells["first"], cells["second"]]).unique(maintain_order=True)
    down = _wrapped(levels, _MAP_LABEL)
    room = int((_WIDTH / _LETTER - 3 - _widest(down)) / len(levels))
    across = {level: level.replace("\N{EN DASH}", "\N{EN DASH}\n") for level in levels}
    if _widest(across) > room:
        across = dict(zip(levels, string.ascii_uppercase, strict=False))
        down = {level: f"{name} ({across[level]})" for level, name in down.items()}
    mirrored = cells.filter(pl.col("first") != pl.col("second")).with_columns(first="second", second="first")
    rows = pl.concat([cells, mirrored]).select(
        pl.col("first").replace(across),
        pl.col("second").replace(down),
        "value",
        points=(100 * pl.col("value")).round().cast(int),
        clear=(pl.col("low") > 0) | (pl.col("high") < 0),
    )
    columns = alt.Axis(labelAngle=0, labelOverlap=False, labelExpr=_LINES, labelColor=INK, labelLimit=0)
    base = _chart(rows.to_dicts()).encode(
        x=alt.X("first:O", sort=list(across.values()), title=None, axis=columns),
        y=alt.Y("second:O", sort=list(down.values()), title=None, axis=_names()),
    )
    shades = alt.Scale(
        domain=[-_FULL_SHADE, 0, _FULL_SHADE],
        range=["#eba552", "#f3f4f6", "#7fa3ee"],
        clamp=True,
        interpolate="rgb",
    )
    fill = alt.condition("datum.clear", alt.Color("value:Q", scale=shades, legend=None), alt.value("#f3f4f6"))
    words = base.transform_calculate(text="datum.points ? format(datum.points, '+d') : '0'")
    ink = alt.condition("datum.clear", alt.value(INK), alt.value(MUTED))
    words = words.mark_text(fontSize=12).encode(text="text:N", color=ink)
    height = max(_row_height(down) * len(levels), 120)
    return _render(base.mark_rect(stroke="white").encode(color=fill) + words, height)


def _wrapped(names: pl.Series, width: int) -> dict[str, str]:
    """Each name in lines of that width, unless two would then read the same."""
    lines = {name: "\n".join(textwrap.wrap(name, width, max_lines=_MOST_LINES)) for name in names}
    return lines if len(set(lines.values())) == len(lines) else {name: name for name in lines}


def _widest(names: Mapping[str, str]) -> int:
    return max(len(line) for name in names.values() for line in name.split("\n"))


def _row_height(names: Mapping[str, str]) -> int:
    return max(_ROW, *(_LINE * (name.count("\n") + 1) + 4 for name in names.values()))


def _names(**options: Any) -> alt.Axis:
    """An axis of rows, with each name's lines centred on its row."""
    lift = alt.ExprRef(f"(1 - length({_LINES})) * {_LINE / 2}")
    return alt.Axis(labelColor=INK, labelExpr=_LINES, labelOffset=lift, labelLineHeight=_LINE, **options)


def _series(points: pl.DataFrame, x: str, series: Series | None) -> Any:
    """A chart of `x, value, low, high`, coloured by series, with a legend if there are several."""
    clear, column = "clear" if "clear" in points else pl.lit(True), series.column if series else pl.lit("")
    rows = points.select("value", "low", "high", x=x, series=column, clear=clear)
    given = series.colours if series else {"": ACCENT}
    colours = {name: colour for name, colour in given.items() if name in rows["series"]}
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    legend = alt.Legend(symbolType="circle", symbolOpacity=1, columns=3) if len(colours) > 1 else None
    return _chart(rows.to_dicts()).encode(color=alt.Color("series:N", scale=scale, legend=legend))


def _banded(base: Any, y: alt.Y) -> Any:
    """Lines within the bands of their intervals."""
    return _line(base).encode(y=y) + _band(base).encode(y="low:Q", y2="high:Q")


def _line(base: Any) -> Any:
    return base.mark_line(point=alt.OverlayMarkDef(size=18))


def _band(base: Any) -> Any:
    return base.mark_area(opacity=0.15)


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
