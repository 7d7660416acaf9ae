"""Progress reports of long work. The library never prints: whoever wants to know passes a listener."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Listener = Callable[[str, int, int], None]
T = TypeVar("T")

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def watch(listener: Listener | None) -> Iterator[None]:
    """Report the progress of long work within a `with` block. The library itself prints nothing.

    Args:
        listener: Called as `listener(task, done, total)` as each task advances. None turns reports off.

    Yields:
        Nothing: the block needs no `as`.

    Example:
        >>> tasks = []
        >>> with lm.watch(lambda task, done, total: tasks.append(task)):
        ...     model = lm.LikeMinded(method="paper").fit(lm.Dataset.read("export"))
        >>> "Learning similarity" in tasks
        True
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(task: str, done: int, total: int) -> None:
    """Tell the listener, if there is one, how far a task is."""
    if listener := _listener.get():
        listener(task, done, total)


def track(task: str, steps: Iterable[T], total: int = 0) -> Iterator[T]:
    """Yield the steps, reporting before each and after the last. `total` is for steps without a length."""
    total = len(steps) if isinstance(steps, Sized) else total
    report(task, 0, total)
    for done, step in enumerate(steps, 1):
        yield step
        report(task, done, total)
