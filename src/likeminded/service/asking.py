"""From a request's fields to the model's arguments, and from its rows to JSON."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import polars as pl
from pydantic_core import to_json

import likeminded as lm
from likeminded.data.asking import default_label
from likeminded.data.reading import clean_ids
from likeminded.service import bodies, limits
from likeminded.service.opening import AnyModel
from likeminded.service.refusals import Refusal, blaming


def ids(given: Sequence[str], name: str) -> pl.Series:
    """As the model will read them. Reading them first shows which field is at fault."""
    with blaming(name):
        return clean_ids(pl.Series(given, dtype=pl.String), name)


def items(given: list[str] | dict[str, list[str]] | None, name: str) -> pl.Series | pl.DataFrame | None:
    if not isinstance(given, dict):
        return None if given is None else ids(given, name)
    users = [user for user, listed in given.items() for _ in listed]
    listed = [item for listed in given.values() for item in listed]
    return pl.DataFrame({"user_id": ids(users, name), "item_id": ids(listed, name)})


@dataclass
class Asking:
    """One request's users and people, and what in it the model does not know."""

    model: AnyModel
    unmatched: list[str] = field(default_factory=list)
    _people: dict[str, lm.Person] = field(default_factory=dict)

    def person(self, described: bodies.Person, name: str) -> lm.Person:
        """Equal descriptions are one person."""
        fields = described.model_dump(exclude_none=True)
        if (key := json.dumps(fields)) not in self._people:
            with blaming(name):
                self._people[key] = lm.Person(**fields)
                self.unmatched += self.model.unmatched(self._people[key])
        return self._people[key]

    def one(self, body: bodies.One) -> str | lm.Person:
        if body.person is not None:
            return self.person(body.person, "person")
        return str(ids([body.user_id or ""], "user_id").item())

    def pairs(self, body: bodies.Score | bodies.Predict, second: str) -> list[tuple[str | lm.Person, str]]:
        if body.pairs is None:
            return [(self.one(body), ids([getattr(body, second)], second).item())]
        users = iter(ids([pair.user_id for pair in body.pairs if pair.user_id], "pairs"))
        firsts = [
            next(users) if pair.person is None else self.person(pair.person, f"pairs.{at}.person")
            for at, pair in enumerate(body.pairs)
        ]
        return list(zip(firsts, ids([getattr(pair, second) for pair in body.pairs], "pairs"), strict=True))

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
            listed = items(getattr(body, name, None), name)
            if isinstance(listed, pl.DataFrame):
                self.note_items(listed["item_id"], name)
                self.note_users(listed["user_id"], name)
            elif listed is not None:
                self.note_items(listed, name)

    def reply(self, rows: pl.DataFrame, **more: object) -> str:
        """Polars writes the rows, so that a long answer does not hold the interpreter's lock."""
        if self.unmatched:
            more["unmatched"] = self.unmatched
        rest = "".join(f',"{name}":{_json(value)}' for name, value in more.items())
        return f'{{"results":{rows.write_json()}{rest}}}'


def lists(
    model: AnyModel, requests: Sequence[bodies.Lists], ask: Callable[[object], pl.DataFrame]
) -> list[str]:
    """The replies to requests that differ only in their users, from one call. A person is asked alone."""
    first, asking = requests[0], Asking(model)
    if first.person is not None:
        with blaming("person"):
            rows = ask(asking.one(first))
        asking.note_item_lists(first)
        return [asking.reply(rows)]
    named = [request.user_ids or [request.user_id or ""] for request in requests]
    if len(named[0]) * (first.k or 1) > limits.ROWS:
        raise Refusal("k", f"The number of users times k may be at most {limits.ROWS:,}")
    users = ids([user for some in named for user in some], "user_ids" if first.user_ids else "user_id")
    rows = ask(users)
    asking.note_item_lists(first)
    if len(requests) == 1:
        asking.note_users(users)
        return [asking.reply(rows)]
    owned: dict[str, list[dict[str, object]]] = {}
    for row in rows.to_dicts():
        owned.setdefault(row["user_id"], []).append(row)
    cleaned, unknown, replies = iter(users.to_list()), set(model.unknown(users)), []
    for some in named:
        own = dict.fromkeys(islice(cleaned, len(some)))
        results = [row for user in own for row in owned.get(user, ())]
        unmatched = asking.unmatched + _entries("user", (user for user in own if user in unknown))
        replies.append(_json({"results": results} | ({"unmatched": unmatched} if unmatched else {})))
    return replies


def _entries(kind: str, unknown: Iterable[str], where: str | None = None) -> list[str]:
    return [f"{kind} {one!r} in {where}" if where else f"{kind} {one!r}" for one in unknown]


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()
