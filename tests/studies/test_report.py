import json
import re

import polars as pl
import pytest
from pages import HOSTILE, Parsed, served

import likeminded as lm
from likeminded.reports.charts import heat


@pytest.fixture(scope="module")
def report(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "r.html"
    lm.save_report(study, path, title=HOSTILE)
    return path.read_text("utf-8"), path.with_suffix(".json").read_text("utf-8")


def test_findings_come_first_and_the_json_has_every_frame(study, report):
    texts, figures = Parsed(report[0]).texts, json.loads(report[1], parse_constant=pytest.fail)
    places = [texts.index(line) for line in (*study.summary, "Overview")]
    assert places == sorted(places)
    assert all(figures[name] == frame.to_dicts() for name, frame in study.frames.items())


def test_neither_file_names_a_user_or_a_rare_value(studied, report):
    words = set(re.findall(r"\w+", " ".join([*Parsed(report[0]).texts, report[1]])))
    assert "female" in words
    assert not words & {"secretville", *studied.tables["users"]["user_id"]}


def test_a_browser_shows_every_chart_with_its_sample_and_asks_for_nothing_else(report):
    page, asked = served(report[0])
    assert asked == ["/"]
    assert HOSTILE in page.texts
    assert not {"script", "img"} & set(page.tags)
    captions = re.findall(r"<figcaption>.*?<small>(.*?)</small>", report[0])
    overview, tags, attributes, ties, time, individuality, models, lists = 2, 2, 3 * 6, 9, 5, 2, 10, 4
    assert (
        page.tags.count("svg")
        == len(captions)
        == overview + tags + attributes + ties + time + individuality + models + lists
    )
    assert all(caption.endswith(" users") for caption in captions)
    assert all("The paper" in caption for caption in captions if re.search(r"fig\.|table", caption))
    sources = set(re.findall(r"(fig\.|table) (\d)", " ".join(captions).lower()))
    assert sources == {(kind, str(number)) for kind in ("fig.", "table") for number in range(1, 10)}


def test_the_overview_has_the_summarys_order_and_hollows_what_is_not_clear(study, report):
    adjusted, measured = re.findall(r"<svg.*?</svg>", report[0], re.DOTALL)[:2]
    signs = study["comparisons"].filter(~pl.col("name").str.contains("ratio"), measure="similarity")
    clear = pl.col("verdict").is_in(["higher", "lower"])
    leading = signs.filter(clear, profile="ptp").sort("adjusted", descending=True).head(6)
    for subject, finding in zip(leading["subject"], study.findings, strict=False):
        assert finding.lower().startswith(subject)
    for svg in adjusted, measured:
        rows = [text for text in Parsed(svg).texts if text in leading["name"]]
        assert list(dict.fromkeys(rows)) == leading["name"].to_list()
        assert len(re.findall(r'"point" transform[^>]*fill="white"', svg)) == signs.filter(~clear).height > 0


def test_a_heat_map_keeps_its_labels_whole_and_colours_only_what_differs():
    towns = ["newcastle upon tyne, england", "santa cruz de tenerife", "york"]
    cells = pl.DataFrame(
        {"first": towns, "second": towns, "value": [0.3, 0.2, 0.0], "low": [0.1, -0.1, -0.1]}
    )
    svg = heat(cells.with_columns(high=0.5))
    assert all(town in " ".join(Parsed(svg).texts) for town in towns)
    fills = re.findall(r'"rect mark"[^>]*fill="([^"]+)"', svg)
    assert fills[0] != fills[1] == fills[2]


def test_every_chart_has_its_marks(report):
    marks = r'aria-roledescription="(circle" transform|point" transform|rect mark" d)="[^"]*\d'
    assert all(re.search(marks, svg) for svg in re.findall(r"<svg.*?</svg>", report[0], re.DOTALL))


def test_only_results_can_be_saved(tmp_path):
    with pytest.raises(lm.UsageError, match="save_report takes"):
        lm.save_report("text", tmp_path / "r.html")
