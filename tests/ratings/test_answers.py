from copy import copy

import numpy as np
import polars as pl
import pytest
from fixtures import changed, one_of_each_basis, table

import likeminded as lm
from likeminded.data.evidence import Evidence
from likeminded.ratings.fitting import build
from likeminded.ratings.raters import without_unused_data

both_methods = pytest.mark.parametrize("method", ["best", "paper"])


def grid(model):
    return pl.DataFrame({"user_id": one_of_each_basis(model, 3)}).join(
        model.items.select("item_id"), how="cross"
    )


def fit(method, events, **tables):
    return lm.SharedInterests(method=method).fit(lm.Dataset(events, **tables))


def test_a_rating_is_its_parts_clipped_and_lies_in_its_interval(ratings_model):
    rows = ratings_model.predict(grid(ratings_model))
    interval = ["low", "high"] * (ratings_model.summary["method"] == "best")
    assert rows.columns == [
        "user_id",
        "item_id",
        "rating",
        "baseline",
        "individual",
        "shared",
        *interval,
        "basis",
    ]
    total = (rows["baseline"] + rows["individual"] + rows["shared"]).clip(1, 5)
    np.testing.assert_allclose(rows["rating"], total, atol=1e-5)
    if interval:
        assert (rows["rating"].is_between(rows["low"], rows["high"]) & (rows["low"] < rows["high"])).all()
        assert (rows["low"].min(), rows["high"].max()) == (1, 5)
    blank = rows.filter(pl.col("basis").is_in(["none", "unknown"]))
    assert set(blank["individual"]) == set(blank["shared"]) == {0}


def test_pairs_are_answered_row_for_row_and_unknown_items_near_the_mean(ratings_model):
    pairs = [("u9", "v1"), ("oops", "nope"), ("u1", "v2"), ("u9", "v1")]
    rows = ratings_model.predict(pairs)
    assert rows.select("user_id", "item_id").rows() == pairs
    assert rows.row(0) == rows.row(3)
    assert rows["rating"][1] == pytest.approx(ratings_model.summary["mean"], abs=0.3)


def test_lists_hold_the_highest_predictions_among_items_with_enough_ratings(ratings_model, community):
    events, users = community.tables["events"], one_of_each_basis(ratings_model)
    raters = events.drop_nulls("rating").group_by("item_id").agg(pl.n_unique("user_id"))
    for fewest in 2, 12:
        offered = grid(ratings_model).join(
            raters.filter(pl.col("user_id") >= fewest), on="item_id", how="semi"
        )
        rows = ratings_model.predict(offered.join(events, on=["user_id", "item_id"], how="anti"))
        rows = rows.with_columns(score=pl.sum_horizontal("baseline", "individual", "shared"))
        for user in users:
            found = ratings_model.recommend(user, 5, min_ratings=fewest)
            np.testing.assert_allclose(
                found["score"], rows.filter(user_id=user)["score"].top_k(5).sort(descending=True), atol=1e-5
            )


@both_methods
def test_a_stranger_gets_the_well_rated_items_and_not_those_with_one_high_rating(method):
    rows = [
        f"u{user} {item} {rating}"
        for user in range(8)
        for item, rating in (("awful", 1), ("fair", 3), ("good", 4))
    ]
    model = fit(method, table("user_id item_id rating", ", ".join([*rows, "u1 fluke 5", "u2 freak 5"])))
    assert model.recommend("stranger")["item_id"].to_list() == ["good", "fair", "awful"]
    listed = table("user_id item_id", "stranger awful, stranger good")
    assert model.recommend("stranger", only=listed)["item_id"].to_list() == ["good", "awful"]
    assert model.recommend("stranger", only=["fluke"]).height == 1


def test_a_list_says_nothing_of_a_users_only_link_who_rates(sharing_model):
    ratings_model = copy(sharing_model).update(users=table("user_id", "idle"))
    rater, second, idle = "0", "1", "idle"
    stranger = ratings_model.recommend("stranger")["item_id"]
    lone = ratings_model.interests(lm.Person(follows=[rater])).filter(part="shared")
    assert lone.select("item_id", "note").rows() == [(None, "withheld, as it is one other user's taste")]
    for link in "follows", "followers", "friends":
        for ids in [rater], [rater, idle]:
            assert ratings_model.recommend(lm.Person(**{link: ids}))["item_id"].equals(stranger)
    one, two = (
        ratings_model.recommend(lm.Person(friends=ids))["score"] for ids in ([rater], [rater, second])
    )
    assert not one.equals(two)


