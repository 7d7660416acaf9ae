"""Similarity against an amount that each pair has: the shape of figures 3, 4, 5 and 7."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.arrays import Array, Bool
from likeminded.studying.bands import Bands, number, rounded
from likeminded.studying.cohort import Cohort, Measured, contrasts
from likeminded.studying.entries import Comparison, Entry, Figure, Row


@dataclass(frozen=True)
class Trend:
    feature: str
    among: str
    pairs: Measured
    amounts: Array
    counted: bool  # Counts are skewed, so it is their logarithm that is correlated.

    @cached_property
    def correlations(self) -> dict[str, Figure]:
        cell, amounts = self.pairs.sample.only(), np.log1p(self.amounts) if self.counted else self.amounts
        return {name: cell.correlations(amounts, values)[0] for name, values in self.pairs.similarity.items()}

    def rows(self, bands: Bands | None = None) -> Iterator[Row]:
        keys = self.feature, self.among
        yield from self.pairs.by_band("trends", keys, bands or Bands.widening(self.amounts), self.amounts)
        yield from (Row("correlations", (*keys, name), figure) for name, figure in self.correlations.items())

    def halves(self, words: tuple[str, str], within: Bool | None = None) -> Iterator[Comparison]:
        """The pairs above the median against the rest. The first of `words` has a `{}` for the amount."""
        within = np.ones(len(self.amounts), bool) if within is None else within
        if not within.any():
            return
        amounts, weights = self.amounts[within], self.pairs.sample.weights[within]
        median = rounded(np.quantile(amounts, 0.5, weights=weights, method="inverted_cdf"))
        if median >= amounts.max():  # Most are at the top, as with a group that holds everyone.
            median = rounded(amounts[amounts < amounts.max()].max(initial=0))
        amount = f"{median + 1:.0f} or more" if self.counted else f"above {number(median)}"
        subject = words[0].format(amount)
        sides = (self.pairs.means(within & side) for side in (self.amounts > median, self.amounts <= median))
        name = self.feature if self.among != "friends" else f"{self.feature} among friends"
        yield from contrasts("ties", name, (subject, words[1]), *sides)

    def against(self, other: "Trend", words: tuple[str, str]) -> Iterator[Comparison]:
        """Whether similarity follows this amount more closely than the other."""
        name = f"{self.feature} against {other.feature}"
        for profile, figure in self.correlations.items():
            yield Comparison(
                "ties", name, profile, *words, "correlation", figure.minus(other.correlations[profile])
            )


def individuality(cohort: Cohort, anyone: Measured) -> Iterator[Entry]:
    """Section 4.4: similarity against the product of the two individualities (fig. 7).

    Both come from the same profiles and rise together even in noise, so no comparison is made of it.
    """
    for name, profiles in cohort.profiles.items():
        values, sample = profiles.profiler.individuality(profiles.units), anyone.sample
        pairs = Measured(sample, {name: anyone.similarity[name]}, {name: anyone.expected[name]})
        trend = Trend(
            "individuality", "all pairs", pairs, values[sample.first] * values[sample.second], False
        )
        yield from trend.rows(Bands.even(trend.amounts))
