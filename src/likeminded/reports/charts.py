"""Charts as inline SVG, narrow enough for a phone. A page sets several side by side.

Altair's own HTML is not used: it loads scripts from the network, and a label can break out of it.
"""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl
import vl_convert
from markupsafe import Markup

from likeminded.validation.intervals import Estimate

ACCENT, SECOND, PLAIN = "#2456c8", "#d98a2b", "#aab3c0"
_INK, _MUTED, _GRID = "#1c2430", "#5b6675", "#e9ecf0"
_TONES = {"better": "#15784f", "worse": "#b8372b", "unclear": "#7b8696"}
_WIDTH, _ROW = 320, 30
_STYLE: dict[str, Any] = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelColor": _MUTED,
        "titleColor": _MUTED,
        "gridColor": _GRID,
        "domain": False,
        "ticks": False,
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "labelPadding": 6,
    },
    "legend": {"orient": "top", "title": None, "labelFontSize": 12, "labelColor": _INK},
}


def bars(
    figures: Mapping[str, Estimate], axis: str, colours: Mapping[str, str], top: float | None = None
) -> Markup:
    """A bar from zero for each figure. Charts with the same `top` share a scale."""
    base = _rows(figures, [colours.get(name, PLAIN) for name in figures], "")
    scale = alt.Scale(domain=[0, top or max(figure.high for figure in figures.values()) or 1], nice=False)
    x = alt.X("value:Q", title=axis, scale=scale, axis=_numbers())
    bar = base.mark_bar(size=16).encode(x=x, color=_given_colour())
    whisker = base.mark_rule(color=_INK, strokeWidth=1.2).encode(x="low:Q", x2="high:Q")
    return _svg(bar + whisker + _values(base), alt.Step(_ROW))


def differences(figures: Mapping[str, Estimate], axis: str) -> Markup:
    """A dot for each difference, coloured where its interval leaves out zero."""
    base = _rows(figures, [_TONES[figure.verdict] for figure in figures.values()], "+")
    x = alt.X("value:Q", title=axis, scale=alt.Scale(nice=False, padding=6), axis=_numbers())
    dot = base.mark_circle(size=70, opacity=1).encode(x=x, color=_given_colour())
    whisker = base.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q", color=_given_colour())
    zero = alt.Chart(_data([{"value": 0}])).mark_rule(color=_MUTED).encode(x="value:Q")
    return _svg(dot + zero + whisker + _values(base), alt.Step(_ROW))


def curves(
    points: pl.DataFrame, axes: tuple[str, str], colours: Mapping[str, str], *, diagonal: bool = False
) -> Markup:
    """A line in a band for each series. `points` has `series, x, value, low, high`."""
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    legend = alt.Legend(symbolType="circle", symbolOpacity=1) if len(colours) > 1 else None
    base = alt.Chart(_data(points.to_dicts())).encode(
        x=alt.X("x:Q", title=axes[0], axis=_numbers()),
        color=alt.Color("series:N", scale=scale, legend=legend),
    )
    line = base.mark_line(point=True).encode(y=alt.Y("value:Q", title=axes[1], axis=_numbers()))
    chart = line + base.mark_area(opacity=0.15).encode(y="low:Q", y2="high:Q")
    if diagonal:
        end = points.select(pl.max_horizontal("x", "high").max()).item()
        ideal = alt.Chart(_data([{"x": 0}, {"x": end}])).mark_line(color=_MUTED, strokeDash=[4, 4], size=1)
        chart += ideal.encode(x="x:Q", y="x:Q")
    return _svg(chart, 220)


def _rows(figures: Mapping[str, Estimate], colours: list[str], sign: str) -> Any:
    rows = [
        {"name": name, "colour": colour, "text": figure.texts(sign)[0], **vars(figure)}
        for (name, figure), colour in zip(figures.items(), colours, strict=True)
    ]
    axis = alt.Axis(labelColor=_INK, labelLimit=125)
    return alt.Chart(_data(rows)).encode(y=alt.Y("name:N", sort=None, title=None, axis=axis))


def _values(base: Any) -> Any:
    """A column of figures to the right of the plot, where they cover no mark."""
    text = base.mark_text(align="right", dx=56, color=_INK, fontSize=12)
    return text.encode(x=alt.value("width"), text="text:N")


def _data(rows: list[dict[str, Any]]) -> alt.InlineData:
    return alt.InlineData(values=rows)


def _numbers() -> alt.Axis:
    return alt.Axis(tickCount=4, format="~f", labelOverlap=True, labelSeparation=6)


def _given_colour() -> alt.Color:
    return alt.Color("colour:N", scale=None)


def _svg(chart: Any, height: int | alt.Step) -> Markup:
    fitted = alt.AutoSizeParams(type="fit-x", contains="padding")
    spec = chart.properties(width=_WIDTH, height=height, autosize=fitted, padding=2).to_dict()
    # Vega escapes every text that it draws. With no URL allowed, it can fetch nothing.
    return Markup(vl_convert.vegalite_to_svg({**spec, "config": _STYLE}, allowed_base_urls=[]))
