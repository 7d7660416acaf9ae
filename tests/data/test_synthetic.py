from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from likeminded.core import progress
from likeminded.core.errors import UsageError
from likeminded.data.synthetic import catalogue, community

END = datetime(2025, 3, 1, tzinfo=UTC)
USER_COUNT = 6_000
TIME = pl.Datetime("us", "UTC")
TEXT = pl.String
SCHEMAS = {
    "events": {"user_id": TEXT, "item_id": TEXT, "time": TIME, "weight": pl.Float64, "rating": pl.Float64},
    "item_tags": {"item_id": TEXT, "tag": TEXT},
    "items": {"item_id": TEXT, "title": TEXT, "year": pl.Int64, "creator_id": TEXT, "available": pl.Boolean},
    "users": {"user_id": TEXT, "gender": TEXT, "age": pl.Int64, "location": TEXT},
    "friends": {"user_id": TEXT, "friend_id": TEXT, "time": TIME},
    "follows": {"user_id": TEXT, "followee_id": TEXT, "time": TIME},
    "messages": {"user_id": TEXT, "other_id": TEXT, "time": TIME, "count": pl.Int64},
    "groups": {"user_id": TEXT, "group_id": TEXT, "time": TIME},
}
LINKS = {"friends": "friend_id", "follows": "followee_id", "messages": "other_id"}


@cache
def made(**settings):
    return community(USER_COUNT, **settings)


def rows(ids):
    return ids.str.slice(1).cast(pl.Int64).to_numpy() - 1


def between(events, first_days_ago, last_days_ago=0):
    span = END - timedelta(first_days_ago), END - timedelta(last_days_ago)
    return events.filter(pl.col("time").is_between(*span, closed="left"))


def profiles(tables, first_days_ago=30, last_days_ago=0):
    """Counts of distinct items by tag, at unit length; NaN for a user who watched nothing."""
    seen = between(tables["events"], first_days_ago, last_days_ago).unique(["user_id", "item_id"])
    item_tags = tables["item_tags"].with_columns(pl.col("tag").rank("dense"))
    tagged = seen.join(item_tags, on="item_id")
    counts = np.zeros((USER_COUNT, item_tags["tag"].max() + 1), np.float32)
    np.add.at(counts, (rows(tagged["user_id"]), tagged["tag"].to_numpy()), np.float32(1))
    lengths = np.linalg.norm(counts, axis=1, keepdims=True)
    return counts / np.where(lengths > 0, lengths, np.nan)


def cosines(profile, users, others):
    return np.where(users == others, np.nan, np.einsum("ij,ij->i", profile[users], profile[others]))


def strangers(count=40_000):
    return np.random.default_rng(0).integers(USER_COUNT, size=(2, count))


def lift(tables, users, others):
    """How much more alike these pairs are than the same users paired at random."""
    profile = profiles(tables)
    watched = ~np.isnan(profile[:, 0])
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(watched[users] & watched[others]))[:40_000]
    users, others = users[chosen], others[chosen]
    at_random = profile[users].mean(axis=0) @ profile[others].mean(axis=0)
    return cosines(profile, users, others).mean() / at_random


def correlation(first, second):
    known = ~np.isnan(first + second)
    return np.corrcoef(first[known], second[known])[0, 1]


def linked(tables, name):
    return rows(tables[name]["user_id"]), rows(tables[name][LINKS[name]])


def sharing(table, key):
    """Pairs of users with the same value of `key`."""
    table = table.select("user_id", key=key).drop_nulls().sample(fraction=1, shuffle=True, seed=0)
    pairs = pl.concat(table.with_columns(other=pl.col("user_id").shift(n).over("key")) for n in range(1, 6))
    pairs = pairs.drop_nulls()
    return rows(pairs["user_id"]), rows(pairs["other"])


def adjacency(tables):
    users, others = linked(tables, "friends")
    one_way = sparse.csr_array((np.ones(len(users)), (users, others)), shape=(USER_COUNT, USER_COUNT))
    return one_way + one_way.T


def with_common_friends(tables):
    friends = adjacency(tables)
    return sparse.triu((friends @ friends > 2) > (friends > 0), 1).nonzero()


def message_correlation(tables, measure):
    messages = tables["messages"]
    first, second = pl.min_horizontal("user_id", "other_id"), pl.max_horizontal("user_id", "other_id")
    pairs = messages.group_by(first=first, second=second).agg(amount=measure)
    similarity = cosines(profiles(tables), rows(pairs["first"]), rows(pairs["second"]))
    return correlation(similarity, pairs["amount"].log().to_numpy())


def fading(tables):
    """Last week's likeness to the first fortnight, over its likeness to the fortnight just before."""
    now, *before = (profiles(tables, *days) for days in ((7, 0), (21, 7), (60, 46)))
    # Shares, since a cosine would also fall with the fewer events of the first fortnight.
    near, far = ((now * then).sum(axis=1) / then.sum(axis=1) for then in before)
    both = ~np.isnan(near + far)
    return far[both].mean() / near[both].mean()


