"""The page and the API reference, in a browser."""

import threading
from urllib.parse import urlencode

import polars as pl
import pytest
from pages import HOSTILE
from service.browser import browsing
from service.proxy import proxying
from service.servers import TOKEN, eventually, serving

import likeminded as lm
from likeminded.data.journal import Journal

ITEMS = "#items .item .label"
NEIGHBOURS = "#neighbours .user"
OPTIONS = "[role=option]"


@pytest.fixture(scope="module")
def browser():
    with browsing() as started:
        yield started


@pytest.fixture
def proxy(browser, server):
    """The page of user u7, under a path prefix. Afterwards, it must have asked nobody else."""
    with proxying(server) as started:
        browser.open(f"{started.address}/#user=u7", ITEMS)
        yield started
        assert kept_to_itself(browser, started)


def kept_to_itself(browser, server):
    outside = [url for url in browser.asked if not url.startswith((f"{server.address}/", "data:"))]
    return browser.asked and not outside and not browser.complaints


def titles(model, user="u7", **options):
    return [*model.recommend(user, titles=True, **options)["title"]]


def click(item, second=0, **fields):
    """An event after all the data, as the page sends it."""
    return {"item_id": item, "time": f"2026-01-01T00:00:{second:02}Z", **fields}


def ids(browser, where="#items"):
    return browser.run(f"[...document.querySelectorAll('{where} [data-id]')].map((row) => row.dataset.id)")


def submit(browser, selector, text):
    browser.type(selector, text)
    browser.press("Enter")


def test_a_user_with_reasons_and_explanations(browser, proxy, best_model):
    items, others = (
        best_model.recommend("u7", reasons=True, titles=True),
        best_model.similar("u7")["other_id"],
    )
    assert browser.texts(ITEMS) == [*items["title"]]
    assert browser.texts("#items .reason") == [*items["reason"]]
    assert browser.texts(NEIGHBOURS) == [*others]
    assert browser.texts("#interests .label") == [*best_model.interests("u7", 5)["tag"]]
    assert browser.texts("#model-id") == [best_model.id]

    for where, about in ("#items", {"item": items["item_id"][0]}), ("#neighbours", {"other": others[0]}):
        browser.click(f"{where} .explain")
        assert browser.wait_for(f"{where} .why .label") == [*best_model.explain("u7", **about)["reason"][:4]]
    browser.click(NEIGHBOURS)
    assert browser.wait_for(ITEMS) == titles(best_model, others[0])


def test_a_newcomer_is_described_with_suggestions(browser, proxy, best_model, community):
    item, title = (
        best_model.items.select("item_id", "title").unique("title", keep="none").sort("title").row(0)
    )
    group = community.tables["groups"]["group_id"][0]
    browser.click("[data-form=newcomer]")
    assert not browser.texts("#answer")

    browser.type("[data-attribute=age]", "24")
    for field, typed, label in (
        ("#events", title.upper(), title),
        ("#groups", group, group),
        ("#friends", "u2", "u2"),
    ):
        browser.type(field, typed)
        assert browser.wait_for(f"{OPTIONS}[aria-selected=true] bdi") == [label]
        browser.press("Enter")
    browser.type("#friends", "u7, typo,")
    browser.click("#newcomer .primary")
    expected = titles(
        best_model, lm.Person(age=24, friends=["u2", "u7"], groups=[group], events=[click(item)])
    )
    assert browser.wait_for(ITEMS) == expected
    assert "typo" in browser.texts("#unmatched")[0]

    browser.open(browser.run("location.href"), ITEMS)
    assert browser.texts(ITEMS) == expected
    assert browser.value("[data-attribute=age]") == "24"
    eventually(lambda: browser.texts("#newcomer .chip") == ["u2", "u7", "typo", group, title])


