"""Headless Chromium, driven through its debugging pipe."""

import json
import os
import subprocess
from contextlib import contextmanager

from pages import chromium_command
from service.servers import eventually

_KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "ArrowUp": 38, "ArrowDown": 40}


def _shown(selector):
    return f"[...document.querySelectorAll({json.dumps(selector)})].filter((one) => one.checkVisibility())"


class Browser:
    def __init__(self, process):
        self._process, self._session, self._events, self._unread = process, {}, [], b""
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1280, 900)
        self.prefer()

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
        self.call("Page.navigate", url="about:blank")
        eventually(lambda: self.run("location.href") == "about:blank")
        self.call("Page.navigate", url=address)
        self.wait_for(selector)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def prefer(self, scheme="light", motion="reduce"):
        wishes = {"prefers-color-scheme": scheme, "prefers-reduced-motion": motion}
        features = [{"name": name, "value": value} for name, value in wishes.items()]
        self.call("Emulation.setEmulatedMedia", features=features)

    def wait_for(self, selector):
        """The texts of what matches, once some of it is shown and nothing is loading."""
        script = (
            f"{_shown('[aria-busy=true]')}.length ? [] : {_shown(selector)}.map((one) => one.textContent)"
        )
        return eventually(lambda: self.run(script))

    def texts(self, selector):
        """Of those elements that are shown."""
        return self.run(f"{_shown(selector)}.map((one) => one.textContent)")

    def value(self, selector):
        return self.run(f"{_shown(selector)}[0].value")

    def has_focus(self, selector):
        return self.run(f"document.activeElement.matches({json.dumps(selector)})")

    def click(self, selector):
        """With the mouse, on the first match that is shown. What is covered cannot be clicked."""
        self.run(f"{_shown(selector)}[0].scrollIntoView({{block: 'center'}})")
        box = self.run(f"{_shown(selector)}[0].getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def type(self, selector, text):
        """In place of what the field holds."""
        self.run(f"{_shown(selector)}[0].focus(); document.activeElement.select()")
        self.press("Backspace")
        self.call("Input.insertText", text=text)

    def press(self, *keys):
        for key in keys:
            pressed = {"key": key, "windowsVirtualKeyCode": _KEY_CODES[key]}
            self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **pressed)
            self.call("Input.dispatchKeyEvent", type="keyUp", **pressed)

    def travel(self, steps):
        """Go back or forward."""
        address = self.run("location.href")
        self.run(f"history.go({steps})")
        eventually(lambda: self.run("location.href") != address)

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
