from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from evaluation.stand_ins import most_viewed, run, viewed

import likeminded as lm
from likeminded.data.periods import DAY, Periods, instant
from likeminded.evaluation.backtest import World, split_of
from likeminded.evaluation.baselines import baseline_lists


def test_baselines_match_plain_counting_of_what_precedes_the_cut(community):
    split = split_of(World.of(community, Periods()), Periods(), np.random.default_rng(0))
    tables = community.before(instant(split.cut)).tables
    seen, friends = viewed(tables["events"]), defaultdict(set)
    for one, other in tables["friends"].select("user_id", "friend_id").iter_rows():
        friends[one].add(other)
        friends[other].add(one)
    for follower, followee in tables["follows"].select("user_id", "followee_id").iter_rows():
        friends[follower].add(followee)
    lately = viewed(tables["events"].filter(pl.col("time") >= instant(split.cut) - timedelta(3)))
    voters = {
        "popularity": lambda user: [],
        "trending": lambda user: lately.values(),
        "friends": lambda user: [seen[friend] for friend in friends[user]],
    }
    popular, found = most_viewed(seen), dict(baseline_lists(split, 7, 3 * DAY))
    assert list(found) == list(voters)
    for name, rows in found.items():
        lists = dict(rows.sort("rank").group_by("user_id").agg("item_id").iter_rows())
        for user in split.users.series:
            votes = Counter(item for items in voters[name](user) for item in items)
            order = sorted(popular, key=votes.__getitem__, reverse=True)
            assert lists[user] == [item for item in order if item not in seen[user]][:7]


def test_the_trending_span_follows_how_fast_items_fade():
    """Each item is the only one viewed for four days, by fewer users than the one before."""
    start = datetime(2024, 1, 1, tzinfo=UTC)
    rows = [
        (f"{day}-{visitor}", day // 4, start + timedelta(day))
        for day in range(40)
        for visitor in range(400 - day)
    ]
    result, _ = run(
        lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id", "time"], orient="row")), k=1, window=1
    )
    assert result.setup.trend_span == "3 days"  # Over seven, the item before would lead.
    ndcg = result.scores.filter(by="all", metric="ndcg").select("method", "value")
    assert dict(ndcg.iter_rows()) == {"best": 0, "paper": 0, "popularity": 0, "trending": 1}
