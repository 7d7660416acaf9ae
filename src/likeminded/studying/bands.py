"""Numbers cut into a few named bands, for the axis of a chart."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float64

MOST_BANDS = 8


@dataclass(frozen=True)
class Bands:
    """Each edge starts a band. Edges are rounded and the ends are open, to give away no one's value."""

    edges: Float64
    labels: tuple[str, ...]

    @classmethod
    def even(cls, values: Array) -> Self:
        """About as many values in each."""
        values = values[~np.isnan(values)].astype(np.float64)
        edges = np.quantile(values, np.arange(1, MOST_BANDS) / MOST_BANDS, method="higher")
        # Where many have the least value, as with a rare flag, they are parted from the rest.
        edges = np.maximum(edges, values[values > values.min()].min(initial=values.max()))
        width = min(np.ptp(edges) or np.inf, max(edges[0] - values.min(), np.ptp(edges) / 10) * 10) or 1
        step = 10.0 ** (np.floor(np.log10(width)) - 1)
        return cls._of(np.floor(_nudged(edges) / step) * step, values)

    @classmethod
    def widening(cls, values: Array) -> Self:
        """For skewed amounts: a band for zero, then each a multiple of the last."""
        values = values.astype(np.float64)
        some = values[values > 0]
        if not len(some):
            return cls._of(some, values)
        low, high = (1, np.quantile(some, 0.99)) if _whole(some) else np.quantile(some, [0.02, 0.98])
        edges = np.array([rounded(edge) for edge in np.geomspace(low, high, MOST_BANDS - 1)])
        if _whole(some):
            return cls._of(edges.round(), values)
        inner = cls._of(edges[1:], some)
        if len(some) == len(values):
            return inner
        return cls(np.r_[np.finfo(np.float32).tiny, inner.edges], ("0", *inner.labels))

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, values: Array) -> Array:
        """Each value's band, or -1 where it is missing."""
        return np.where(np.isnan(values), -1, np.digitize(_nudged(values), self.edges))

    @classmethod
    def _of(cls, edges: Float64, values: Float64) -> Self:
        whole = _whole(values)
        edges = np.unique(np.ceil(edges - 1e-9) if whole else [float(number(edge)) for edge in edges])
        edges = edges[edges > _nudged(values).min(initial=np.inf)]
        if not len(edges):
            return cls(edges, ("all",))
        first = "0" if whole and edges[0] == 1 and values.min() == 0 else f"<{number(edges[0])}"
        spans = [dict.fromkeys(map(number, (low, high - whole))) for low, high in pairwise(edges)]
        return cls(edges, (first, *("\N{EN DASH}".join(span) for span in spans), f"{number(edges[-1])}+"))


def rounded(value: float) -> float:
    """To two significant digits."""
    return float(f"{value:.2g}")


def number(value: float) -> str:
    return f"{value + 0.0:.10g}"


def _nudged(values: Array) -> Array:
    """In float32, 0.7 is a little less than that, and would fall short of the band that it starts."""
    values = values.astype(np.float64)
    return np.where(values == np.round(values), values, values + np.abs(values) * 1e-6)


def _whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())
