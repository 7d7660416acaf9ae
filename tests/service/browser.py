"""Headless Chromium, driven through its debugging pipe."""

import json
import os
import subprocess
from contextlib import contextmanager

from pages import chromium_command
from service.servers import eventually


class Browser:
    def __init__(self, process):
        self._process, self._session, self._events, self._unread = process, {}, [], b""
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        command = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                more = os.read(self._process.stdout.fileno(), 1 << 16)
                assert more, "Chromium has ended"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            if "id" in (message := json.loads(text)):
                return message["result"]
            self._events.append(message)

    def run(self, script):
        outcome = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def open(self, address, selector):
        self._events.clear()
        self.run("document.body.replaceChildren()")
        self.call("Page.navigate", url=address)
        self.wait_for(selector)

    def wait_for(self, selector):
        eventually(lambda: self.texts(selector) and self.run("document.body.ariaBusy != 'true'"))

    def texts(self, selector):
        """Of those elements that are shown."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.run(f"{found}.filter((one) => one.checkVisibility()).map((one) => one.textContent)")

    def click(self, selector):
        self.run(f"document.querySelector({json.dumps(selector)}).click()")

    def type(self, selector, text):
        self.run(f"document.querySelector({json.dumps(selector)}).select()")
        self.run(f"document.querySelector({json.dumps(selector)}).focus()")
        self.call("Input.insertText", text=text)

    @property
    def asked(self):
        return [one["request"]["url"] for one in self._heard("Network.requestWillBeSent")]

    @property
    def complaints(self):
        """Uncaught errors, and what the page's security policy blocked."""
        blocked = [one for one in self._heard("Log.entryAdded") if one["entry"]["source"] == "security"]
        return blocked + self._heard("Runtime.exceptionThrown")

    def _heard(self, method):
        return [event["params"] for event in self._events if event["method"] == method]


@contextmanager
def browsing():
    with chromium_command() as command:
        # It reads commands from descriptor 3, and writes to 4.
        piped = ["sh", "-c", 'exec "$@" --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1', "sh", *command]
        with subprocess.Popen(piped, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            try:
                yield Browser(process)
            finally:
                process.terminate()
