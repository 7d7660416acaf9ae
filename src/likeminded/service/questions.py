"""Each question, from a request's fields through the public API to JSON. `ENDPOINTS` lists them all."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import polars as pl
from pydantic_core import to_json

import likeminded as lm
from likeminded import options
from likeminded.base_model import BatchQuestion
from likeminded.data.query import default_label
from likeminded.io.cleaning import clean_ids
from likeminded.service import bodies, replies
from likeminded.service.live import AnyModel, examples
from likeminded.service.replies import Refusal, Results, blaming

Questions: TypeAlias = Mapping[type[AnyModel], options.Question]
"""What a route asks of each kind of model."""


@dataclass(frozen=True)
class Endpoint:
    """All that makes a route."""

    path: str
    summary: str
    body: type[bodies.Body] | None
    reply: Any
    answer: Callable[[AnyModel, list[Any]], list[str]]
    """The replies to requests that share a call. Only lists by id ever do."""

    kind: type[AnyModel] | None = None  # None if it is for either.
    body_bytes: int = bodies.BODY_BYTES
    operation: str = ""  # Its id in OpenAPI, which by default is made from the path.


@dataclass
class Exchange:
    """One request's users and people, and what in it the model does not know."""

    model: AnyModel
    unmatched: list[str] = field(default_factory=list)
    _people: dict[str, lm.Person] = field(default_factory=dict)

    def person(self, described: bodies.Person, name: str) -> lm.Person:
        """The person in the field of this name. Equal descriptions are one person."""
        fields = described.model_dump(exclude_none=True)
        if (key := json.dumps(fields)) not in self._people:
            with blaming(name):
                self._people[key] = lm.Person(**fields)
                self.unmatched += self.model.unmatched(self._people[key])
        return self._people[key]

    def one(self, body: bodies.One) -> str | lm.Person:
        """The user or person that a body is about."""
        if body.person is not None:
            return self.person(body.person, "person")
        return str(_ids([body.user_id or ""], "user_id").item())

    def pairs(self, body: bodies.Score | bodies.Predict, second: str) -> list[tuple[str | lm.Person, str]]:
        """A body's pairs, or its one pair. `second` is the field beside the user."""
        if body.pairs is None:
            return [(self.one(body), _ids([getattr(body, second)], second).item())]
        users = iter(_ids([pair.user_id for pair in body.pairs if pair.user_id], "pairs"))
        firsts = [
            next(users) if pair.person is None else self.person(pair.person, f"pairs.{at}.person")
            for at, pair in enumerate(body.pairs)
        ]
        return list(zip(firsts, _ids([getattr(pair, second) for pair in body.pairs], "pairs"), strict=True))

    def note_users(self, named: Iterable[str | lm.Person], where: str | None = None) -> int:
        """Add the unknown users to `unmatched`, and count them. A described person's label is known."""
        people = enumerate(self._people.values(), 1)
        labels = {person.user_id or default_label(number) for number, person in people}
        users = [one for one in named if isinstance(one, str) and one not in labels]
        unknown = self.model.unknown(pl.Series(users, dtype=pl.String))
        self.unmatched += _entries("user", unknown, where)
        return len(unknown)

    def note_items(self, named: Iterable[str], where: str | None = None) -> None:
        """Add the unknown items to `unmatched`."""
        asked, catalogue = pl.Series(named, dtype=pl.String), self.model.items["item_id"]
        known = set(catalogue.filter(catalogue.is_in(asked.implode())))  # This hashes only the short side.
        self.unmatched += _entries("item", (one for one in dict.fromkeys(asked) if one not in known), where)

    def note_item_lists(self, body: bodies.Lists) -> None:
        """Add the unknown items and users in `only` and `exclude` to `unmatched`."""
        for name in "only", "exclude":
            listed = _items(getattr(body, name, None), name)
            if isinstance(listed, pl.DataFrame):
                self.note_items(listed["item_id"], name)
                self.note_users(listed["user_id"], name)
            elif listed is not None:
                self.note_items(listed, name)

    def reply(self, rows: pl.DataFrame, **more: object) -> str:
        """The reply as JSON. Polars writes the rows, so a long one never holds the interpreter's lock."""
        if self.unmatched:
            more["unmatched"] = self.unmatched
        rest = "".join(f',"{name}":{_json(value)}' for name, value in more.items())
        return f'{{"results":{rows.write_json()}{rest}}}'


