"""What a study is made of: statistics over samples of pairs, and comparisons between them.

Users are put into groups, and a jackknife replicate leaves out every pair with a user of one group on either
side. All statistics of pairs use the same groups, so the replicates of any two can be subtracted or divided.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from likeminded.core.arrays import Array, Bool, Float64, Int32, Sparse, canonical, row_sizes
from likeminded.core.metrics import SMALLEST_CELL, Verdict, pair_masks
from likeminded.core.products import paired_dots
from likeminded.evaluation.backtest import Keys, Score

Topic: TypeAlias = Literal["tags", "attributes", "ties", "time", "models", "lists"]

MOST_BANDS = 8
_GROUPS = 50
_LUCKY_ERRORS = 4
"""How many standard errors a correlation must exceed, whatever the jackknife says."""


@dataclass(frozen=True, kw_only=True)
class Statistic(Score):
    """A score with the sample behind it, which decides whether it may be shown and believed."""

    users: int
    pairs: int | None = None
    private: bool = False  # So few users are on one side of its pairs that it could describe one of them.
    relative: bool = False  # It is a ratio less 1.
    chance: float = 0.0  # A size that luck alone can give it, however well the replicates agree.

    @property
    def shown(self) -> bool:
        return not self.private and self.users >= SMALLEST_CELL and bool(np.isfinite(self.replicates).all())

    def verdict(self, risk: float) -> Verdict:
        """Whether it is clearly above or below zero.

        Where few pairs share anything, a sample that has too few of those also varies too little. So a ratio
        must be clear as a logarithm too.
        """
        found = self.estimate(risk).verdict if abs(self.replicates[0]) > self.chance else "unclear"
        if not self.relative:
            return found
        logs = np.log(np.where(self.replicates > -1, 1 + self.replicates, np.nan))
        return found if Score(logs, (-np.inf, np.inf)).estimate(risk).verdict == found else "unclear"

    def minus(self, other: Self) -> Self:
        """The paired difference. It is never clear where luck alone could explain both sides."""
        lucky = all(abs(one.replicates[0]) < one.chance for one in (self, other))
        difference = self._against(other, self.replicates - other.replicates, (-np.inf, np.inf))
        return replace(difference, chance=np.inf if lucky else 0.0)

    def above(self, other: Self) -> Self:
        """By what share of the other this one is larger."""
        ratio = self._against(other, quotient(self.replicates, other.replicates) - 1, (-1.0, np.inf))
        return replace(ratio, relative=True)

    def _against(self, other: Self, replicates: Float64, bounds: tuple[float, float]) -> Self:
        return replace(self, replicates=replicates, bounds=bounds, private=not (self.shown and other.shown))


@dataclass(frozen=True)
class Row:
    """A statistic, and the values of its frame's keys, as `findings.KEYS` lists them."""

    frame: str
    keys: Keys
    statistic: Statistic


@dataclass(frozen=True)
class Comparison:
    """By how much `subject` exceeds `reference` in `measure`. Both are noun phrases, for sentences."""

    topic: Topic
    name: str
    profile: str | None
    subject: str
    reference: str
    measure: str
    statistic: Statistic
    adjusted: Statistic | None = None  # The same, had every user been equally mainstream.
    attribute: str | None = None


@dataclass(frozen=True)
class Omission:
    """A part of the study that the data does not allow, and what would bring it."""

    topic: Topic
    reason: str


Entry: TypeAlias = Row | Comparison | Omission
"""What the parts of a study yield."""


def quotient(above: Float64, below: Float64) -> Float64:
    """Divide, with NaN where there is nothing to divide by, or only what rounding left of a difference."""
    return np.asarray(above / np.where(below > 1e-12, below, np.nan))


