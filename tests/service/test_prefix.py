"""The two pages under a proxy's path prefix."""

import re
from urllib.parse import urljoin

from service.browser import browsing
from service.proxy import PREFIX, proxying
from service.servers import eventually


def test_no_address_leaves_the_prefix(ratings_server):
    for page in "/", "/docs":
        links = re.findall(r"""(?:href=|src=|url: )["']([^"'#]+)""", ratings_server.ask(page).text)
        assert len(links) > 2
        for link in links:
            assert (path := urljoin(PREFIX + page, link)).startswith(PREFIX)
            assert ratings_server.ask(path.removeprefix(PREFIX)).status == 200
    assert ratings_server.ask("/openapi.json").json["servers"] == [{"url": "."}]


def test_trying_it_out_works_under_a_prefix(server):
    with proxying(server) as proxy, browsing() as browser:
        browser.open(f"{proxy.address}/docs", ".opblock")
        for control in ".opblock-summary-control", ".try-out__btn", ".execute":
            browser.wait_for(control)
            browser.click(control)
        eventually(lambda: "item_id" in "".join(browser.texts(".live-responses-table")))
    assert [route for route, _ in proxy.bodies] == ["/recommend"]
