import re

import numpy as np
import polars as pl
import pytest
from evaluation.stand_ins import run
from pages import HOSTILE, Parsed, served

from likeminded.core.metrics import Estimate
from likeminded.reports import charts, save_report
from likeminded.reports.page import Cell, Chart, Page, Section, Table


@pytest.fixture(scope="module")
def report(community, tmp_path_factory):
    result, _ = run(community, chances=lambda pairs: pairs.hash_rows() % 100 / 100)
    path = tmp_path_factory.mktemp("report") / "r.html"
    save_report(result, path, title=HOSTILE)
    return result, path.read_text("utf-8")


def test_hostile_text_stays_text_in_every_part():
    figures, cell = {"<b>x</b>": Estimate(0.2, 0.1, 0.3), HOSTILE: Estimate(0, 0, 0)}, Cell(HOSTILE, HOSTILE)
    points = pl.DataFrame({"series": list(figures), "x": 1, "value": 1, "low": 0, "high": 2})
    drawn = [
        charts.bars(figures, HOSTILE, {}),
        charts.differences(figures, HOSTILE),
        charts.curves(points, (HOSTILE, HOSTILE), dict.fromkeys(figures, charts.ACCENT)),
    ]
    tables = [Table(HOSTILE, [HOSTILE] * 2, [[cell, cell]], folded=folded) for folded in (False, True)]
    section = Section(HOSTILE, [HOSTILE], [Chart(HOSTILE, HOSTILE, svg) for svg in drawn], tables)
    page = Parsed(Page(HOSTILE, HOSTILE, [HOSTILE] * 2, [section], None, [(HOSTILE, cell)], [HOSTILE]).html())
    assert not {"script", "img"} & set(page.tags)
    assert page.texts.count("<b>x</b>") == page.tags.count("svg") == 3
    assert page.texts.count(HOSTILE) >= 32


@pytest.mark.parametrize(
    "odd", ["a label long enough to wrap", "constructor", "__proto__", "a\x1bb", HOSTILE]
)
def test_every_mark_is_drawn_whatever_its_label(odd, capfd):
    points = pl.DataFrame({"first": [odd, "b"], "second": "b", "value": [0.2, 0.6], "low": 0.1, "high": 0.7})
    dots = charts.Dots("first", odd, percent=True)(points)
    places = re.findall(r'"circle" transform="translate\(([\d.]+),([\d.]+)\)', dots)
    assert np.diff(np.array(places, float), axis=0).min() > 10
    assert charts.Lines("first", (odd, odd))(points).count('"point" transform') == 2
    assert charts.heat(points).count('"rect mark"') == 3
    assert not capfd.readouterr().err  # The renderer reports its own faults only there.


def test_a_bar_is_as_long_as_its_figure():
    svg = charts.bars({"a": Estimate(0.2, 0.1, 0.3), "b": Estimate(0.6, 0.5, 0.7)}, "share", {})
    short, long = (float(end) for end in re.findall(r'"bar" d="M0,[\d.]+h([\d.]+)', svg))
    assert long / short == pytest.approx(3, rel=0.01)


def test_the_page_opens_with_the_findings_and_names_no_user_or_address(report, community):
    result, html = report
    page = Parsed(html)
    top = [line for line in result.summary if result.group_findings().get(line) != "better"]
    places = [page.texts.index(line) for line in (*top, "All test users")]
    assert places == sorted(places)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert not re.search(r"url\(|@import", html)
    assert not set(re.findall(r"\w+", html)) & set(community.tables["events"]["user_id"])
    shares = result.scores.filter(pl.col("metric").is_in(["ndcg", "coverage"]), by="all")
    assert {Estimate(*row).texts()[0] for row in shares["value", "low", "high"].rows()} <= set(page.texts)


def test_each_groups_verdict_has_its_size_and_interval_beside_it(report):
    result, html = report
    texts = [text for text in Parsed(html).texts if text]
    for by, group, users in (
        result.scores.filter(pl.col("by") != "all")["by", "group", "users"].unique().rows()
    ):
        contest, at = result.contest(None, by, group), texts.index(result.group_label(by, group).capitalize())
        verdict = {"better": "likeminded wins", "worse": "likeminded loses", "unclear": "Too close"}[
            contest.verdict
        ]
        assert texts[at + 1 : at + 3] == [f"{users} users", verdict]
        assert texts[at + 5] == contest.lead.texts("+")[1]


def test_a_browser_shows_every_chart_and_asks_for_nothing_else(report):
    result, html = report
    page, asked = served(html)
    bases, situations = (result.scores.filter(by=by)["group"].n_unique() for by in ("basis", "situation"))
    assert page.tags.count("svg") == 3 + bases + situations + (1 + bases) + 2
    assert HOSTILE in page.texts
    assert asked == ["/"]


def test_a_notebook_shows_the_findings_and_the_scores(report):
    result, _ = report
    html = result._repr_html_()
    texts = Parsed(html).texts
    hits = result.scores.filter(by="all", method="trending", metric="hits")["value"].item()
    assert texts[texts.index("trending") + 1].startswith(f"{hits:.2f}")
    assert set(result.summary) < set(texts)
    assert len(html) < 10_000
