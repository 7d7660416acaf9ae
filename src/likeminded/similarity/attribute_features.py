"""Attributes as the pair model knows them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from likeminded.arrays import NOBODY, Bool, Float32, take
from likeminded.data.evidence import Attribute, Evidence, attribute_values
from likeminded.data.vocabulary import Vocabulary
from likeminded.trees.forest import MOST_CATEGORIES

_FEWEST_PER_CATEGORY = 5


@dataclass(frozen=True)
class AttributeFeature:
    """Known by name, and with the categories common enough to learn from. Any other category is missing."""

    name: str
    categories: Vocabulary | None

    @classmethod
    def of(cls, attribute: Attribute, active: Bool) -> Self | None:
        """None where no active user has a usable value."""
        values = attribute.values[active]
        values = values[~np.isnan(values)]
        if attribute.categories is None:
            return cls(attribute.name, None) if len(values) else None
        counts = np.bincount(values.astype(np.int32))
        common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        common = common[counts[common] >= _FEWEST_PER_CATEGORY]
        return (
            cls(attribute.name, Vocabulary.gather(attribute.categories.texts(common)))
            if len(common)
            else None
        )

    def without_erased(self, evidence: Evidence) -> Self:
        """With a blank for each category that was an erased user's id.

        The trees know a category by its place in sorted order, so each blank sorts where the id did.
        """
        stored = next(one.categories for one in evidence.attributes if one.name == self.name)
        if self.categories is None or stored is None or not evidence.erasures:
            return self
        names, erasures = self.categories.series, evidence.erasures
        is_erased = erasures.holds_as_attribute(names) | erasures.in_texts(names, folded=True)
        kept = names.to_list()
        for place in np.flatnonzero(is_erased & (stored.rows(names) == NOBODY)):
            kept[place] = (kept[place - 1] if place else "") + "\0"
        return replace(self, categories=Vocabulary.of(pl.Series(kept)))


@dataclass(frozen=True)
class AttributeCoder:
    """From a snapshot's attribute columns to the features' values."""

    columns: list[int]
    codes: list[Float32 | None]  # The feature's value for each of the attribute's categories.

    @classmethod
    def of(cls, features: tuple[AttributeFeature, ...], attributes: tuple[Attribute, ...]) -> Self:
        names = [attribute.name for attribute in attributes]
        columns = [names.index(feature.name) for feature in features]
        sources = (attributes[column].categories for column in columns)
        pairs = zip(sources, features, strict=True)
        return cls(
            columns, [None if s is None else attribute_values(s.series, f.categories) for s, f in pairs]
        )

    def __call__(self, attributes: Float32) -> Float32:
        values = attributes[:, self.columns]
        for column, codes in enumerate(self.codes):
            if codes is not None:
                rows = np.nan_to_num(values[:, column], nan=NOBODY).astype(np.int32)
                values[:, column] = take(codes, rows, np.nan)
        return values
