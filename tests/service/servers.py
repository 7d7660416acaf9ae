"""The service as a process of its own, on a free port of loopback."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path

TOKEN = "a-token-for-tests"
PATIENCE = 300  # Seconds. A first start compiles the kernels.


def eventually(found):
    deadline = time.monotonic() + PATIENCE
    while not (result := found()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def rows(self):
        assert self.status == 200, self.text
        return self.json["results"]

    @property
    def fault(self):
        return self.status, self.json["detail"][0]["field"]


@dataclass
class Server:
    process: subprocess.Popen
    folder: Path
    token: str | None
    port: int = 0
    prepared: float = 0  # That metric at the start: see conftest.py.

    @property
    def path(self):
        return self.folder / "model.lm"

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def address(self):
        return f"http://127.0.0.1:{self.port}"

    def ask(self, path, body=None, **headers):
        """A dict is sent as JSON, bytes as they are, and a list of bytes in chunks. None drops a header."""
        usual = {"Content-Type": "application/json", "Authorization": self.token and f"Bearer {self.token}"}
        headers = {name: value for name, value in (usual | headers).items() if value is not None}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (.*)", self.ask("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else 0


def serving(model, folder, token=None, setup="", options=()):
    model.save(folder / "model.lm")
    return started(["serve", folder / "model.lm", "--port", "0", *options], folder, token, setup)


@contextmanager
def started(words, folder, token=None, setup=""):
    """`setup` is Python code that the process runs first."""
    command = [sys.executable, "-c", f"{setup}\nfrom likeminded.cli.main import run; run()", *words]
    variables = os.environ | {"LIKEMINDED_TOKEN": token or ""}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=variables, cwd=folder) as process,
    ):
        try:
            server = Server(process, folder, token)
            eventually(lambda: "Serving on" in server.log or process.poll() is not None)
            assert process.poll() is None, server.log
            server.port = int(re.search(r"Serving on http://127\.0\.0\.1:(\d+)", server.log)[1])
            yield server
        finally:
            process.kill()
