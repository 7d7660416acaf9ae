"""The commands that change a model's evidence without training it again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

import likeminded as lm
from likeminded.cli import options
from likeminded.errors import OutputError, UsageError

M = TypeVar("M", bound="lm.LikeMinded | lm.SharedInterests")
Target = Annotated[
    Path,
    Option("-o", "--output", metavar="MODEL", help="The model file to write, which may be MODEL itself."),
]


def update(
    model: options.Model,
    data: Annotated[Path, Argument(metavar="DATA", help="A folder with new rows of any of the tables.")],
    output: Target,
    as_of: options.AsOf = None,
    threads: options.Threads = None,
) -> None:
    """Take in new rows without training again."""
    from likeminded.cli.folder import check_beside
    from likeminded.cli.questions import open_model
    from likeminded.cli.terminal import note

    check_beside(output, data)
    with _changing(lambda: open_model(lm.LikeMinded, model, threads), output) as changed:
        changed.update(data, as_of=as_of)
    note("Periods: {periods}. Active users: {active_users:,}".format(**changed.summary))


def forget(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file written by `fit` or `ratings fit`.")],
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
    with _changing(lambda: lm.load(model, threads=threads), output) as changed:
        changed.forget(users or user)
    if not output.samefile(model):
        note(f"{model} still holds them: replace or delete it, and any other copy.")


@contextmanager
def _changing(open_model: Callable[[], M], output: Path) -> Iterator[M]:
    """Saving over a file that changed meanwhile could bring back users who were just forgotten."""
    from filelock import FileLock

    from likeminded.cli.terminal import note, progress_bars
    from likeminded.storage.atomic import DRAFT_PREFIX

    target = output.resolve()
    with FileLock(target.with_name(f"{DRAFT_PREFIX}{target.name[:100]}.lock")), progress_bars():
        before, model = _version(output), open_model()
        yield model
        if _version(output) != before:  # By something that takes no lock, such as `fit` or `mv`.
            raise OutputError(
                f"{output} was changed by something else meanwhile, and is left so. Run this again"
            )
        model.save(output)
    for text in model.notes:
        note(text)
    note(f"Wrote {output}.")


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
