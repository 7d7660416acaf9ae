"""How well an updated model recommends, beside a new fit and the model left as it was.

    python benchmarks/updates.py DATA [DATA …]

Each data folder needs dated events. At each of three dates, one model is fitted on all earlier events, and
another on the first 95% of them and then updated with the rest. The next 5% of events are to be found.
"""

import sys

import numpy as np
import polars as pl
from measures import recall_and_ndcg

import likeminded as lm

K = 20


def ndcg(model, truth):
    return recall_and_ndcg(model.recommend(truth, K), truth, K)[1]


def compare(data, share):
    events, pair = data.tables["events"], ["user_id", "item_id"]
    times = events["time"].sort()
    earlier, cut, end = (times[round(at * len(times))] for at in (0.95 * share, share, share + 0.05))
    before = events.filter(pl.col("time") < cut)
    truth = events.filter(pl.col("time").is_between(cut, end)).join(before, on=pair, how="anti")
    truth = truth.join(before, on="item_id", how="semi").select(pair).unique()
    model = lm.LikeMinded(as_of=earlier).fit(data)
    stale = ndcg(model, truth)
    updated = ndcg(model.update(events=before.filter(pl.col("time") >= earlier), as_of=cut), truth)
    return stale, updated, ndcg(lm.LikeMinded(as_of=cut).fit(data), truth)


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        data = lm.Dataset.read(folder)
        figures = np.array([compare(data, share) for share in (0.74, 0.84, 0.94)])
        stale, updated, new = figures.mean(axis=0)
        each = ", ".join(f"{ratio:.3f}" for ratio in figures[:, 1] / figures[:, 2])
        print(f"{folder}: NDCG@{K} left {stale:.4f}, updated {updated:.4f}, new fit {new:.4f}", end="; ")
        print(f"updated over new {updated / new:.3f} ({each})", flush=True)
