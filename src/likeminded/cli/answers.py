"""The commands that put questions to a model."""

from pathlib import Path
from typing import Annotated

from typer import Option

from likeminded.cli import options


def score(
    model: options.Model,
    pairs: Annotated[Path, Option(metavar="FILE", help="A file with user_id and other_id columns.")],
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """How alike the two users of each pair are."""
    from likeminded.cli import batches

    batches.answer_pairs(model, pairs, output, threads)


def similar(
    model: options.Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    k: options.K = 10,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """The active users most like each user."""
    asked = options.who(user, users, everyone)
    from likeminded.cli import batches

    batches.answer_users(lambda fitted, ids: fitted.similar(ids, k), model, asked, k, output, threads)


def recommend(
    model: options.Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    k: options.K = 10,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """Unseen items to show each user."""
    asked = options.who(user, users, everyone)
    from likeminded.cli import batches

    batches.answer_users(lambda fitted, ids: fitted.recommend(ids, k), model, asked, k, output, threads)
