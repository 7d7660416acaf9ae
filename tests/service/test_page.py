"""The page and the API reference, in a browser."""

import polars as pl
import pytest
from pages import HOSTILE
from service.browser import browsing
from service.servers import TOKEN, serving

import likeminded as lm

FIRST_REASONS = "#items .reasons .line"


@pytest.fixture(scope="module")
def browser():
    with browsing() as started:
        yield started


def labels(browser, selector):
    return browser.run(
        f"[...document.querySelectorAll('{selector} > :first-child')].map((one) => one.firstChild.data)"
    )


def kept_to_itself(browser, server):
    outside = [url for url in browser.asked if not url.startswith((f"{server.address}/", "data:"))]
    return browser.asked and not outside and not browser.complaints


def test_a_user_and_a_newcomer(browser, server, best_model):
    def shows(batch):
        browser.wait_for(FIRST_REASONS)
        items = best_model.recommend(batch).join(best_model.items, "item_id", maintain_order="left")
        assert labels(browser, "#interests li") == [*best_model.interests(batch)["tag"]]
        assert labels(browser, "#neighbours summary.line") == [*best_model.similar(batch)["other_id"]]
        assert labels(browser, "#items summary.line") == [*items["title"]]
        assert labels(browser, FIRST_REASONS) == [
            *best_model.explain(batch, item=items["item_id"][0])["reason"]
        ]

    browser.open(server.address, FIRST_REASONS)
    browser.type("[name=user_id]", "u7")
    browser.click("#known button")
    shows("u7")

    other = best_model.similar("u7")["other_id"][0]
    browser.click("#neighbours summary")
    browser.wait_for("#neighbours .reasons")
    assert labels(browser, "#neighbours .reasons .line") == [*best_model.explain("u7", other=other)["reason"]]
    browser.click("#neighbours .chip")
    shows(other)

    browser.click("[data-form=newcomer]")
    browser.type("[data-attribute=age]", "24")
    browser.type("[data-list=friends]", "u2, u7, typo,")
    browser.click("#newcomer button")
    shows(lm.Person(age=24, friends=["u2", "u7"]))
    assert "typo" in browser.texts("#unmatched")[0]
    assert kept_to_itself(browser, server)


def test_the_page_asks_for_the_token(browser, ratings_server, best_ratings):
    browser.open(ratings_server.address, "#unlock")
    for token, outcome in ("wrong", "#problem"), (TOKEN, FIRST_REASONS):
        browser.type("[name=token]", token)
        browser.click("#unlock button")
        browser.wait_for(outcome)
    (user,) = browser.texts("#name")
    assert browser.texts("#items summary small") == [*best_ratings.recommend(user)["item_id"]]
    assert labels(browser, FIRST_REASONS) == ["baseline", "individual", "shared"]
    assert not browser.texts("#unlock, #problem, #neighbours")
    assert kept_to_itself(browser, ratings_server)


def test_text_from_the_data_stays_text(browser, tmp_path):
    hostile = pl.selectors.by_name("user_id", "item_id", "tag", "title", "location", require_all=False)
    tables = lm.synthesize(60, seed=1).tables
    names = "events", "item_tags", "items", "users"
    data = lm.Dataset(
        **{name: tables[name].with_columns(hostile.cast(pl.String) + HOSTILE) for name in names}
    )
    with serving(lm.LikeMinded(method="paper").fit(data), tmp_path) as server:
        browser.open(server.address, FIRST_REASONS)
        for part in "#name", "#examples", "#interests", "#neighbours", "#items":
            assert HOSTILE in browser.texts(part)[0]
        assert browser.run("document.querySelectorAll('img, script').length") == 2
        assert kept_to_itself(browser, server)
        assert "default-src 'self'" in server.ask("/").headers["Content-Security-Policy"]


def test_the_api_reference_needs_no_other_host(browser, ratings_server):
    browser.open(f"{ratings_server.address}/docs", ".opblock")
    assert "/recommend" in browser.texts(".opblock-summary-path")
    assert browser.texts(".authorize")
    assert kept_to_itself(browser, ratings_server)
