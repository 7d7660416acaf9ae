"""Each question, from a request's fields through the public API to JSON. `ENDPOINTS` lists them all."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import polars as pl
from pydantic_core import to_json

import likeminded as lm
from likeminded import options
from likeminded.data.query import Users, default_label
from likeminded.io.few_rows import clean_id_list
from likeminded.service import bodies, replies, sharing
from likeminded.service.live import AnyModel, examples
from likeminded.service.replies import Refusal, Results, blaming
from likeminded.service.sharing import ITEM_LISTS, Asked, ItemIds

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
    """The replies to requests that share a call. Only those for lists ever do."""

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
        return _ids([body.user_id or ""], "user_id")[0]

    def pairs(self, body: bodies.Score | bodies.Predict, second: str) -> list[tuple[str | lm.Person, str]]:
        """A body's pairs, or its one pair. `second` is the field beside the user."""
        if body.pairs is None:
            return [(self.one(body), _ids([getattr(body, second)], second)[0])]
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
        unknown = self.unknown_users(one for one in named if isinstance(one, str) and one not in labels)
        self.unmatched += _entries("user", unknown, where)
        return len(unknown)

    def note_items(self, named: Iterable[str], where: str | None = None) -> None:
        """Add the unknown items to `unmatched`."""
        self.unmatched += _entries("item", self.unknown_items(named), where)

    def unknown_users(self, named: Iterable[str]) -> list[str]:
        return self.model._fitted.evidence.users.unknown(named)

    def unknown_items(self, named: Iterable[str]) -> list[str]:
        return self.model._fitted.evidence.items.unknown(named)

    def asked(self, body: bodies.Lists) -> Asked:
        """Whom a body is about, and its `only` and `exclude`. Their unknown ids are added to `unmatched`."""
        lists = {
            name: _item_ids(ids, name) for name in ITEM_LISTS if (ids := vars(body).get(name)) is not None
        }
        person = None if body.person is None else self.person(body.person, "person")
        if person is not None:
            users = [person.user_id or default_label(1)]
        elif len(body.user_ids or ()) * (body.k or 1) > bodies.ROWS:
            raise Refusal("k", f"The number of users times k may be at most {bodies.ROWS:,}")
        else:
            users = _ids(body.user_ids or [body.user_id or ""], "user_ids" if body.user_ids else "user_id")
        for name, ids in lists.items():
            self.note_items(_all_items(ids), name)
            if isinstance(ids, dict):
                self.note_users(ids, name)
        self.note_users(users)
        return Asked(list(dict.fromkeys(users)), person, lists)

    def would_be_refused(self, asked: Asked) -> bool:
        """Whether the model finds a fault in this alone that a shared call would hide from it."""
        only = {item for user in asked.users for item in asked.own_lists(user).get("only", [])}
        label = None if asked.person is None else asked.person.user_id
        is_foreign = bool(asked.item_lists.get("only")) and len(self.unknown_items(only)) == len(only)
        return is_foreign or (label is not None and not self.unknown_users([label]))

    def reply(self, rows: pl.DataFrame | sharing.Rows, **more: object) -> str:
        """The reply as JSON. Polars writes a frame, so a long one never holds the interpreter's lock."""
        if self.unmatched:
            more["unmatched"] = self.unmatched
        rest = "".join(f',"{name}":{_json(value)}' for name, value in more.items())
        return f'{{"results":{_json(rows) if isinstance(rows, list) else rows.write_json()}{rest}}}'


