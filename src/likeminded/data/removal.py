"""Evidence without some users."""

import numpy as np

from likeminded.arrays import Array, Bool, places_of
from likeminded.data.evidence import SIDES, Attribute, Evidence, Relation
from likeminded.data.vocabulary import Texts, Vocabulary


def without(evidence: Evidence, gone: Bool) -> Evidence:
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


def _apart(table: Relation, sides: tuple[str, str], gone: Bool) -> Relation:
    named = [
        gone[rows] for side, rows in zip(sides, (table.left, table.right), strict=True) if side == "users"
    ]
    return table.where(~np.any(named, axis=0)) if named else table
