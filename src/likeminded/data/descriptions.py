"""Taking in what a batch says about users and items: attributes, titles, dates, vectors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from likeminded.core.arrays import Array, Int32, places_of, take
from likeminded.core.errors import DataError, listed
from likeminded.data.dataset import Dataset, compact_tables
from likeminded.data.evidence import ATTRIBUTES, Attribute, Evidence, attribute_values, narrowed_attribute
from likeminded.data.vocabulary import Texts, Vocabulary
from likeminded.io.attributes import clean_attribute

FEW_VALUES = 10
"""A batch may always empty this many stored values of an attribute, or hold this many odd ratings."""


def merged_descriptions(
    old: Evidence,
    new: Evidence,
    batch: Dataset,
    ids: Mapping[str, Vocabulary],
    moved: Mapping[str, Int32 | None],
) -> tuple[dict[str, Any], list[str]]:
    """The fields of `Evidence` that describe users and items, and notes.

    `new` is the batch's evidence, and `ids` has the vocabularies of both together, by name. `moved` has
    the rows there of the stored ids, or None where they keep theirs.
    """
    parts: dict[str, Any] = {}
    unknown: set[str] = set()
    places: dict[str, Any] = {
        kind: np.arange(len(ids[kind])) if moved[kind] is None else moved[kind] for kind in ATTRIBUTES
    }
    for table, name in ATTRIBUTES.items():
        stored = getattr(old, name)
        parts[name] = tuple(_merged_attribute(one, places[table], ids[table], batch, table) for one in stored)
        unknown |= {one.name for one in getattr(new, name)} - {one.name for one in stored}
    notes = [f"Left out {listed(sorted(unknown))}: only a new fit can take in a new attribute."] * bool(
        unknown
    )
    if old.item_vectors is not None and new.item_vectors is not None:
        length, given = old.item_vectors.shape[1], new.item_vectors.shape[1]
        if length != given:
            raise DataError(
                f"{batch.sources['item_vectors'].name}, column vector: its vectors have {given:,} numbers, "
                f"and the model's have {length:,}. Make them as at the fit, or fit again with all new ones."
            )
    items = ids["items"]
    old_places, new_places = places["items"], items.rows(new.items.series)

    def merged(stored: Array | None, given: Array | None, missing: float) -> Array | None:
        """A value for each item: the batch's if it has one, and else the stored one."""
        values = None if stored is None else take(stored, places_of(old_places, len(items)), missing)
        if given is None:
            return values
        values = np.full((len(items), *given.shape[1:]), missing, given.dtype) if values is None else values
        has_one = given.any(axis=1) if given.ndim > 1 else ~np.isnan(given)
        values[new_places[has_one]] = given[has_one]
        return values

    parts["published"] = merged(old.published, new.published, np.nan)
    parts["item_vectors"] = merged(old.item_vectors, new.item_vectors, 0)
    titles = pl.repeat("", len(items), eager=True).scatter(old_places, old.titles.series)
    # The reader lets the id stand in for an empty title, which is no reason to lose a stored one.
    stand_in = (new.titles.series == new.items.series) & (titles.gather(new_places) != "")
    titled = ((new.titles.series != "") & ~stand_in).arg_true().to_numpy()
    parts["titles"] = Texts.from_series(titles.scatter(new_places[titled], new.titles.texts(titled)))
    return parts, notes


def _merged_attribute(
    old: Attribute, places: Int32, ids: Vocabulary, batch: Dataset, table: str
) -> Attribute:
    """A stored attribute with the batch's values. `places` are the stored ids' rows in `ids`.

    A column that the batch lacks stays as it is. An empty cell empties the stored one.
    """
    described = compact.expanded if (compact := compact_tables(batch).get(table)) else None
    values, categories = np.full(len(ids), np.nan, old.values.dtype), old.categories
    values[places] = old.values
    if described is None or old.name not in described:
        return replace(old, values=values)
    cells = clean_attribute(described[old.name].alias(old.name if table == "users" else ""), old.kind).values
    if old.categories is not None:
        categories = Vocabulary.gather(old.categories.series, cells)
        codes = attribute_values(old.categories.series, categories)
        values = take(codes, np.nan_to_num(values, nan=-1).astype(np.int32), np.nan)
    rows, given = ids.rows(described.to_series()), attribute_values(cells, categories, exact=table == "items")
    were_known = ~np.isnan(values[rows])
    if (emptied := np.sum(were_known & np.isnan(given))) > max(FEW_VALUES, were_known.sum() / 2):
        raise DataError(
            f"{batch.sources[table].name}, column {old.name}: {emptied:,} of {were_known.sum():,} stored "
            "values would become missing. Correct the column, or leave it out to keep them. To drop the "
            "attribute, fit again without it."
        )
    values[rows] = given
    return narrowed_attribute(replace(old, values=values, categories=categories), np.arange(len(ids)))
