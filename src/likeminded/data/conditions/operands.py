"""The values within a rule, and how those of different kinds compare.

An operand has a value for each item, or one for all if it is a literal. Only the literals of an `IN` list
come several at a time. A truth is a Float64 array of 1, 0, and NaN for SQL's unknown.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Float64, Int32, take
from likeminded.core.errors import brief
from likeminded.data.evidence import CodedTable
from likeminded.io.attributes import as_categories

Comparison = Callable[[Any, Any], Any]
"""One of `operator.eq`, `operator.lt` and their kin."""

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), 0.0
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class RuleError(Exception):
    """A fault in a rule, which becomes an `OptionError` once the option is known."""


@dataclass(frozen=True)
class Numbers:
    """Numbers, dates in microseconds since 1970, or flags as truths. NaN is missing."""

    name: str
    """How the rule writes it, for messages."""

    kind: Literal["number", "date", "flag", "null"]
    values: Float64
    spellings: Sequence[str] = ()
    """The digits of literals. A long code has more than a float holds."""

    def is_missing(self) -> Float64:
        return np.isnan(self.values).astype(np.float64)

    @cached_property
    def flags(self) -> Float64 | None:
        """The values as truths, if they can be read so."""
        are_flags = self.kind != "date" and np.isin(self.values[~np.isnan(self.values)], (0, 1)).all()
        return self.values if are_flags else None

    def groups(self, count: int) -> Int32:
        codes = np.unique(self.values, return_inverse=True)[1]
        return np.where(np.isnan(self.values), NOBODY, codes).astype(np.int32)


@dataclass(frozen=True)
class Words:
    """Texts. Categories and tags are case-folded, and a test looks at each distinct one once."""

    name: str
    kind: Literal["text", "category", "tags", "literal"]
    texts: pl.Series
    """Null is missing."""

    rows: Int32 | None = None
    """For a category: each item's row in `texts`, or `NOBODY`."""

    pairs: CodedTable | None = None
    """For tags: items, and their rows in `texts`."""

    count: int = 0
    """For tags: the number of items."""

    @property
    def ignores_case(self) -> bool:
        return self.kind in ("category", "tags")

    def spread(self, found: pl.Series) -> Float64:
        """A number or a truth for each of `texts` as one for each item. Of its tags, any one will do."""
        values: Float64 = found.cast(pl.Float64).to_numpy()
        if self.pairs is None:
            return values if self.rows is None else np.append(values, np.nan)[self.rows]
        truth = np.zeros(self.count)
        truth[self.pairs.left[(values == 1)[self.pairs.right]]] = 1
        return truth

    def each(self) -> pl.Series:
        """The text of each item."""
        if self.pairs is not None:
            raise RuleError(f"an item can have many {self.name}, so test them as in 'Comedy' IN {self.name}.")
        return self.texts if self.rows is None else self.texts.extend_constant(None, 1).gather(self.rows)

    def is_missing(self) -> Float64:
        return np.asarray(self.spread(self.texts.is_not_null()) != 1, np.float64)

    @cached_property
    def flags(self) -> Float64 | None:
        """The values as truths, if they are all words such as yes and no."""
        if self.kind not in ("category", "literal") or self.texts.n_unique() > 2 * len(_FLAGS):
            return None
        truths = self.texts.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Float64)
        return self.spread(truths) if truths.count() == self.texts.count() else None

    @cached_property
    def without_zeros(self) -> Self:
        """Codes less the zeros that do not change a number, so that 7 is '007' and '7.0'."""
        texts = self.texts.str.replace(r"^(-?)0+([0-9])", "${1}${2}")
        return replace(self, texts=texts.str.replace(r"^(-?[0-9]+)(?:\.0*|(\.[0-9]*[1-9])0+)$", "${1}${2}"))

    def beside(self, other: "Words") -> Self:
        """These texts in the form in which they compare with the other's."""
        if self.ignores_case or not other.ignores_case:
            return self
        if self.kind == "text":
            return replace(self, texts=self.texts.str.normalize("NFKC").str.to_lowercase())
        if other.kind == "category" and len(lost := self.texts.filter(as_categories(self.texts).is_null())):
            raise RuleError(
                f"'{brief(lost[0])}' is read as a missing value in {other.name}. Write {other.name} IS NULL."
            )
        return replace(self, texts=folded(self.texts))

    def groups(self, count: int) -> Int32:
        codes = (self.texts.rank("dense").cast(pl.Int32) - 1).fill_null(NOBODY).to_numpy(writable=True)
        if self.pairs is None:
            return codes if self.rows is None else take(codes, self.rows, NOBODY)
        groups, given = np.full(count, NOBODY, np.int32), codes[self.pairs.right]
        groups[self.pairs.left] = given
        if (groups[self.pairs.left] != given).any():
            raise RuleError(
                f"some items have several {self.name}, and a cap needs one value for each item. "
                "Add a column such as main_genre to the items table, and cap that."
            )
        return groups


Operand = Numbers | Words


def folded(texts: pl.Series) -> pl.Series:
    """The texts as categories are stored, but none is taken for missing."""
    return as_categories(texts).fill_null(texts.str.to_lowercase())


