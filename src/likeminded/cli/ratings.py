"""The commands of the ratings model."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import likeminded as lm
from likeminded.cli import options
from likeminded.cli.evaluating import Report
from likeminded.errors import UsageError

app = Typer(
    help="Predicted ratings, shared taste and influence.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Model = Annotated[Path, Argument(metavar="MODEL", help="A file written by `ratings fit`.")]
MinRatings = Annotated[int, Option(metavar="N", min=2, help="Leave out items with fewer ratings.")]


@app.command()
def fit(
    data: options.Data,
    output: options.ModelOutput,
    method: options.Method = "best",
    as_of: options.AsOf = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Learn from ratings and links, and write one model file."""
    from likeminded.cli.folder import fit_folder
    from likeminded.cli.terminal import note

    model = lm.SharedInterests(method=method, as_of=as_of, seed=seed, threads=threads)
    with fit_folder(model, data, output):
        summary = model.summary
        note(
            "Fitted {ratings:,} ratings, {users:,} users, {items:,} items and {links:,} links".format(
                **summary
            )
        )
        note("Ratings run from {lowest:g} to {highest:g}, with a mean of {mean:.4g}".format(**summary))
        chosen = ", ".join(f"{name} {value:g}" for name, value in summary["chosen"].items())
        note(f"Method: {summary['method']}. Settings: {chosen}")
        if not summary["links"]:
            note("There are no follows or friends, so nothing is shared and nobody has influence.")
        elif summary["chosen"].get("sharing") == 0:
            note("Links did not help on held-out ratings, so nothing is shared, and phi and theta are 0.")


@app.command()
def predict(
    model: Model,
    pairs: Annotated[Path, Option(metavar="FILE", help="A file with user_id and item_id columns.")],
    person: options.People = None,
    level: Annotated[
        float, Option(metavar="SHARE", help="The share of true ratings that low and high should hold.")
    ] = 0.9,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """Each pair's rating, its parts, and an interval."""
    from likeminded.cli.questions import Question

    question = Question.open(lm.SharedInterests, model, person, output, threads, pairs)
    question.about_pairs(lambda named: question.model.predict(named, level=level), pairs, "item_id")


@app.command()
def recommend(
    model: Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    person: options.People = None,
    k: options.K = 10,
    only: options.Only = None,
    exclude: options.Exclude = None,
    include_seen: options.IncludeSeen = False,
    min_ratings: MinRatings = 5,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """The unseen items that each user would rate highest."""
    asked = options.who(user, users, everyone, person)
    from likeminded.cli.questions import Question
    from likeminded.queries import rows_for

    question = Question.open(lm.SharedInterests, model, person, output, threads, users, only, exclude)
    allowed, denied = question.item_list(only), question.item_list(exclude)
    question.about_users(
        lambda ids: question.model.recommend(
            ids,
            k,
            include_seen=include_seen,
            min_ratings=min_ratings,
            only=rows_for(allowed, ids),
            exclude=rows_for(denied, ids),
        ),
        asked,
        k,
        f"no item with {min_ratings} or more ratings is left for them (see --min-ratings)"
        if only is None
        else "nothing is left that may be offered to them",
    )


@app.command()
def interests(
    model: Model,
    user: options.User = None,
    users: options.Users = None,
    everyone: options.All = False,
    person: options.People = None,
    k: options.K = 5,
    by: Annotated[
        str | None, Option(metavar="tag|item", help="What to list. [default: tags, if there are any]")
    ] = None,
    followees: Annotated[
        bool, Option("--followees", help="Instead, the weight of each followee on each facet.")
    ] = False,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """Each user's individual and shared taste."""
    asked = options.who(user, users, everyone, person)
    if followees and by is not None:
        raise UsageError("--followees lists neither tags nor items: leave out --by")
    from likeminded.cli.questions import Question
    from likeminded.cli.terminal import note

    question = Question.open(lm.SharedInterests, model, person, output, threads, users)
    if followees:
        question.about_users(question.model.followee_weights, asked, 1, "they follow nobody")
        note("Single weights are mostly their prior, even on synthetic data: do not act on them.")
    else:
        question.about_users(lambda ids: question.model.interests(ids, k, by=by), asked, 2 * k)


@app.command()
def influencers(
    model: Model,
    item: Annotated[str | None, Option(metavar="ID", help="The item to spread. [default: any item]")] = None,
    k: options.K = 10,
    output: options.Output = None,
) -> None:
    """The users who together reach the most likely adopters."""
    from likeminded.cli.questions import Question

    question = Question.open(lm.SharedInterests, model, None, output, None)
    reason = "no other user has a follower who is left to reach"
    linked = question.model.summary["links"]
    question.about_all(question.model.influencers(item, k), k, reason if linked else "the data has no links")


@app.command()
def controversial(
    model: Model,
    k: options.K = 10,
    fans: Annotated[int, Option(metavar="N", min=1, help="How many users to list for each item.")] = 3,
    min_ratings: MinRatings = 5,
    output: options.Output = None,
) -> None:
    """The most divisive items, and who likes them most."""
    from likeminded.cli.questions import Question

    question = Question.open(lm.SharedInterests, model, None, output, None)
    rows = question.model.controversial(k, fans=fans, min_ratings=min_ratings)
    question.about_all(rows, k, f"no other item has {min_ratings} or more ratings that differ")


@app.command()
def evaluate(
    data: options.Data,
    output: Report,
    k: Annotated[int, Option("-k", metavar="K", min=1, help="How many seed users to test.")] = 10,
    split: Annotated[
        str, Option(metavar="time|random", help="Hide the latest fifth, if dated, or a random one.")
    ] = "time",
    as_of: options.AsOf = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Test ratings and influence against simple baselines."""
    from likeminded.cli.reporting import report

    work = partial(lm.evaluate_ratings, k=k, split=split, as_of=as_of, seed=seed, threads=threads)
    report("Ratings backtest", data, output, work)
