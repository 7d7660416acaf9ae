"""Notes, tables and progress bars for people. Text from the data is never read as markup or control codes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import polars as pl
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from likeminded.core.display import cell_text
from likeminded.core.progress import watch

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_errors = Console(stderr=True)
_showing = ContextVar("showing", default=False)  # An inner block adds to the bars of the outer one.


def note(*lines: str) -> None:
    """Lines on stderr."""
    for line in lines:
        _errors.print(_plain(line, _errors), soft_wrap=True)


def pass_on(notes: Iterable[str]) -> None:
    """Pass on the `notes` of a data set or a model."""
    note(*(f"Note: {text}" for text in notes))


def say(text: str = "", *, heading: bool = False) -> None:
    """A line on stdout."""
    console = Console()
    if heading:
        console.print()
    console.print(_plain(text, console), style="bold" if heading else None, soft_wrap=True)


def show(frame: pl.DataFrame) -> None:
    """An aligned table on stdout."""
    console = Console() if Console().is_terminal else Console(width=10_000)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, kind in frame.schema.items():
        table.add_column(
            _plain(name, console), justify="right" if kind.is_numeric() else "left", overflow="fold"
        )
    for row in frame.iter_rows():
        table.add_row(*(_plain(cell_text(value), console) for value in row))
    console.print(table)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Within the block, show the library's progress on stderr, if that is a terminal."""
    if not _errors.is_terminal or _showing.get():
        yield
        return
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=_errors, transient=True, redirect_stdout=False)
    tasks: dict[str, TaskID] = {}

    def advance(task: str, done: int, total: int) -> None:
        if task not in tasks:
            tasks[task] = bars.add_task(task)
        bars.update(tasks[task], completed=done, total=total or None)

    token = _showing.set(True)
    try:
        with bars, watch(advance):
            yield
    finally:
        _showing.reset(token)


def _plain(text: str, console: Console) -> Text:
    """The text, with control codes and letters that the console cannot encode spelled out as in Python."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    return Text(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
