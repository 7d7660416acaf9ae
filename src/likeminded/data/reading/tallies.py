"""Counts behind the decisions that are made for a whole column, such as which of day and month comes first.

Tallies add up. A column that is cleaned in pieces gives each piece the sum, so that all decide alike.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Tally: TypeAlias = Counter[str | float]


def lead(counts: Mapping[str, int]) -> Tally:
    """How many more cells each way of reading makes sense of than the worst does."""
    return Counter({way: count - min(counts.values()) for way, count in counts.items()})


def favoured(whole: Tally | None, ways: Sequence[str]) -> str | None:
    """The way with the greatest lead, if any has one. Cells that fit only another way are then faults."""
    if whole is None or not any(whole[way] for way in ways):
        return None
    return max(ways, key=whole.__getitem__)
