"""Synthetic users: their attributes and planted tastes, their events and their links.

Taste chooses links and links never shape taste, so each planted effect can be turned off on its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import product

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.data.synthetic.catalogue import (
    DAY_SECONDS,
    DAYS,
    GENDERS,
    TOPICS,
    TOWNS,
    Catalogue,
    Floats,
    GroupSampler,
    Ints,
    weighted,
    zipf,
)

# Who the users are.
KIND_SHARES = (0.40, 0.42, 0.11, 0.05, 0.02)
GENDER_SHARES = (0.49, 0.49, 0.02)
MIN_AGE, MAX_AGE = 18, 80
MISSING_SHARE = 0.06
LAST_WEEK = DAYS - 7
NEW_USER_DAYS = 21
LATE_JOINER_SHARE = 0.25

# Their tastes.
INTEREST_SHARES = (0.55, 0.28, 0.17)
INTEREST_HALF_LIFE_DAYS = (120, 30, 15)
ERA_DAYS = 3
AGE_BAND_STARTS = (25, 35, 45, 60)
GENDER_PULL, AGE_PULL, TOWN_PULL = 0.8, 1.2, 0.8
POPULARITY_EXPONENT = 0.4

# Their events.
EVENTS_PER_USER = 20
# A small community watches more for its size, so that it has enough to learn from.
MIN_EVENTS, MAX_EVENTS_PER_USER = 80_000, 40
EVENTS_PER_SESSION = 4
GROWTH = 1.8
SESSION_SECONDS = 3_600
MAX_IDLE_DAYS = 10
ACTIVITY_SPREAD = 0.9
BROWSING_SHARE = 0.4
REPLAY_CHANCE = 0.15
RATED_SHARE = 0.25
BASE_STARS, TASTE_STARS, BIAS_SPREAD, RATING_NOISE = 3.0, 0.8, 0.45, 0.6

# Their links, messages and groups.
LAST_SECOND = DAYS * DAY_SECONDS - 60
TASTE_DAY = DAYS * 3 // 4  # Links follow the interests of this day.
LONER_SHARE = 0.03
RANDOM_MIXER_SHARE = 0.05
SOCIABILITY_SPREAD = 0.9
CIRCLE_SIZE = 30
# Friendships sought per member. Repeats within a circle bring the total down to about ten per user.
# Only circles follow taste, so most friends must come from them for a few to say anything of a newcomer.
LOCAL_FRIENDS, HOBBY_FRIENDS, TOWN_FRIENDS, CHANCE_FRIENDS = 10.0, 9.0, 1.0, 0.5
FOLLOWS_PER_MEMBER = 3.5
GROUPS_PER_MEMBER = 2.3
MEMBERS_PER_GROUP = 18
MIN_GROUPS = 48
ON_TOPIC_SHARE = 0.6
FAME_EXPONENT, GROUP_SIZE_EXPONENT = 0.8, 0.6
MESSAGE_ROWS_PER_FRIENDSHIP = 0.5
CHATTINESS_SPREAD = 0.8
CLOSENESS_PULL, MESSAGES_PER_PULL = 4.0, 3.0


class Kind(IntEnum):
    """What will be known of a user, from the most evidence to the least."""

    ACTIVE = 0
    DORMANT = 1
    NEW = 2
    REGISTERED = 3
    BLANK = 4


@dataclass(frozen=True)
class Population:
    """Each user's `Kind`, their attributes, and the day on which they joined."""

    kind: Ints
    gender: Ints
    age: Ints
    town: Ints
    join_day: Ints


