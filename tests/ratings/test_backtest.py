import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from fixtures import changed, table
from pages import Parsed

import likeminded as lm
from likeminded.data.periods import Periods
from likeminded.data.synthetic.sharing import Planted
from likeminded.evaluation.backtest import estimate
from likeminded.evaluation.ratings import hide_ratings

KEY = ["user_id", "item_id"]


def hide(data, **options):
    return hide_ratings(data, Periods(), np.random.default_rng(0), **options)


@pytest.fixture(scope="module")
def result(community):
    return lm.evaluate_ratings(community, k=3)


@pytest.mark.parametrize("by_time", [True, False])
def test_nothing_of_a_hidden_pair_is_known(community, by_time):
    backtest, hidden = hide(community, by_time=by_time)
    ratings, rated = hidden.drop_nulls("rating"), community.tables["events"].drop_nulls("rating")
    assert hidden.join(backtest.data.tables["events"], on=KEY).is_empty()
    assert 0.1 < ratings.height / rated.n_unique(KEY) < 0.22
    latest = rated.sort("time").group_by(KEY).agg(pl.last("rating"))
    assert ratings.join(latest, on=[*KEY, "rating"]).height == ratings.height
    assert (backtest.fold.cut is not None) == by_time
    for name in ("events", "friends", "follows") * by_time:
        assert backtest.data.tables[name]["time"].to_physical().max() < backtest.fold.cut


def test_errors_are_those_of_a_model_fitted_before_the_cut(result, community):
    cut, hidden = datetime.fromisoformat(result.setup.cut), hide(community, by_time=True)[1].drop_nulls()
    model = lm.SharedInterests(as_of=cut).fit(community)
    rows = model.predict(hidden)
    known = (
        community.before(cut)
        .tables["events"]
        .drop_nulls("rating")
        .group_by("user_id")
        .agg(n=pl.n_unique("item_id"))
    )
    few = hidden.join(known, on="user_id", how="left", maintain_order="left")["n"].fill_null(0) < 5
    for method, guess in ("best", rows["rating"]), ("mean", model.summary["mean"]):
        errors = (hidden["rating"] - guess).abs()
        for group, part in ("all", errors), ("few", errors.filter(few)):
            found = result.errors.filter(group=group, method=method)["value"].to_list()
            assert found == pytest.approx([(part**2).mean() ** 0.5, part.mean()])
    held = hidden["rating"].is_between(rows["low"], rows["high"]).mean()
    assert estimate(result.coverage, group="all", level=0.9).value == pytest.approx(held)
    assert result.gain("mean").value == pytest.approx(result.rmse("mean").value - result.rmse("best").value)
    assert result.rmse("biases").high < result.rmse("mean").value


def test_reach_is_the_share_of_later_adopters_who_follow_a_seed(result, community):
    backtest, hidden = hide(community, by_time=True)
    model = lm.SharedInterests(method="paper").fit(backtest.data)
    links = model.followee_weights(model.users).select("user_id", "followee_id").unique()
    stars = links.group_by("followee_id").len().sort("len", "followee_id", descending=[True, False]).head(3)
    reached = pl.col("user_id").is_in(links.join(stars, on="followee_id")["user_id"].implode())
    items = hidden.group_by("item_id").agg(reach=reached.mean(), n=pl.len()).filter(pl.col("n") >= 3)
    assert result.influence["items"][0] == items.height
    assert estimate(result.influence, method="followers", metric="reach").value == pytest.approx(
        items["reach"].mean()
    )


def test_planted_links_are_found_to_help_and_without_links_nothing_is_claimed():
    data = Planted.draw(400, sharing=1.5).data
    data = changed(data, events=data.tables["events"].gather_every(2))
    linked, alone = (lm.evaluate_ratings(one) for one in (data, changed(data, follows=None)))
    assert (linked.verdict, linked.gain("no_links").verdict, linked.setup.cut) == ("better", "better", None)
    assert alone.rmse("best") == linked.rmse("no_links")
    assert alone.influence.is_empty()
    assert "no follows or friends" in str(alone)


