"""The list of commands, and how the program ends."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from likeminded.cli import data, models, questions
from likeminded.core.errors import LikeMindedError, UsageError, command_line_wording
from likeminded.storage.atomic import discard_drafts

# SECTION: How Ctrl-C and `kill` end a command: at once, quietly, and with no draft left.


_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h\n"  # Progress bars hide it.


@contextmanager
def quiet_stops() -> Iterator[None]:
    """An exception would not do: numba's compiler can swallow it, py4j logs it, and it waits for threads."""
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


app = typer.Typer(
    help="Which users are alike in taste, and what to show them. Start with: likeminded demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (
    data.demo,
    data.synth,
    data.check,
    data.profile,
    data.reduce,
    models.fit,
    questions.score,
    questions.similar,
    questions.recommend,
    questions.explain,
    questions.interests,
    questions.lookalike,
    questions.suggest_friends,
    models.update,
    models.forget,
    models.upgrade,
    models.serve,
    data.evaluate,
    data.study,
):
    app.command()(command)
app.command("import")(data.import_data)

ratings_app = typer.Typer(
    help="Predicted ratings, shared taste and influence.", no_args_is_help=True, rich_markup_mode=None
)
ratings_app.command("fit")(models.fit_ratings)
for command in (
    questions.predict,
    questions.recommend_rated,
    questions.shared_interests,
    questions.influencers,
    questions.controversial,
):
    ratings_app.command()(command)
ratings_app.command("evaluate")(data.evaluate_ratings)
app.add_typer(ratings_app, name="ratings")


def run() -> None:
    """Exit 0 on success, 1 on bad data and 2 on bad usage. Typer ends a closed pipe quietly."""
    try:
        with quiet_stops(), command_line_wording():
            app(prog_name="likeminded")
    except (LikeMindedError, OSError, MemoryError) as error:
        from likeminded.cli.terminal import note

        for problem in getattr(error, "problems", [str(error) or "out of memory"]):
            note(f"Error: {problem}")
        if isinstance(error, OSError):  # Or Python would try the failed output again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2 if isinstance(error, UsageError) else 1)