@dataclass(frozen=True)
class Tastes:
    """The planted tastes: a few interests for each user, which depend on demographics and drift."""

    subjects_per_topic: int
    interests: Ints
    """Subjects, by era, interest (the main one first) and user."""
    mainstream: Floats
    """The share of a user's views that follow popularity alone."""

    def on(self, day: int) -> Ints:
        """Subjects, by interest and user."""
        return np.asarray(self.interests[day // ERA_DAYS])

    def closeness(self, day: int, user_row: Ints, other_row: Ints) -> Floats:
        """How far each pair's interests overlap, from 0 to 1. A topic counts half as much as a subject."""
        subjects, width = self.on(day), self.subjects_per_topic
        mine = zip(INTEREST_SHARES, subjects[:, user_row], strict=True)
        theirs = zip(INTEREST_SHARES, subjects[:, other_row], strict=True)
        overlap = np.zeros(len(user_row))
        for (share, subject), (other_share, other) in product(mine, theirs):
            for same in subject == other, subject // width == other // width:
                overlap[same] += share * other_share / 2
        return overlap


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


def draw_population(rng: Generator, count: int) -> Population:
    """Draw the users. Some join late, so that there are newcomers at any time."""
    # Quotas, not draws, so that a small community has every kind.
    kind = np.searchsorted(np.cumsum(KIND_SHARES), (rng.permutation(count) + 0.5) / count)
    earliest = np.where(kind == Kind.NEW, DAYS - NEW_USER_DAYS, 0)
    latest = np.where(kind == Kind.DORMANT, LAST_WEEK, DAYS)
    late = (kind == Kind.NEW) | (rng.random(count) < LATE_JOINER_SHARE)
    # Someone must be there to watch on every day, however small the community.
    late[np.argmax(kind == Kind.ACTIVE)] = False
    return Population(
        kind=kind,
        gender=weighted(rng, np.array(GENDER_SHARES), count),
        age=np.minimum(MIN_AGE + rng.gamma(2, 8, count).astype(np.int64), MAX_AGE),
        town=weighted(rng, zipf(len(TOWNS), 0.7), count),
        join_day=np.where(late, rng.integers(earliest, latest), 0),
    )


def users_table(rng: Generator, population: Population) -> pl.DataFrame:
    """The users' attributes, with some left missing."""
    count = len(population.kind)
    attributes = (
        pl.Series("gender", GENDERS).gather(population.gender),
        pl.Series("age", population.age),
        pl.Series("location", TOWNS).gather(population.town),
    )
    missing = (rng.random((len(attributes), count)) < MISSING_SHARE) | (population.kind == Kind.BLANK)
    return pl.DataFrame({"user_id": np.arange(count)}).with_columns(
        column.scatter(np.flatnonzero(gaps), None) for column, gaps in zip(attributes, missing, strict=True)
    )


def draw_tastes(
    rng: Generator, population: Population, subjects_per_topic: int, demographics: float, drift: float
) -> Tastes:
    """Draw each user's interests from their segment's weights, and again in each era with a small chance."""
    segment, topic_weights = _segments(rng, population, demographics)
    weights = np.kron(topic_weights, zipf(subjects_per_topic, POPULARITY_EXPONENT))
    subject_count = weights.shape[1]
    sampler = GroupSampler.build(np.arange(weights.size) // subject_count, weights.ravel())
    change = 1 - 0.5 ** (drift * ERA_DAYS / np.array(INTEREST_HALF_LIFE_DAYS))
    interests = np.zeros((DAYS // ERA_DAYS, len(INTEREST_SHARES), len(segment)), np.uint8)
    for era, current in enumerate(interests):
        current[:] = interests[era - 1]
        slot, user_row = np.nonzero(rng.random(current.shape) < (change[:, None] if era else 1))
        current[slot, user_row] = sampler.draw(rng, segment[user_row]) % subject_count
    return Tastes(subjects_per_topic, interests, mainstream=rng.beta(1.5, 3.5, len(segment)))


def events_table(
    rng: Generator, population: Population, tastes: Tastes, catalogue: Catalogue
) -> pl.DataFrame:
    """The views of every day. Users watch a few items in a session, and rate some."""
    bias = rng.normal(0, BIAS_SPREAD, len(population.kind))
    days = []
    for day, viewers in enumerate(_sessions(rng, population)):
        user_row, second = _views(rng, viewers)
        item_row = _choices(rng, user_row, day, tastes, catalogue)
        topics = tastes.on(day)[:, user_row] // tastes.subjects_per_topic
        to_taste = (topics == catalogue.subject[item_row] // tastes.subjects_per_topic).any(axis=0)
        stars = BASE_STARS + catalogue.quality[item_row] + bias[user_row] + TASTE_STARS * to_taste
        rating = rng.normal(stars, RATING_NOISE).round().clip(1, 5)
        rating[rng.random(len(rating)) >= RATED_SHARE] = np.nan
        views = {
            "user_id": user_row.astype(np.int32),
            "item_id": item_row.astype(np.int32),
            "time": (day * DAY_SECONDS + second).astype(np.int32),
            "weight": rng.geometric(1 - REPLAY_CHANCE, len(user_row)).astype(np.float64),
            "rating": pl.Series(rating, nan_to_null=True),
        }
        days.append(pl.DataFrame(views).unique(["user_id", "time"], keep="first").sort("time", "user_id"))
    # The default cut is just after the last event: at the period's end, its windows are whole days.
    events = pl.concat(days)
    return events.with_columns(events["time"].scatter(len(events) - 1, DAYS * DAY_SECONDS - 1))


def draw_members(rng: Generator, population: Population, tastes: Tastes, homophily: float) -> Members:
    """Draw who makes links, how many, and by whose town and interest."""
    is_loner = rng.random(len(population.kind)) < LONER_SHARE
    user_row = np.flatnonzero((population.kind <= Kind.NEW) & ~is_loner)
    # Some choose as if they were someone else. Without homophily all do, which keeps the graph's shape.
    # The town is borrowed too, since it would carry taste into the links.
    mixer = rng.random(len(user_row)) < RANDOM_MIXER_SHARE**homophily
    persona = np.where(mixer, rng.permutation(user_row), user_row)
    subject = tastes.on(TASTE_DAY)[0, persona].astype(np.int64)
    return Members(
        user_row=user_row,
        join_second=population.join_day[user_row] * DAY_SECONDS,
        sociability=rng.lognormal(0, SOCIABILITY_SPREAD, len(user_row)),
        town=population.town[persona],
        topic=subject // tastes.subjects_per_topic,
        subject=subject,
    )


def friends_table(rng: Generator, members: Members) -> pl.DataFrame:
    """Each friendship once. Members find friends in two kinds of circle, in their town, and by chance."""
    pairs = []
    # Where a town has too few fans of a topic for a circle, it takes in the next town's, not another topic's.
    for place, per_member in (
        (_circles(rng, members.topic * len(TOWNS) + members.town), LOCAL_FRIENDS),
        (_circles(rng, members.subject), HOBBY_FRIENDS),
        (members.town, TOWN_FRIENDS),
        (np.zeros_like(members.town), CHANCE_FRIENDS),
    ):
        seeker = members.seekers(rng, per_member)
        found = GroupSampler.build(place, members.sociability).draw(rng, place[seeker])
        pairs.append(np.stack([np.minimum(seeker, found), np.maximum(seeker, found)]))
    first, second = np.hstack(pairs)
    return _links(rng, members, first, second, "friend_id")


def follows_table(rng: Generator, members: Members) -> pl.DataFrame:
    """Follows, which favour a famous few and the follower's own topic."""
    seeker = members.seekers(rng, FOLLOWS_PER_MEMBER)
    fame = rng.permutation(zipf(len(members.user_row), FAME_EXPONENT))
    return _links(rng, members, seeker, _pick(rng, members.topic[seeker], members.topic, fame), "followee_id")


def groups_table(rng: Generator, members: Members) -> pl.DataFrame:
    """Memberships, which favour large groups and the member's own topic."""
    count = max(len(members.user_row) // MEMBERS_PER_GROUP, MIN_GROUPS)
    seeker = members.seekers(rng, GROUPS_PER_MEMBER)
    group_topics = np.arange(count) % len(TOPICS)
    group = _pick(rng, members.topic[seeker], group_topics, zipf(count, GROUP_SIZE_EXPONENT))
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
        "count": 1 + rng.poisson(1 + MESSAGES_PER_PULL * np.log(pull[pair])),
    }
    key = ["user_id", "other_id", "time"]
    return pl.DataFrame(conversations).unique(key, keep="first", maintain_order=True)


def _segments(rng: Generator, population: Population, strength: float) -> tuple[Ints, Floats]:
    """Each user's gender, age band and town as one number, and each such segment's weights by topic."""
    shape = (len(GENDERS), len(AGE_BAND_STARTS) + 1, len(TOWNS))
    # Who likes what is drawn from the seed, so that no stereotype is built in.
    # Shuffling fixed values keeps the effect about as strong whatever the seed.
    affinities = np.linspace(-1, 1, len(TOPICS))
    gender, age, town = (rng.permuted(np.tile(affinities, (size, 1)), axis=1) for size in shape)
    gender[1] = -gender[0]
    pull = GENDER_PULL * gender[:, None, None] + AGE_PULL * age[:, None] + TOWN_PULL * town
    weights = np.exp(strength * pull) * rng.permutation(zipf(len(TOPICS), POPULARITY_EXPONENT))
    age_band = np.digitize(population.age, AGE_BAND_STARTS)
    segment = np.ravel_multi_index((population.gender, age_band, population.town), shape)
    return np.asarray(segment), weights.reshape(-1, len(TOPICS))


def _sessions(rng: Generator, population: Population) -> Iterator[Ints]:
    """The user of each session, day by day."""
    viewer = np.flatnonzero(population.kind <= Kind.DORMANT)
    active, joined = population.kind[viewer] == Kind.ACTIVE, population.join_day[viewer]
    stop = np.where(active, DAYS, rng.integers(np.minimum(joined, LAST_WEEK - 1), LAST_WEEK) + 1)
    # Those who join late make links before they watch, so a backtest has newcomers at any cut.
    idle = np.where(joined > 0, rng.integers(0, MAX_IDLE_DAYS, len(viewer)), 0)
    start = np.minimum(joined + idle, stop - 1)
    # One session each is certain, and puts the user in their kind.
    certain_day = rng.integers(np.where(active, np.maximum(start, LAST_WEEK), start), stop)
    activity = rng.lognormal(0, ACTIVITY_SPREAD, len(viewer))
    for day, wanted in enumerate(_daily_sessions(len(population.kind))):
        certain = viewer[certain_day == day]
        present = (start <= day) & (day < stop)
        more = weighted(rng, activity * present, max(wanted - len(certain), 0))
        yield np.append(certain, viewer[more])


def _daily_sessions(user_count: int) -> Ints:
    """Sessions by day. They grow steadily, so that the last week does not stand out."""
    events = np.clip(MIN_EVENTS, EVENTS_PER_USER * user_count, MAX_EVENTS_PER_USER * user_count)
    growth = np.linspace(1, GROWTH, DAYS)
    return np.asarray(events / EVENTS_PER_SESSION * growth / growth.sum()).round().astype(np.int64)


def _views(rng: Generator, viewers: Ints) -> tuple[Ints, Ints]:
    """The user and the second of the day of each view in these users' sessions. Most are late in the day."""
    lengths = 1 + rng.poisson(EVENTS_PER_SESSION - 1, len(viewers))
    begins = (rng.beta(3, 1.5, len(viewers)) * (DAY_SECONDS - SESSION_SECONDS)).astype(np.int64)
    return viewers.repeat(lengths), begins.repeat(lengths) + rng.integers(0, SESSION_SECONDS, lengths.sum())


def _choices(rng: Generator, user_row: Ints, day: int, tastes: Tastes, catalogue: Catalogue) -> Ints:
    """An item for each view: on a subject of the user's, elsewhere in its topic, or just popular."""
    count, appeal, width = len(user_row), catalogue.appeal(day), tastes.subjects_per_topic
    subject = tastes.on(day)[weighted(rng, np.array(INTEREST_SHARES), count), user_row].astype(np.int64)
    browsing = rng.random(count) < BROWSING_SHARE
    subject = np.where(browsing, subject // width * width + rng.integers(0, width, count), subject)
    item_row = GroupSampler.build(catalogue.subject, appeal).draw(rng, subject)
    mainstream = np.flatnonzero(rng.random(count) < tastes.mainstream[user_row])
    item_row[mainstream] = weighted(rng, appeal, len(mainstream))
    return item_row


def _circles(rng: Generator, key: Ints) -> Ints:
    """Each member's circle: a few others of the same or the next key. Circles make common friends."""
    circle = np.empty_like(key)
    circle[np.argsort(key + rng.random(len(key)), kind="stable")] = np.arange(len(key)) // CIRCLE_SIZE
    return circle


def _pick(rng: Generator, wanted_topic: Ints, topic: Ints, weight: Floats) -> Ints:
    """A weighted choice for each seeker, more often than not within their topic."""
    on_topic = GroupSampler.build(topic, weight).draw(rng, wanted_topic)
    count = len(wanted_topic)
    return np.where(rng.random(count) < ON_TOPIC_SHARE, on_topic, weighted(rng, weight, count))


def _links(rng: Generator, members: Members, first: Ints, second: Ints, column: str) -> pl.DataFrame:
    """A table of the distinct pairs of two members, each dated after both had joined."""
    apart = first != second
    first, second = _distinct(first[apart], second[apart])
    time = _soon_after(rng, np.maximum(members.join_second[first], members.join_second[second]))
    return pl.DataFrame({"user_id": members.user_row[first], column: members.user_row[second], "time": time})


def _distinct(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """The distinct pairs, sorted."""
    key = np.sort(first.astype(np.int64) << 32 | second)
    return np.divmod(key[np.diff(key, prepend=-1) > 0], 1 << 32)


def _soon_after(rng: Generator, second: Ints) -> Ints:
    """Times up to the period's end, most of them early."""
    return second + ((LAST_SECOND - second) * rng.random(len(second)) ** 4).astype(np.int64)