def test_a_user_is_picked_by_keyboard(browser, proxy):
    browser.type("#user-id", "u12")
    offered = browser.wait_for(OPTIONS)
    browser.press("ArrowDown", "ArrowDown", "ArrowUp", "Enter")
    browser.wait_for(ITEMS)
    assert browser.texts("#name bdi") == [offered[1]] == [browser.value("#user-id")]
    assert not browser.texts(OPTIONS)


def test_nobody_in_particular(browser, proxy, best_model):
    submit(browser, "#user-id", "  ")
    assert "Type a user's id" in browser.texts("#user-id-fault")[0]
    submit(browser, "#user-id", "no-such-user")
    assert browser.wait_for("#unmatched") == ["The data has no user with this id."]
    assert browser.texts("#user-id-fault") == [""]

    browser.click("[data-form=newcomer]")
    browser.click("#newcomer .primary")
    assert browser.wait_for(ITEMS) == titles(best_model, lm.Person())
    assert "any visitor" in browser.texts("#basis")[0]
    assert not browser.texts("#neighbours, #interests, #unmatched")
    browser.click("#items .watch")
    assert browser.wait_for(NEIGHBOURS)

    submit(browser, "[data-attribute=age]", "old")
    assert "age 'old'" in browser.wait_for("#unmatched")[0]
    submit(browser, "#friends", "u" * 2000)
    assert "person.friends" in browser.wait_for("#problem p")[0]
    assert not browser.texts("#answer, .retry")


def test_clicks_change_the_list_and_can_be_undone(browser, proxy, best_model):
    before = ids(browser)
    browser.click("#items li:nth-child(3) .watch")
    events = [click(before[2])]
    assert browser.wait_for(ITEMS) == titles(best_model, events=events)
    assert browser.texts(NEIGHBOURS) == [*best_model.similar("u7", events=events)["other_id"]]
    assert browser.has_focus("#items li:nth-child(3) .watch")

    after = ids(browser)
    rises = [before.index(one) - at if one in before else None for at, one in enumerate(after)]
    marks = ["new" if by is None else f"up {by}" if by > 0 else f"down {-by}" for by in rises if by != 0]
    assert browser.texts("#items .mark") == marks != []
    assert f"{rises.count(None)} new in the list" in browser.texts("#changed")[0]

    browser.click("#items .dislike")
    events.append(click(after[0], 1, type="dislike"))
    assert browser.wait_for(ITEMS) == titles(best_model, events=events)
    assert browser.texts("#clicks .mark") == ["Watched", "Disliked"]
    browser.click("#items .explain")
    parts = best_model.explain("u7", item=ids(browser)[0], events=events)["contribution"]
    assert float(browser.wait_for("#items .why .figure")[0]) == pytest.approx(parts[0], abs=6e-4)

    for undo, expected in ("#undo", after), ("#clicks button", before):
        browser.click(undo)
        browser.wait_for(ITEMS)
        assert ids(browser) == expected


def test_an_items_related_items_and_audience(browser, proxy, best_model):
    item = ids(browser)[0]
    browser.click("#items .related")
    related = best_model.similar_items(item, titles=True)
    assert browser.wait_for("#related .label") == [*related["title"]]
    assert browser.texts("#audience .user") == [*best_model.users_for(item)["user_id"]]
    browser.press("Escape")
    eventually(lambda: "item=" not in browser.run("location.hash"))
    assert browser.has_focus("#items .related")

    browser.travel(-1)
    browser.wait_for("#related .label")
    browser.click("#related .watch")
    assert browser.wait_for(ITEMS) == titles(best_model, events=[click(related["other_id"][0])])
    assert not browser.texts("dialog")


