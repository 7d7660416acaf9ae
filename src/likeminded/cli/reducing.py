"""The command that reduces a log on Spark."""

from pathlib import Path
from typing import Annotated

from typer import Option

from likeminded.cli import options


def reduce(
    data: options.Data,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="A new or empty folder.")],
    spark: Annotated[
        str, Option(metavar="MASTER", help="Where to run, such as spark://host:7077.")
    ] = "local[*]",
) -> None:
    """Merge a big log on Spark, without changing its model."""
    from likeminded.cli.terminal import note, progress_bars
    from likeminded.spark import reducing, sessions

    reducing.check_place(output, [])
    with sessions.session(spark) as session, progress_bars():
        result = reducing.reduce(session, data, output)
    for text in result.notes:
        note(f"Note: {text}")
    for name, rows in result.rows_read.items():
        note(f"Reduced {name} from {rows:,} rows to {result.rows_written[name]:,}")
    note(f"Wrote {output}. It holds personal data, so only its owner may read it.")
