"""The commands that put questions to a model."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import likeminded as lm
from likeminded.cli import options
from likeminded.errors import UsageError


def score(
    model: options.Model,
    pairs: Annotated[Path, Option(metavar="FILE", help="A file with user_id and other_id columns.")],
    person: options.People = None,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """How alike the two users of each pair are."""
    from likeminded.cli.questions import Question

    question = Question.open(lm.LikeMinded, model, person, output, threads, pairs)
    question.about_pairs(question.model.score, pairs, "other_id")


def similar(
    model: options.Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    person: options.People = None,
    k: options.K = 10,
    exact: Annotated[
        bool, Option("--exact", help="Score every active user, however many there are.")
    ] = False,
    spark: options.Spark = None,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """The active users most like each user."""
    asked = options.who(user, users, everyone, person)
    from likeminded.cli.questions import Question
    from likeminded.queries import Similar

    question = Question.open(lm.LikeMinded, model, person, output, threads, users)
    question.put(Similar(k, exact), asked, spark)


def recommend(
    model: options.Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    person: options.People = None,
    k: options.K = 10,
    only: options.Only = None,
    exclude: options.Exclude = None,
    include_seen: options.IncludeSeen = False,
    spark: options.Spark = None,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """The items to show each user."""
    asked = options.who(user, users, everyone, person)
    from likeminded.cli.questions import Question
    from likeminded.queries import Recommend

    question = Question.open(lm.LikeMinded, model, person, output, threads, users, only, exclude)
    question.put(
        Recommend(k, question.item_list(only), question.item_list(exclude), include_seen), asked, spark
    )


def suggest_friends(
    model: options.Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    person: options.People = None,
    k: options.K = 10,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """Whom each user may want to befriend or follow."""
    asked = options.who(user, users, everyone, person)
    from likeminded.cli.questions import Question

    question = Question.open(lm.LikeMinded, model, person, output, threads, users)
    question.about_users(
        partial(question.model.suggest_friends, k=k), asked, k, "they are friends with everyone"
    )


def interests(
    model: options.Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    person: options.People = None,
    k: options.K = 10,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """Each user's main tags, measured or predicted."""
    asked = options.who(user, users, everyone, person)
    from likeminded.cli.questions import Question

    question = Question.open(lm.LikeMinded, model, person, output, threads, users)
    question.about_users(partial(question.model.interests, k=k), asked, k, "nothing points to any tag")


def lookalike(
    model: options.Model,
    seeds: Annotated[
        Path, Option(metavar="FILE", help="The users to resemble: a file with a user_id column.")
    ],
    k: options.K = 1000,
    exclude: Annotated[
        Path | None, Option(metavar="FILE", help="Users to leave out; the same column.")
    ] = None,
    person: options.People = None,
    lift: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the test on held-out seeds here.")
    ] = None,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """An audience that looks like some seeds, and its lift."""
    from likeminded.cli.audiences import find_audience
    from likeminded.cli.questions import Question

    find_audience(
        Question.open(lm.LikeMinded, model, person, output, threads, seeds, exclude), seeds, exclude, k, lift
    )


def explain(
    model: options.Model,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user's id.")] = None,
    person: options.People = None,
    other: Annotated[str | None, Option(metavar="ID", help="Explain the similarity to this user.")] = None,
    item: Annotated[str | None, Option(metavar="ID", help="Explain this item's score.")] = None,
    output: options.Output = None,
) -> None:
    """Why a pair or an item has its score. For operators."""
    if (other is None) == (item is None):
        raise UsageError("say what to explain with exactly one of --other ID and --item ID")
    if user and len(user) > 1:
        raise UsageError("explain takes one --user: name the second with --other")
    from likeminded.cli.questions import Question

    question = Question.open(lm.LikeMinded, model, person, output, None)
    question.about_reasons(user[0] if user else None, other, item)
