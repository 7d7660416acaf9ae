"""Each output on synthetic data with something to find, and on the same with nothing."""

from copy import copy

import numpy as np
import polars as pl
import pytest
from fixtures import changed, table

import likeminded as lm
from likeminded.core.arrays import canonical, column_sizes, row_sizes
from likeminded.data.synthetic.sharing import Planted
from likeminded.ratings.agreement import NO_SHARING, shuffled

both_methods = pytest.mark.parametrize("method", ["best", "paper"])


def permuted(data):
    return changed(data, events=data.tables["events"].with_columns(pl.col("rating").shuffle(0)))


def with_offsets(data, offsets):
    events = data.tables["events"]
    return changed(data, events=events.with_columns(rating=events["rating"] + offsets))


def rows_of(frame, *names):
    return frame.select(names).cast(pl.Int64).to_numpy().T


@pytest.fixture(scope="module")
def tagged(planted):
    """Each item is tagged with the side that it lies on, along each planted facet that it leans on."""
    items, facets = np.nonzero(np.abs(planted.items) > 0.4)
    tags = 2 * facets + (planted.items[items, facets] > 0)
    return changed(planted.data, item_tags=pl.DataFrame({"item_id": items, "tag": tags}))


def test_shuffled_links_keep_every_degree():
    links = canonical((np.random.default_rng(0).random((200, 200)) < 0.03) & ~np.eye(200, dtype=bool))
    others = shuffled(links, np.random.default_rng(0))
    assert np.array_equal(row_sizes(others), row_sizes(links))
    assert np.array_equal(column_sizes(others), column_sizes(links))
    assert (others.diagonal().sum(), others.multiply(links).nnz < 0.1 * links.nnz) == (0, True)


def test_planted_sharing_passes_the_test_of_links(sharing_model):
    agreement = sharing_model.summary["agreement"]
    assert agreement["taste"] > 5 > 2.5 > agreement["generosity"]
    assert sharing_model.notes == ()
    assert NO_SHARING not in sharing_model.followee_weights("1")["note"]


@both_methods
def test_shuffled_links_share_nothing_and_every_output_says_so(method, planted):
    follows = planted.data.tables["follows"].with_columns(pl.col("followee_id").shuffle(0))
    model = lm.SharedInterests(method=method).fit(changed(planted.data, follows=follows))
    shared = model.interests(follows["user_id"].unique()).filter(part="shared")
    assert (shared["share"].max(), set(shared["note"]) - {"no links"}) == (0, {NO_SHARING})
    assert not model.predict(planted.data.tables["events"])["shared"].abs().max()
    assert set(model.followee_weights(model.users).select("high", "note").rows()) == {(0, NO_SHARING)}
    assert set(model.influencers("1")["note"]) == {NO_SHARING}
    assert NO_SHARING in model.notes[0]


def test_links_that_share_only_generosity_carry_no_taste():
    truth = Planted.draw(600, sharing=0, seed=1)
    users = np.arange(600)
    follows = pl.DataFrame(
        {"user_id": users.repeat(3), "followee_id": (users[:, None] + [2, 4, 6]).ravel() % 600}
    )
    is_even = rows_of(truth.data.tables["events"], "user_id")[0] % 2 == 0
    model = lm.SharedInterests().fit(changed(with_offsets(truth.data, 1.0 * is_even), follows=follows))
    kind, harsh = (lm.Person(follows=ids) for ids in ([0, 2, 4, 6], [1, 3, 5, 7]))
    shared = model.predict([(kind, 1), (harsh, 1)])["shared"]
    assert shared[0] - shared[1] > 0.3
    assert model.interests([kind, harsh, "1"]).filter(part="shared")["strength"].max() < 1e-4


@both_methods
@pytest.mark.parametrize(("copying", "floor"), [(0, 0.08), (0.2, 0.4)])
def test_link_weights_follow_the_planted_ones(method, copying, floor):
    """Without copying, even exact tastes would give only about 0.19."""
    truth = Planted.draw(1600, ratings_per_user=40, copying=copying)
    rows = lm.SharedInterests(method=method).fit(truth.data).followee_weights(range(1600))
    links = rows.cast({"user_id": int, "followee_id": int}).group_by("user_id", "followee_id")
    weights = links.agg(pl.mean("weight")).sort("user_id", "followee_id")["weight"].to_numpy()
    followees = np.bincount(truth.links[0])[truth.links[0]]
    assert np.corrcoef(weights * followees, truth.weights.mean(axis=1))[0, 1] > floor


def test_a_weight_is_surer_with_fewer_followees_and_not_at_all_for_a_person(sharing_model):
    rows = sharing_model.followee_weights(sharing_model.users)
    assert rows["weight"].is_between(rows["low"], rows["high"]).all()
    followees = pl.n_unique("followee_id").over("user_id")
    few, many = (rows.filter(part)["certainty"].mean() for part in (followees == 1, followees > 3))
    assert (rows["note"].is_null() == (rows["certainty"] >= 0.05)).all()
    assert 1 > few > 2 * many > 0
    assert set(sharing_model.followee_weights(lm.Person(follows=[0, 1]))["certainty"]) == {0}