def test_the_seed_decides_the_tables():
    first, again, other = (community(300, seed=seed) for seed in (1, 1, 2))
    assert all(first[name].equals(again[name]) for name in SCHEMAS)
    assert not any(first[name].equals(other[name]) for name in SCHEMAS)


@pytest.mark.parametrize(
    ("user_count", "strength"), [(20, 0), (20, 1), (20, 3), (np.int64(21), np.float32(0.5)), (2_000, 1)]
)
def test_tables_keep_their_schemas_and_keys(user_count, strength):
    tables = community(user_count, homophily=strength, demographics=strength, drift=strength)
    assert {name: dict(table.schema) for name, table in tables.items()} == SCHEMAS
    known = {"item_id": set(tables["items"]["item_id"])}
    known |= dict.fromkeys(["user_id", *LINKS.values()], frozenset(tables["users"]["user_id"]))
    assert len(known["user_id"]) == len(tables["users"]) == user_count
    for name, table in tables.items():
        dated = name in ("events", "messages")
        key = table.select(pl.col("^.*_id$|^tag$"), *["time"] * dated)
        assert not key.is_duplicated().any()
        assert not any(key.null_count().row(0))
        assert all(set(table[column]) <= known[column] for column in known.keys() & table.columns)
    for name, column in LINKS.items():
        assert (tables[name]["user_id"] != tables[name][column]).all()
    assert np.less(*linked(tables, "friends")).all()


def test_times_are_whole_seconds_up_to_the_last_event():
    last = made()["events"]["time"].max()
    assert last == END - timedelta(seconds=1)
    for name in ("events", "groups", *LINKS):
        times = made()[name]["time"]
        assert times.min() >= END - timedelta(60)
        assert times.max() < last or name == "events"
        assert times.dt.microsecond().max() == 0


def test_messages_pass_between_friends():
    friends, messages = made()["friends"], made()["messages"]
    both_ways = pl.concat([friends, friends.select(user_id="friend_id", friend_id="user_id", time="time")])
    sent = messages.join(both_ways, left_on=["user_id", "other_id"], right_on=["user_id", "friend_id"])
    assert (sent["time"] >= sent["time_right"]).sum() == len(messages)


def test_sizes_follow_the_user_count():
    tables = community(30_000)
    assert len(tables["items"]) == tables["items"]["title"].n_unique() == 3_000
    assert len(tables["events"]) == pytest.approx(600_000, rel=0.02)
    assert len(tables["friends"]) == pytest.approx(300_000, rel=0.1)
    assert tables["item_tags"]["tag"].n_unique() == pytest.approx(900, rel=0.25)


def test_a_small_community_is_rich():
    tables = community(2_000)
    assert len(tables["items"]) > 500
    assert tables["item_tags"]["tag"].n_unique() > 200
    assert len(tables["events"]) > 70_000


def test_titles_and_tags_fit_one_subject():
    topics = {subject: topic.name for topic in catalogue.TOPICS for subject in topic.subjects}
    assert len(topics) == len(catalogue.TOPICS) * catalogue.SUBJECTS_PER_TOPIC
    tags = made()["item_tags"].group_by("item_id").agg("tag")
    for _, title, item_tags in (
        made()["items"].select("item_id", "title").join(tags, on="item_id").iter_rows()
    ):
        (subject,) = topics.keys() & item_tags
        assert subject.lower() in title.lower()
        assert topics[subject] in item_tags
        assert 3 <= len(item_tags) <= 6


