"""The pages under a proxy's path prefix."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urljoin

import pytest
from service.browser import browsing
from service.servers import TOKEN, eventually

PREFIX = "/team/recs"


@pytest.fixture(scope="module")
def proxy(ratings_server):
    """A proxy on loopback that takes the prefix off, and adds the token. It notes each path and status."""

    class Stripping(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)) or None
            path = self.path.removeprefix(PREFIX) if self.path.startswith(PREFIX) else "/outside"
            reply = ratings_server.ask(path, body, Authorization=f"Bearer {TOKEN}", Via="1.1 proxy")
            self.server.asked[self.path] = reply.status
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.text.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Stripping) as server:
        server.asked, server.address = {}, f"http://127.0.0.1:{server.server_port}{PREFIX}/"
        Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_no_address_leaves_the_prefix(ratings_server):
    for page in "/", "/docs":
        links = re.findall(r"""(?:href=|src=|url: )["']([^"'#]+)""", ratings_server.ask(page).text)
        assert len(links) > 2
        for link in links:
            assert (path := urljoin(PREFIX + page, link)).startswith(PREFIX)
            assert ratings_server.ask(path.removeprefix(PREFIX)).status == 200
    assert ratings_server.ask("/openapi.json").json["servers"] == [{"url": "."}]


def test_the_page_and_trying_it_out_work_under_a_prefix(proxy):
    with browsing() as browser:
        browser.call("Page.navigate", url=proxy.address)
        eventually(lambda: f"{PREFIX}/model" in proxy.asked)
        browser.call("Page.navigate", url=f"{proxy.address}docs")
        for control in ".opblock-summary-control", ".try-out__btn", ".execute":
            eventually(lambda: browser.texts(control))  # noqa: B023
            browser.click(control)
        eventually(lambda: "item_id" in "".join(browser.texts(".live-responses-table")))
    assert f"{PREFIX}/recommend" in proxy.asked
    assert set(proxy.asked.values()) == {200}
