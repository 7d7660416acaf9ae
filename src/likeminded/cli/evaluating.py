"""The commands that measure a data folder: the backtest and the study."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import likeminded as lm
from likeminded.cli import options

Report = Annotated[
    Path, Option("-o", "--output", metavar="REPORT.html", help="The page. REPORT.json goes beside it.")
]


def evaluate(
    data: options.Data,
    output: Report,
    k: options.K = 10,
    quick: Annotated[bool, Option("--quick", help="Skip the refit without each table.")] = False,
    profile: options.Profile = "ptp",
    as_of: options.AsOf = None,
    window: options.Window = None,
    past: options.Past = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Test whether it beats simple baselines on your data."""
    from likeminded.cli.reporting import report

    usual: dict[str, Any] = {"as_of": as_of, "window": window, "past": past, "seed": seed, "threads": threads}
    report("Backtest", data, output, partial(lm.evaluate, k=k, quick=quick, profile=profile, **usual))


def _size(text: str) -> Any:
    return Option(metavar="N", help=text)


def study(
    data: options.Data,
    output: Report,
    full: Annotated[
        bool, Option("--full", help="The paper's protocol: a million pairs and ten folds. Far slower.")
    ] = False,
    pairs: Annotated[int | None, _size("Pairs to train and test models on. [default: 100000]")] = None,
    folds: Annotated[int | None, _size("Folds that choose settings; 1 is a hold-out. [default: 1]")] = None,
    targets: Annotated[int | None, _size("Users to make lists for. [default: 2000]")] = None,
    candidates: Annotated[int | None, _size("Each target's pool of neighbours. [default: 5000]")] = None,
    as_of: options.AsOf = None,
    window: options.Window = None,
    past: options.Past = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Report what makes your users alike."""
    from likeminded.cli.reporting import report

    usual: dict[str, Any] = {"as_of": as_of, "window": window, "past": past, "seed": seed, "threads": threads}
    sizes: dict[str, Any] = {"pairs": pairs, "folds": folds, "targets": targets, "candidates": candidates}
    report("Study", data, output, partial(lm.study, full=full, **sizes, **usual))