@both_methods
def test_interests_name_the_tags_and_items_of_a_users_camp(method, camps):
    model = lm.SharedInterests(method=method).fit(camps)
    for by, column in ("tag", "tag"), ("item", "item_id"):
        rows = model.interests(model.users, 1, by=by)
        own, shared = rows.filter(part="individual"), rows.filter(part="shared")
        assert rows.columns == [
            "user_id",
            "part",
            "share",
            "strength",
            "rank",
            column,
            "lift",
            "basis",
            "evidence",
            "note",
        ]
        assert (own[column].str.head(1) == own["user_id"].str.head(1)).all()
        assert (set(own["share"]), set(shared["share"]), set(shared[column])) == ({1}, {0}, {None})
        assert (set(own["note"]), set(shared["note"])) == ({None}, {"no links"})
        # Two thirds of the items are rated 2 away from the camps' mean.
        assert own["strength"].mean() == pytest.approx((4 * 2 / 3) ** 0.5, rel=0.15)


@both_methods
def test_the_items_that_the_camps_disagree_on_are_controversial(method, camps):
    rows = lm.SharedInterests(method=method).fit(camps).controversial(99, fans=2)
    assert rows.select("rank", "fan_rank").rows() == [(rank, fan) for rank in range(1, 13) for fan in (1, 2)]
    assert (rows["item_id"].str.head(1) == rows["user_id"].str.head(1)).all()
    items = (
        camps.tables["events"]
        .group_by("item_id")
        .agg(n=pl.len(), mean=pl.mean("rating"), var=pl.var("rating"))
    )
    freedom = pl.col("n") - 1
    pooled = (freedom * pl.col("var")).sum() / freedom.sum()
    wanted = items.with_columns(spread=((freedom * pl.col("var") + 5 * pooled) / (freedom + 5)).sqrt())
    wanted = rows.select("item_id").join(wanted, on="item_id", maintain_order="left")
    np.testing.assert_allclose(
        rows.select("ratings", "mean", "spread"), wanted.select("n", "mean", "spread"), atol=1e-5
    )
    assert rows["low"].is_sorted(descending=True)
    # A third of each rater's items vary by next to nothing, so the others vary half as much again as usual.
    assert rows["excess"].mean() == pytest.approx(0.5, abs=0.15)
    assert (rows["liked_with"] == rows["item_id"].str.head(1)).all()
    assert (rows["disliked_with"] == rows["liked_with"].replace({"a": "b", "b": "a"})).all()


@both_methods
@pytest.mark.parametrize(
    ("ratings", "follows"),
    [
        pytest.param([3.3] * 600, "0 1, 2 1", id="all equal"),
        pytest.param(np.arange(600) % 5, None, id="no links"),
        pytest.param(np.arange(600) % 5, "0 0, 0 1, 0 1, 1 0", id="self-links and repeats"),
        pytest.param(np.arange(600) % 5, "0 0", id="only a self-link"),
        pytest.param([4], "0 1", id="one rating"),
        pytest.param([1, None, None, 2], "0 1", id="mostly unrated"),
        pytest.param([-1e18, 1e18, 0] * 9, "0 1", id="enormous"),
    ],
)
def test_odd_data_gives_finite_results(method, ratings, follows):
    places = np.arange(len(ratings))
    events = pl.DataFrame(
        {"user_id": places % 23, "item_id": places % 24, "rating": pl.Series(ratings, dtype=float)}
    )
    model = fit(method, events, follows=follows and table("user_id followee_id", follows))
    users = [*model.users["user_id"], "oops", lm.Person(follows=["0"], events=[{"item_id": 0, "rating": 9}])]
    rows = model.predict([(user, item) for user in users for item in ("0", "oops")])
    frames = [rows, model.recommend(users), model.interests(users), model.followee_weights(users)]
    for frame in *frames, model.influencers(), model.influencers("0"), model.controversial():
        assert all(column.is_finite().all() for column in frame.select(pl.col(pl.Float64)))
    assert rows["rating"].null_count() == 0
    assert rows["rating"].is_between(events["rating"].min(), events["rating"].max()).all()


