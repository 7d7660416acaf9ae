from collections import Counter

import polars as pl
from fixtures import one_of_each_basis

from likeminded.data.periods import instant


def test_items_are_the_most_viewed_among_15_neighbours_then_the_most_popular(paper_model, community):
    periods, events = paper_model._fitted.settings.periods, community.tables["events"]
    ever = events.select("user_id", "item_id").unique()
    recent = (
        events.filter(pl.col("time") >= instant(periods.as_of - periods.window)).select(ever.columns).unique()
    )
    viewers, recent_viewers = Counter(ever["item_id"]), Counter(recent["item_id"])
    for user in one_of_each_basis(paper_model, 3):
        neighbours = paper_model.similar(user, k=15)["other_id"]
        votes = Counter(recent.filter(pl.col("user_id").is_in(neighbours.implode()))["item_id"])
        allowed = {item for item, n in viewers.items() if n >= 2} - set(ever.filter(user_id=user)["item_id"])
        counts = {i: [c[i] if c[i] >= 2 else 0 for c in (votes, recent_viewers, viewers)] for i in allowed}
        expected = sorted(sorted(allowed), key=counts.get, reverse=True)
        assert paper_model.recommend(user, k=10_000)["item_id"].to_list() == expected
        assert paper_model.recommend(user, k=7)["item_id"].to_list() == expected[:7]
