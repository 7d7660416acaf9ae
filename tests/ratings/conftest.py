import numpy as np
import polars as pl
import pytest

import likeminded as lm
from likeminded.data.synthetic.sharing import Planted


@pytest.fixture(scope="session")
def camps():
    """Two camps who disagree on the a and b items, and agree on the c items."""
    rng, rows = np.random.default_rng(0), []
    for user in range(60):
        for item in rng.permutation(18)[:12]:
            kind = "abc"[item % 3]
            rating = 4 if kind == "c" else 5 if (kind == "a") == (user % 2 == 0) else 1
            rows.append((f"{'ab'[user % 2]}-fan{user}", f"{kind}{item}", rating))
    events = pl.DataFrame(rows, ["user_id", "item_id", "rating"], orient="row")
    tags = events.select("item_id", tag=pl.col("item_id").str.head(1)).unique()
    return lm.Dataset(events, item_tags=tags)


@pytest.fixture(scope="session")
def planted():
    """Synthetic ratings in which links carry taste."""
    return Planted.draw(600, seed=1)


@pytest.fixture(scope="session", params=["best", "paper"])
def sharing_model(request, planted):
    return lm.SharedInterests(method=request.param).fit(planted.data)
