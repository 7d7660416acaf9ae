"""Each question, from a request's fields through the public API to JSON."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

import likeminded as lm
from likeminded.data.query import Users
from likeminded.service import bodies, sharing
from likeminded.service.exchange import Answer, Exchange, as_series, clean
from likeminded.service.replies import blaming
from likeminded.service.sharing import Asked
from likeminded.service.view import View


def lists(view: View, requests: Sequence[bodies.Lists], ask: Callable[..., pl.DataFrame]) -> list[Answer]:
    """The replies to one request, or to several with the same `shared_options`.

    `ask` takes the users, and any lists of items by name.
    """
    exchanges = [Exchange(view) for _ in requests]
    asked = [exchange.asked(request) for exchange, request in zip(exchanges, requests, strict=True)]
    is_small = sharing.shared_options(requests[0]) is not None
    shared = [at for at, one in enumerate(asked) if is_small and not exchanges[at].would_be_refused(one)]
    rows = dict(zip(shared, sharing.rows_for([asked[at] for at in shared], ask), strict=True))

    def alone(one: Asked) -> pl.DataFrame:
        given = {
            name: sharing.as_frame(ids) if isinstance(ids, dict) else as_series(ids)
            for name, ids in one.item_lists.items()
        }
        return ask(one.person or as_series(one.users), **given)

    return [
        exchange.lists(rows[at] if at in rows else alone(one), "user_id", len(one.users))
        for at, (exchange, one) in enumerate(zip(exchanges, asked, strict=True))
    ]


def score(model: lm.LikeMinded, exchange: Exchange, body: bodies.Score, **given: Any) -> Answer:
    with blaming("pairs" if body.pairs else "person"):
        pairs = exchange.pairs(body, "other_id")
        rows = model.score(pairs, **given)
    exchange.note_users(one for pair in pairs for one in pair)
    return exchange.reply(rows)


def explain(model: lm.LikeMinded, exchange: Exchange, body: bodies.Explain, **given: Any) -> Answer:
    """The rows are parts that add up to the pair's similarity, or to the item's score."""
    user, other = exchange.one(body), body.other_id and clean([body.other_id], "other_id")[0]
    with blaming("item_id", lm.DataError), blaming("person", lm.UsageError):
        rows = model.explain(user, other=other, item=body.item_id, **given)
    exchange.note_users([user, other] if other else [user])
    return exchange.reply(rows)


def lookalike(model: lm.LikeMinded, exchange: Exchange, body: bodies.Lookalike, **given: Any) -> Answer:
    exclude = clean(given.get("exclude", []), "exclude")
    seeds, given["exclude"] = clean(body.seeds, "seeds"), as_series(exclude)
    people = [exchange.person(person, f"people.{at}") for at, person in enumerate(body.people)]
    named: Users = [*seeds, *people] if people else as_series(seeds)
    with blaming("seeds", lm.DataError), blaming("people", lm.UsageError):
        test = {"lift": model.lookalike_lift(named, **given).to_dicts()} if body.lift else {}
        rows = model.lookalike(named, **given)
    unknown_seeds = exchange.note_users(seeds, "seeds")
    exchange.note_users(exclude, "exclude")
    return exchange.reply(rows, unknown_seeds=unknown_seeds, **test)


def predict(model: lm.SharedInterests, exchange: Exchange, body: bodies.Predict, **given: Any) -> Answer:
    with blaming("pairs" if body.pairs else "person"):
        pairs = exchange.pairs(body, "item_id")
        rows = model.predict(pairs, **given)
    exchange.note_users(user for user, _ in pairs)
    exchange.note_items([item for _, item in pairs])
    return exchange.reply(rows)


def influencers(
    model: lm.SharedInterests, exchange: Exchange, body: bodies.Influencers, **given: Any
) -> Answer:
    with blaming("item_id"):
        return exchange.reply(model.influencers(body.item_id, **given))


def controversial(
    model: lm.SharedInterests, exchange: Exchange, body: bodies.Controversial, **given: Any
) -> Answer:
    return exchange.reply(model.controversial(**given))


def ask_lists(method: Callable[..., pl.DataFrame], users: Any, **given: Any) -> pl.DataFrame:
    """The rows for some users. The data can be at fault only through a list of items, or a choice."""
    field = "only" if "only" in given else "by" if "by" in given else "person"
    with blaming("person"), blaming(field, lm.DataError):
        return method(users, **given)
