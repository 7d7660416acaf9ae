import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from pages import Parsed
from polars.testing import assert_frame_equal

import likeminded as lm
from likeminded.studies.lists import STRATEGIES
from likeminded.studies.models import MODELS, Protocol


def test_with_every_table_every_part_is_there(study):
    assert study.omissions.is_empty()
    assert all(frame.height for frame in study.frames.values())
    cells = set(study["models"].select("split", "profile", "model", "metric").rows())
    splits, metrics = ("pair", "user"), ("auc", "reduced_mae")
    assert cells == {
        *product(splits, ("ptp", "rtp"), MODELS, metrics),
        *product(splits, ["item"], ["hybrid"], metrics),
    }
    assert study["feature_kinds"].group_by("features").len()["len"].to_list() == [8] * 7
    assert (
        set(study["accuracy_by_n"]["strategy"]) == set(study["accuracy_by_k"]["strategy"]) == set(STRATEGIES)
    )
    assert set(study["diversification"].select("k", "n").rows()) == set(product((10, 15), range(10, 101, 10)))


def test_every_model_learns_and_the_default_leads(study):
    models = study["models"].filter(split="user", profile="ptp")
    assert models.filter(metric="auc")["low"].min() > 0.55
    assert models.filter(metric="reduced_mae")["value"].min() > 0.02
    assert set(models.sort("value").group_by("metric").last()["model"]) == {"default"}


def test_every_figure_has_ten_users_and_lies_in_its_interval(study):
    figures = pl.concat(frame.select("users", "value", "low", "high") for frame in study.frames.values())
    assert figures["users"].min() >= 10
    assert figures["value"].is_between(figures["low"], figures["high"]).all()


def test_the_distribution_of_self_similarity_agrees_with_its_mean(study):
    """The mean is the area under the curve, which steps of a tenth overstate by up to a tenth."""
    keys = ["profile", "gap_days"]
    areas = study["self_similarity_shares"].group_by(keys).agg(area=pl.sum("value") / 10)
    both = areas.join(study["self_similarity"], on=keys)
    assert both.height == 6
    assert (both["area"] - both["value"]).is_between(0.03, 0.07).all()


def test_a_notebook_shows_the_findings_and_the_signs(study):
    texts = Parsed(study._repr_html_()).texts
    friends = study["comparisons"].filter(name="friends", profile="ptp")["adjusted"].item()
    reference, difference, _, verdict = texts[texts.index("friends") + 1 :][:4]
    assert (reference, difference.split()[0], verdict) == ("random pairs", f"{friends:+.1%}", "higher")
    assert set(study.summary) < set(texts)


def test_the_findings_give_the_figures(study):
    friends = study["comparisons"].filter(name="friends", profile="ptp")["adjusted"].item()
    assert f"Friends are {friends:.0%} more alike than random pairs, once adjusted" in str(study)
    assert "Pairs whose past taste was close are" in str(study)
    assert "The adjusted figure decides" in str(study)
    area = study["models"].filter(split="user", profile="ptp", model="default", metric="auc")["value"].item()
    assert f"our default with {area:.3f}" in str(study)


@pytest.fixture(scope="module")
def bare(community):
    return lm.Dataset(community.tables["events"].drop("time"))


def test_events_alone_are_studied_by_item_and_each_missing_table_is_named(bare, tmp_path):
    found, again = (lm.study(bare, pairs=2000, folds=3, threads=threads) for threads in (1, 2))
    for name, frame in found.frames.items():
        assert_frame_equal(frame, again[name], check_exact=True)
    assert set(found["models"]["profile"]) == {"item"}
    assert found.findings[0] == "There is no attribute or tie to compare similarity with."
    lm.save_report(found, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    for table in "item_tags", "users", "friends or follows", "messages", "groups":
        assert f" {table} table" in page
    assert "A time column in events would bring it." in page


@pytest.mark.parametrize("users", [25, 80])
@pytest.mark.parametrize("items", [lambda user: 0, lambda user: user], ids=["all alike", "none alike"])
def test_users_who_do_not_differ_give_a_report_without_claims(users, items, tmp_path):
    ids = np.arange(users)
    data = lm.Dataset(
        pl.DataFrame({"user_id": ids, "item_id": list(map(items, ids))}),
        item_tags=pl.DataFrame({"item_id": [0], "tag": "only"}),
        users=pl.DataFrame({"user_id": ids, "age": 30, "gender": ids % 2}),
        friends=pl.DataFrame({"user_id": ids, "friend_id": np.roll(ids, 2)}),
        groups=pl.DataFrame({"user_id": ids, "group_id": "everyone"}),
    )
    found = lm.study(data, pairs=1000)
    lm.save_report(found, tmp_path / "r.html")
    json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    assert set(found["comparisons"].filter(pl.col("measure") != "locality")["verdict"]) <= {"unclear"}
    assert any("The attribute age is left out" in reason for reason in found.omitted("attributes"))
    assert found.omitted("models")


def test_too_few_active_users(community):
    with pytest.raises(lm.DataError, match=r"takes 20 active users, and there are \d+ .* longer window="):
        lm.study(community, window="10min")


def test_the_papers_protocol_and_exceptions_to_it():
    assert Protocol.parse(True, pairs=None) == Protocol(1_000_000, 10, 2000, 5000)
    assert Protocol.parse(True, folds=5).folds == 5
    with pytest.raises(lm.UsageError, match="pairs is 5: give a whole number from 1,000"):
        Protocol.parse(False, pairs=5)
