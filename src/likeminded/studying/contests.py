"""Section 5: which of the models, splits, profiles and kinds of feature are compared with which."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from likeminded.studying.entries import Comparison, Row
from likeminded.studying.models import KINDS, MODELS


def model_comparisons(rows: list[Row]) -> Iterator[Comparison]:
    """Of AUC, under the split by user unless it is the splits that are compared."""
    areas = {row.keys[:3]: row.figure for row in rows if row.keys[3] == "auc"}
    for (split, profile, name), figure in areas.items():
        if split == "user" and name in KINDS:
            lead = figure.minus(replace(figure, replicates=np.full(len(figure.replicates), 0.5)))
            yield Comparison(
                "models", f"{name} features", str(profile), f"the {name} tree", "chance", "auc", lead
            )
        for title, words, rival in _rivals(split, profile, name):
            if rival in areas:
                yield Comparison("models", title, str(profile), *words, "auc", figure.minus(areas[rival]))


def _rivals(
    split: object, profile: object, name: object
) -> Iterator[tuple[str, tuple[str, str], tuple[object, ...]]]:
    """Each comparison of that model: its name, the words for both sides, and the other side's keys."""
    if (split, name) == ("pair", "hybrid"):
        words = "the split by pair", "the split by user"
        yield "split by pair against by user", words, ("user", profile, name)
    if (split, name) == ("user", "default"):
        yield "default against hybrid", (MODELS["default"], MODELS["hybrid"]), (split, profile, "hybrid")
    if (split, name) == ("user", "hybrid"):
        for rival in list(MODELS)[:-2]:
            yield f"hybrid against {rival}", (MODELS["hybrid"], MODELS[rival]), (split, profile, rival)
        if profile != "item":
            yield "tags against items", ("similarity by tag", "similarity by item"), (split, "item", name)