@both_methods
def test_the_latest_rating_counts_and_rows_of_one_time_are_averaged(method):
    rows = "ana x 2024-01-01 1, ana x 2024-01-02 5, bo x 2024-01-02 2, bo x 2024-01-02 4"
    events = table("user_id item_id time rating", rows)
    unrated = table("user_id item_id time", "ana x 2024-01-03")
    summary = fit(method, pl.concat([events, unrated], how="diagonal")).summary
    assert (summary["ratings"], summary["lowest"], summary["highest"]) == (2, 3, 5)


@both_methods
def test_any_scale_gives_the_same_predictions(method, camps):
    events = camps.tables["events"]
    plain = fit(method, events).predict(events)["rating"]
    tiny = fit(method, events.with_columns(rating=(pl.col("rating") - 9) * 2.0**-30)).predict(events)[
        "rating"
    ]
    np.testing.assert_allclose(tiny * 2.0**30 + 9, plain, atol=1e-3)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (table("user_id item_id", "ana x"), "no ratings: add a rating column"),
        (table("user_id item_id", "ana x").with_columns(rating=pl.lit(None, float)), "no ratings"),
        (
            table("user_id item_id time", "ana x 2024-01-01, bo x 2024-03-01").with_columns(
                rating=pl.Series([None, 3])
            ),
            "no ratings before 2024-02-01",
        ),
    ],
)
def test_data_without_ratings_is_an_error_that_says_so(events, message):
    with pytest.raises(lm.DataError, match=message):
        lm.SharedInterests(as_of="2024-02-01" if "time" in events else None).fit(lm.Dataset(events))


def test_a_user_is_removed_without_training_by_deriving_again(sharing_model, planted, tmp_path):
    ratings_model, community = sharing_model, planted.data

    def without(rows):
        return rows.filter(pl.all_horizontal(pl.col("^(user|friend|followee|other)_id$") != gone))

    fitted, gone = ratings_model._fitted, ratings_model.influencers(k=1)["user_id"][0]
    rest = changed(community, **{n: without(t) for n, t in community.tables.items() if "user_id" in t})
    model = lm.SharedInterests()
    model._state = build(fitted.settings, without_unused_data(Evidence.from_dataset(rest)), fitted.parameters)
    model.save(tmp_path / "m.lm")
    model = lm.load(tmp_path / "m.lm")
    assert gone not in model._fitted.parameters.users.series
    assert model.predict([(gone, "1")]).drop("user_id").equals(model.predict([("oops", "1")]).drop("user_id"))
    links = ratings_model.followee_weights(ratings_model.users)
    near = links.filter((pl.col("user_id") == gone) | (pl.col("followee_id") == gone))
    far = model.users.filter(~pl.col("user_id").is_in([*near["user_id"], *near["followee_id"]]))
    assert far.height > 100
    for ask in "recommend", "followee_weights":
        assert getattr(model, ask)(far).equals(getattr(ratings_model, ask)(far))
    pairs = near.filter(followee_id=gone).select("user_id", item_id=pl.lit("1"))
    changes = (model.predict(pairs)["rating"] - ratings_model.predict(pairs)["rating"]).abs()
    assert 0 < changes.mean() < 0.3


def test_deriving_again_changes_nothing_and_unused_personal_data_is_not_kept(ratings_model, tmp_path):
    fitted, model = ratings_model._fitted, lm.SharedInterests()
    model._state = build(fitted.settings, fitted.evidence, fitted.parameters)
    assert model.predict(grid(model)).equals(ratings_model.predict(grid(model)))
    ratings_model.save(tmp_path / "m.lm")
    assert b"female" not in (tmp_path / "m.lm").read_bytes()
    assert (fitted.evidence.messages, fitted.evidence.groups) == (None, None)
    person = lm.Person(age=24, groups=["g1"], messages=["u1"], follows=["u1"])
    assert ratings_model.unmatched(person) == ["1 of 1 groups ('g1')", "age 24", "messages"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict(("u1", "v1")), "user_id and item_id"),
        (lambda model: model.predict([("u1", "v1")], level=90), "level is 90"),
        (lambda model: model.recommend("u1", min_ratings=1), "min_ratings is 1"),
        (lambda model: model.recommend(lm.Person(folows=["u1"])), "no attribute 'folows'"),
        (lambda model: model.interests("u1", by="genre"), "tag or item"),
        (lambda model: model.influencers(k=0), "k is 0"),
        (lambda model: model.controversial(fans=0), "fans is 0"),
    ],
)
def test_bad_usage_says_what_to_give(paper_ratings, call, message):
    with pytest.raises(lm.UsageError, match=message):
        call(paper_ratings)
