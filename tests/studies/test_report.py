import json
import re

import pytest
from pages import HOSTILE, Parsed, served

import likeminded as lm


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
    overview, tags, attributes, ties, time, individuality, models, lists = 2, 2, 3 * 6, 9, 3, 2, 10, 4
    assert (
        page.tags.count("svg")
        == len(captions)
        == overview + tags + attributes + ties + time + individuality + models + lists
    )
    assert all(caption.endswith(" users") for caption in captions)
    sources = set(re.findall(r"(fig\.|table) (\d)", " ".join(captions).lower()))
    assert sources == {(kind, str(number)) for kind in ("fig.", "table") for number in range(1, 10)}


def test_every_chart_has_its_marks(report):
    marks = r'aria-roledescription="(circle" transform|point" transform|rect mark" d)="[^"]*\d'
    assert all(re.search(marks, svg) for svg in re.findall(r"<svg.*?</svg>", report[0], re.DOTALL))


def test_only_results_can_be_saved(tmp_path):
    with pytest.raises(lm.UsageError, match="save_report takes"):
        lm.save_report("text", tmp_path / "r.html")