@dataclass(frozen=True)
class Bands:
    """Numbers cut into a few named bands, for the axis of a chart.

    Each edge starts a band. Edges are rounded and the ends are open, to give away no one's value.
    """

    edges: Float64
    labels: tuple[str, ...]

    @classmethod
    def even(cls, values: Array) -> Self:
        """Bands with about as many values in each."""
        values = values[~np.isnan(values)].astype(np.float64)
        edges = np.quantile(values, np.arange(1, MOST_BANDS) / MOST_BANDS, method="higher")
        # Where many have the least value, as with a rare flag, they are parted from the rest.
        edges = np.maximum(edges, values[values > values.min()].min(initial=values.max()))
        width = min(np.ptp(edges) or np.inf, max(edges[0] - values.min(), np.ptp(edges) / 10) * 10) or 1
        step = 10.0 ** (np.floor(np.log10(width)) - 1)
        return cls._from_edges(np.floor(_nudged(edges) / step) * step, values)

    @classmethod
    def widening(cls, values: Array) -> Self:
        """Bands for skewed amounts: one for zero, then each a multiple of the last."""
        values = values.astype(np.float64)
        positive = values[values > 0]
        if not len(positive):
            return cls._from_edges(positive, values)
        counts = _whole(positive)
        low, high = (1, np.quantile(positive, 0.99)) if counts else np.quantile(positive, [0.02, 0.98])
        edges = np.array([rounded(edge) for edge in np.geomspace(low, high, MOST_BANDS - 1)])
        if counts:
            return cls._from_edges(edges.round(), values)
        inner = cls._from_edges(edges[1:], positive)
        if len(positive) == len(values):
            return inner
        return cls(np.r_[np.finfo(np.float32).tiny, inner.edges], ("0", *inner.labels))

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, values: Array) -> Array:
        """Each value's band, or -1 where it is missing."""
        return np.where(np.isnan(values), -1, np.digitize(_nudged(values), self.edges))

    @classmethod
    def _from_edges(cls, edges: Float64, values: Float64) -> Self:
        whole = _whole(values)
        edges = np.unique(np.ceil(edges - 1e-9) if whole else [float(number(edge)) for edge in edges])
        edges = edges[edges > _nudged(values).min(initial=np.inf)]
        if not len(edges):
            return cls(edges, ("all",))
        first = "0" if whole and edges[0] == 1 and values.min() == 0 else f"<{number(edges[0])}"
        spans = [dict.fromkeys(map(number, (low, high - whole))) for low, high in pairwise(edges)]
        return cls(edges, (first, *("\N{EN DASH}".join(span) for span in spans), f"{number(edges[-1])}+"))


def rounded(value: float) -> float:
    """The value to two significant digits."""
    return float(f"{value:.2g}")


def number(value: float) -> str:
    """The value as short text, with no minus on a zero."""
    return f"{value + 0.0:.10g}"


def _nudged(values: Array) -> Array:
    """Fractions raised a little. In float32, 0.7 would fall short of the band that it starts."""
    values = values.astype(np.float64)
    return np.where(values == np.round(values), values, values + np.abs(values) * 1e-6)


def _whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def assign_groups(count: int, rng: Generator) -> Int32:
    """A random jackknife group for each of `count` users."""
    return (rng.permutation(count) % _GROUPS).astype(np.int32)


@dataclass(frozen=True)
class Sample:
    """Weighted pairs of users. A statistic about single users pairs each one with themselves."""

    groups: Int32  # Of every user, in the sample or not.
    first: Int32
    second: Int32
    weights: Float64  # How many of all such pairs each one stands for.

    @classmethod
    def from_pairs(cls, groups: Int32, first: Array, second: Array, weight: float | Array = 1.0) -> Self:
        return cls(groups, first.astype(np.int32), second.astype(np.int32), np.zeros(len(first)) + weight)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def group_count(self) -> int:
        return min(len(self.groups), _GROUPS)

    @cached_property
    def group_pairs(self) -> Int32:
        """For each pair, one number for the groups of both users."""
        return self.groups[self.first] * np.int32(self.group_count) + self.groups[self.second]

    @property
    def masks(self) -> Array:
        """(replicates, pairs): the pairs in each replicate."""
        return pair_masks(self.groups[self.first], self.groups[self.second], self.group_count)

    def where(self, keep: Array) -> Self:
        return replace(self, first=self.first[keep], second=self.second[keep], weights=self.weights[keep])

    def turned(self, turn: Bool) -> Self:
        """The sample with the marked pairs the other way round."""
        first, second = np.where(turn, [self.second, self.first], [self.first, self.second])
        return replace(self, first=first, second=second)

    def cells(self, codes: Array, count: int) -> "Cells":
        """Part the pairs into `count` cells. `codes` gives each pair's cell, or -1 for none."""
        return Cells(self, np.where(codes < 0, count, codes).astype(np.int64), count)

    def only(self, keep: Bool | None = None) -> "Cells":
        """One cell, with the pairs that `keep` marks, or with all."""
        return self.cells(np.zeros(len(self), int) if keep is None else keep - 1, 1)


