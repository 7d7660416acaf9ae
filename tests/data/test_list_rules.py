"""Rules apply before the top k, and a shorter list is always the start of a longer one."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from fixtures import changed, one_of_each_basis

import likeminded as lm
from likeminded.core.arrays import indicator
from likeminded.core.ranking import Ranked
from likeminded.data.item_filter import ItemFilter
from likeminded.data.list_rules import Caps, ListRules


@pytest.fixture(scope="module")
def catalogue(community):
    """The community's items and as many again that nobody has seen, with columns for rules."""
    ids = pl.concat([community.tables[name]["item_id"] for name in ("events", "item_tags")]).unique().sort()
    ids, rng = [*ids, *(f"new{number}" for number in range(600))], np.random.default_rng(0)
    return pl.DataFrame(
        {
            "item_id": ids,
            "title": [f"Title of {one}" for one in ids],
            "shelf": rng.integers(100, size=len(ids)),
            "creator_id": rng.zipf(1.5, len(ids)).clip(max=60),
            "kind": rng.choice(
                ["a", "b", "c", "rare", None], len(ids), p=[0.8, 0.1, 0.09, 0.005, 0.005]
            ).tolist(),
        }
    )


@pytest.fixture(scope="module", params=["best", "paper", "ratings"])
def shop(request, community, catalogue):
    data = changed(community, items=catalogue)
    return (lm.SharedInterests() if request.param == "ratings" else lm.LikeMinded(method=request.param)).fit(
        data
    )


def everything(model, users, catalogue):
    return model.recommend(users, k=10_000).join(catalogue, on="item_id", maintain_order="left")


def rule_sets(model):
    rules = [
        {},
        {"where": "shelf < 70"},
        {"max_per": "creator_id=2"},
        {"max_per": {"kind": 40, "creator_id": 9}},
    ]
    if isinstance(model, lm.LikeMinded):
        rules += [{"explore": 0.2}, {"explore": 0.1, "max_per": "creator_id=3", "reasons": True}]
    return rules


def test_pages_are_the_parts_of_one_long_list(shop):
    users = one_of_each_basis(shop, 2)
    for rules in rule_sets(shop):
        whole = shop.recommend(users, k=120, **rules)
        pages = pl.concat(shop.recommend(users, k=40, offset=at, **rules) for at in (0, 40, 80))
        assert pages.sort("user_id", "rank").equals(whole.sort("user_id", "rank")), rules
        assert whole.select("user_id", "item_id").is_unique().all()
        assert whole.equals(pl.concat(shop.recommend([user], k=120, **rules) for user in users))
        scored = whole.join(shop.recommend(users, k=10_000), on=["user_id", "item_id"])
        assert scored["score"].equals(scored["score_right"], check_names=False)


def test_paging_to_the_end_gives_every_item_once(shop):
    whole = shop.recommend("u2", k=10_000)
    pages = pl.concat(shop.recommend("u2", k=70, offset=at) for at in range(0, whole.height + 70, 70))
    assert sorted(pages["item_id"]) == sorted(whole["item_id"])
    assert pages["rank"].to_list() == whole["rank"].to_list()


def test_a_narrow_condition_gives_the_best_that_meet_it(shop, catalogue):
    users = one_of_each_basis(shop)
    meeting = everything(shop, users, catalogue).filter(pl.col("shelf") < 4)
    expected = meeting.group_by("user_id", maintain_order=True).head(10).select("user_id", "item_id", "score")
    assert shop.recommend(users, where="shelf < 4").select(expected.columns).equals(expected)
    assert shop.recommend(users, where="shelf < 0").is_empty()
    both = shop.recommend("u2", where="shelf < 50", only=catalogue["item_id"][:30], include_seen=True, k=30)
    assert set(both["item_id"]) == set(catalogue[:30].filter(pl.col("shelf") < 50)["item_id"])


@pytest.mark.parametrize(("column", "most"), [("creator_id", 1), ("kind", 1), ("kind", 3)])
def test_a_capped_list_is_as_long_as_the_caps_allow(shop, catalogue, column, most):
    users = one_of_each_basis(shop, 2)
    lists = shop.recommend(users, k=30, max_per={column: most}).join(catalogue, on="item_id")
    offered = everything(shop, users, catalogue)
    for user in users:
        sizes, counts = (Counter(rows.filter(user_id=user)[column]) for rows in (offered, lists))
        assert all(count <= most for value, count in counts.items() if value is not None)
        assert counts.total() == min(
            30, sum(n if value is None else min(n, most) for value, n in sizes.items())
        )


