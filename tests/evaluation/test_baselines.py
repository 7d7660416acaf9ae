from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from evaluation.stand_ins import backtest_of, most_viewed, run, task_of, viewed

import likeminded as lm
from likeminded.data.periods import DAY, instant
from likeminded.evaluation.baselines import Counting


def test_baselines_match_plain_counting_of_what_precedes_the_cut(unrated):
    backtest = backtest_of(unrated)
    fold = backtest.fold
    tables = unrated.before(instant(fold.cut)).tables
    seen, friends = viewed(tables["events"]), defaultdict(set)
    for one, other in tables["friends"].select("user_id", "friend_id").iter_rows():
        friends[one].add(other)
        friends[other].add(one)
    for follower, followee in tables["follows"].select("user_id", "followee_id").iter_rows():
        friends[follower].add(followee)
    lately = viewed(tables["events"].filter(pl.col("time") >= instant(fold.cut) - timedelta(3)))
    histories = {
        "popularity": lambda user: [],
        "trending": lambda user: lately.values(),
        "friends": lambda user: [seen[friend] for friend in friends[user]],
    }
    popular, task = most_viewed(seen), task_of(backtest, 7)
    counting = Counting(backtest.evidence, backtest.all_users, fold.cut)
    found = counting.popularity(task), counting.trending(task, 3 * DAY), counting.friends(task)
    for name, ranks in zip(histories, found, strict=True):
        for user, row in zip(fold.whole.users.texts(fold.user_rows), ranks.toarray(), strict=True):
            listed = fold.whole.items.texts(np.argsort(row)[-np.count_nonzero(row) :]).to_list()
            counts = Counter(item for items in histories[name](user) for item in items)
            order = sorted(popular, key=counts.__getitem__, reverse=True)
            assert listed == [item for item in order if item not in seen[user]][:7]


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