def test_rules_pages_and_the_way_back(browser, proxy, best_model):
    browser.click("#rules-box summary")
    submit(browser, "#where", "colour = 'red'")
    browser.wait_for("#items .empty")
    assert "colour" in browser.texts("#where-fault")[0]
    browser.type("#where", "")
    submit(browser, "#explore", "lots")
    browser.wait_for("#items .empty")
    assert [bool(text) for text in browser.texts("#rules .fault")] == [False, False, True]

    browser.click("#columns .chip")
    browser.type("#max_per", "2")
    submit(browser, "#explore", "0.2")
    rules = {"where": browser.value("#where"), "max_per": {browser.value("#per"): 2}, "explore": 0.2}
    first = browser.wait_for(ITEMS)
    assert first == titles(best_model, **rules) != titles(best_model)

    browser.click("#clear-rules")
    assert browser.wait_for(ITEMS) == titles(best_model)
    browser.click("#next")
    assert browser.wait_for(ITEMS) == titles(best_model, offset=10)
    assert not browser.texts("#items .mark")

    browser.travel(-2)
    assert browser.wait_for(ITEMS) == first
    assert browser.value("#where") == rules["where"]
    browser.travel(2)
    assert browser.wait_for("#ranks") == ["11 to 20"]
    assert browser.value("#where") == ""


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (502, "could not reach it (HTTP 502)"),
        (504, "took too long"),
        (200, "sign-in page"),
        ("drop", "connection to the service failed"),
    ],
)
def test_a_failure_is_put_in_plain_words_and_can_be_tried_again(browser, proxy, best_model, fault, words):
    proxy.faults["/recommend"], first = fault, ids(browser)[0]
    browser.click("#items .watch")
    assert words in browser.wait_for("#problem p")[0]
    assert not browser.texts("#answer")
    proxy.faults.clear()
    browser.press("Enter")  # The focus is on the button.
    assert browser.wait_for(ITEMS) == titles(best_model, events=[click(first)])
    assert not browser.texts(".problem")


def test_a_part_that_fails_says_so_in_its_place(browser, proxy):
    proxy.faults = {"/explain": (never := threading.Event()), "/similar": 502}
    browser.run("const { timeout } = AbortSignal; AbortSignal.timeout = () => timeout.call(AbortSignal, 50)")
    browser.run("items.querySelector('li:last-child .explain').click()")  # It is below the window.
    assert "no answer within" in browser.wait_for("#items .why .problem")[0]
    assert browser.run("items.querySelector('.problem').getBoundingClientRect().bottom <= innerHeight")
    browser.run("AbortSignal.timeout = timeout")
    never.set()
    browser.click("#items .retry")
    assert browser.wait_for("#items .why .label")

    submit(browser, "#user-id", "u2")
    assert browser.wait_for("#neighbours .problem")
    assert browser.texts(ITEMS)
    proxy.faults.clear()
    browser.click("#neighbours .retry")
    assert browser.wait_for(NEIGHBOURS)


def test_a_late_reply_overwrites_nothing(browser, proxy, best_model):
    proxy.faults["/recommend"] = late = threading.Event()
    submit(browser, "#user-id", "u2")
    eventually(lambda: any(route == "/recommend" and body["user_id"] == "u2" for route, body in proxy.bodies))
    assert not browser.texts("#answer")
    proxy.faults.clear()
    submit(browser, "#user-id", "u3")
    browser.wait_for(ITEMS)
    late.set()
    browser.click("#items .explain")  # The late reply has that long to arrive.
    browser.wait_for("#items .why .label")
    assert (browser.texts("#name bdi"), browser.texts(ITEMS)) == (["u3"], titles(best_model, "u3"))


def test_nothing_is_wider_than_a_phone(browser, proxy):
    browser.resize(320, 640)
    try:
        for control, result in (
            ("#rules-box summary", "#where"),
            (".explain", ".why li"),
            (".related", "#related li"),
        ):
            browser.click(control)
            browser.wait_for(result)
        assert browser.run(
            "[document.documentElement, item].every((one) => one.scrollWidth <= one.clientWidth)"
        )
    finally:
        browser.resize(1280, 900)