def test_a_cap_keeps_the_order_of_the_plain_list(shop, catalogue):
    plain = shop.recommend("u2", k=100).join(catalogue, on="item_id", maintain_order="left")
    expected = plain.filter(pl.int_range(pl.len()).over("creator_id") < 2).head(10)
    assert shop.recommend("u2", max_per="creator_id=2")["item_id", "score"].equals(
        expected["item_id", "score"]
    )


def test_a_share_of_the_list_goes_to_fitting_items_with_little_history(model, unrated):
    viewers = unrated.tables["events"].group_by("item_id").agg(viewers=pl.col("user_id").n_unique())
    users = model.users.filter(basis="recent")
    lists = model.recommend(users, k=20, explore=0.2, reasons=True).join(viewers, on="item_id", how="left")
    explored = lists.filter(reason_code="explore")
    assert set(explored["rank"]) == {3, 8, 13, 18}
    assert explored.height == 4 * users.height
    assert (
        explored["viewers"].fill_null(0).quantile(0.9)
        < 15
        < model.recommend(users).join(viewers, on="item_id")["viewers"].median()
    )
    if model.summary["method"] == "best":  # They fit better than the items that others got.
        swapped = explored.select("item_id", user_id=pl.col("user_id").shuffle(0))
        assert explored["score"].mean() > model.recommend(users, k=4, only=swapped)["score"].mean() + 0.1
    assert model.recommend(users, explore=0).equals(model.recommend(users))


def test_titles_come_beside_the_ids(shop):
    rows = shop.recommend("u2", titles=True)
    assert rows.columns == ["user_id", "rank", "item_id", "title", "score", "basis"]
    assert rows["title"].equals("Title of " + rows["item_id"], check_names=False)


@pytest.mark.parametrize("seed", range(20))
def test_caps_on_random_scores_leave_no_room_unused(seed):
    rng = np.random.default_rng(seed)
    width, count, k = int(rng.integers(1, 900)), 5, int(rng.integers(1, 300))
    scores, allowed = rng.random((count, width), np.float32), rng.random(width) < 0.9
    groups = np.array([rng.integers(-1, 8, width), 8 + rng.zipf(1.3, width).clip(max=99)], np.int32)
    caps = Caps(groups, rng.integers(1, 30, 2).astype(np.int32), 200)
    barred = indicator(rng.integers(count, size=50), rng.integers(width, size=50), scores.shape)

    def best(rows, item_filter, size):
        cells = indicator(*np.ones((len(rows), width)).nonzero(), (len(rows), width))
        return Ranked.from_sparse(item_filter.keep(cells).multiply(scores[rows]), size)

    rules = ListRules(k, 0, rng.permutation(width).astype(np.int32), caps)
    lists = rules.lists(np.arange(count), best, ItemFilter(allowed, barred))
    for row, items in enumerate(np.split(lists.rows, lists.starts[1:-1])):
        free = allowed & (barred[[row]].toarray()[0] == 0)
        assert len(set(items)) == len(items) <= k
        assert free[items].all()
        free[items] = False
        for own, most in zip(groups, caps.most, strict=True):
            sizes = np.bincount(own[items] + 1, minlength=201)
            assert sizes[1:].max() <= most
            free &= (own < 0) | (sizes[own + 1] < most)
        assert len(items) == k or not free.any()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"max_per": "creator_id"}, "not a column and a number"),
        ({"max_per": {"creator_id": 0}}, "limit for 'creator_id' is 0"),
        ({"max_per": "maker=2"}, "maker"),
        ({"where": "maker = 2"}, "maker"),
        ({"where": 5}, "give it as text"),
        ({"offset": -1}, "offset is -1"),
    ],
)
def test_a_bad_rule_says_what_is_wrong(shop, rules, message):
    with pytest.raises(lm.UsageError, match=message):
        shop.recommend("u2", **rules)
