"""A reverse proxy on loopback that puts a service under a path prefix, and fails as real ones do."""

import json
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/team/recs"


@dataclass
class Proxy:
    address: str = ""
    faults: dict = field(default_factory=dict)
    """By route: a status to give with a page of HTML, "drop", or an event to wait for before forwarding."""

    bodies: list = field(default_factory=list)
    """The route and the JSON of each POST."""


class _Listening(ThreadingHTTPServer):
    request_queue_size = 64  # With the usual 5, a browser's sixth connection waits a second.


@contextmanager
def proxying(server):
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            route, body = (
                self.path.removeprefix(PREFIX),
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
            )
            fault = proxy.faults.get(route) if self.path.startswith(PREFIX) else 404
            proxy.bodies += [(route, json.loads(body))] if body else []
            if isinstance(fault, int):
                self.reply(fault, [("Content-Type", "text/html")], b"<html><h1>Bad Gateway</h1></html>")
            elif fault != "drop" and (fault is None or fault.wait(60)):
                with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
                    connection.request(self.command, route, body or None, dict(self.headers))
                    response = connection.getresponse()
                    self.reply(response.status, response.getheaders(), response.read())

        def reply(self, status, headers, content):
            with suppress(ConnectionError):  # The browser may have given up.
                self.send_response_only(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

        do_GET = do_POST = forward

    with _Listening(("127.0.0.1", 0), Handler) as listening:
        proxy.address = f"http://127.0.0.1:{listening.server_port}{PREFIX}"
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            listening.shutdown()