def test_listed_tags_are_true_and_another_seed_lists_the_same(planted, tagged):
    one, other = (
        lm.SharedInterests(seed=seed).fit(tagged).interests(range(600)).drop_nulls("tag") for seed in (0, 1)
    )
    for part, fewest in ("individual", 200), ("shared", 60):
        rows, theirs = one.filter(part=part), other.filter(part=part)
        users, tags = rows_of(rows, "user_id", "tag")
        assert np.mean((getattr(planted, part)[users, tags // 2] > 0) == tags % 2) > 0.85
        assert rows.filter(rank=1).join(theirs.filter(rank=1), on=["user_id", "tag"]).height > fewest
        assert rows.join(theirs, on=["user_id", "tag"]).height > 0.8 * rows.height


def test_listed_items_are_truly_lifted(planted, sharing_model):
    rows = sharing_model.interests(range(600)).drop_nulls("item_id")
    for part in "individual", "shared":
        users, items = rows_of(rows.filter(part=part), "user_id", "item_id")
        lifts = (getattr(planted, part)[users] * planted.items[items]).sum(axis=1)
        assert len(lifts) > 100
        assert np.mean(lifts > 0) > 0.85


def test_next_to_no_interest_is_listed_for_permuted_ratings(tagged):
    model = lm.SharedInterests().fit(permuted(tagged))
    for by in "tag", "item":
        rows = model.interests(range(600), by=by).filter(part="individual")
        assert rows.filter(rank=1).height < 30
        assert set(rows["note"].drop_nulls()) == {"too little is known to name a favourite"}


def test_a_person_with_few_ratings_gets_fewer_rows(camps):
    model = lm.SharedInterests().fit(camps)
    events = camps.tables["events"].filter(user_id="a-fan0").drop("user_id")
    people = lm.Person(events=events), lm.Person(events=events.head(1)), lm.Person()
    lists = [model.interests(one).filter(part="individual").select("tag", "note").rows() for one in people]
    assert lists == [
        [("a", None)],
        [(None, "too little is known to name a favourite")],
        [(None, "no ratings")],
    ]


def test_controversial_items_are_those_with_long_vectors_in_either_half(planted):
    events, lengths, lists = planted.data.tables["events"], np.square(planted.items).sum(axis=1), []
    for half in 0, 1:
        data = lm.Dataset(events.filter(pl.col("user_id").cast(int) % 2 == half))
        lists.append(
            rows_of(lm.SharedInterests(method="paper").fit(data).controversial(fans=1), "item_id")[0]
        )
        assert (lengths[lists[-1]] > np.median(lengths)).all()
    assert len(set(lists[0]) & set(lists[1])) >= 4


def test_the_interval_of_an_excess_holds_the_planted_one():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((400, 200)) < 0.3)
    variances = rng.gamma(6, 1 / 6, 200)
    ratings = rng.normal(0, np.sqrt(variances[items]))
    data = lm.Dataset(pl.DataFrame({"user_id": users, "item_id": items, "rating": ratings}))
    rows = lm.SharedInterests(method="paper").fit(data).controversial(200, fans=1)
    truth = variances[rows_of(rows, "item_id")[0]] / variances.mean() - 1
    assert rows.height > 25
    assert np.mean((rows["low"].to_numpy() < truth) & (truth < rows["high"].to_numpy())) > 0.85
    # This disagreement is noise, and divides no tastes.
    assert rows["liked_with"].count() + rows["disliked_with"].count() <= 0.1 * rows.height


@pytest.mark.parametrize("divisive", [0, 5])
def test_the_ceiling_of_the_scale_is_no_controversy(divisive):
    """The best items' ratings are cut off at 5, so they vary less. Only the first items divide two camps."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((1000, 100)) < 0.3)
    levels = rng.normal(4, 0.5, 100)[items] + rng.normal(0, 0.4, 1000)[users]
    ratings = rng.normal(levels + (items < divisive) * (-1.0) ** users, 0.9).round().clip(1, 5)
    data = lm.Dataset(pl.DataFrame({"user_id": users, "item_id": items, "rating": ratings}))
    rows = lm.SharedInterests(method="paper").fit(data).controversial(100, fans=1)
    assert set(rows_of(rows, "item_id")[0]) >= set(range(divisive))
    assert rows.height <= divisive + 2  # Each interval may miss.


def test_nothing_is_controversial_in_permuted_ratings_and_that_is_said(planted, caplog):
    assert lm.SharedInterests(method="paper").fit(permuted(planted.data)).controversial(999).is_empty()
    assert "divides people beyond chance" in caplog.text


@both_methods
def test_one_who_rates_everything_highly_is_no_fan(method, planted):
    is_kind = rows_of(planted.data.tables["events"], "user_id")[0] == 7
    fans = lm.SharedInterests(method=method).fit(with_offsets(planted.data, 3.0 * is_kind)).controversial(20)
    users, items = rows_of(fans, "user_id", "item_id")
    assert np.sum(users == 7) <= 1
    assert np.bincount(users).max() < 10  # Of 20 items. Strong tastes do recur.
    assert (
        np.mean(((planted.individual + planted.shared)[users] * planted.items[items]).sum(axis=1) > 0) > 0.95
    )


def test_hidden_and_forgotten_ids_are_in_no_column_of_controversial(sharing_model):
    before = sharing_model.controversial(5)
    users, items = before["user_id"].to_list(), before["liked_with"].drop_nulls().to_list()
    assert items
    for model in sharing_model._hiding(users, items), copy(sharing_model).forget(users, items=items):
        rows = model.controversial(5)
        assert rows.height == 15
        assert not set(rows["user_id"]) & set(users)
        assert not {*rows["item_id"], *rows["liked_with"], *rows["disliked_with"]} & set(items)


def test_a_link_added_by_an_update_has_the_usual_weight(sharing_model):
    model = copy(sharing_model).update(follows=table("user_id followee_id", "zoe 0, zoe 1"))
    wanted = model.followee_weights(lm.Person(follows=[0, 1])).drop("user_id")
    assert model.followee_weights("zoe").drop("user_id").equals(wanted)
    assert wanted["weight"].sum() > 0
