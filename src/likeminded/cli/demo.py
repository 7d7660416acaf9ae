"""The commands that make synthetic data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import likeminded as lm
from likeminded.arguments import one_of
from likeminded.cli import options


def demo(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to put the data and the model.")] = Path(
        "likeminded-demo"
    ),
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """See it all work on a synthetic community."""
    from likeminded.cli.tour import give_tour

    give_tour(folder, seed, threads)


def synth(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    user_count: Annotated[int, Option(metavar="N", help="From 20 to 10 million.")] = 2000,
    format: Annotated[str, Option(metavar="csv|parquet", help="The tables' file format.")] = "csv",
    seed: options.Seed = 0,
) -> None:
    """Write a synthetic data folder with every table."""
    from likeminded.cli.folder import write_folder
    from likeminded.cli.terminal import note, progress_bars

    ending = one_of("format", format, ("csv", "parquet"))
    with progress_bars():
        data = lm.synthesize(user_count, seed=seed)
        write_folder(data, folder, ending)
    sizes = ", ".join(f"{name} {table.height:,}" for name, table in data.tables.items())
    note(f"Wrote synthetic tables to {folder}. Rows: {sizes}")
