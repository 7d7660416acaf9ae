"""What the click just made is worth: finding a user's next items with and without it.

    python benchmarks/clicks.py DATA [DATA …]

Each data folder needs dated events. A model is fitted on the first nine tenths of them. Of each user's later
events, those of the first instant are passed as fresh, and the next one or ten are to be found. Without them,
their items are still excluded, so that both lists choose from the same.
"""

import sys

import polars as pl
from measures import recall_and_ndcg

import likeminded as lm

K = 10
PAIR = ["user_id", "item_id"]

if __name__ == "__main__":
    for folder in sys.argv[1:]:
        data = lm.Dataset.read(folder)
        events = data.tables["events"].sort("time")
        model = lm.LikeMinded(as_of=(cut := events["time"][len(events) * 9 // 10])).fit(data)
        later = events.filter(pl.col("time") >= cut).join(model.items, on="item_id", how="semi")
        later = later.join(events.filter(pl.col("time") < cut), on=PAIR, how="anti").sort("time")
        is_first = pl.col("time") == pl.col("time").min().over("user_id")
        clicks = later.filter(is_first)
        rest = later.join(clicks, on=PAIR, how="anti").sort("time", "item_id")
        for count in 1, K:
            truth = rest.group_by("user_id").head(count).select(PAIR).unique()
            without, fresh = (
                recall_and_ndcg(model.recommend(truth, K, **given), truth, K)[1]
                for given in ({"exclude": clicks.select(PAIR)}, {"events": clicks})
            )
            users = f"{truth['user_id'].n_unique():,} users"
            print(f"{folder}, {users}, the next {count}: NDCG@{K} {without:.4f} without, {fresh:.4f} with")
