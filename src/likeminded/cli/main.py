"""The list of commands, and how the program ends."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from likeminded.cli import arguments, data, evaluating, models, questions
from likeminded.core.errors import LikeMindedError, UsageError, command_line_wording
from likeminded.storage.atomic import discard_drafts

_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h\n"  # Progress bars hide it.
_OBJECTS_PER_COLLECTION = 20_000  # At Python's 700, a sixth of starting up goes to looking for garbage.


app = typer.Typer(
    help="Which users are alike in taste, and what to show them. Start with: likeminded demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
ratings_app = typer.Typer(
    help="Predicted ratings, shared taste and influence.", no_args_is_help=True, rich_markup_mode=None
)


def _add(group: typer.Typer, *commands: Callable[..., None]) -> None:
    for command in commands:
        group.command()(command)


# In the order of `--help`.
_add(app, data.demo, data.synth, data.check, data.profile, data.reduce, models.fit)
_add(app, questions.score, questions.similar, questions.recommend, questions.explain)
_add(app, questions.similar_items, questions.users_for, questions.vectors)
_add(app, questions.interests, questions.lookalike, questions.suggest_friends)
_add(app, models.update, models.forget, models.upgrade, models.info, models.serve)
_add(app, evaluating.evaluate, data.study)
app.command("import")(data.import_data)
app.add_typer(ratings_app, name="ratings")
ratings_app.command("fit")(models.fit_ratings)
_add(ratings_app, questions.predict, questions.recommend_rated, questions.shared_interests)
_add(ratings_app, questions.influencers, questions.controversial)
ratings_app.command("evaluate")(data.evaluate_ratings)

_READ_NO_TEXT = (data.demo, data.synth, models.upgrade, models.info, models.serve, questions.controversial)
for _one in (*app.registered_commands, *ratings_app.registered_commands):
    if _one.callback and _one.callback not in _READ_NO_TEXT:
        _one.callback = arguments.with_encoding(_one.callback)


def run() -> None:
    """Exit 0 on success, 1 on bad data and 2 on bad usage. Typer ends a closed pipe quietly."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # Or Python would go through every library's objects again as it exits.
    try:
        with _quiet_stops(), command_line_wording():
            app(prog_name="likeminded")
    except (LikeMindedError, OSError, MemoryError) as error:
        from likeminded.cli.terminal import note

        for problem in getattr(error, "problems", [str(error) or "out of memory"]):
            note(f"Error: {problem}")
        if isinstance(error, OSError):  # Or Python would try the failed output again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2 if isinstance(error, UsageError) else 1)


@contextmanager
def _quiet_stops() -> Iterator[None]:
    """Within the block, Ctrl-C and `kill` end the process at once, quietly, and with no draft left.

    An exception would not do: numba's compiler can swallow it, py4j logs it, and it waits for threads.
    """
    numbers = (one for one in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(one) is not signal.SIG_IGN)
    before = {number: signal.signal(number, _stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(number: int, _: object) -> None:
    discard_drafts()
    if os.isatty(_STDERR):
        os.write(_STDERR, _SHOW_CURSOR)
    os._exit(128 + number)