def lists(model: AnyModel, requests: Sequence[bodies.Lists], ask: Callable[..., pl.DataFrame]) -> list[str]:
    """The replies to one request, or to several with the same `shared_options`.

    `ask` takes the users, and any lists of items by name.
    """
    exchanges = [Exchange(model) for _ in requests]
    asked = [exchange.asked(request) for exchange, request in zip(exchanges, requests, strict=True)]
    is_small = sharing.shared_options(requests[0]) is not None
    shared = [at for at, one in enumerate(asked) if is_small and not exchanges[at].would_be_refused(one)]
    rows = dict(zip(shared, sharing.rows_for([asked[at] for at in shared], ask), strict=True))

    def alone(one: Asked) -> pl.DataFrame:
        given = {
            name: sharing.as_frame(ids) if isinstance(ids, dict) else _series(ids)
            for name, ids in one.item_lists.items()
        }
        return ask(one.person or _series(one.users), **given)

    return [
        exchange.reply(rows[at] if at in rows else alone(asked[at])) for at, exchange in enumerate(exchanges)
    ]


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
    user, other = exchange.one(body), body.other_id and _ids([body.other_id], "other_id")[0]
    with blaming("item_id", lm.DataError), blaming("person", lm.UsageError):
        rows = model.explain(user, other=other, item=body.item_id, **given)
    exchange.note_users([user, other] if other else [user])
    return exchange.reply(rows)


def lookalike(model: lm.LikeMinded, body: bodies.Lookalike, **given: Any) -> str:
    exchange, exclude = Exchange(model), _ids(given.get("exclude", []), "exclude")
    seeds, given["exclude"] = _ids(body.seeds, "seeds"), _series(exclude)
    people = [exchange.person(person, f"people.{at}") for at, person in enumerate(body.people)]
    named: Users = [*seeds, *people] if people else _series(seeds)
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
    return exchange.reply(
        _series(asked).to_frame("item_id").join(model.items, "item_id", maintain_order="left")
    )


def describe(model: AnyModel, _: None) -> str:
    """The model in use: its settings and size, the attributes that a person may have, and a few users."""
    attributes, users = model.attributes.to_dicts(), examples(model).to_dicts()
    return json.dumps(
        {"kind": model.KIND, "summary": model.summary, "attributes": attributes, "examples": users}
    )


def _ids(given: Sequence[str], name: str) -> list[str]:
    """A field's ids as the model will read them. Reading them first shows which field is at fault."""
    with blaming(name):
        return clean_id_list(given, name)


def _series(ids: list[str]) -> pl.Series:
    return pl.Series(ids, dtype=pl.String)


def _item_ids(given: ItemIds, name: str) -> ItemIds:
    """A field's clean list of ids, or its list for each user who has any."""
    if not isinstance(given, dict):
        return _ids(given, name)
    users = _ids([user for user, listed in given.items() for _ in listed], name)
    lists: dict[str, list[str]] = {}
    for user, item in zip(users, _ids(_all_items(given), name), strict=True):
        lists.setdefault(user, []).append(item)
    return lists


def _all_items(ids: ItemIds) -> list[str]:
    return list(chain.from_iterable(ids.values())) if isinstance(ids, dict) else ids


def _entries(kind: str, unknown: Iterable[str], where: str | None = None) -> list[str]:
    return [f"{kind} {one!r} in {where}" if where else f"{kind} {one!r}" for one in unknown]


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def _given_options(questions: Questions, model: AnyModel, body: bodies.Body) -> dict[str, Any]:
    """The request's options for this kind of model, but for lists of items. The other kind's are refused."""
    given: dict[str, Any] = {}
    for option in (option for question in questions.values() for option in question.options):
        if (value := getattr(body, option.name)) is None or option.kind == "items":
            continue
        if option.name not in (one.name for one in questions[type(model)].options):
            raise Refusal(option.name, "Only a ratings model takes this: leave it out")
        given[option.name] = value
    return given


def _ask_lists(method: Callable[..., pl.DataFrame], users: Any, **given: Any) -> pl.DataFrame:
    """The rows for some users. The data can be at fault only through a list of items, or a choice."""
    field = "only" if "only" in given else "by" if "by" in given else "person"
    with blaming("person"), blaming(field, lm.DataError):
        return method(users, **given)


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
            return lists(model, requests, partial(_ask_lists, getattr(model, question.method), **given))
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
