import polars as pl
import pytest
from fixtures import changed
from pages import HOSTILE

import likeminded as lm


@pytest.fixture(scope="session")
def studied():
    """A community in which the commonest town has a hostile name, and nine users have a secret one."""
    data = lm.synthesize(800, seed=1, homophily=2)
    users = data.tables["users"]
    towns = pl.col("location").replace(users["location"].mode()[0], HOSTILE)
    active = pl.col("user_id").is_in(lm.profiles(data)["user_id"].unique().sort().head(9).implode())
    users = users.with_columns(location=pl.when(active).then(pl.lit("secretville")).otherwise(towns))
    return changed(data, users=users)


@pytest.fixture(scope="session")
def study(studied):
    return lm.study(studied, pairs=8000, window=7)
