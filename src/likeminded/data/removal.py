"""Evidence without its erased users."""

from dataclasses import replace

import numpy as np
import polars as pl

from likeminded.arrays import Array, Bool, places_of
from likeminded.data.erasure import Erasures, mention_notes
from likeminded.data.evidence import SIDES, Attribute, Evidence, Relation
from likeminded.data.vocabulary import Texts, Vocabulary


def without_mentions(evidence: Evidence, erasures: Erasures) -> tuple[Evidence, list[str]]:
    """Without the attribute values, tags and titles that hold an erased id; and notes, if there were any."""
    attributes, columns = list(evidence.attributes), []
    for place, attribute in enumerate(attributes):
        if (found := _pointing_at(erasures, attribute, evidence.users)).any():
            blanked = replace(attribute, values=np.where(found, np.float32(np.nan), attribute.values))
            attributes[place] = narrowed(blanked, np.arange(len(found)))
            columns.append(attribute.name)
    evidence = replace(evidence, attributes=tuple(attributes))
    if evidence.item_tags is not None and (found := erasures.in_texts(evidence.tags.series)).any():
        evidence = replace(evidence, item_tags=evidence.item_tags.where(~found[evidence.item_tags.right]))
        columns.append("tag")
    if (found := erasures.in_texts(evidence.titles.series)).any():
        titles = evidence.items.series.zip_with(pl.Series(found), evidence.titles.series)
        evidence = replace(evidence, titles=Texts.of(titles))
        columns.append("title")
    return evidence, mention_notes(columns)


def without_users(evidence: Evidence, gone: Bool) -> Evidence:
    """Their rows go, links to them too, and so does any item, group or category that only they had."""
    tables = {name: _apart(table, SIDES[name], gone) for name, table in evidence.tables.items()}
    kept = {"users": ~gone, "items": np.diff(evidence.titles.starts) > 0}
    for kind in "items", "tags", "group_ids":
        used = kept.setdefault(kind, np.zeros(len(getattr(evidence, kind)), bool))
        for name, table in tables.items():
            for side, rows in zip(SIDES[name], (table.left, table.right), strict=True):
                used[rows if side == kind else []] = True
    left = {kind: np.flatnonzero(used) for kind, used in kept.items()}
    places = {kind: places_of(left[kind], len(kept[kind])) for kind in kept}
    return evidence.with_parts(
        {
            **{kind: Vocabulary.of(getattr(evidence, kind).texts(left[kind])) for kind in left},
            **{name: t.renumbered(*(places[side] for side in SIDES[name])) for name, t in tables.items()},
            "titles": Texts.of(evidence.titles.texts(left["items"])),
            "attributes": tuple(narrowed(attribute, left["users"]) for attribute in evidence.attributes),
        }
    )


def narrowed(attribute: Attribute, user_rows: Array) -> Attribute:
    """For these users alone, with only the categories that they have."""
    values = attribute.values[user_rows]
    if attribute.categories is None:
        return Attribute(attribute.name, values, None)
    known = ~np.isnan(values)
    used, values[known] = np.unique(values[known].astype(np.int32), return_inverse=True)
    return Attribute(attribute.name, values, Vocabulary.of(attribute.categories.texts(used)))


def _pointing_at(erasures: Erasures, attribute: Attribute, users: Vocabulary) -> Bool:
    """Which users have an erased user as this attribute's value."""
    stored = np.unique(attribute.values[~np.isnan(attribute.values)])
    if attribute.categories is None:
        values = pl.Series(stored.astype(np.float64))
    else:
        values = attribute.categories.texts(stored.astype(np.int32))
    found = erasures.in_attribute(values.alias(attribute.name), users.series)
    return np.isin(attribute.values, stored[found])


def _apart(table: Relation, sides: tuple[str, str], gone: Bool) -> Relation:
    named = [
        gone[rows] for side, rows in zip(sides, (table.left, table.right), strict=True) if side == "users"
    ]
    return table.where(~np.any(named, axis=0)) if named else table
