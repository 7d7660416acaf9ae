"""The commands that put questions to a model. Their options come from `options.py`."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import likeminded as lm
from likeminded import options
from likeminded.cli import arguments
from likeminded.cli.arguments import command_for
from likeminded.core.errors import UsageError

RatingsModel = Annotated[Path, Argument(metavar="MODEL", help="A file written by `ratings fit`.")]


def lists_command(
    question: options.Question, *, of_ratings: bool = False, on_spark: bool = False
) -> Callable[..., None]:
    """The command for a question that has a list for each user."""

    def command(
        model: arguments.Model,
        user: arguments.User = None,
        users: arguments.Users = None,
        everyone: arguments.All = False,
        person: arguments.People = None,
        output: arguments.Output = None,
        spark: arguments.Spark = None,
        threads: arguments.Threads = None,
        **given: Any,
    ) -> None:
        chosen = arguments.chosen_users(user, users, everyone, person)
        from likeminded.cli.answering import Session

        kind: Any = lm.SharedInterests if of_ratings else lm.LikeMinded
        session = Session.open(kind, model, person, output, threads, users, *given.values())
        session.write_lists(question, given, chosen, spark)

    own = dict(inspect.signature(command).parameters)
    own["model"] = own["model"].replace(annotation=RatingsModel if of_ratings else arguments.Model)
    shown = [one for name, one in own.items() if on_spark or name != "spark"]
    command.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return command_for(question)(command)


recommend = lists_command(options.RECOMMEND, on_spark=True)
similar = lists_command(options.SIMILAR, on_spark=True)
interests = lists_command(options.INTERESTS)
suggest_friends = lists_command(options.SUGGEST_FRIENDS)
recommend_rated = lists_command(options.RECOMMEND_RATED, of_ratings=True)


@command_for(options.SCORE)
def score(
    model: arguments.Model,
    pairs: Annotated[Path, Option(metavar="FILE", help="A file with user_id and other_id columns.")],
    person: arguments.People = None,
    output: arguments.Output = None,
    threads: arguments.Threads = None,
    **given: Any,
) -> None:
    from likeminded.cli.answering import Session

    session = Session.open(lm.LikeMinded, model, person, output, threads, pairs)
    session.write_pairs(partial(session.model.score, **given), pairs, "other_id")


@command_for(options.EXPLAIN)
def explain(
    model: arguments.Model,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user's id.")] = None,
    person: arguments.People = None,
    other: Annotated[str | None, Option(metavar="ID", help="Explain the similarity to this user.")] = None,
    item: Annotated[str | None, Option(metavar="ID", help="Explain this item's score.")] = None,
    output: arguments.Output = None,
    **given: Any,
) -> None:
    if (other is None) == (item is None):
        raise UsageError("say what to explain with exactly one of --other ID and --item ID")
    if user and len(user) > 1:
        raise UsageError("explain takes one --user: name the second with --other")
    from likeminded.cli.answering import Session

    session = Session.open(lm.LikeMinded, model, person, output, None)
    session.write_reasons(
        partial(session.model.explain, item=item, **given), user[0] if user else None, other
    )


@command_for(options.LOOKALIKE)
def lookalike(
    model: arguments.Model,
    seeds: Annotated[
        Path, Option(metavar="FILE", help="The users to resemble: a file with a user_id column.")
    ],
    person: arguments.People = None,
    output: arguments.Output = None,
    lift: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the test on held-out seeds here.")
    ] = None,
    threads: arguments.Threads = None,
    **given: Any,
) -> None:
    from likeminded.cli.answering import Session, write_audience

    session = Session.open(lm.LikeMinded, model, person, output, threads, seeds, *given.values())
    write_audience(session, seeds, lift, **given)


@command_for(options.PREDICT)
def predict(
    model: RatingsModel,
    pairs: Annotated[Path, Option(metavar="FILE", help="A file with user_id and item_id columns.")],
    person: arguments.People = None,
    output: arguments.Output = None,
    threads: arguments.Threads = None,
    **given: Any,
) -> None:
    from likeminded.cli.answering import Session

    session = Session.open(lm.SharedInterests, model, person, output, threads, pairs)
    session.write_pairs(partial(session.model.predict, **given), pairs, "item_id")


@command_for(options.SHARED_INTERESTS)
def shared_interests(
    model: RatingsModel,
    user: arguments.User = None,
    users: arguments.Users = None,
    everyone: arguments.All = False,
    person: arguments.People = None,
    output: arguments.Output = None,
    followees: Annotated[
        bool, Option("--followees", help="Instead, the weight of each followee on each facet.")
    ] = False,
    threads: arguments.Threads = None,
    **given: Any,
) -> None:
    chosen = arguments.chosen_users(user, users, everyone, person)
    if followees and given["by"] is not None:
        raise UsageError("--followees lists neither tags nor items: leave out --by")
    from likeminded.cli.answering import Session
    from likeminded.cli.terminal import note

    session = Session.open(lm.SharedInterests, model, person, output, threads, users)
    if followees:
        session.write_lists(options.FOLLOWEE_WEIGHTS, {}, chosen)
        note("Single weights are mostly their prior, even on synthetic data: do not act on them.")
    else:
        session.write_lists(options.SHARED_INTERESTS, given, chosen)


@command_for(options.INFLUENCERS)
def influencers(
    model: RatingsModel,
    item: Annotated[str | None, Option(metavar="ID", help="The item to spread. [default: any item]")] = None,
    output: arguments.Output = None,
    **given: Any,
) -> None:
    from likeminded.cli.answering import Session

    session = Session.open(lm.SharedInterests, model, None, output, None)
    why_short = options.INFLUENCERS.why_short if session.model.summary["links"] else "the data has no links"
    session.write_one_list(session.model.influencers(item, **given), given["k"], why_short)


@command_for(options.CONTROVERSIAL)
def controversial(model: RatingsModel, output: arguments.Output = None, **given: Any) -> None:
    from likeminded.cli.answering import Session

    session = Session.open(lm.SharedInterests, model, None, output, None)
    why_short = options.CONTROVERSIAL.why_short.format(**given)
    session.write_one_list(session.model.controversial(**given), given["k"], why_short)
