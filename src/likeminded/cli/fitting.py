"""The command that fits a model."""

import likeminded as lm
from likeminded.cli import options


def fit(
    data: options.Data,
    output: options.ModelOutput,
    method: options.Method = "best",
    profile: options.Profile = "ptp",
    as_of: options.AsOf = None,
    window: options.Window = None,
    past: options.Past = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Learn from a data folder, and write one model file."""
    from likeminded.cli.folder import fit_folder
    from likeminded.cli.terminal import note

    model = lm.LikeMinded(
        method=method, profile=profile, as_of=as_of, window=window, past=past, seed=seed, threads=threads
    )
    with fit_folder(model, data, output):
        summary = model.summary
        note("Fitted {events:,} events of {users:,} users and {items:,} items".format(**summary))
        note(f"Periods: {summary['periods']}")
        note(
            "Users by basis: " + ", ".join(f"{basis} {count:,}" for basis, count in summary["basis"].items())
        )
        by_item = " (there are no tags)" if summary["profile"] != profile.lower() else ""
        note(f"Method: {summary['method']}. Profile: {summary['profile']}{by_item}")
        note(f"Features: {', '.join(summary['features'])}")
        if not summary["trees"]:
            note("There were too few different pairs to learn from: every predicted similarity is the mean.")