def lists(model: AnyModel, requests: Sequence[bodies.Lists], ask: Callable[[Any], pl.DataFrame]) -> list[str]:
    """The replies to requests that differ only in their users, from one call. A person is asked alone."""
    first, exchange = requests[0], Exchange(model)
    if first.person is not None:
        with blaming("person"):
            rows = ask(exchange.one(first))
        exchange.note_item_lists(first)
        return [exchange.reply(rows)]
    named = [request.user_ids or [request.user_id or ""] for request in requests]
    if len(named[0]) * (first.k or 1) > bodies.ROWS:
        raise Refusal("k", f"The number of users times k may be at most {bodies.ROWS:,}")
    users = _ids([user for some in named for user in some], "user_ids" if first.user_ids else "user_id")
    rows = ask(users)
    exchange.note_item_lists(first)
    if len(requests) == 1:
        exchange.note_users(users)
        return [exchange.reply(rows)]
    owned: dict[str, list[dict[str, object]]] = {}
    for row in rows.to_dicts():
        owned.setdefault(row["user_id"], []).append(row)
    cleaned, unknown, replies = iter(users.to_list()), set(model.unknown(users)), []
    for some in named:
        own = dict.fromkeys(islice(cleaned, len(some)))
        results = [row for user in own for row in owned.get(user, ())]
        unmatched = exchange.unmatched + _entries("user", (user for user in own if user in unknown))
        replies.append(_json({"results": results} | ({"unmatched": unmatched} if unmatched else {})))
    return replies


def score(model: lm.LikeMinded, body: bodies.Score, **given: Any) -> str:
    exchange = Exchange(model)
    with blaming("pairs" if body.pairs else "person"):
        pairs = exchange.pairs(body, "other_id")
        rows = model.score(pairs, **given)
    exchange.note_users(one for pair in pairs for one in pair)
    return exchange.reply(rows)


def explain(model: lm.LikeMinded, body: bodies.Explain, **given: Any) -> str:
    """The rows are parts that add up to the pair's similarity, or to the item's score."""
    exchange = Exchange(model)
    user, other = exchange.one(body), body.other_id and _ids([body.other_id], "other_id").item()
    with blaming("item_id", lm.DataError), blaming("person", lm.UsageError):
        rows = model.explain(user, other=other, item=body.item_id, **given)
    exchange.note_users([user, other] if other else [user])
    return exchange.reply(rows)


def lookalike(model: lm.LikeMinded, body: bodies.Lookalike, **given: Any) -> str:
    exchange, seeds, exclude = Exchange(model), _ids(body.seeds, "seeds"), given.get("exclude", ())
    people = [exchange.person(person, f"people.{at}") for at, person in enumerate(body.people)]
    named = [*seeds, *people] if people else seeds
    with blaming("seeds", lm.DataError), blaming("people", lm.UsageError):
        test = {"lift": model.lookalike_lift(named, **given).to_dicts()} if body.lift else {}
        rows = model.lookalike(named, **given)
    unknown_seeds = exchange.note_users(seeds, "seeds")
    exchange.note_users(exclude, "exclude")
    return exchange.reply(rows, unknown_seeds=unknown_seeds, **test)


def predict(model: lm.SharedInterests, body: bodies.Predict, **given: Any) -> str:
    exchange = Exchange(model)
    with blaming("pairs" if body.pairs else "person"):
        pairs = exchange.pairs(body, "item_id")
        rows = model.predict(pairs, **given)
    exchange.note_users(user for user, _ in pairs)
    exchange.note_items([item for _, item in pairs])
    return exchange.reply(rows)


def influencers(model: lm.SharedInterests, body: bodies.Influencers, **given: Any) -> str:
    with blaming("item_id"):
        return Exchange(model).reply(model.influencers(body.item_id, **given))


def controversial(model: lm.SharedInterests, body: bodies.Controversial, **given: Any) -> str:
    return Exchange(model).reply(model.controversial(**given))


def titles(model: AnyModel, body: bodies.Titles) -> str:
    """The titles of those items that the data knows."""
    exchange, asked = Exchange(model), _ids(body.item_ids, "item_ids")
    exchange.note_items(asked)
    return exchange.reply(asked.to_frame("item_id").join(model.items, "item_id", maintain_order="left"))


def describe(model: AnyModel, _: None) -> str:
    """The model in use: its settings and size, the attributes that a person may have, and a few users."""
    attributes, users = model.attributes.to_dicts(), examples(model).to_dicts()
    return json.dumps(
        {"kind": model.KIND, "summary": model.summary, "attributes": attributes, "examples": users}
    )


def _ids(given: Sequence[str], name: str) -> pl.Series:
    """A field's ids as the model will read them. Reading them first shows which field is at fault."""
    with blaming(name):
        return clean_ids(pl.Series(given, dtype=pl.String), name)


