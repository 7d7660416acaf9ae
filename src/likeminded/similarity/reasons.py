"""Explanations: parts that add up to a score, and those of a pair's similarity."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from likeminded.core.arrays import Array, Float32, Sparse, row_sizes
from likeminded.core.errors import counted
from likeminded.data.evidence import Attribute, Evidence
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.features import AMOUNTS, PairFeatures
from likeminded.similarity.scorer import PairScorer

BASELINE = "baseline"
REST = "the rest"
_TAGS_NAMED = 4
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
"""Features that count towards the reason of another."""


class Reason(NamedTuple):
    """A row of an explanation."""

    name: str
    contribution: float
    detail: str


def gathered(
    parts: Iterable[tuple[str, float]], details: Mapping[str, str], batch: UserMatrices
) -> Iterator[Reason]:
    """The parts added up by name. Those with no detail are about evidence that the user lacks."""
    totals: dict[str, float] = defaultdict(float)
    for name, part in parts:
        totals[name if details.get(name) else AMOUNTS] += part
    sizes = zip((batch.history, batch.contacts, batch.groups), ("item", "contact", "group"), strict=True)
    amounts = ", ".join(counted(matrix.nnz, noun) for matrix, noun in sizes)
    return (Reason(name, total, details.get(name, amounts)) for name, total in totals.items())


def as_frame(reasons: Iterable[Reason]) -> pl.DataFrame:
    """An explanation as users get it: the baseline, then the largest contributions first, and no zeros."""
    rows = sorted(reasons, key=lambda one: (one.name != BASELINE, one.name == REST, -abs(one.contribution)))
    rows = [row for row in rows if round(row.contribution, 6)]
    schema = {"reason": pl.String, "contribution": pl.Float64, "detail": pl.String}
    frame = pl.DataFrame(rows or [Reason(BASELINE, 0.0, "nothing speaks for it")], schema, orient="row")
    return frame.with_columns(pl.col("contribution").round(6))


def item_names(evidence: Evidence) -> pl.Series:
    """What to call each item: its title, or else its id."""
    return evidence.titles.series.zip_with(evidence.titles.series != "", evidence.items.series)


def shared_tags(weights: Array, profile: Sparse, names: pl.Series) -> str:
    """The tags of `profile` (1, tags) that `weights` (tags,) favour most, or nothing."""
    products = weights[profile.indices] * profile.data
    best = np.argsort(-products, kind="stable")[: min(_TAGS_NAMED, int((products > 0).sum()))]
    return ", ".join(names.gather(profile.indices[best]))


def attribute_text(attribute: Attribute, value: float) -> str:
    """An attribute's stored value, in words."""
    if np.isnan(value):
        return "unknown"
    return f"{value:g}" if attribute.categories is None else str(attribute.categories.series[int(value)])


def explain_pair(scorer: PairScorer, pair: UserMatrices, items: pl.Series) -> Iterator[Reason]:
    """Split the similarity of the two users in `pair` into reasons. `items` has what to call each item."""
    tags = items if scorer.features.chosen.profile == "item" else scorer.features.evidence.tags.series
    if pair.active.all():
        yield from _measured(scorer.features, pair, tags)
        return
    parts: list[tuple[str, float]] = []
    baseline = limit = 0.0
    directions, names = list(scorer.directions(pair, _FIRST, _SECOND)), scorer.features.chosen.column_names
    for _, (share,), (row,) in directions:
        constant, columns = scorer.pair_model.regression.contributions(row)
        raw = constant + columns.sum()
        baseline, limit = baseline + share * constant, limit + share * (np.clip(raw, 0, 1) - raw)
        parts += [(_JOINED.get(name, name), share * part) for name, part in zip(names, columns, strict=True)]
    pair = pair.take(np.argsort(pair.active, kind="stable"))
    yield Reason(BASELINE, baseline, "where the prediction for any pair starts")
    yield from gathered(parts, _details(scorer.features, pair, directions[0][2][0], tags), pair.take(_FIRST))
    yield Reason("limit", limit, "a similarity stays between 0 and 1")


def _measured(features: PairFeatures, pair: UserMatrices, names: pl.Series) -> Iterator[Reason]:
    """Split a measured cosine, which is a sum over the shared tags."""
    units = features.population.recent.units(pair.recent)
    products = units[[0]].multiply(units[[1]]).tocsr()
    order = np.argsort(-products.data, kind="stable")
    noun = "item" if features.chosen.profile == "item" else "tag"
    for cell in order[:_TAGS_LISTED]:
        yield Reason(f"shared {noun}", float(products.data[cell]), names[int(products.indices[cell])])
    rest = products.data[order[_TAGS_LISTED:]]
    yield Reason(REST, float(rest.sum(dtype=float)), counted(len(rest), f"more shared {noun}"))


def _details(features: PairFeatures, pair: UserMatrices, row: Float32, names: pl.Series) -> dict[str, str]:
    """Words for each feature, where the first of the pair is the target."""
    evidence, chosen = features.evidence, features.chosen
    values = dict(zip(chosen.column_names, row.tolist(), strict=True))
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
        value = values["individuality"]
        details["individuality"] = f"the active user's is {value:.2f}; it is high for mainstream taste"
    for attribute, both in zip(evidence.attributes, pair.attributes.T, strict=True):
        details[f"{attribute.name} pair"] = " and ".join(attribute_text(attribute, value) for value in both)
    if "past similarity" in values and row_sizes(pair.past).all():
        tags = shared_tags(targets.halves["past similarity"].toarray()[0], others.halves["past"], names)
        sharing = f", sharing {tags}" if tags else ""
        details["past similarity"] = f"{values['past similarity']:.2f} before the window{sharing}"
    if (embeddings := features.population.embeddings) is not None and pair.active[1]:
        for name, vector in zip(chosen.tastes, targets.vectors[0], strict=True):
            if name in _SOURCES and vector.any():
                tags = shared_tags(embeddings.directions @ vector, others.halves["recent"], names)
                details[name] = f"{_SOURCES[name]} shares {tags or 'nothing in particular'}"
    return details
