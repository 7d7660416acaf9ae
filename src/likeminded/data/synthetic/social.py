"""Friends, follows, messages and groups.

Taste chooses links and links never shape taste, so each planted effect can be turned off on its own.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.data.synthetic.columns import DAY_SECONDS, DAYS
from likeminded.data.synthetic.people import Kind, People
from likeminded.data.synthetic.sampling import Floats, Ints, Urns, weighted, zipf
from likeminded.data.synthetic.tastes import Tastes
from likeminded.data.synthetic.words import TOPICS

LAST_SECOND = DAYS * DAY_SECONDS - 60
TASTE_DAY = DAYS // 2
LONER_SHARE = 0.03
RANDOM_MIXER_SHARE = 0.15
SOCIABILITY_SPREAD = 0.9
CIRCLE_SIZE = 30
# Friendships sought per member. Repeats within a circle bring the total down to about ten per user.
LOCAL_FRIENDS, HOBBY_FRIENDS, TOWN_FRIENDS, CHANCE_FRIENDS = 6.0, 3.0, 3.5, 2.0
FOLLOWS_PER_MEMBER = 3.5
GROUPS_PER_MEMBER = 2.3
MEMBERS_PER_GROUP = 18
MIN_GROUPS = 48
ON_TOPIC_SHARE = 0.6
FAME_EXPONENT, GROUP_SIZE_EXPONENT = 0.8, 0.6
MESSAGE_ROWS_PER_FRIENDSHIP = 0.5
CHATTINESS_SPREAD = 1.2
CLOSENESS_PULL = 3.0


@dataclass(frozen=True)
class Members:
    """The users who make links, with the town and main interest by which they choose them."""

    user_row: Ints
    join_second: Ints
    sociability: Floats
    town: Ints
    topic: Ints
    subject: Ints

    def seekers(self, rng: Generator, per_member: float) -> Ints:
        """A member for each link sought."""
        shares = self.sociability / self.sociability.sum()
        return np.arange(len(shares)).repeat(rng.multinomial(round(per_member * len(shares)), shares))


def draw_members(rng: Generator, people: People, tastes: Tastes, homophily: float) -> Members:
    user_row = np.flatnonzero((people.kind <= Kind.NEW) & (rng.random(len(people.kind)) >= LONER_SHARE))
    # Some choose as if they were someone else. Without homophily all do, which keeps the graph's shape.
    # The town is borrowed too, since it would carry taste into the links.
    mixer = rng.random(len(user_row)) < RANDOM_MIXER_SHARE**homophily
    persona = np.where(mixer, rng.permutation(user_row), user_row)
    subject = tastes.on(TASTE_DAY)[0, persona].astype(np.int64)
    return Members(
        user_row=user_row,
        join_second=people.join_day[user_row] * DAY_SECONDS,
        sociability=rng.lognormal(0, SOCIABILITY_SPREAD, len(user_row)),
        town=people.town[persona],
        topic=subject // tastes.subjects_per_topic,
        subject=subject,
    )


def friends_table(rng: Generator, members: Members) -> pl.DataFrame:
    """Each friendship once."""
    pairs = []
    for place, per_member in (
        (_circles(rng, members.town * len(TOPICS) + members.topic), LOCAL_FRIENDS),
        (_circles(rng, members.subject), HOBBY_FRIENDS),
        (members.town, TOWN_FRIENDS),
        (np.zeros_like(members.town), CHANCE_FRIENDS),
    ):
        seeker = members.seekers(rng, per_member)
        found = Urns.fill(place, members.sociability).draw(rng, place[seeker])
        pairs.append(np.stack([np.minimum(seeker, found), np.maximum(seeker, found)]))
    first, second = np.hstack(pairs)
    return _links(rng, members, first, second, "friend_id")


def follows_table(rng: Generator, members: Members) -> pl.DataFrame:
    seeker = members.seekers(rng, FOLLOWS_PER_MEMBER)
    fame = rng.permutation(zipf(len(members.user_row), FAME_EXPONENT))
    return _links(rng, members, seeker, _pick(rng, members.topic[seeker], members.topic, fame), "followee_id")


def groups_table(rng: Generator, members: Members) -> pl.DataFrame:
    count = max(len(members.user_row) // MEMBERS_PER_GROUP, MIN_GROUPS)
    seeker = members.seekers(rng, GROUPS_PER_MEMBER)
    group = _pick(
        rng, members.topic[seeker], np.arange(count) % len(TOPICS), zipf(count, GROUP_SIZE_EXPONENT)
    )
    member, group = _distinct(seeker, group)
    time = _soon_after(rng, members.join_second[member])
    return pl.DataFrame({"user_id": members.user_row[member], "group_id": group, "time": time})


def messages_table(rng: Generator, friends: pl.DataFrame, tastes: Tastes, homophily: float) -> pl.DataFrame:
    """Conversations between friends: the closer their tastes, the more of them, and the longer."""
    first, second, since = (friends[name].to_numpy() for name in ("user_id", "friend_id", "time"))
    pull = np.exp(homophily * CLOSENESS_PULL * tastes.closeness(TASTE_DAY, first, second))
    chattiness = pull * rng.lognormal(0, CHATTINESS_SPREAD, len(pull))
    rows = rng.poisson(MESSAGE_ROWS_PER_FRIENDSHIP * chattiness / chattiness.mean())
    pair = np.arange(len(rows)).repeat(rows)
    reply = rng.random(len(pair)) < 0.5
    conversations = {
        "user_id": np.where(reply, second[pair], first[pair]),
        "other_id": np.where(reply, first[pair], second[pair]),
        "time": rng.integers(since[pair], LAST_SECOND),
        "count": rng.geometric(1 / (2 + np.log(pull[pair]))),
    }
    return pl.DataFrame(conversations).unique(
        ["user_id", "other_id", "time"], keep="first", maintain_order=True
    )


def _circles(rng: Generator, key: Ints) -> Ints:
    """Each member's circle: a few others of the same or the next key. Circles make common friends."""
    circle = np.empty_like(key)
    circle[np.argsort(key + rng.random(len(key)), kind="stable")] = np.arange(len(key)) // CIRCLE_SIZE
    return circle


def _pick(rng: Generator, wanted_topic: Ints, topic: Ints, weight: Floats) -> Ints:
    """A weighted choice for each seeker, more often than not within their topic."""
    on_topic = Urns.fill(topic, weight).draw(rng, wanted_topic)
    count = len(wanted_topic)
    return np.where(rng.random(count) < ON_TOPIC_SHARE, on_topic, weighted(rng, weight, count))


def _links(rng: Generator, members: Members, first: Ints, second: Ints, column: str) -> pl.DataFrame:
    apart = first != second
    first, second = _distinct(first[apart], second[apart])
    time = _soon_after(rng, np.maximum(members.join_second[first], members.join_second[second]))
    return pl.DataFrame({"user_id": members.user_row[first], column: members.user_row[second], "time": time})


def _distinct(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    key = np.sort(first.astype(np.int64) << 32 | second)
    return np.divmod(key[np.diff(key, prepend=-1) > 0], 1 << 32)


def _soon_after(rng: Generator, second: Ints) -> Ints:
    """Times up to the period's end, most of them early."""
    return second + ((LAST_SECOND - second) * rng.random(len(second)) ** 4).astype(np.int64)
