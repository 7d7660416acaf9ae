"""One request on its way to the model and back: its clean ids, those that are unknown, and the reply."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import polars as pl
from pydantic_core import to_json

import likeminded as lm
from likeminded.data.fresh_events import FreshEvents
from likeminded.data.query import default_label
from likeminded.io.few_rows import clean_id_list
from likeminded.service import bodies, sharing
from likeminded.service.replies import Refusal, blaming
from likeminded.service.sharing import LISTS, Asked, IdLists
from likeminded.service.view import EventRow, View


class Answer(NamedTuple):
    """A reply as JSON, and its counts for the metrics."""

    text: str
    lists: int = 0
    empty_lists: int = 0
    unknown_users: int = 0


@dataclass
class Exchange:
    """One request's users and people, and what in it the model does not know."""

    view: View
    unmatched: list[str] = field(default_factory=list)
    _people: dict[str, lm.Person] = field(default_factory=dict)
    _strangers: int = 0  # Of those whose lists are wanted.

    def person(self, described: bodies.Person, name: str) -> lm.Person:
        """The person in the field of this name. Equal descriptions are one person."""
        fields = described.model_dump(exclude_none=True)
        if (key := json.dumps(fields)) not in self._people:
            with blaming(name):
                self._people[key] = lm.Person(**fields)
                self.unmatched += self.view.model.unmatched(self._people[key])
            self.view.add_events_to(self._people[key])
        return self._people[key]

    def one(self, body: bodies.One) -> str | lm.Person:
        """The user or person that a body is about."""
        if body.person is not None:
            return self.person(body.person, "person")
        return clean([body.user_id or ""], "user_id")[0]

    def pairs(self, body: bodies.Score | bodies.Predict, second: str) -> list[tuple[str | lm.Person, str]]:
        """A body's pairs, or its one pair. `second` is the field beside the user."""
        if body.pairs is None:
            return [(self.one(body), clean([getattr(body, second)], second)[0])]
        users = iter(clean([pair.user_id for pair in body.pairs if pair.user_id], "pairs"))
        firsts = [
            next(users) if pair.person is None else self.person(pair.person, f"pairs.{at}.person")
            for at, pair in enumerate(body.pairs)
        ]
        return list(zip(firsts, clean([getattr(pair, second) for pair in body.pairs], "pairs"), strict=True))

    def note_users(self, named: Iterable[str | lm.Person], where: str | None = None) -> int:
        """Add the unknown users to `unmatched`, and count them. A described person's label is known."""
        people = enumerate(self._people.values(), 1)
        labels = {person.user_id or default_label(number) for number, person in people}
        unknown = self.view.unknown_users(one for one in named if isinstance(one, str) and one not in labels)
        self.unmatched += _entries("user", unknown, where)
        return len(unknown)

    def note_unfolded_users(self, named: Iterable[str], where: str | None = None) -> int:
        """As `note_users`, for a question to which the journal's events mean nothing."""
        self.unmatched += _entries("user", unknown := self.view.evidence.users.unknown(named), where)
        return len(unknown)

    def note_items(self, named: Iterable[str], where: str | None = None) -> None:
        """Add the unknown items to `unmatched`."""
        self.unmatched += _entries("item", self.view.evidence.items.unknown(named), where)

    def events(self, body: bodies.One, users: Sequence[str | lm.Person]) -> dict[str, list[EventRow]]:
        """A body's `events` by user, for those of `users` who have any."""
        if not (given := vars(body).get("events")):
            return {}
        ids = dict.fromkeys(one for one in users if isinstance(one, str))
        if body.person or not ids:
            raise Refusal("events", "A person's events belong in their description: give person.events")
        if isinstance(given, list) and isinstance(given[0], bodies.UserEvent):
            given = [vars(row) for row in given]
        owner = next(iter(ids)) if body.user_id or (len(users) == len(ids) == 1) else None
        with blaming("events"):
            columns = FreshEvents.read(given, owner).columns
        if None in columns["user_id"]:
            raise Refusal("events", "Give each event a user_id, since several users are asked about")
        self.note_items(columns["item_id"], "events")
        self.note_users((user for user in columns["user_id"] if user not in ids), "events")
        rows: dict[str, list[EventRow]] = {}
        for row in map(EventRow._make, zip(*map(columns.__getitem__, EventRow._fields), strict=True)):
            if row.user_id in ids:
                rows.setdefault(row.user_id, []).append(row)
        return rows

    def fresh_events(self, body: bodies.One, users: Sequence[str | lm.Person]) -> FreshEvents | None:
        """The events of these users that the model lacks: the journal's, and the body's."""
        return self.view.fresh_events(users, self.events(body, users))

    def asked(self, body: bodies.Lists, *, lists_users: bool) -> Asked:
        """Whom a body is about, with its lists and events. Their unknown ids are added to `unmatched`."""
        lists = {name: _id_lists(ids, name) for name in LISTS if (ids := vars(body).get(name)) is not None}
        person = None if body.person is None else self.person(body.person, "person")
        users = _subjects(body, "user") if person is None else [person.user_id or default_label(1)]
        for name, ids in lists.items():
            (self.note_users if lists_users else self.note_items)(_all_ids(ids), name)
            if isinstance(ids, dict):
                self.note_users(ids, name)
        events = self.events(body, users if person is None else [person])
        self._strangers = self.note_users(users)
        return Asked(users, person, lists, events)

    def items(self, body: bodies.ItemLists) -> list[str]:
        """The distinct items that a body is about."""
        self.note_items(items := _subjects(body, "item"))
        return items

    def would_be_refused(self, asked: Asked) -> bool:
        """Whether the model finds a fault in this alone that a shared call would hide from it."""
        evidence = self.view.evidence
        only = {item for user in asked.users for item in asked.own_lists(user).get("only", [])}
        label = None if asked.person is None else asked.person.user_id
        is_foreign = bool(asked.lists.get("only")) and len(evidence.items.unknown(only)) == len(only)
        return is_foreign or (label is not None and not evidence.users.unknown([label]))

    def reply(self, rows: pl.DataFrame | sharing.Rows, **more: object) -> Answer:
        """A reply with rows. Polars writes a frame, so a long one never holds the interpreter's lock."""
        results = _json(rows) if isinstance(rows, list) else rows.write_json()
        return Answer(f'{{"results":{results},{self.fields(**more).text[1:]}')

    def lists(self, rows: pl.DataFrame | sharing.Rows, owner: str, count: int) -> Answer:
        """The reply with `count` lists, which the column `owner` tells apart."""
        filled = len({row[owner] for row in rows}) if isinstance(rows, list) else rows[owner].n_unique()
        return Answer(self.reply(rows).text, count, count - filled, self._strangers)

    def fields(self, **given: object) -> Answer:
        """A reply with these fields, and those that every reply has."""
        unmatched = {"unmatched": self.unmatched} if self.unmatched else {}
        return Answer(_json({**given, **unmatched, "model_id": self.view.model_id}))


