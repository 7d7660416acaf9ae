"""The command that backtests a model."""

from pathlib import Path
from typing import Annotated

from typer import Option

from likeminded.cli import options


def evaluate(
    data: options.Data,
    output: Annotated[
        Path, Option("-o", "--output", metavar="REPORT.html", help="The page. REPORT.json goes beside it.")
    ],
    k: options.K = 10,
    quick: Annotated[bool, Option("--quick", help="Skip the refit without each table.")] = False,
    profile: options.Profile = "ptp",
    as_of: options.AsOf = None,
    window: options.Window = None,
    past: options.Past = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Test on your own data whether personalising beats simple baselines."""
    from likeminded.cli.folder import read_folder
    from likeminded.cli.output import check_target
    from likeminded.cli.terminal import note, progress_bars, say
    from likeminded.evaluation import backtest
    from likeminded.reports.evaluation import save_report
    from likeminded.reports.files import figures_path

    figures = figures_path(output)
    check_target(output)
    check_target(figures)
    dataset = read_folder(data, output, figures)
    with progress_bars():
        result = backtest.evaluate(
            dataset,
            k=k,
            quick=quick,
            profile=profile,
            as_of=as_of,
            window=window,
            past=past,
            seed=seed,
            threads=threads,
        )
    # Said first, so that a full disk does not cost the outcome of a long run.
    for line in result.summary:
        say(line)
    with progress_bars():
        save_report(result, output, title=f"Backtest of {data.resolve().name}")
    note(f"Wrote {output} and {figures}")
