"""Each question, from a request's fields through the public API to JSON."""

from collections.abc import Callable, Sequence
from itertools import chain, groupby, product
from operator import itemgetter
from typing import Any

import polars as pl

import likeminded as lm
from likeminded.data.query import Users
from likeminded.service import bodies, sharing
from likeminded.service.exchange import Answer, Exchange, as_series, clean
from likeminded.service.replies import blaming
from likeminded.service.sharing import Asked
from likeminded.service.view import Events, View


def lists(
    view: View,
    requests: Sequence[bodies.Lists],
    ask: Callable[..., pl.DataFrame],
    *,
    lists_users: bool = False,
) -> list[Answer]:
    """The replies to one request, or to several with the same `shared_options`.

    `ask` is a method of the model. `lists_users` if its `exclude` names users and not items.
    """

    def asking(users: list[str | lm.Person], events: Events, **listed: Any) -> pl.DataFrame:
        if lists_users and isinstance(listed.get("exclude"), pl.DataFrame):
            listed["exclude"] = listed["exclude"].rename({"item_id": "other_id"})
        # The data can be at fault only through a list of items, or a choice.
        field = "only" if "only" in listed else "by" if vars(requests[0]).get("by") else "person"
        with blaming("person"), blaming(field, lm.DataError):
            return ask(users, events=view.fresh_events(users, events), **listed)

    def alone(one: Asked) -> pl.DataFrame:
        listed = {
            name: sharing.as_frame(ids) if isinstance(ids, dict) else as_series(ids)
            for name, ids in one.lists.items()
        }
        return asking([one.person] if one.person else [*one.users], one.events, **listed)

    exchanges = [Exchange(view) for _ in requests]
    asked = [one.asked(body, lists_users=lists_users) for one, body in zip(exchanges, requests, strict=True)]
    is_small = sharing.shared_options(requests[0]) is not None
    shared = [at for at, one in enumerate(asked) if is_small and not exchanges[at].would_be_refused(one)]
    rows = dict(zip(shared, sharing.rows_for([asked[at] for at in shared], asking), strict=True))
    return [
        exchange.lists(rows[at] if at in rows else alone(one), "user_id", len(one.users))
        for at, (exchange, one) in enumerate(zip(exchanges, asked, strict=True))
    ]


def similar_items(
    view: View, requests: Sequence[bodies.ItemLists], ask: Callable[..., pl.DataFrame]
) -> list[Answer]:
    """As `lists`, for items."""
    exchanges, fields = [Exchange(view) for _ in requests], vars(requests[0])
    listed = {name: clean(fields[name], name) for name in sharing.LISTS if fields[name] is not None}
    for exchange, (name, ids) in product(exchanges, listed.items()):
        exchange.note_items(ids, name)
    asked = [exchange.items(body) for exchange, body in zip(exchanges, requests, strict=True)]
    with blaming("only"):
        frame = ask(list(chain(*asked)), **listed)
    if len(requests) == 1:
        return [exchanges[0].lists(frame, "item_id", len(asked[0]))]
    rows = {item: list(own) for item, own in groupby(frame.to_dicts(), itemgetter("item_id"))}
    return [
        exchange.lists([row for item in items for row in rows.get(item, ())], "item_id", len(items))
        for exchange, items in zip(exchanges, asked, strict=True)
    ]


def users_for(model: lm.LikeMinded, exchange: Exchange, body: bodies.Audiences, **given: Any) -> Answer:
    exchange.note_users(exclude := clean(given.pop("exclude", []), "exclude"), "exclude")
    items, barred = exchange.items(body), as_series(exclude)
    viewers = {} if given["include_seen"] else exchange.view.viewers(items)
    # `exclude` holds for all the items of a call, so an item that has viewers in the journal takes its own.
    frames = [
        model.users_for(list(some), exclude=pl.concat([barred, viewers[item]]) if item else barred, **given)
        for item, some in groupby(items, lambda item: item if item in viewers else "")
    ]
    return exchange.lists(pl.concat(frames), "item_id", len(items))


def vectors(model: lm.LikeMinded, exchange: Exchange, body: bodies.Vectors) -> Answer:
    """A journal's events count once they are folded."""
    if body.user_ids:
        exchange.note_unfolded_users(users := clean(body.user_ids, "user_ids"))
        return exchange.reply(model.vectors(users=users))
    exchange.note_items(items := clean(body.item_ids or [], "item_ids"))
    return exchange.reply(model.vectors(items=items))


def score(model: lm.LikeMinded, exchange: Exchange, body: bodies.Score, **given: Any) -> Answer:
    with blaming("pairs" if body.pairs else "person"):
        pairs = exchange.pairs(body, "other_id")
        users = list(chain(*pairs))
        rows = model.score(pairs, events=exchange.fresh_events(body, users), **given)
    exchange.note_users(users)
    return exchange.reply(rows)


def explain(model: lm.LikeMinded, exchange: Exchange, body: bodies.Explain, **given: Any) -> Answer:
    """The rows are parts that add up to the pair's similarity, or to the item's score."""
    user, other = exchange.one(body), body.other_id and clean([body.other_id], "other_id")[0]
    events = exchange.fresh_events(body, users := [user, other] if other else [user])
    with blaming("item_id", lm.DataError), blaming("person", lm.UsageError):
        rows = model.explain(user, other=other, item=body.item_id, events=events, **given)
    exchange.note_users(users)
    if names := exchange.view.attributes_naming_erased(one for one in users if isinstance(one, str)):
        quotes_them = pl.col("reason").is_in(["attributes", *(f"{name} pair" for name in names)])
        rows = rows.with_columns(detail=pl.when(quotes_them).then(pl.lit("not shown")).otherwise("detail"))
    return exchange.reply(rows)


def lookalike(model: lm.LikeMinded, exchange: Exchange, body: bodies.Lookalike, **given: Any) -> Answer:
    exclude = clean(given.get("exclude", []), "exclude")
    seeds, given["exclude"] = clean(body.seeds, "seeds"), as_series(exclude)
    people = [exchange.person(person, f"people.{at}") for at, person in enumerate(body.people)]
    named: Users = [*seeds, *people] if people else as_series(seeds)
    with blaming("seeds", lm.DataError), blaming("people", lm.UsageError):
        test = {"lift": model.lookalike_lift(named, **given).to_dicts()} if body.lift else {}
        rows = model.lookalike(named, **given)
    unknown_seeds = exchange.note_unfolded_users(seeds, "seeds")
    exchange.note_users(exclude, "exclude")
    return exchange.reply(rows, unknown_seeds=unknown_seeds, **test)


def predict(model: lm.SharedInterests, exchange: Exchange, body: bodies.Predict, **given: Any) -> Answer:
    with blaming("pairs" if body.pairs else "person"):
        pairs = exchange.pairs(body, "item_id")
        users = [user for user, _ in pairs]
        rows = model.predict(pairs, events=exchange.fresh_events(body, users), **given)
    exchange.note_users(users)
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
