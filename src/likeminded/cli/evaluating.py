"""The command that backtests lists."""

from functools import partial
from typing import Annotated, Any

from typer import Option

import likeminded as lm
from likeminded import options
from likeminded.cli import arguments
from likeminded.cli.data import Report


def evaluate(
    data: arguments.Data,
    output: Report,
    k: arguments.K = options.K.default,
    quick: Annotated[bool, Option("--quick", help="Skip the refit without each table.")] = False,
    goal: arguments.Goal = None,
    profile: arguments.Profile = "ptp",
    as_of: arguments.AsOf = None,
    window: arguments.Window = None,
    past: arguments.Past = None,
    seed: arguments.Seed = 0,
    threads: arguments.Threads = None,
) -> None:
    """Test whether it beats simple baselines on your data."""
    from likeminded.cli.files import report

    usual: dict[str, Any] = {"as_of": as_of, "window": window, "past": past, "seed": seed, "threads": threads}
    report(
        "Backtest", data, output, partial(lm.evaluate, k=k, quick=quick, goal=goal, profile=profile, **usual)
    )
