"""Why two users are as alike as they are."""

from collections.abc import Iterator

import numpy as np

from likeminded.arrays import Float32, row_sizes
from likeminded.data.reading.raw import counted
from likeminded.data.snapshot import Snapshot
from likeminded.explaining.reasons import (
    BASELINE,
    REST,
    Reason,
    attribute_text,
    gathered,
    shared_tags,
    tag_names,
)
from likeminded.similarity.features import Features
from likeminded.similarity.scorer import Scorer

_TAGS_LISTED = 10
_FIRST, _SECOND = np.zeros(1, np.int32), np.ones(1, np.int32)
_SOURCES = {
    "predicted taste": "the taste predicted from links, groups and attributes",
    "friends' taste": "the taste of friends",
    "network's taste": "the taste of the wider network",
    "message partners' taste": "the taste of message partners",
    "groups' taste": "the taste of groups",
    "segments' taste": "the taste of users with the same attributes",
    "earlier taste": "the taste shown before the window",
}
_JOINED = {
    "predicted leaning": "predicted taste",
    "predicted typicality": "predicted taste",
    "earlier typicality": "earlier taste",
    "typicality": "individuality",
}


def explain_pair(scorer: Scorer, pair: Snapshot) -> Iterator[Reason]:
    """`pair` has a row for each of the two."""
    if pair.active.all():
        yield from _measured(scorer.features, pair)
        return
    parts: list[tuple[str, float]] = []
    baseline = limit = 0.0
    directions, names = list(scorer.directions(pair, _FIRST, _SECOND)), scorer.features.chosen.column_names
    for _, (share,), (row,) in directions:
        constant, columns = scorer.predictor.regression.contributions(row)
        raw = constant + columns.sum()
        baseline, limit = baseline + share * constant, limit + share * (np.clip(raw, 0, 1) - raw)
        parts += [(_JOINED.get(name, name), share * part) for name, part in zip(names, columns, strict=True)]
    pair = pair.take(np.argsort(pair.active, kind="stable"))
    yield Reason(BASELINE, baseline, "where the prediction for any pair starts")
    yield from gathered(parts, _details(scorer.features, pair, directions[0][2][0]), pair.take(_FIRST))
    yield Reason("limit", limit, "a similarity stays between 0 and 1")


def _measured(features: Features, pair: Snapshot) -> Iterator[Reason]:
    """A cosine is a sum over the shared tags."""
    units, names = (
        features.population.recent.units(pair.recent),
        tag_names(features.evidence, features.chosen.profile),
    )
    products = units[[0]].multiply(units[[1]]).tocsr()
    order = np.argsort(-products.data, kind="stable")
    noun = "item" if features.chosen.profile == "item" else "tag"
    for cell in order[:_TAGS_LISTED]:
        yield Reason(f"shared {noun}", float(products.data[cell]), names[int(products.indices[cell])])
    rest = products.data[order[_TAGS_LISTED:]]
    yield Reason(REST, float(rest.sum(dtype=float)), counted(len(rest), f"more shared {noun}"))


def _details(features: Features, pair: Snapshot, row: Float32) -> dict[str, str]:
    """Words for each feature, where the first of the pair is the target."""
    evidence, chosen = features.evidence, features.chosen
    names, values = (
        tag_names(evidence, chosen.profile),
        dict(zip(chosen.column_names, row.tolist(), strict=True)),
    )
    targets, others = features.targets(pair.take(_FIRST)), features.others(pair.take(_SECOND))
    details = {
        "friendship": "they are linked" if values.get("friendship") else "they are not linked",
        "common friends": counted(pair.friends[[0]].multiply(pair.friends[[1]]).nnz, "friend") + " in common",
        "common groups": counted(round(values.get("common groups", 0)), "group") + " in common",
        "message count": counted(round(values.get("message count", 0)), "message") + " before the window",
        "messaging days": "messages on " + counted(round(values.get("messaging days", 0)), "day"),
        "individuality": "neither is active, so neither's present taste is known",
    }
    if pair.active[1]:
        details["individuality"] = (
            f"the active user's is {values['individuality']:.2f}; it is high for mainstream taste"
        )
    for attribute, both in zip(evidence.attributes, pair.attributes.T, strict=True):
        details[f"{attribute.name} pair"] = " and ".join(attribute_text(attribute, value) for value in both)
    if "past similarity" in values and row_sizes(pair.past).all():
        tags = shared_tags(targets.halves["past similarity"].toarray()[0], others.halves["past"], names)
        details["past similarity"] = f"{values['past similarity']:.2f} before the window" + (
            tags and f", sharing {tags}"
        )
    if (space := features.population.space) is not None and pair.active[1]:
        for name, vector in zip(chosen.tastes, targets.vectors[0], strict=True):
            if name in _SOURCES and vector.any():
                tags = shared_tags(space.directions @ vector, others.halves["recent"], names)
                details[name] = f"{_SOURCES[name]} shares {tags or 'nothing in particular'}"
    return details