def test_a_ratings_model_behind_a_token(browser, ratings_server, best_ratings):
    with proxying(ratings_server) as proxy:
        browser.open(f"{proxy.address}/#user=u7", "#unlock")
        for wrong in "wrong", "ωrong":
            submit(browser, "#token", wrong)
            assert browser.wait_for("#token-fault") == ["That is not the service's token."]
        submit(browser, "#token", TOKEN)
        assert browser.wait_for(ITEMS) == titles(best_ratings)
        browser.click("#rules-box summary")
        assert browser.texts("#where")
        assert not browser.texts("#unlock, .problem, #neighbours, #explore, .related")

        events = [click(ids(browser)[0], rating=5)]
        browser.click("#items .watch")
        assert browser.wait_for(ITEMS) == titles(best_ratings, events=events)
        browser.click("#items .explain")
        assert browser.wait_for("#items .why .label") == ["baseline", "individual", "shared"]
        assert TOKEN not in browser.run(
            "JSON.stringify([location, localStorage, sessionStorage, document.cookie])"
        )
        assert kept_to_itself(browser, proxy)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A service with a journal and the paper's method, and markup in every text of its data."""
    texts = pl.selectors.by_name("user_id", "item_id", "tag", "title", "location", require_all=False)
    tables = lm.synthesize(60, seed=1).tables
    names = "events", "item_tags", "items", "users"
    data = lm.Dataset(**{name: tables[name].with_columns(texts.cast(pl.String) + HOSTILE) for name in names})
    model, folder = lm.LikeMinded(method="paper").fit(data), tmp_path_factory.mktemp("hostile")
    with serving(model, folder, options=["--journal", "journal"]) as server:
        yield server


def test_text_from_the_data_stays_text(browser, hostile):
    browser.open(hostile.address, ITEMS)
    browser.click("#items .watch")
    browser.wait_for("#clicks li")
    browser.click("#any-item-id")
    assert HOSTILE in browser.wait_for(OPTIONS)[0]
    browser.click("#items .related")
    browser.wait_for("#item-name small")
    parts = "name examples interests neighbours items clicks changed item-name related audience"
    for part in parts.split():
        assert HOSTILE in browser.texts(f"#{part}")[0]
    assert browser.run("document.querySelectorAll('img, script').length") == 2
    assert kept_to_itself(browser, hostile)

    browser.open(f"{hostile.address}/#{urlencode({'user': HOSTILE, 'where': HOSTILE})}", "#items .empty")
    assert browser.texts("#name bdi, #rules-in-use") == [HOSTILE] * 2
    assert browser.run("document.querySelectorAll('img, script').length") == 2
    assert kept_to_itself(browser, hostile)
    assert "default-src 'self'" in hostile.ask("/").headers["Content-Security-Policy"]


def test_what_a_model_lacks_is_hidden(browser, hostile):
    browser.open(hostile.address, ITEMS)
    assert not browser.texts(".dislike")
    browser.click("[data-form=newcomer]")
    assert browser.texts("#events")
    assert not browser.texts("#groups")


def test_a_click_is_not_written_to_the_journal(browser, hostile):
    browser.open(hostile.address, ITEMS)
    first = ids(browser)[0]
    browser.click("#items .watch")
    browser.wait_for("#clicks li")
    assert first not in ids(browser)
    with Journal.open(hostile.folder / "journal") as journal:
        assert journal.since(0).events.is_empty()


def test_the_page_follows_a_change_of_model(browser, hostile):
    browser.open(hostile.address, ITEMS)
    model = lm.load(hostile.path)
    model.forget(model.users["user_id"][-1])
    model.save(hostile.path)
    eventually(lambda: hostile.ask("/model").json["id"] == model.id)
    assert browser.texts("#model-id") != [model.id]
    browser.click("#next")
    assert browser.wait_for("#model-id") == [model.id]
    assert f"{model.summary['users']} users" in browser.texts("#about")[0]


def test_the_api_reference_needs_no_other_host(browser, ratings_server):
    with proxying(ratings_server) as proxy:
        browser.open(f"{proxy.address}/docs", ".opblock")
        assert "/recommend" in browser.texts(".opblock-summary-path")
        assert browser.texts(".authorize")
        assert kept_to_itself(browser, proxy)
