"""The commands that look at a data folder."""

import likeminded as lm
from likeminded.cli import options


def check(
    data: options.Data, as_of: options.AsOf = None, window: options.Window = None, past: options.Past = None
) -> None:
    """What a data folder holds, and what looks wrong."""
    import polars as pl

    from likeminded.cli.terminal import progress_bars, say, show

    with progress_bars():
        overview = lm.check(data, as_of=as_of, window=window, past=past)
    tables, floats = overview.tables, pl.col(pl.Float64)
    percents = (floats * 100).round(1).cast(pl.String) + "%"
    sections = {
        "Tables": tables.drop("times", "first", "last"),
        "Times": tables.select("table", "times", "first", "last").drop_nulls("first"),
        "Values": overview.values.with_columns(floats.round(3).cast(pl.String).str.strip_suffix(".0")),
        f"Users by basis ({overview.periods})": overview.basis,
        "Coverage of the users and items that have events": overview.coverage.with_columns(percents),
        "Sizes": overview.sizes,
        "Attributes": overview.attributes,
    }
    for heading, frame in sections.items():
        if frame.height:
            say(heading, heading=True)
            show(frame)
    warnings = overview.warnings or (() if overview.problems else ("None.",))
    for heading, lines in ("Notes", overview.notes), ("Warnings", warnings):
        if lines:
            say(heading, heading=True)
        for line in lines:
            say(f"- {line}")
    if overview.problems:
        raise lm.DataError(*overview.problems)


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
    from likeminded.queries import Profiles

    people, files = read_people(person or [])
    check_output(output, users, *files)
    ids = None if asked is None else ids_in(asked, "user_id")
    profiles = Profiles(read_folder(data, output), profile, as_of, window)
    groups: list[object] = [
        *([list(people.values())] if people else []),
        *([ids] if ids is None or len(ids) else []),
    ]
    answers = [profiles.of(group) for group in groups]
    deliver(answers, output)
    note(f"Periods: {profiles.periods}")
    if ids is not None and len(empty := ids.filter(~ids.is_in(answers[-1]["user_id"].implode()))):
        note(
            f"No profile for {len(empty):,} of {len(ids):,} users, such as {empty[0]!r}: they are unknown, "
            "or viewed no tagged item in the window."
        )
    note("Individuality is high for mainstream taste.")
