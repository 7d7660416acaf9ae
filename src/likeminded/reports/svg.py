"""A chart as inline SVG, narrow enough for a phone.

Altair's own HTML is not used: it loads scripts from the network, and a label can break out of it.
"""

import re
from typing import Any

import altair as alt
import vl_convert
from markupsafe import Markup

INK, MUTED = "#1c2430", "#5b6675"
_GRID = "#e9ecf0"
_WIDTH = 320
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_OF_OBJECTS = re.compile(
    r"constructor|valueOf|to(Locale)?String|\w+Propert\w+|isPrototypeOf|propertyIs\w+|__\w+__"
)
"""Vega keeps labels as the keys of JavaScript objects, which have these already."""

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


def rendered(chart: Any, height: int | alt.Step) -> Markup:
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
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", part) + "\N{WORD JOINER}" * bool(
        _OF_OBJECTS.fullmatch(part)
    )
