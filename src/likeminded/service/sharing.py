"""Which requests may share a call of the model, and how one call answers them all."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

import likeminded as lm
from likeminded.data.query import default_label
from likeminded.service import bodies
from likeminded.service.view import EventRow

LISTS = "only", "exclude"
SMALL_ONLY = 100
"""A model ranks every item of a user's own `only`, and of one for everyone that is no longer than this."""

_SMALL_BATCH, _SMALL_K, _SMALL_LISTS, _SMALL_WRITE = 10, 100, 2000, 200
_OWN_FIELDS = {"user_id", "user_ids", "person", "events", *LISTS}
_RULES = "where", "max_per", "explore"

IdLists: TypeAlias = list[str] | dict[str, list[str]]
"""Items, or other users: for everyone, or for each user by their id."""

Rows: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True)
class Asked:
    """Whom one request is about, its lists of ids and its events. All ids are clean."""

    users: list[str]  # Distinct. For a person, their label.
    person: lm.Person | None
    lists: Mapping[str, IdLists]  # By their option's name.
    events: Mapping[str, list[EventRow]]  # By user.

    def own_lists(self, user: str) -> dict[str, list[str]]:
        return {name: ids.get(user, []) if isinstance(ids, dict) else ids for name, ids in self.lists.items()}


def shared_options(body: bodies.Body | None) -> Hashable:
    """What another request must agree with to share this one's call, or None if this one goes alone."""
    if isinstance(body, bodies.NewEvents):
        return len(body.events) <= _SMALL_WRITE or None
    if not isinstance(body, bodies.Lists | bodies.ItemLists) or isinstance(body, bodies.Audiences):
        return None
    fields = vars(body)
    count, only = len(fields.get("user_ids") or fields.get("item_ids") or [None]), fields.get("only")
    listed = len(fields.get("events") or ()) + sum(
        sum(map(len, ids.values())) if isinstance(ids, dict) else len(ids) * count
        for ids in filter(None, map(fields.get, LISTS))
    )
    if count > _SMALL_BATCH or last_rank(body) > _SMALL_K or listed > _SMALL_LISTS or fields.get("exact"):
        return None
    if isinstance(body, bodies.ItemLists):  # Its lists hold for all the items of a call.
        return repr([value for name, value in fields.items() if name not in ("item_id", "item_ids")])
    if isinstance(only, list) and len(only) > SMALL_ONLY:
        return None
    # In a call with `only`, a user who has no list of their own is offered nothing.
    return only is None, repr([value for name, value in fields.items() if name not in _OWN_FIELDS])


def has_rules(body: bodies.Body | None) -> bool:
    """Whether a request may take a pass over all items, or several rounds of ranking."""
    return body is not None and any(map(vars(body).get, _RULES))


def last_rank(body: bodies.Lists | bodies.ItemLists) -> int:
    return (body.k or 1) + (vars(body).get("offset") or 0)


def rows_for(requests: Sequence[Asked], ask: Callable[..., pl.DataFrame]) -> list[Rows]:
    """Each request's rows, from as few calls as can be. `ask` is as for `questions.lists`."""
    results: list[Rows] = [[] for _ in requests]
    for call in _calls(requests):
        users: dict[str, str | lm.Person] = {}  # By the id that the model will give them.
        lists: dict[str, dict[str, list[str]]] = {}
        events: dict[str, list[EventRow]] = {}
        labels, people = [], 0
        for request in (requests[place] for place in call):
            if request.person is None:
                labels.append(request.users)
                users.update((user, user) for user in request.users)
                events.update(request.events)
            else:  # Two requests may give their people one label.
                labels.append([default_label(people := people + 1)])
                users[labels[-1][0]] = person = copy(request.person)
                person.user_id = None
            lists.update(zip(labels[-1], map(request.own_lists, request.users), strict=True))
        owned: dict[str, Rows] = {label: [] for label in users}
        for row in ask(list(users.values()), events, **_frames(lists)).to_dicts():
            owned[row["user_id"]].append(row)
        for place, own in zip(call, labels, strict=True):
            for label, user in zip(own, requests[place].users, strict=True):
                results[place] += (
                    owned[label] if label == user else [row | {"user_id": user} for row in owned[label]]
                )
    return results


def as_frame(lists: Mapping[str, list[str]]) -> pl.DataFrame:
    """A list for each user, as `user_id, item_id`, even if it is of users."""
    users = [user for user, ids in lists.items() for _ in ids]
    items = [item for ids in lists.values() for item in ids]
    return pl.DataFrame([pl.Series("user_id", users, pl.String), pl.Series("item_id", items, pl.String)])


def _frames(lists: Mapping[str, Mapping[str, list[str]]]) -> dict[str, pl.DataFrame]:
    """Each option's frame, from each user's lists by option."""
    by_option = {name: {user: own[name] for user, own in lists.items() if name in own} for name in LISTS}
    return {name: as_frame(by_user) for name, by_user in by_option.items() if by_user}


def _calls(requests: Sequence[Asked]) -> Iterator[list[int]]:
    """The requests' places, in groups within which an id means one user, with the same lists and events."""
    waiting = list(range(len(requests)))
    while waiting:
        call, later, people = [], [], 0
        taken: dict[str, object] = {}
        for place in waiting:
            request = requests[place]
            needed: dict[str, object] = {default_label(people + 1): request.person}
            if request.person is None:
                needed = {user: (request.own_lists(user), request.events.get(user)) for user in request.users}
            if all(taken.get(label, meaning) == meaning for label, meaning in needed.items()):
                call.append(place)
                taken |= needed
                people += request.person is not None
            else:
                later.append(place)
        yield call
        waiting = later
