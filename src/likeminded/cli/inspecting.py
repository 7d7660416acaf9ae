"""The commands that look at a data folder."""

import likeminded as lm
from likeminded.cli import options


def check(
    data: options.Data, as_of: options.AsOf = None, window: options.Window = None, past: options.Past = None
) -> None:
    """What was read, who has which evidence, and what looks wrong."""
    import polars as pl

    from likeminded.cli.terminal import progress_bars, say, show

    with progress_bars():
        overview = lm.check(lm.Dataset.read(data), as_of=as_of, window=window, past=past)
    tables = overview.tables
    percent = pl.format("{}%", (100 * pl.col("coverage")).round(1)).alias("coverage")
    sections = {
        "Tables": tables.drop("times", "first", "last"),
        "Times": tables.select("table", "times", "first", "last").drop_nulls("first"),
        f"Users by basis ({overview.periods})": overview.basis,
        "Coverage of the users and items that have events": overview.coverage.with_columns(percent),
        "Attributes": overview.attributes,
    }
    for heading, frame in sections.items():
        if frame.height:
            say(heading, heading=True)
            show(frame)
    for heading, lines in ("Notes", overview.notes), ("Warnings", overview.warnings or ["None."]):
        if lines:
            say(heading, heading=True)
        for line in lines:
            say(f"- {line}")


def profile(
    data: options.Data,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    person: options.People = None,
    profile: options.Profile = "ptp",
    as_of: options.AsOf = None,
    window: options.Window = None,
    output: options.Output = None,
) -> None:
    """Each user's tags and their weights, over the window."""
    asked = options.who(user, users, everyone, person)
    from likeminded.cli.folder import read_folder
    from likeminded.cli.output import check_output, deliver
    from likeminded.cli.people import read_people
    from likeminded.cli.terminal import note
    from likeminded.data.asking import ids_in

    people, files = read_people(person or [])
    check_output(output, users, *files)
    ids = None if asked is None else ids_in(asked, "user_id")
    dataset = read_folder(data, output)
    groups: list[object] = [
        *([list(people.values())] if people else []),
        *([ids] if ids is None or len(ids) else []),
    ]
    answers = [lm.profiles(dataset, group, profile=profile, as_of=as_of, window=window) for group in groups]
    deliver(answers, output)
    note(f"Periods: {lm.check(dataset, as_of=as_of, window=window).periods}")
    if ids is not None and len(empty := ids.filter(~ids.is_in(answers[-1]["user_id"].implode()))):
        note(
            f"No profile for {len(empty):,} of {len(ids):,} users, such as {empty[0]!r}: they are unknown, "
            "or viewed no tagged item in the window."
        )
    note("Individuality is high for mainstream taste.")
