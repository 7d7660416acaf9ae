from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from fixtures import table
from hypothesis import given
from hypothesis import strategies as st

import likeminded as lm
from likeminded.core.arrays import canonical
from likeminded.ratings.influence import Seeds


@given(st.integers(0, 10_000), st.integers(1, 12))
def test_lazy_seeds_equal_plain_greedy_ones(seed, k):
    rng = np.random.default_rng(seed)
    followers, worths = rng.random((10, 10)) < 0.3, rng.integers(0, 4, 10).astype(float)
    keenness, left, wanted = rng.integers(0, 3, 10) / 2, worths.copy(), []
    found = Seeds.covering(canonical(followers), worths, k, keenness)
    while len(wanted) < k and (gains := keenness * (followers @ left)).any():
        wanted.append((gains.argmax(), gains.max()))
        left[followers[gains.argmax()]] = 0
    assert list(zip(found.rows, found.gains, strict=True)) == wanted


@pytest.fixture(scope="module")
def model():
    """Thirty users stopped long ago. Ten still rate jazz and ten punk, a new record each day."""
    crowds = {"gone": (30, range(20)), "jazz": (10, range(60)), "punk": (10, range(60))}
    members = {crowd: [f"{crowd}{n}" for n in range(size)] for crowd, (size, _) in crowds.items()}
    rows = [
        (user, f"{crowd}-{day}", datetime(2024, 1, 1) + timedelta(day), 1 + day % 5)
        for crowd, (_, days) in crowds.items()
        for user in members[crowd]
        for day in days
    ]
    events = pl.DataFrame(rows, ["user_id", "item_id", "time", "rating"], orient="row")
    items = pl.Series("item_id", [*events["item_id"].unique(), "jazz-new", "punk-new"]).to_frame()
    stars = {
        "has-been": members["gone"],
        "trumpeter": members["jazz"][:8],
        "twin": members["jazz"][:7],
        "pianist": members["jazz"][8:],
        "drummer": members["punk"][:9],
    }
    follows = [(user, star) for star, users in stars.items() for user in users]
    data = lm.Dataset(
        events,
        item_tags=items.with_columns(tag=pl.col("item_id").str.head(4)),
        follows=pl.DataFrame(follows, ["user_id", "followee_id"], orient="row"),
    )
    return lm.SharedInterests(method="paper").fit(data)


def test_seeds_follow_the_items_tags_and_a_shared_follower_counts_once(model):
    seeds = model.influencers("jazz-new")
    assert seeds.columns == ["rank", "user_id", "score", "reach", "followers", "phi", "eta", "likes", "note"]
    assert seeds.select("user_id", "followers").rows()[:2] == [("trumpeter", 8), ("pianist", 2)]
    assert (seeds["score"] / seeds["likes"])[:2].to_list() == pytest.approx([0.8, 0.2], abs=0.05)
    assert "twin" not in seeds["user_id"]
    np.testing.assert_allclose(seeds["reach"], seeds["score"].cum_sum(), atol=1e-5)
    assert model.influencers("punk-new", 1)["user_id"].item() == "drummer"


def test_overall_active_followers_outweigh_many_who_left(model):
    assert model.influencers(k=2)["user_id"].to_list() == ["drummer", "trumpeter"]


def test_followers_who_have_the_item_are_worth_nothing(model):
    seeds = set(model.influencers("jazz-3")["user_id"])
    assert "has-been" in seeds
    assert seeds <= {"drummer", "has-been"}


def test_a_seed_must_like_the_item_and_so_must_their_followers(camps):
    """Two stars have as many followers, each from their own camp, and a third is followed by all."""
    events = camps.tables["events"]
    users = events["user_id"].unique().sort()
    follows = pl.DataFrame({"user_id": users, "followee_id": users.str.head(1) + "-star"})
    follows = pl.concat([follows, follows.with_columns(followee_id=pl.lit("grump"))])
    grump = table("user_id item_id rating", "grump a0 1, grump b1 1, grump c2 5")
    data = lm.Dataset(
        pl.concat([events.select(grump.columns), grump], how="vertical_relaxed"), follows=follows
    )
    model = lm.SharedInterests().fit(data)
    for item in "a0", "b1":
        seeds = model.influencers(item)
        assert seeds["user_id"].to_list()[0] == f"{item[0]}-star"
        assert "grump" not in seeds["user_id"]
        assert seeds["score"][0] > 0.9 * seeds["reach"].max()
    assert model.influencers("c2").select("user_id", "likes").rows() == [("grump", 1)]
    assert model.influencers().select("user_id", "likes").rows() == [("grump", None)]


def test_without_links_the_empty_list_is_explained(camps, caplog):
    assert lm.SharedInterests(method="paper").fit(camps).influencers().is_empty()
    assert "no follows or friends" in caplog.text


def test_an_unknown_item_is_an_error(model):
    with pytest.raises(lm.DataError, match="no item 'polka'"):
        model.influencers("polka")
