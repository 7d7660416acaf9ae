"""Reading a page, as text or in a browser."""

import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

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


@contextmanager
def chromium_command():
    """Headless Chromium with a profile of its own. No name resolves, so it can reach only loopback."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium to open pages in a browser")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update" + " no-sandbox" * (getattr(os, "geteuid", lambda: 1)() == 0)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder}"]
        yield [*command, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def in_browser(address):
    """The page as the browser holds it once loaded."""
    with chromium_command() as command:
        command += ["--dump-dom", address]
        return Parsed(subprocess.run(command, capture_output=True, timeout=120).stdout.decode())


def served(html):
    """The page in a browser, and every path that the browser asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            return in_browser(f"http://127.0.0.1:{server.server_port}/"), asked
        finally:
            server.shutdown()
