"""What a page must know of a model to offer rules and dislikes."""

import numpy as np

from likeminded.core.arrays import Array
from likeminded.data import conditions
from likeminded.data.evidence import Evidence
from likeminded.data.feedback import Role
from likeminded.data.periods import instant
from likeminded.data.vocabulary import Vocabulary

_SAMPLE = 100_000


def item_columns(evidence: Evidence) -> list[dict[str, object]]:
    """The `name` and `kind` of each column that rules can use, and an `example` of its values."""
    return [
        {"name": name, "kind": kind, "example": _example(evidence, name, kind)}
        for name, kind in conditions.item_columns(evidence)
    ]


def dislike(evidence: Evidence, lowest_rating: float | None) -> dict[str, str | float] | None:
    """The fields that make an event a dislike, in the data's own terms where it has any.

    `lowest_rating` is given for a ratings model.
    """
    feedback = evidence.feedback
    if lowest_rating is not None:
        return {"rating": lowest_rating}
    if feedback.all_goals:
        return None
    own = sorted(evidence.event_types.series, key=lambda word: not word.startswith("dislike"))
    choices: list[dict[str, str | float]] = [
        {"type": word} for word in own if feedback.reading(word) == Role.NEGATIVE
    ]
    choices += [{"rating": feedback.rating_scale[0]}] if feedback.rating_scale else []
    choices += [{"type": "dislike"}] if feedback.reading("dislike") == Role.NEGATIVE else []
    return choices[0] if choices else None


def _example(evidence: Evidence, name: str, kind: str) -> object:
    """The middle value of a number or a date, and the commonest of a category or of the tags."""
    if kind == "flag":
        return True
    values: Array
    words: Vocabulary | None
    if kind == "tags" and evidence.item_tags is not None:
        values, words = evidence.item_tags.right[:_SAMPLE], evidence.tags
    elif attribute := next((one for one in evidence.item_attributes if one.name == name), None):
        values, words = attribute.values[:_SAMPLE], attribute.categories
    elif kind == "date" and evidence.published is not None:
        values, words = evidence.published[:_SAMPLE], None
    else:
        return None
    if not len(values := np.sort(values[~np.isnan(values)])):
        return None
    if words is not None:
        return words.series[int(np.bincount(values.astype(np.int64)).argmax())]
    middle = values[len(values) // 2]
    return instant(int(middle)).date().isoformat() if kind == "date" else float(str(middle))
