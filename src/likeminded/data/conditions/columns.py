"""The columns that a rule can name, read from the evidence."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from itertools import chain

import numpy as np

from likeminded.core.arrays import NOBODY
from likeminded.core.errors import brief, listed
from likeminded.data.conditions.operands import Numbers, Operand, RuleError, Words, folded
from likeminded.data.evidence import Attribute, CodedTable, Evidence
from likeminded.io.schema import TABLES, attribute_name, plain_name
from likeminded.io.times import MICROSECONDS

_OTHER_NAMES = {
    "title": TABLES["items"].spellings("title"),
    "published_at": TABLES["items"].spellings("published_at"),
    "tags": TABLES["item_tags"].spellings("tag"),
}
"""What the export may have called a column that was renamed at reading."""


class ItemColumns:
    """The items' columns by name. Each is made when a rule first names it."""

    def __init__(self, evidence: Evidence) -> None:
        makers: dict[str, Callable[[], Operand]] = {
            "item_id": lambda: Words("item_id", "text", evidence.items.series)
        }
        if len(evidence.titles.utf8):
            makers["title"] = lambda: Words("title", "text", evidence.given_titles.replace("", None))
        if evidence.published is not None:
            makers["published_at"] = partial(Numbers, "published_at", "date", evidence.published)
        if evidence.item_tags is not None:
            makers["tags"] = partial(_tags, evidence, evidence.item_tags)
        self._makers = makers | {one.name: partial(_attribute, one) for one in evidence.item_attributes}
        self._made: dict[str, Operand] = {}

    def find(self, written: str) -> Operand:
        """The column of this name, or of this heading in the export, whatever its case."""
        name = self._name(written)
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def kinds(self) -> list[tuple[str, str]]:
        columns = (make() for make in self._makers.values())
        return [(column.name, column.kind if column.flags is None else "flag") for column in columns]

    def _name(self, written: str) -> str:
        if (name := attribute_name(written)) in self._makers:
            return name
        spellings = {one: name for name, ranks in _OTHER_NAMES.items() for one in chain(*ranks)}
        spellings |= {plain_name(name): name for name in self._makers}
        plain = plain_name(written)
        if spellings.get(plain) in self._makers:
            return spellings[plain]
        if plain.endswith("year") and "published_at" in self._makers:
            guess = " In a condition, YEAR(published_at) gives the year."
        elif plain.endswith("id") and plain in chain(*TABLES["items"].spellings("item_id")):
            guess = " Did you mean item_id?"
        else:
            known = [one for one, name in spellings.items() if name in self._makers]
            near = get_close_matches(plain[:100], known, 1, 0.7)
            guess = f" Did you mean {brief(spellings[near[0]])}?" if near else ""
        raise RuleError(
            f"the items have no column '{brief(written)}'.{guess} They have {listed(self._makers, 40)}. "
            "A text takes single quotes, and a new column needs a new fit."
        )


def _tags(evidence: Evidence, pairs: CodedTable) -> Words:
    return Words("tags", "tags", folded(evidence.tags.series), pairs=pairs, count=len(evidence.items))


def _attribute(attribute: Attribute) -> Operand:
    if attribute.is_date:  # As days, times are good to well within a millisecond.
        return Numbers(attribute.name, "date", np.round(attribute.values * MICROSECONDS["days"], -3))
    if attribute.categories is None:
        return Numbers(attribute.name, "number", attribute.values)
    rows = np.nan_to_num(attribute.values, nan=NOBODY).astype(np.int32)
    words = Words(attribute.name, "category", attribute.categories.series, rows)
    if len(words.texts) and words.texts.is_in(["true", "false"]).all() and words.flags is not None:
        return Numbers(attribute.name, "flag", words.flags)
    return words
