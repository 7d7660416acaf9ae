"""The commands that change a model's evidence without training it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import likeminded as lm
from likeminded.cli import options
from likeminded.errors import OutputError, UsageError

if TYPE_CHECKING:
    from likeminded.model import LikeMinded
    from likeminded.shared_interests import SharedInterests

Target = Annotated[
    Path,
    Option("-o", "--output", metavar="MODEL", help="The model file to write, which may be MODEL itself."),
]


def update(
    model: options.AnyModel,
    data: Annotated[Path, Argument(metavar="DATA", help="A folder with new rows of any of the tables.")],
    output: Target,
    as_of: options.AsOf = None,
    amounts: Annotated[
        str | None,
        Option(
            metavar="add|replace",
            help="What a weight or count does to the stored one with the same ids and time. "
            "[default: replace it, but refuse to lower it]",
        ),
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Take in new rows without training again."""
    from likeminded.cli.folder import check_beside
    from likeminded.cli.terminal import note

    check_beside(output, data)
    with _changing(model, output, threads) as changed:
        changed.update(data, as_of=as_of, amounts=amounts)
    active = changed.users.filter(basis="recent").height
    note(f"Periods: {changed.summary['periods']}. Active users: {active:,}")


def forget(
    model: options.AnyModel,
    output: Target,
    user: options.User = None,
    users: options.Users = None,
    threads: options.Threads = None,
) -> None:
    """Remove users, and all that is stored of them."""
    if bool(user) == (users is not None):
        raise UsageError("say who with exactly one of --user ID and --users FILE")
    from likeminded.cli.output import check_target
    from likeminded.cli.terminal import note

    check_target(output, users)
    with _changing(model, output, threads) as changed:
        changed.forget(users or user)
    if not output.samefile(model):
        note(f"{model} still holds them: replace or delete it, and any other copy.")


@contextmanager
def _changing(path: Path, output: Path, threads: int | None) -> Iterator["LikeMinded | SharedInterests"]:
    """Saving over a file that changed meanwhile would lose that change."""
    from likeminded.cli.terminal import note, progress_bars
    from likeminded.storage.atomic import locked

    with locked(output), progress_bars():
        before, model = _version(output), lm.load(path, threads=threads)
        yield model
        if _version(output) != before:  # By something that takes no lock, such as `mv`.
            raise OutputError(
                f"{output} was changed by something else meanwhile, and is left so. Run this again"
            )
        model.save(output)
    for text in model.notes:
        note(text)
    note(f"Wrote {output}.")


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