def _items(given: list[str] | dict[str, list[str]] | None, name: str) -> pl.Series | pl.DataFrame | None:
    """A field's list of ids, or its list for each user as `user_id, item_id`."""
    if not isinstance(given, dict):
        return None if given is None else _ids(given, name)
    users = [user for user, listed in given.items() for _ in listed]
    listed = [item for listed in given.values() for item in listed]
    return pl.DataFrame({"user_id": _ids(users, name), "item_id": _ids(listed, name)})


def _entries(kind: str, unknown: Iterable[str], where: str | None = None) -> list[str]:
    return [f"{kind} {one!r} in {where}" if where else f"{kind} {one!r}" for one in unknown]


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def _given_options(questions: Questions, model: AnyModel, body: bodies.Body) -> dict[str, Any]:
    """The request's options for this kind of model. One that only the other kind takes is refused."""
    given: dict[str, Any] = {}
    for option in (option for question in questions.values() for option in question.options):
        if (value := getattr(body, option.name)) is None or option.name in given:
            continue
        if option.name not in (one.name for one in questions[type(model)].options):
            raise Refusal(option.name, "Only a ratings model takes this: leave it out")
        given[option.name] = _items(value, option.name) if option.kind in ("items", "users") else value
    return given


def _ask_lists(method: str, model: AnyModel, given: dict[str, Any], users: Any) -> pl.DataFrame:
    """The rows for some users. The data can be at fault only through a list of items, or a choice."""
    with blaming("only" if "only" in given else "by" if "by" in given else "person", lm.DataError):
        return BatchQuestion(method, given)(model, users)


def _endpoint(
    questions: Questions, base: type[bodies.Body], reply: Any, answer_one: Callable[..., str] | None = None
) -> Endpoint:
    """The route of a declared question. Without `answer_one`, it has a list for each user.

    The docstring of `answer_one`, if it has one, adds to the route's description.
    """
    (kind, question), *others = questions.items()

    def answer(model: AnyModel, requests: list[Any]) -> list[str]:
        given = _given_options(questions, model, requests[0])
        if answer_one is None:
            return lists(model, requests, partial(_ask_lists, question.method, model, given))
        return [answer_one(model, requests[0], **given)]

    for_ratings = (f"With a ratings model, {one.summary.lower()}" for _, one in others)
    summary = " ".join(filter(None, [question.summary, *for_ratings, answer_one and answer_one.__doc__]))
    body = bodies.with_options(base, *questions.values())
    return Endpoint(f"/{question.name}", summary, body, reply, answer, kind=None if others else kind)


def _plain_endpoint(
    path: str, ask: Callable[..., str], body: type[bodies.Body] | None, reply: Any
) -> Endpoint:
    """A route that only the service has. Its function gives its description and its id."""

    def answer(model: AnyModel, requests: list[Any]) -> list[str]:
        return [ask(model, requests[0])]

    return Endpoint(path, ask.__doc__ or "", body, reply, answer, operation=ask.__name__)


_ALIKE, _RATED = lm.LikeMinded, lm.SharedInterests
_RECOMMEND: Questions = {_ALIKE: options.RECOMMEND, _RATED: options.RECOMMEND_RATED}
_INTERESTS: Questions = {_ALIKE: options.INTERESTS, _RATED: options.SHARED_INTERESTS}
_LOOKALIKE = _endpoint({_ALIKE: options.LOOKALIKE}, bodies.Lookalike, replies.Audience, lookalike)
ENDPOINTS = (
    _endpoint(_RECOMMEND, bodies.Lists, Results[replies.Recommended]),
    _endpoint({_ALIKE: options.SIMILAR}, bodies.Lists, Results[replies.Neighbour]),
    _endpoint({_ALIKE: options.SCORE}, bodies.Score, Results[replies.Scored], score),
    _endpoint({_ALIKE: options.EXPLAIN}, bodies.Explain, Results[replies.Reason], explain),
    replace(_LOOKALIKE, body_bytes=bodies.LOOKALIKE_BODY_BYTES),
    _endpoint({_ALIKE: options.SUGGEST_FRIENDS}, bodies.Lists, Results[replies.Suggested]),
    _endpoint(_INTERESTS, bodies.Lists, Results[replies.Interest | replies.RatedInterest]),
    _endpoint({_RATED: options.PREDICT}, bodies.Predict, Results[replies.Predicted], predict),
    _endpoint({_RATED: options.INFLUENCERS}, bodies.Influencers, Results[replies.Influencer], influencers),
    _endpoint({_RATED: options.CONTROVERSIAL}, bodies.Controversial, Results[replies.Fan], controversial),
    _plain_endpoint("/titles", titles, bodies.Titles, Results[replies.Title]),
    _plain_endpoint("/model", describe, None, replies.Description),
)
