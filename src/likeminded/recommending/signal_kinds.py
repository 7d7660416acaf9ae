"""What the ranker assumes of each signal before it has learned anything, and which reason it is part of."""

from typing import NamedTuple

from likeminded.recommending.item_facts import TRENDS
from likeminded.similarity.circle_features import AMOUNTS


class Kind(NamedTuple):
    reason: str
    rising: bool = True  # More of it does not count against an item. But see `may_be_negative`.
    prior: float = 0.0  # Its weight in the blend where there is too little data to learn one.


SIGNALS = {
    "friends": Kind("friends"),
    "friend count": Kind("friends"),
    "contacts": Kind("friends", prior=0.4),
    "contacts, liked": Kind("friends"),
    "contacts, liked more": Kind("friends"),
    "contacts, lately": Kind("friends"),
    "two hops": Kind("friends", prior=0.2),
    "two hops, liked": Kind("friends"),
    "two hops, lately": Kind("friends"),
    "three hops": Kind("friends"),
    "partners": Kind("message partners", prior=0.1),
    "group mates": Kind("groups", prior=0.1),
    "groups": Kind("groups"),
    "segments": Kind("attributes"),
    "like-minded": Kind("like-minded users", prior=0.1),
    "predicted taste": Kind("predicted taste"),
    "broad leaning": Kind("predicted taste"),
    "finer leaning": Kind("predicted taste"),
    "finest leaning": Kind("predicted taste"),
    "circle's tags": Kind("predicted taste"),
    "peers": Kind("own history", prior=0.4),
    "close peers": Kind("own history"),
    "peers, lately": Kind("own history"),
    "own taste": Kind("own history"),
    "own broad taste": Kind("own history"),
    "item links": Kind("own history", prior=0.4),
    "item links, liked": Kind("own history"),
    "item links, lately": Kind("own history"),
    "own tags": Kind("own tags", prior=0.1),
    "popularity": Kind("popularity", prior=0.4),
    "popularity with light users": Kind("popularity"),
    "viewers' activity": Kind("popularity", rising=False),
    "reception": Kind("reception", rising=False),
    "trend, sharp": Kind("popularity"),
    "trend": Kind("popularity"),
    "trend, broad": Kind("popularity", prior=0.1),
    "trend, slow": Kind("popularity"),
    "age": Kind("popularity", rising=False),
    # These describe the user alone, so they only help the trees to decide which signals to trust.
    "items seen": Kind(AMOUNTS, rising=False),
    "items seen lately": Kind(AMOUNTS, rising=False),
    "idle": Kind(AMOUNTS, rising=False),
    "own popularity": Kind(AMOUNTS, rising=False),
    "contacts with history": Kind(AMOUNTS, rising=False),
    "groups joined": Kind(AMOUNTS, rising=False),
    "closeness of peers": Kind(AMOUNTS, rising=False),
    "closeness of like-minded": Kind(AMOUNTS, rising=False),
}


def may_be_negative(name: str, settled: bool) -> bool:
    """Whether the blend may count a signal against an item, for a newcomer or for a user with history.

    Left free, it would play near-equal signals off against each other. On little data that can turn
    popularity upside down, and it makes friends count against what they watched. The exception is a contrast
    that means something: what a history says, against what would be popular anyway.
    """
    kind = SIGNALS[name]
    return not kind.rising or (settled and kind.reason in ("popularity", "own history"))


def usable_signals(dated: bool) -> tuple[str, ...]:
    """Without dates, a signal of time would only repeat another."""
    timely = {*TRENDS, "age", "idle", *(name for name in SIGNALS if name.endswith("lately"))}
    return tuple(name for name in SIGNALS if dated or name not in timely)
