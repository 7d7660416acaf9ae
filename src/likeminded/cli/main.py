"""The list of commands, and how the program ends."""

import os
import sys

import typer

from likeminded.cli import (
    answers,
    changing,
    demo,
    evaluating,
    fitting,
    importing,
    inspecting,
    ratings,
    reducing,
    serving,
)
from likeminded.cli.stopping import quiet_stops
from likeminded.errors import LikeMindedError, UsageError

app = typer.Typer(
    help="Which users are alike in taste, and what to show them. Start with: likeminded demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (
    demo.demo,
    demo.synth,
    inspecting.check,
    inspecting.profile,
    reducing.reduce,
    fitting.fit,
    answers.score,
    answers.similar,
    answers.recommend,
    answers.explain,
    answers.interests,
    answers.lookalike,
    answers.suggest_friends,
    changing.update,
    changing.forget,
    serving.serve,
    evaluating.evaluate,
    evaluating.study,
):
    app.command()(command)
app.command("import")(importing.import_data)
app.add_typer(ratings.app, name="ratings")


def run() -> None:
    """Exit 0 on success, 1 on bad data and 2 on bad usage. Typer ends a closed pipe quietly."""
    try:
        with quiet_stops():
            app(prog_name="likeminded")
    except (LikeMindedError, OSError, MemoryError) as error:
        from likeminded.cli.terminal import note

        for problem in getattr(error, "problems", [str(error) or "out of memory"]):
            note(f"Error: {problem}")
        if isinstance(error, OSError):  # Or Python would try the failed output again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2 if isinstance(error, UsageError) else 1)
