"""Rules about items: the SQL condition of `where`, and the groups of `max_per`.

`syntax.py` parses a condition within fixed limits, `columns.py` has what it can name, `operands.py` compares
values, and `evaluator.py` walks the tree. No database is involved, so a rule can reach nothing else.
"""

import numpy as np

from likeminded.core.arrays import Bool, Int32
from likeminded.core.errors import OptionError, argument
from likeminded.data.conditions.columns import ItemColumns
from likeminded.data.conditions.operands import RuleError
from likeminded.data.evidence import Evidence


def matching_items(evidence: Evidence, where: str) -> Bool:
    """Mark the items for which a SQL condition is true. As in SQL, one that is unknown does not count."""
    # These import sqlglot, which would slow the start of every command.
    from likeminded.data.conditions.evaluator import evaluate
    from likeminded.data.conditions.syntax import parse

    try:
        truth = evaluate(parse(where), ItemColumns(evidence))
    except RuleError as error:
        raise OptionError("where", f"{_option('where')}: {error}") from None
    return np.broadcast_to(truth == 1, len(evidence.items)).copy()


def item_groups(evidence: Evidence, column: str) -> Int32:
    """For each item, a code from 0 for its value in the column, or -1 if it has none."""
    try:
        return ItemColumns(evidence).find(column).groups(len(evidence.items))
    except RuleError as error:
        raise OptionError("max_per", f"{_option('max_per')}: {error}") from None


def item_columns(evidence: Evidence) -> list[tuple[str, str]]:
    """The name and kind of each column that rules can use: text, category, number, flag, date or tags."""
    return ItemColumns(evidence).kinds()


def _option(name: str) -> str:
    return argument(name).rstrip("=")
