"""How long work says where it is. The library never prints: whoever wants to know passes a listener."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Listener = Callable[[str, int, int], None]
T = TypeVar("T")

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def watch(listener: Listener | None) -> Iterator[None]:
    """Within the block, call `listener(task, done, total)` as long work advances."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(task: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(task, done, total)


def track(task: str, steps: Iterable[T], total: int = 0) -> Iterator[T]:
    """Yield the steps, reporting before each and after the last. `total` is for steps without a length."""
    total = len(steps) if isinstance(steps, Sized) else total
    report(task, 0, total)
    for done, step in enumerate(steps, 1):
        yield step
        report(task, done, total)
