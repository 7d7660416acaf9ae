"""The command that imports a public data set."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import likeminded as lm


def import_data(
    name: Annotated[
        str,
        Argument(metavar="NAME", help="hetrec2011-lastfm-2k, ml-100k, ml-1m, ml-latest-small or filmtrust."),
    ],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="A new or empty folder.")],
    source: Annotated[
        str | None,
        Argument(
            metavar="[SOURCE]",
            help="Its zip file, unpacked folder or web address. [default: download from the publisher]",
        ),
    ] = None,
) -> None:
    """Turn a public data set into a data folder."""
    from likeminded.cli.folder import check_folder, write_folder
    from likeminded.cli.terminal import note, progress_bars
    from likeminded.data.importing import public_set

    public = public_set(name)
    check_folder(output, "csv")
    for text in public.conditions:
        note(text)
    if source is None:
        note(f"Downloading {public.url}")
    with progress_bars():
        data = lm.import_data(name, source)
        write_folder(data, output, "csv", public.conditions)
    for text in data.notes[len(public.conditions) :]:
        note(f"Note: {text}")
    sizes = ", ".join(f"{table} {rows.height:,}" for table, rows in data.tables.items())
    note(f"Wrote {output}. Rows: {sizes}")
