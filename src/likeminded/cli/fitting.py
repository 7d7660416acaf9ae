"""The command that fits a model."""

from pathlib import Path
from typing import Annotated

from typer import Option

import likeminded as lm
from likeminded.cli import options


def fit(
    data: options.Data,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    method: Annotated[
        str, Option(metavar="best|paper", help="Our default, or the published method.")
    ] = "best",
    profile: options.Profile = "ptp",
    as_of: options.AsOf = None,
    window: options.Window = None,
    past: options.Past = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Learn from a data folder, and write one model file."""
    from likeminded.cli.folder import read_folder
    from likeminded.cli.output import check_target
    from likeminded.cli.terminal import note, progress_bars

    model = lm.LikeMinded(
        method=method, profile=profile, as_of=as_of, window=window, past=past, seed=seed, threads=threads
    )
    check_target(output)
    dataset = read_folder(data, output)
    with progress_bars():
        model.fit(dataset).save(output)
    summary = model.summary
    note("Fitted {events:,} events of {users:,} users and {items:,} items".format(**summary))
    note(f"Periods: {summary['periods']}")
    note("Users by basis: " + ", ".join(f"{basis} {count:,}" for basis, count in summary["basis"].items()))
    by_item = " (there are no tags)" if summary["profile"] != profile.lower() else ""
    note(f"Method: {summary['method']}. Profile: {summary['profile']}{by_item}")
    note(f"Features: {', '.join(summary['features'])}")
    if not summary["trees"]:
        note("There were too few different pairs to learn from: every predicted similarity is the mean.")
    note(f"Wrote {output}. It holds personal data, so only its owner may read it.")