def compare(comparison: Comparison, left: Operand, right: Operand, *, by_order: bool) -> Float64:
    """The truth of a comparison. `by_order` is false for equality."""
    left, right = comparable(left, right, by_order=by_order)
    if isinstance(left, Words) and isinstance(right, Words):
        if "literal" not in (left.kind, right.kind):
            return np.asarray(comparison(left.each(), right.each()).cast(pl.Float64).to_numpy())
        return (left if right.kind == "literal" else right).spread(comparison(left.texts, right.texts))
    assert isinstance(left, Numbers)
    assert isinstance(right, Numbers)
    return np.where(
        np.isnan(left.values) | np.isnan(right.values), np.nan, comparison(left.values, right.values)
    )


def is_among(operand: Operand, literals: Operand) -> Float64:
    """The truth of `IN`, by one lookup however many literals there are."""
    operand, literals = comparable(operand, literals, by_order=False)
    if isinstance(operand, Words) and isinstance(literals, Words):
        return operand.spread(operand.texts.is_in(literals.texts.implode()))
    assert isinstance(operand, Numbers)
    assert isinstance(literals, Numbers)
    values = pl.Series(operand.values, nan_to_null=True)
    return values.is_in(pl.Series(literals.values).implode()).cast(pl.Float64).to_numpy()


def comparable(left: Operand, right: Operand, *, by_order: bool) -> tuple[Operand, Operand]:
    """Both as `Words` of one form, or both as `Numbers` of one kind. It is an error if they cannot be."""
    kinds = {left.kind, right.kind}
    if "tags" in kinds and by_order:
        raise RuleError("tags have no order. Test them with =, IN or LIKE, as in 'Comedy' IN tags.")
    if "null" in kinds:
        return (null := Numbers("NULL", "null", np.array([np.nan]))), null
    if isinstance(left, Numbers) and isinstance(right, Numbers) and len(kinds) == 1:
        return left, right
    if kinds != {"literal"} and left.flags is not None and right.flags is not None:
        return Numbers(left.name, "flag", left.flags), Numbers(right.name, "flag", right.flags)
    if isinstance(left, Words) and isinstance(right, Words):
        return left.beside(right), right.beside(left)
    if isinstance(left, Words) and isinstance(right, Numbers):
        return _words_and_numbers(left, right, by_order=by_order)
    if isinstance(left, Numbers) and isinstance(right, Words):
        return _words_and_numbers(right, left, by_order=by_order)[::-1]
    raise mismatch(left, right)


def as_dates(literals: Words) -> Numbers:
    """ISO 8601 texts as dates. One with no zone is in UTC."""
    instants = []
    for text in literals.texts:
        try:
            instant = datetime.fromisoformat(text.strip())
        except ValueError:
            raise RuleError(
                f"'{brief(text)}' is no date. Write it like '2015-08-30' or '2015-08-30 14:05:00+02:00'."
            ) from None
        instants.append((instant.replace(tzinfo=instant.tzinfo or UTC) - _EPOCH) / timedelta(microseconds=1))
    return Numbers(literals.name, "date", np.array(instants))


def mismatch(left: Operand, right: Operand) -> RuleError:
    """The error for two operands that do not go together, with advice for the first."""
    if left.kind == "literal" or (isinstance(left, Numbers) and left.spellings):
        left, right = right, left
    advice = {
        "number": f"Give a number, as in {left.name} > 0",
        "date": f"Write {left.name} >= '1990-01-01', or YEAR({left.name}) >= 1990",
        "flag": "Give TRUE or FALSE",
    }.get(left.kind, "Give a text in single quotes")
    return RuleError(f"{described(left)}, but {described(right)}. {advice}.")


def described(operand: Operand) -> str:
    """A clause that gives an operand's kind."""
    kinds = {"number": "a number", "date": "a date", "flag": "true or false", "null": "missing"}
    return f"{operand.name} is {kinds.get(operand.kind, 'text')}"


def _words_and_numbers(words: Words, numbers: Numbers, *, by_order: bool) -> tuple[Operand, Operand]:
    """Read a text as a date or a number, as in `year = '1990'`, or a code as one, as in `creator_id = 7`."""
    if words.kind == "literal" and numbers.kind == "date":
        try:
            return as_dates(words), numbers
        except RuleError as error:
            raise RuleError(f"{described(numbers)}, but {error}") from None
    parsed = words.texts.cast(pl.Float64, strict=False).fill_nan(None)
    needed = len(parsed) if words.kind == "literal" else min(words.texts.count(), 1)
    if numbers.kind != "number" or parsed.count() < needed:
        raise mismatch(words, numbers)
    if words.kind != "literal" and numbers.spellings and not by_order:
        codes = Words(numbers.name, "literal", pl.Series(numbers.spellings))
        return words.without_zeros, codes.without_zeros
    if words.kind == "tags":
        raise mismatch(words, numbers)
    return Numbers(words.name, "number", words.spread(parsed)), numbers


def like_regex(pattern: str, escape: str | None, fold: Callable[[str], str]) -> str:
    """A LIKE pattern as a regular expression, with `fold` applied to all but its wildcards."""
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    wildcards = {"%": ".*", "_": "."}
    regex = "".join(wildcards.get(piece) or pl.escape_regex(fold(piece[-1])) for piece in pieces)
    start, end = pieces[:1] == ["%"], len(pieces) > 1 and pieces[-1] == "%"
    # With no anchor, a plain word is found by a quick search for its bytes.
    return "(?s)" + (regex[2:] if start else "^" + regex)[: -2 if end else None] + "$" * (not end)
