"""The text of a condition as sqlglot's tree, within limits that bound the cost of parsing and testing it.

The parser knows all of SQL, and backtracks in places. So it is given only the tokens that a condition needs.
"""

from itertools import pairwise, zip_longest

from sqlglot import Dialect, exp, tokenize
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from likeminded.core.errors import brief
from likeminded.data.conditions.operands import RuleError

MAX_LENGTH = 50_000
MAX_DEPTH = 16
MAX_TERMS = 200
"""Of names, operators and keywords. Literals and the commas of `IN` do not count, so a list can be long."""

SUPPORTED = (
    "Use AND, OR, NOT, comparisons, BETWEEN, IN, IS, LIKE, ILIKE, arithmetic, COALESCE, LOWER, UPPER, ABS, "
    "YEAR and DATE."
)

_FUNCTIONS = {"COALESCE", "IFNULL", "LOWER", "UPPER", "ABS", "YEAR", "DATE"}
_KEYWORDS = {"AND", "OR", "NOT", "BETWEEN", "IN", "IS", "LIKE", "ILIKE", "ESCAPE", "NULL", "TRUE", "FALSE"}
_KEYWORDS |= {"DISTINCT", "FROM"}
_SYMBOLS = {"=", "==", "<>", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "(", ")", ",", "."}
_LITERALS = (TokenType.NUMBER, TokenType.STRING)
_CLOCKS = {"NOW", "TODAY", "CURRENT_DATE", "CURRENT_TIMESTAMP", "INTERVAL"}

_START = "WHERE "
"""Goes before the text, since the tokenizer takes a first word such as `show` for a command."""


def parse(where: str) -> exp.Expr:
    """The tree of one SQL expression."""
    if not isinstance(where, str) or not where.strip():
        raise RuleError("give a condition as text, such as year >= 1990.")
    if len(where) > MAX_LENGTH:
        raise RuleError(
            f"it has {len(where):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Put a long list of items in the option only."
        )
    text = _START + where.encode(errors="replace").decode()
    try:
        tokens = tokenize(text, read="sqlite")[1:]  # It takes "a", `a` and [a] for names.
    except TokenError:
        raise RuleError("a quote or a comment is not closed. Within a text, write ' as ''.") from None
    for token, following in zip_longest(tokens, tokens[1:]):
        _admit(token, following, text)
    _check_size(tokens)
    try:
        (tree,) = Dialect().parser().parse_into(exp.Condition, tokens, text)
    except ParseError as error:
        fault = error.errors[0]
        place = brief((fault["start_context"][-30:] + fault["highlight"]).removeprefix(_START))
        raise RuleError(
            f'cannot read it from the end of "{place}". '
            "Write one SQL expression, such as available AND year >= 1990."
        ) from None
    if tree is None:
        raise RuleError("give a condition, such as year >= 1990.")
    return tree


def _admit(token: Token, following: Token | None, text: str) -> None:
    """Refuse a token that no condition needs. A word that is no keyword here becomes a column's name."""
    written, next_type = text[token.start : token.end + 1], following and following.token_type
    word, token.comments = written.upper(), []
    if token.token_type in (*_LITERALS, TokenType.IDENTIFIER) or word in _KEYWORDS or word in _SYMBOLS:
        return
    place = f"{brief(written)}, at character {token.start - len(_START) + 1:,},"
    if word in _CLOCKS:
        raise RuleError(f"{place} is not supported. Write the date, as in published_at >= '2015-08-30'.")
    if next_type == TokenType.L_PAREN and word in _FUNCTIONS:
        token.token_type = TokenType.VAR
    elif next_type == TokenType.STRING and word in ("DATE", "TIMESTAMP"):
        token.token_type = TokenType[word]
    elif written.isidentifier() and next_type != TokenType.L_PAREN and word not in ("SELECT", "WHERE"):
        token.token_type, token.text = TokenType.IDENTIFIER, written
    else:
        raise RuleError(f"{place} is not supported. {SUPPORTED}")


def _check_size(tokens: list[Token]) -> None:
    terms, are_lists = 0, [False]  # For each open bracket: whether it follows IN.
    for previous, kind in pairwise([TokenType.WHERE, *(token.token_type for token in tokens)]):
        if kind == TokenType.L_PAREN:
            are_lists.append(previous == TokenType.IN)
        elif kind == TokenType.R_PAREN:
            are_lists = are_lists[:-1] or [False]
        elif kind == TokenType.COMMA:
            terms += not are_lists[-1]
        elif previous != TokenType.COMMA or kind not in (TokenType.DASH, TokenType.DOT):
            terms += kind not in _LITERALS
        if len(are_lists) > MAX_DEPTH + 1:
            raise RuleError(f"its brackets nest over {MAX_DEPTH} deep. Write it more simply.")
    if terms > MAX_TERMS:
        raise RuleError(
            f"it has {terms:,} names and operators, and the limit is {MAX_TERMS}. "
            "Write a = 1 OR a = 2 as a IN (1, 2), or work the rule out as a column of the items table."
        )
