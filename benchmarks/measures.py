"""What several benchmarks measure."""

import time

import numpy as np
import polars as pl

PAIR = ["user_id", "item_id"]


def timed(work, *arguments, **keywords):
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def recall_and_ndcg(lists, truth, k):
    """Means over all users of `truth`, whose pairs are distinct. `lists` has ranks from 1 to k."""
    gains, users = 1 / np.log2(np.arange(2, k + 2)), truth["user_id"].n_unique()
    hits = lists.join(truth, on=PAIR).join(truth.group_by("user_id").agg(wanted=pl.len()), on="user_id")
    ranks, wanted = hits["rank"].to_numpy(), hits["wanted"].to_numpy()
    ideal = np.cumsum(gains)[np.minimum(wanted, k) - 1]
    return np.sum(1 / wanted) / users, np.sum(gains[ranks - 1] / ideal) / users