def test_items_have_columns_for_rules():
    topics = made()["item_tags"].filter(pl.col("tag").is_in([topic.name for topic in catalogue.TOPICS]))
    items = made()["items"].join(topics, on="item_id")
    assert items.n_unique("creator_id") == items.n_unique(["creator_id", "tag"]) == 60
    assert 0.85 < items["available"].mean() < 0.95
    watched_in_2024 = made()["events"].filter(pl.col("time").dt.year() == 2024)["item_id"].implode()
    assert items.filter(pl.col("item_id").is_in(watched_in_2024))["year"].max() == 2024
    assert items["year"].max() == 2025


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("events", "item_id"),
        ("events", "user_id"),
        ("item_tags", "tag"),
        ("friends", "user_id"),
        ("follows", "followee_id"),
        ("groups", "group_id"),
    ],
)
def test_counts_are_skewed(name, column):
    counts = made()[name][column].value_counts(name="rows")["rows"]
    assert counts.top_k(len(counts) // 10).sum() > 0.25 * counts.sum()


@pytest.mark.parametrize(("user_count", "seed"), [(200, 0), (200, 1), (200, 2), (2_000, 0)])
def test_there_are_users_of_every_basis(user_count, seed):
    tables = community(user_count, seed=seed)
    events, users = tables["events"], tables["users"]
    recent, viewers = set(between(events, 7)["user_id"]), set(events["user_id"])
    social = set(tables["groups"]["user_id"])
    social = social.union(*(tables[name][end] for name, other in LINKS.items() for end in ("user_id", other)))
    blank = set(users.filter(pl.all_horizontal(pl.exclude("user_id").is_null()))["user_id"])
    assert 0.35 < len(recent) / user_count < 0.45
    assert 0 < between(events, 1)["user_id"].n_unique() < user_count / 4
    assert len(viewers - recent) > 0.3 * user_count
    assert len(social - viewers) > 0.05 * user_count
    assert len(set(users["user_id"]) - viewers - social - blank) > 0.02 * user_count
    assert 0 < len(blank - viewers - social) < 0.04 * user_count


def test_new_releases_trend():
    events = made()["events"].with_columns(released=pl.col("time").min().over("item_id"))
    new = events.filter(pl.col("released").is_between(END - timedelta(45), END - timedelta(20)))
    age = (new["time"] - new["released"]).dt.total_days()
    assert new["item_id"].n_unique() > 20
    assert (age < 4).sum() > 2 * age.is_between(16, 19).sum()


@pytest.mark.parametrize("group", ["user_id", "item_id"])
def test_ratings_follow_user_bias_and_item_quality(group):
    events = made()["events"]
    assert events["rating"].null_count() > len(events) / 2
    rated = events.drop_nulls().unique(["user_id", "item_id"], keep="first", maintain_order=True)
    assert set(rated["rating"]) == {1, 2, 3, 4, 5}
    assert correlation(*rated.select("rating", last=pl.col("rating").shift().over(group)).to_numpy().T) > 0.1


def test_ratings_follow_taste():
    topics = made()["item_tags"].filter(pl.col("tag").is_in([topic.name for topic in catalogue.TOPICS]))
    events = made()["events"].join(topics, on="item_id")
    share = pl.len().over("user_id", "tag") / pl.len().over("user_id")
    assert correlation(*events.select("rating", share=share).to_numpy().T) > 0.1


@pytest.mark.parametrize(
    "pairs",
    [
        lambda tables: linked(tables, "friends"),
        lambda tables: linked(tables, "follows"),
        lambda tables: sharing(tables["groups"], "group_id"),
        with_common_friends,
    ],
    ids=["friends", "followees", "group mates", "common friends"],
)
def test_homophily_makes_linked_users_alike(pairs):
    planted, plain = (lift(tables, *pairs(tables)) for tables in (made(), made(homophily=0)))
    assert 1.07 < planted < 1.8
    assert plain == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize(
    "measure", [pl.col("count").sum(), pl.col("time").dt.date().n_unique()], ids=["count", "days"]
)
def test_homophily_makes_closer_friends_talk_more(measure):
    assert message_correlation(made(), measure) > 0.08
    assert message_correlation(made(homophily=0), measure) == pytest.approx(0, abs=0.04)


def test_friendships_are_local():
    towns = made()["users"]["location"]
    friends, others = (
        (towns.gather(users) == towns.gather(others)).mean()
        for users, others in (linked(made(), "friends"), strangers())
    )
    assert friends > 3 * others


def test_homophily_changes_neither_viewing_nor_the_shape_of_links():
    planted, plain = made(), made(homophily=0)
    assert all(planted[name].equals(plain[name]) for name in ("events", "users", "items", "item_tags"))
    assert all(len(plain[name]) == pytest.approx(len(planted[name]), rel=0.05) for name in SCHEMAS)
    for friends in map(adjacency, (planted, plain)):
        assert ((friends @ friends) * friends > 0).nnz > friends.nnz / 2


@pytest.mark.parametrize("attribute", ["gender", pl.col("age") // 5, "location"], ids=str)
def test_demographics_shift_taste(attribute):
    planted, plain = (
        lift(tables, *sharing(tables["users"], attribute)) for tables in (made(), made(demographics=0))
    )
    assert 1.02 < planted < 1.3
    assert plain == pytest.approx(1, abs=0.018)


def test_tastes_drift():
    assert fading(made()) < 0.9
    assert fading(made(drift=0)) == pytest.approx(1, abs=0.04)


def test_past_similarity_and_mainstream_taste_foretell_recent_similarity():
    now, past = profiles(made(), 7), profiles(made(), 60, 7)
    users, others = strangers()
    similarity = cosines(now, users, others)
    assert correlation(similarity, cosines(past, users, others)) > 0.3
    assert correlation(similarity, (now @ np.nanmean(now, axis=0))[others]) > 0.2


def test_stages_are_reported():
    calls = []
    with progress.watch(lambda task, done, total: calls.append((done, total))):
        community(20)
    assert calls == [(done, 8) for done in range(9)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("user_count", value) for value in (19, 10_000_001, 100.0, "100", None)),
        *(("seed", value) for value in (-1, 0.5, True)),
        ("homophily", -0.1),
        ("demographics", float("nan")),
        ("drift", 3.1),
        ("drift", "fast"),
    ],
)
def test_bad_settings_are_refused_by_name(name, value):
    with pytest.raises(UsageError, match=f"^{name} is"):
        community(**{"user_count": 100, name: value})