def clean(given: Sequence[str], name: str) -> list[str]:
    """A field's ids as the model will read them. Reading them first shows which field is at fault."""
    with blaming(name):
        return clean_id_list(given, name)


def as_series(ids: list[str]) -> pl.Series:
    return pl.Series(ids, dtype=pl.String)


def _subjects(body: bodies.Lists | bodies.ItemLists, kind: str) -> list[str]:
    """The distinct users or items whose lists a body asks for."""
    many = getattr(body, f"{kind}_ids")
    if len(many or ()) * sharing.last_rank(body) > bodies.ROWS:
        raise Refusal("k", f"The number of {kind}s times k, plus any offset, may be at most {bodies.ROWS:,}")
    ids = clean(many, f"{kind}_ids") if many else clean([getattr(body, f"{kind}_id")], f"{kind}_id")
    return list(dict.fromkeys(ids))


def _id_lists(given: IdLists, name: str) -> IdLists:
    """A field's clean list of ids, or its list for each user who has any."""
    if not isinstance(given, dict):
        return clean(given, name)
    users = clean([user for user, listed in given.items() for _ in listed], name)
    lists: dict[str, list[str]] = {}
    for user, one in zip(users, clean(_all_ids(given), name), strict=True):
        lists.setdefault(user, []).append(one)
    return lists


def _all_ids(ids: IdLists) -> list[str]:
    return list(chain.from_iterable(ids.values())) if isinstance(ids, dict) else ids


def _entries(kind: str, unknown: Iterable[str], where: str | None = None) -> list[str]:
    return [f"{kind} {one!r} in {where}" if where else f"{kind} {one!r}" for one in unknown]


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()
