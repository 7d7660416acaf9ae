"""The one error family, and checks that raise it. Each message says what is wrong, where, and the fix."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real

_on_command_line = ContextVar("on_command_line", default=False)


class LikeMindedError(Exception):
    """The base of every error that the caller can put right.

    Example:
        >>> try:
        ...     lm.LikeMinded(method="magic")
        ... except lm.LikeMindedError as error:
        ...     print(type(error).__name__)
        UsageError
    """


class DataError(LikeMindedError):
    """Tables that cannot be used as they are.

    Args:
        *problems: One message for each fault found. The attribute `problems` holds them.

    Example:
        >>> try:
        ...     model.explain("u2", item="no such item")
        ... except lm.DataError as error:
        ...     print(len(error.problems))
        1
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class ModelFileError(LikeMindedError):
    """A model file that is missing, damaged, or from a newer release.

    Example:
        >>> try:
        ...     lm.load("missing.lm")
        ... except lm.ModelFileError as error:
        ...     print("missing.lm" in str(error))
        True
    """


class OutputError(LikeMindedError):
    """A result that could not be written. Whatever was at its path before is intact.

    Example:
        >>> try:
        ...     model.save("export/events.parquet/model.lm")
        ... except lm.OutputError as error:
        ...     print("model.lm" in str(error))
        True
    """


class UsageError(LikeMindedError, ValueError):
    """A setting or an argument that makes no sense, whatever the data. It is also a `ValueError`.

    Example:
        >>> try:
        ...     lm.LikeMinded(method="magic")
        ... except lm.UsageError as error:
        ...     print(error)
        method is 'magic': give best or paper
    """


class OptionError(UsageError):
    """A fault in one option of a question, which `option` names."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(option, message)
        self.option = option

    def __str__(self) -> str:
        return str(self.args[1])


class SparkError(LikeMindedError):
    """Spark is not installed, did not start, or gave up on a job."""


def require(condition: object, part: str) -> None:
    """Guard what kernels rely on. Fitting always meets it, so a failure means an altered model file."""
    if not condition:
        raise ModelFileError(f"its {part} do not fit together")


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """The argument as an int, if it is one from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} is {value!r}: give a whole number from {low:,} to {high:,}")
    return int(value)


def seed_number(seed: object) -> int:
    return whole_number("seed", seed, 0, 2**31 - 1)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    """The argument in lower case, if it is one of the choices."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise UsageError(f"{name} is {value!r}: give {' or '.join(choices)}")
    return value.lower()


def fraction(name: str, value: object, low: float, high: float) -> float:
    """The argument as a float, if it is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise UsageError(f"{name} is {value!r}: give a number from {low} to {high}")
    return float(value)


def brief(text: str) -> str:
    """Text from the data, cut short and without control codes, so that a message stays one plain line."""
    shown = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:60])
    return shown + "..." * (len(text) > 60)


def listed(texts: Iterable[str], most: int = 12) -> str:
    """Texts from the data, quoted for a message: the first `most`, and a count of the rest."""
    shown = [f"'{brief(text)}'" for text in texts]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(count: float, noun: str) -> str:
    """A count with its noun: "1 item", "2,000 items"."""
    return f"{count:,} {noun}" + "s" * (count != 1)


@contextmanager
def command_line_wording() -> Iterator[None]:
    """Within the block, `argument` names options as a command takes them."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def on_command_line() -> bool:
    return _on_command_line.get()


def argument(name: str, value: str | None = None) -> str:
    """An option as the caller would write it: `window="7d"` in Python, `--window 7d` in a shell."""
    if _on_command_line.get():
        return f"--{name.replace('_', '-')}" + ("" if value is None else f" {value}")
    return f"{name}=" + ("" if value is None else f'"{value}"')
