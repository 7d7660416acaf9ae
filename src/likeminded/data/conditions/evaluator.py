"""A condition's tree, worked out for all items at once. Only the kinds of node named here have a meaning."""

import operator
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice

import numpy as np
import polars as pl
from sqlglot import ErrorLevel, exp

from likeminded.core.arrays import Float64
from likeminded.core.errors import brief
from likeminded.data.conditions.columns import ItemColumns
from likeminded.data.conditions.operands import (
    Comparison,
    Numbers,
    Operand,
    RuleError,
    Words,
    as_dates,
    comparable,
    compare,
    described,
    is_among,
    like_regex,
    mismatch,
)
from likeminded.data.conditions.syntax import SUPPORTED
from likeminded.io.times import MICROSECONDS

MAX_PATTERN_LENGTH = 200
MAX_WILDCARDS = 40
"""In all of a condition's patterns together."""

MAX_TEXT_SCANS = 20
"""How often a condition may name `title` and `item_id`, each of which takes a pass over every item's text."""

_LARGE = 20  # Nodes.
_ORDERS: dict[type, Comparison] = {
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_ARITHMETIC: dict[type, np.ufunc] = {
    exp.Add: np.add,
    exp.Sub: np.subtract,
    exp.Mul: np.multiply,
    exp.Div: np.divide,
    exp.Mod: np.fmod,
    exp.Neg: np.negative,
    exp.Abs: np.abs,
}


def evaluate(tree: exp.Expr, columns: ItemColumns) -> Float64:
    """The truth of a condition for each item, or one for all. A costly one is refused before any work."""
    named = [columns.find(column.name) for column in tree.find_all(exp.Column) if not column.table]
    if sum(column.kind == "text" for column in named) > MAX_TEXT_SCANS:
        raise RuleError(f"it names title and item_id over {MAX_TEXT_SCANS} times. Use IN, or tag the items.")
    patterns = "".join(
        text.name
        for like in tree.find_all(exp.Like, exp.ILike)
        for text in like.expression.find_all(exp.Literal)
    )
    if patterns.count("%") + patterns.count("_") > MAX_WILDCARDS:
        raise RuleError(f"its patterns have over {MAX_WILDCARDS} of % and _. Use fewer, or tag the items.")
    return _Evaluator(columns).truth(tree)


class _Evaluator:
    """Walks a tree from its root."""

    def __init__(self, columns: ItemColumns) -> None:
        self._columns = columns

    def truth(self, node: exp.Expr) -> Float64:
        """1 where the node is true, 0 where it is false, and NaN where it is unknown."""
        match node:
            case exp.And():
                return _all(map(self.truth, node.flatten()))
            case exp.Or():
                return _any(map(self.truth, node.flatten()))
            case exp.Not():
                return 1 - self.truth(node.this)
            case exp.Predicate() | exp.Escape():
                truth = self._test(node)
                return 1 - truth if node.args.get("negate") else truth
        operand = self._value(node)
        if operand.flags is None:
            example = {"number": "> 0", "date": ">= '2015-08-30'"}.get(operand.kind, "= 'a text'")
            raise RuleError(f"{described(operand)}, not true or false. Compare it: {operand.name} {example}.")
        return operand.flags

    def _test(self, node: exp.Expr) -> Float64:
        match node:
            case exp.EQ() | exp.NEQ():
                equal = self._equal(*self._sides(node))
                return equal if isinstance(node, exp.EQ) else 1 - equal
            case exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                return compare(_ORDERS[type(node)], *self._sides(node), by_order=True)
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self._value(node.left), self._value(node.right)
                same = (self._equal(left, right) == 1) | (left.is_missing() * right.is_missing() == 1)
                return np.asarray(same == isinstance(node, exp.NullSafeEQ), np.float64)
            case exp.Between():
                value, low, high = (self._value(node.args[key]) for key in ("this", "low", "high"))
                return _all(
                    compare(operator.le, *pair, by_order=True) for pair in ((low, value), (value, high))
                )
            case exp.In():
                return self._is_in(node)
            case exp.Is(expression=exp.Null()):
                return self._value(node.this).is_missing()
            case exp.Is(expression=exp.Boolean(this=wanted)):
                return np.asarray(self.truth(node.this) == wanted, np.float64)
            case exp.Like() | exp.ILike():
                return self._is_like(node, None)
            case exp.Escape(this=exp.Like() | exp.ILike() as like, expression=exp.Literal(this=escape)):
                if len(escape) != 1:
                    raise RuleError(f"ESCAPE is '{brief(escape)}'. Give one character.")
                truth = self._is_like(like, escape)
                return 1 - truth if like.args.get("negate") else truth
        raise _unsupported(node)

    def _value(self, node: exp.Expr) -> Operand:
        if _literal_kind(node):
            return _literals([node])
        match node:
            case exp.Paren():
                return self._value(node.this)
            case exp.Column(this=exp.Identifier(), table=""):
                return self._columns.find(node.name)
            case exp.Boolean():
                return Numbers(_name(node), "flag", np.array([float(node.this)]))
            case exp.Null():
                return Numbers("NULL", "null", np.array([np.nan]))
            case exp.And() | exp.Or() | exp.Not() | exp.Predicate() | exp.Escape():
                return Numbers(_name(node), "flag", self.truth(node))
            case exp.Coalesce():
                return replace(reduce(_coalesce, map(self._value, _arguments(node))), name=_name(node))
            case exp.Lower() | exp.Upper():
                words = self._words(node.this)
                change = (
                    words.texts.str.to_lowercase
                    if isinstance(node, exp.Lower)
                    else words.texts.str.to_uppercase
                )
                return words if words.ignores_case else replace(words, texts=change())
            case exp.Cast() | exp.Date() | exp.Year():
                return self._date_part(node)
        if type(node) in _ARITHMETIC:
            return self._arithmetic(node)
        raise _unsupported(node)

    def _sides(self, node: exp.Binary) -> tuple[Operand, Operand]:
        left, right = self._value(node.left), self._value(node.right)
        if "null" in (left.kind, right.kind):
            raise RuleError(f"{_name(node)} is never true. Write IS NULL or IS NOT NULL.")
        return left, right

    def _equal(self, left: Operand, right: Operand) -> Float64:
        return compare(operator.eq, left, right, by_order=False)

    def _is_in(self, node: exp.In) -> Float64:
        """`a IN (1, 2)`, or `'Comedy' IN tags`."""
        value = self._value(node.this)
        if field := node.args.get("field"):
            if (tags := self._value(field)).kind != "tags":
                raise RuleError(f"in {_name(node)}, IN needs tags, or a list in brackets such as (1, 2).")
            return self._equal(value, tags)
        if not node.expressions:
            raise RuleError(f"the list after {value.name} IN is empty. Give one such as (1, 2).")
        members = defaultdict(list)
        for member in node.expressions:
            members[_literal_kind(member)].append(member)
        others = members.pop(None, [])  # Columns, NULL and the like, which count towards the limit of terms.
        tests = [is_among(value, _literals(some)) for some in members.values()]
        return reduce(_either, (self._equal(value, self._value(one)) for one in others), _any(tests))

    def _is_like(self, node: exp.Like | exp.ILike, escape: str | None) -> Float64:
        words, pattern = self._words(node.this), self._words(node.expression)
        if pattern.kind != "literal" or len(text := pattern.texts[0]) > MAX_PATTERN_LENGTH:
            raise RuleError(
                f"in {_name(node)}, give LIKE a text in quotes, of up to {MAX_PATTERN_LENGTH} characters."
            )
        regex = like_regex(text, escape, _casefold if words.ignores_case else str)
        return words.spread(words.texts.str.contains("(?i)" * isinstance(node, exp.ILike) + regex))

    def _words(self, node: exp.Expr) -> Words:
        if isinstance(words := self._value(node), Numbers):
            raise RuleError(f"{described(words)}, and {_name(node.parent or node)} needs text. Use = or <.")
        return words

    def _arithmetic(self, node: exp.Expr) -> Numbers:
        values = []
        for operand in map(self._value, _arguments(node)):
            if not isinstance(operand, Numbers) or operand.kind == "date":
                advice = "Compare it with a date" if operand.kind == "date" else "Use =, IN or LIKE"
                raise RuleError(f"{described(operand)}, and {_name(node)} needs numbers. {advice}.")
            values.append(operand.values)
        with np.errstate(all="ignore"):
            result = _ARITHMETIC[type(node)](*values)
        return Numbers(_name(node), "number", np.where(np.isfinite(result), result, np.nan))

    def _date_part(self, node: exp.Cast | exp.Date | exp.Year) -> Numbers:
        """`DATE '2015-08-30'`, `TIMESTAMP '2015-08-30 14:05'`, `DATE(column)` or `YEAR(column)`."""
        if isinstance(node, exp.Date) and len(_arguments(node)) != 1:
            raise RuleError("DATE takes one value, as in DATE(published_at).")
        dates = self._value(node.this)
        dates = as_dates(dates) if isinstance(dates, Words) and dates.kind == "literal" else dates
        if not isinstance(dates, Numbers) or dates.kind != "date":
            raise RuleError(f"{described(dates)}, and {_name(node)} needs a date. Compare it as it is.")
        if isinstance(node, exp.Cast) and node.is_type("timestamp"):
            return dates
        days = np.floor(dates.values / MICROSECONDS["days"])
        if not isinstance(node, exp.Year):
            return Numbers(_name(node), "date", days * MICROSECONDS["days"])
        years = pl.Series(days, nan_to_null=True).cast(pl.Int32).cast(pl.Date).dt.year()
        return Numbers(_name(node), "number", years.cast(pl.Float64).to_numpy())


def _either(one: Float64, other: Float64) -> Float64:
    return np.where((one == 1) | (other == 1), 1.0, one + other)


def _any(truths: Iterable[Float64]) -> Float64:
    """SQL's OR: true if any is, and else unknown if any is."""
    return reduce(_either, truths, np.zeros(1))


def _all(truths: Iterable[Float64]) -> Float64:
    """SQL's AND: false if any is, and else unknown if any is."""
    return 1 - _any(1 - truth for truth in truths)


def _coalesce(first: Operand, second: Operand) -> Operand:
    if "null" in (first.kind, second.kind):
        return second if first.kind == "null" else first
    one, other = comparable(first, second, by_order=False)
    if isinstance(one, Numbers) and isinstance(other, Numbers):
        return Numbers(one.name, one.kind, np.where(np.isnan(one.values), other.values, one.values))
    if not isinstance(one, Words) or not isinstance(other, Words):
        raise mismatch(one, other)
    if one.kind == "literal":
        return one
    kind = "category" if other.ignores_case else one.kind
    if one.rows is not None and other.kind == "literal":
        rows = np.where(one.rows < 0, np.int32(len(one.texts)), one.rows)
        return Words(one.name, kind, pl.concat([one.texts, other.texts]), rows)
    return Words(one.name, kind, one.each().fill_null(other.each()))


def _literal_kind(node: exp.Expr) -> str | None:
    match node:
        case exp.Literal(is_string=True):
            return "text"
        case exp.Literal() | exp.Neg(this=exp.Literal(is_string=False)):
            return "number"
    return None


def _literals(nodes: Sequence[exp.Expr]) -> Operand:
    """Texts, or numbers, as one operand."""
    name = _name(nodes[0]) + ", ..." * (len(nodes) > 1)
    if nodes[0].is_string:
        return Words(name, "literal", pl.Series([node.this for node in nodes]).str.normalize("NFC"))
    spellings = ["-" + node.this.this if isinstance(node, exp.Neg) else node.this for node in nodes]
    values = pl.Series(spellings).cast(pl.Float64, strict=False)
    if values.has_nulls():
        raise RuleError(
            f"{brief(spellings[values.is_null().arg_true()[0]])} is no number. Write it like 9.99."
        )
    return Numbers(name, "number", values.to_numpy(), spellings)


def _casefold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _arguments(node: exp.Expr) -> list[exp.Expr]:
    return list(node.iter_expressions())


def _name(node: exp.Expr) -> str:
    """The node as the rule writes it, or in a few words if it is large."""
    if len(list(islice(node.dfs(), _LARGE))) < _LARGE:
        return brief(node.sql(unsupported_level=ErrorLevel.IGNORE).replace('"', ""))
    column = node.find(exp.Column, bfs=False)
    return "the expression" + (f" with {brief(column.name)}" if column else "")


def _unsupported(node: exp.Expr) -> RuleError:
    return RuleError(f"{_name(node)} is not supported. {SUPPORTED}")
