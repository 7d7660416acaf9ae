"""The command that backtests lists."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import likeminded as lm
from likeminded import options
from likeminded.cli import arguments
from likeminded.core.errors import UsageError, brief
from likeminded.storage.addresses import as_path

_NO_WIN = 3  # The exit code, after 1 for bad data and 2 for bad usage.
_REPORT_HELP = "The page. REPORT.json goes beside it."
_SPLIT_HELP = "Write the known data and the test users, for another system. Without -o, do only that."
_COMPARE_HELP = "Also score another system's lists: user_id, item_id, and rank or score. May be repeated."
_WIN_HELP = f"Exit with {_NO_WIN} unless likeminded clearly beats every rival."


def evaluate(
    data: arguments.Data,
    output: Annotated[Path | None, arguments.output("REPORT.html", _REPORT_HELP)] = None,
    k: arguments.K = options.K.default,
    quick: Annotated[bool, Option("--quick", help="Skip the refit without each table.")] = False,
    write_split: Annotated[Path | None, Option(metavar="DIR", help=_SPLIT_HELP)] = None,
    compare: Annotated[list[str] | None, Option(metavar="NAME=FILE", help=_COMPARE_HELP)] = None,
    require_win: Annotated[bool, Option("--require-win", help=_WIN_HELP)] = False,
    goal: arguments.Goal = None,
    profile: arguments.Profile = "ptp",
    as_of: arguments.AsOf = None,
    window: arguments.Window = None,
    past: arguments.Past = None,
    seed: arguments.Seed = 0,
    threads: arguments.Threads = None,
) -> None:
    """Test whether it beats ALS, EASE and what you run."""
    files = _named_files(compare or [])
    if output is None and (write_split is None or files or require_win):
        raise UsageError("say where the report goes with -o REPORT.html. Only --write-split can do without")
    from likeminded.cli.files import check_beside, check_target, read_folder, report
    from likeminded.cli.terminal import note, progress_bars
    from likeminded.evaluation import split

    of_split: dict[str, Any] = {"goal": goal, "as_of": as_of, "window": window, "past": past, "seed": seed}
    results: list[Any] = []
    if write_split is not None:
        write_split = as_path(write_split)
        check_beside(write_split / split.TEST_USERS_FILE if write_split.is_dir() else write_split, data)

    def save_split(dataset: lm.Dataset) -> None:
        if write_split is not None:
            users = split.write_split(dataset, write_split, **of_split)
            note(
                f"Wrote the known data to {write_split}, and the {users.height:,} users to make lists for to "
                f"{write_split / split.TEST_USERS_FILE}. It is personal data, so only its owner may read it."
            )

    def work(dataset: lm.Dataset) -> Any:
        save_split(dataset)
        results.append(
            lm.evaluate(
                dataset, k=k, quick=quick, compare=files, profile=profile, threads=threads, **of_split
            )
        )
        return results[0]

    if output is None:
        with progress_bars():
            save_split(read_folder(data))
        return
    from likeminded.reports import figures_path

    for target in output, figures_path(output):
        check_target(target, *files.values())
    report("Backtest", data, output, work)
    if require_win:
        try:
            results[0].require_win()
        except lm.LikeMindedError as error:
            note(f"No win: {error}")
            raise Exit(_NO_WIN) from error


def _named_files(given: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for text in given:
        name, _, path = text.partition("=")
        if not name or not path:
            raise UsageError(
                f"--compare is '{brief(text)}': give a name and a file, such as current=lists.csv"
            )
        if name in files:
            raise UsageError(f"--compare names '{brief(name)}' twice: give each file a name of its own")
        files[name] = as_path(path)
    return files