def circles(*, is_shuffled):
    """Twenty circles each follow one star, and are the only ones to rate their own items."""
    rng, users = np.random.default_rng(0), np.arange(600).repeat(12)
    items = users % 20 * 20 + rng.integers(20, size=len(users))
    events = pl.DataFrame({"user_id": users, "item_id": items, "rating": rng.integers(1, 6, len(users))})
    stars = rng.permutation(600) % 20 if is_shuffled else np.arange(600) % 20
    follows = pl.DataFrame({"user_id": np.arange(600), "followee_id": 1000 + stars})
    tags = pl.DataFrame({"item_id": np.arange(400), "tag": np.arange(400) // 20})
    return lm.evaluate_ratings(lm.Dataset(events, follows=follows, item_tags=tags), k=2)


def test_only_a_lead_beyond_shuffled_links_is_claimed():
    real, shuffled = circles(is_shuffled=False), circles(is_shuffled=True)
    assert estimate(real.influence_control, links="beyond").low > 0.5
    assert ") are owed to who follows whom" in str(real)
    assert "Choosing seeds for the item helps" in str(real)
    # Here the seeds still beat the most followed, by finding whom the item's circle happens to follow.
    assert estimate(shuffled.influence_control, links="real").verdict == "better"
    assert estimate(shuffled.influence_control, links="beyond").verdict == "unclear"
    assert "no sign of influence" in str(shuffled)


def random_adoption(users, items, follows):
    """The backtest where each user rates 15 items, and both items and ratings are random."""
    rng = np.random.default_rng(0)
    picks = rng.random((users, items)).argsort(axis=1)[:, :15].ravel()
    events = {"user_id": np.arange(users).repeat(15), "item_id": picks}
    events = pl.DataFrame(events | {"rating": rng.integers(1, 6, len(picks))})
    follows = pl.DataFrame(follows, ["user_id", "followee_id"], orient="row")
    return lm.evaluate_ratings(lm.Dataset(events, follows=follows))


def test_audiences_that_overlap_are_no_sign_of_influence():
    """Ten communities follow their own ten hubs. The most followed hubs are all in the first."""
    rng = np.random.default_rng(0)
    follows = [(user, user // 60 * 60 + hub) for user in range(600) for hub in range(10) if user % 60 != hub]
    found = random_adoption(600, 150, [link for link in follows if link[0] < 60 or rng.random() < 0.8])
    real, beyond = (estimate(found.influence_control, links=links) for links in ("real", "beyond"))
    assert real.low > 0.5
    assert (beyond.verdict, abs(beyond.value) < 0.05) == ("unclear", True)
    assert f"a lead of {100 * real.value:+.1f} points" in str(found)
    assert "no sign of influence" in str(found)


def test_choosing_seeds_for_the_item_does_not_help_on_noise():
    found = random_adoption(300, 60, [(user, (user + step) % 300) for user in range(300) for step in (1, 2)])
    assert "Choosing seeds for the item makes no clear difference" in str(found)


def test_the_report_holds_the_findings_and_names_no_user(result, tmp_path):
    lm.save_report(result, tmp_path / "r.html", title="<b>")
    page, figures = (tmp_path / "r.html").read_text("utf-8"), (tmp_path / "r.json").read_text()
    assert json.loads(figures, parse_constant=pytest.fail)["errors"] == result.errors.to_dicts()
    assert all(f"{value:.3f}" in page for value in (*result.errors["value"], *result.influence["value"]))
    assert (page.count("<svg"), "<h1>&lt;b&gt;</h1>" in page) == (11, True)
    assert '"u1' not in figures


def test_too_few_ratings_is_an_error():
    with pytest.raises(lm.DataError, match="too few ratings"):
        lm.evaluate_ratings(lm.Dataset(table("user_id item_id rating", "a x 1, b x 2, c y 3")))


def test_on_filmtrust_the_default_beats_biases_and_its_intervals_hold(real_data):
    result = lm.evaluate_ratings(lm.Dataset.read(real_data / "filmtrust"), seed=10)
    assert result.gain("biases").low > 0.01
    assert (
        result.coverage.filter(group="all").select((pl.col("value") - pl.col("level")).abs().max()).item()
    ) < 0.05


def test_a_notebook_shows_the_findings_and_the_errors(result):
    texts = Parsed(result._repr_html_()).texts
    assert texts[texts.index("the mean") + 1] == result.rmse("mean").text()
    assert set(result.summary) < set(texts)