@dataclass(frozen=True)
class Cells:
    """A sample parted into cells. Each method gives a result for every cell, in one pass."""

    sample: Sample
    codes: Array  # A pair in no cell has the code `count`.
    count: int

    def means(self, values: Array) -> list[Statistic]:
        return self.statistics(quotient(self.sums(values), self._totals))

    def ratios(self, above: Array, below: Array) -> list[Statistic]:
        return self.statistics(quotient(self.sums(above), self.sums(below)), (0.0, np.inf))

    def correlations(self, x: Array, y: Array) -> list[Statistic]:
        """Pearson's correlation of two amounts that each pair has."""
        x, y = x.astype(np.float64), y.astype(np.float64)
        mx, my, xy, xx, yy = (quotient(self.sums(v), self._totals) for v in (x, y, x * y, x * x, y * y))
        spreads = [np.sqrt(np.where(v > 1e-12, v, np.nan)) for v in (xx - mx**2, yy - my**2)]
        found = self.statistics((xy - mx * my) / (spreads[0] * spreads[1]), (-1.0, 1.0))
        # Two amounts that are nearly always zero have a slight negative correlation in every replicate.
        return [replace(one, chance=_LUCKY_ERRORS / np.sqrt(one.pairs or 1)) for one in found]

    def sums(self, values: Array) -> Float64:
        """(cells, replicates) of the weighted sum."""
        width = self.sample.group_count
        sums = np.bincount(self._places, values * self.sample.weights, (self.count + 1) * width**2)
        sums = sums.reshape(-1, width, width)[:-1]
        lost = sums.sum(axis=1) + sums.sum(axis=2) - sums.diagonal(axis1=1, axis2=2)
        totals = sums.sum(axis=(1, 2))[:, None]
        left = np.hstack([totals, totals - lost])
        return np.where(np.abs(left) > 1e-9 * np.abs(totals), left, 0.0)  # All lost, but for rounding.

    def statistics(self, replicates: Float64, bounds: tuple[float, float] = (0.0, 1.0)) -> list[Statistic]:
        """Give (cells, replicates) the sizes of their cells."""
        return [Statistic(row, bounds, **sizes) for row, sizes in zip(replicates, self._sizes, strict=True)]

    @cached_property
    def _totals(self) -> Float64:
        return self.sums(np.ones(len(self.sample)))

    @cached_property
    def _places(self) -> Array:
        """Each pair's place in a table by cell, first user's group and second user's group."""
        return np.asarray(self.codes * self.sample.group_count**2 + self.sample.group_pairs)

    @cached_property
    def _sizes(self) -> list[dict[str, Any]]:
        sample, shape = self.sample, (self.count + 1, len(self.sample.groups))
        firsts, seconds = sides = np.zeros((2, *shape), bool)
        starts = self.codes * shape[1]
        firsts.ravel()[starts + sample.first] = seconds.ravel()[starts + sample.second] = True
        users, pairs = (firsts | seconds).sum(axis=1), np.bincount(self.codes, minlength=shape[0])
        private = sides.sum(axis=2).min(axis=0) < SMALLEST_CELL
        single = np.array_equal(sample.first, sample.second)
        return [
            {"users": int(users[c]), "pairs": None if single else int(pairs[c]), "private": bool(private[c])}
            for c in range(self.count)
        ]


def draw_sorted(total: int, most: int, rng: Generator) -> Array:
    """Up to `most` different numbers below `total`, in order."""
    return np.sort(rng.choice(total, min(total, most), replace=False, shuffle=False))


def any_pairs(groups: Int32, most: int, rng: Generator) -> Sample:
    """Different pairs of different users, none of them also the other way round."""
    count = len(groups)
    total = count * (count - 1) // 2
    # Around a circle, each user is paired with the half that follows them.
    steps, first = np.divmod(draw_sorted(total, most, rng), count)
    order = np.argsort(first, kind="stable")
    first, second = first[order], (first + steps + 1)[order] % count
    return Sample.from_pairs(groups, first, second, total / max(len(first), 1))


def linked_pairs(groups: Int32, links: Sparse, most: int, rng: Generator) -> Sample:
    """Pairs with a link in either direction. Whoever has more links comes first, so a hub is on one side."""
    both = canonical(links + links.T)
    first, second = sp.triu(both, 1).coords
    chosen = draw_sorted(len(first), most, rng)
    first, second, degrees = first[chosen], second[chosen], row_sizes(both)
    return Sample.from_pairs(groups, first, second).turned(degrees[second] > degrees[first])


def by_overlap(random_pairs: Sample, keys: Sparse, rng: Generator) -> Sample:
    """Resample random pairs, with as many again that share a key: a friend, or a group.

    On a large platform, next to no random pair does. Drawing a key and then two of its holders finds a pair
    in proportion to the keys that it shares, which its weight undoes.
    """
    holders = canonical(keys.T)
    sizes = row_sizes(holders).astype(np.int64)
    pair_counts = sizes * (sizes - 1) / 2
    if random_pairs.weights[0] == 1 or not pair_counts.any():
        return random_pairs
    drawn = rng.choice(len(sizes), len(random_pairs), p=pair_counts / pair_counts.sum())
    one = rng.integers(sizes[drawn])
    two = (one + rng.integers(1, sizes[drawn])) % sizes[drawn]
    ends = np.sort(holders.indices[holders.indptr[drawn] + np.array([one, two])], axis=0).astype(np.int64)
    codes, repeats = np.unique(ends[0] * keys.shape[0] + ends[1], return_counts=True)
    sharing = Sample.from_pairs(random_pairs.groups, *np.divmod(codes, keys.shape[0]))
    weights = repeats * pair_counts.sum() / len(random_pairs) / overlaps(keys, sharing)
    apart = random_pairs.where(overlaps(keys, random_pairs) == 0)
    first, second = np.r_[apart.first, sharing.first], np.r_[apart.second, sharing.second]
    return Sample.from_pairs(random_pairs.groups, first, second, np.r_[apart.weights, weights])


def overlaps(rows: Sparse, sample: Sample) -> Array:
    """The dot product of each pair's two rows."""
    return paired_dots(rows, rows, sample.first, sample.second)
