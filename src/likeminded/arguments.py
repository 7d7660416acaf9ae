"""Checks on the plain arguments of public calls."""

from collections.abc import Sequence
from numbers import Integral, Real

from likeminded.errors import UsageError


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} is {value!r}: give a whole number from {low:,} to {high:,}")
    return int(value)


def seed_number(seed: object) -> int:
    return whole_number("seed", seed, 0, 2**31 - 1)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise UsageError(f"{name} is {value!r}: give {' or '.join(choices)}")
    return value.lower()


def fraction(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise UsageError(f"{name} is {value!r}: give a number from {low} to {high}")
    return float(value)
