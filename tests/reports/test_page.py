import os
import re
import shutil
import subprocess
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest
from evaluation.stand_ins import run

from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Page, Section, Table
from likeminded.reports.saving import save_report
from likeminded.validation.intervals import Estimate

HOSTILE = '"></svg></title><img src=/leak><script>fetch("/leak")</script>{{ 7 * 7 }}'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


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


def test_a_bar_is_as_long_as_its_figure():
    svg = charts.bars({"a": Estimate(0.2, 0.1, 0.3), "b": Estimate(0.6, 0.5, 0.7)}, "share", {})
    short, long = (float(end) for end in re.findall(r'"bar" d="M0,[\d.]+h([\d.]+)', svg))
    assert long / short == pytest.approx(3, rel=0.01)


def test_the_page_opens_with_the_findings_and_names_no_user_or_address(report, community):
    result, html = report
    page = Parsed(html)
    places = [page.texts.index(line) for line in (*result.summary, "All test users")]
    assert places == sorted(places)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert not re.search(r"url\(|@import", html)
    assert not set(re.findall(r"\w+", html)) & set(community.tables["events"]["user_id"])
    assert {f"{value:.3f}" for value in result.scores.filter(by="all")["value"]} <= set(page.texts)


def test_a_browser_shows_every_chart_and_asks_for_nothing_else(report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium to open the report in a browser")
    (result, html), asked = report, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom" + " no-sandbox" * (getattr(os, "geteuid", lambda: 1)() == 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        try:
            done = subprocess.run(
                [*command, f"http://127.0.0.1:{server.server_port}/"], capture_output=True, timeout=120
            )
        finally:
            server.shutdown()
    page = Parsed(done.stdout.decode())
    bases, bands = (result.scores.filter(by=by)["group"].n_unique() for by in ("basis", "friends"))
    assert page.tags.count("svg") == 3 + bases + bands + (1 + bases) + 2
    assert HOSTILE in page.texts
    assert asked == ["/"]
