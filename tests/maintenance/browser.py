"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import json
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.cli import HANG_SECONDS, sealed_environment

PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # A page's requests are still reported, but none can leave.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
)
COMPLAINTS = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
KEY_CODES = {"Enter": 13, "ArrowLeft": 37, "ArrowRight": 39}
WIDE = 1280


class Browser:
    def __init__(self, folder: Path) -> None:
        program = next(filter(None, map(shutil.which, PROGRAMS)), None)
        assert program, "Chromium is not on PATH: run tests/run once"
        flags = [*FLAGS, f"--user-data-dir={folder / 'profile'}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(HANG_SECONDS)
        self._log = folder / "chromium.log"
        with theirs, self._log.open("w") as log:
            # Chromium reads descriptor 3 and writes descriptor 4.
            self._process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", program, *flags],
                env=sealed_environment(folder),
                stdin=theirs,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._unread = b""
        self._calls = 0
        self.events: list[dict[str, Any]] = []

    def open(self, path: Path, fragment: str = "") -> "Page":
        """Returns once the page has loaded in a new tab, with all that it asked for."""
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        page = Page(self, session)
        for domain in ("Page", "Network", "Runtime", "Log"):
            page.call(f"{domain}.enable")
        page.call("Page.setLifecycleEventsEnabled", enabled=True)
        page.resize(WIDE)
        loader = page.call("Page.navigate", url=path.as_uri() + fragment)["loaderId"]
        while loader not in page.loads():
            self.receive()
        return page

    def call(self, method: str, session: str | None = None, **parameters: object) -> dict[str, Any]:
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": parameters}
        if session:
            message["sessionId"] = session
        self._socket.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return dict(reply["result"])

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self._unread:
            received = self._socket.recv(1 << 16)
            assert received, f"Chromium has gone:\n{self._log.read_text()}"
            self._unread += received
        text, self._unread = self._unread.split(b"\0", 1)
        message = dict(json.loads(text))
        if "method" in message:
            self.events.append(message)
        return message

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._socket.close()


@dataclass(frozen=True)
class Page:
    browser: Browser
    session: str

    def call(self, method: str, **parameters: object) -> dict[str, Any]:
        return self.browser.call(method, self.session, **parameters)

    def evaluate(self, expression: str) -> Any:
        """The value of a JavaScript expression. A promise is waited for."""
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector: str, expression: str) -> list[Any]:
        """The value of an expression for each visible element, which it knows as `it`."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        visible = f"{found}.filter(it => it.checkVisibility())"
        return list(self.evaluate(f"{visible}.map(it => {expression})"))

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "it.textContent")

    def hover(self, selector: str, text: str | None = None, across: float = 0.5) -> dict[str, Any]:
        """Moves the mouse onto the first such element, `across` its width, and says where."""
        place = self.evaluate(f"""{{
            const text = {json.dumps(text)};
            const found = [...document.querySelectorAll({json.dumps(selector)})];
            const element = found.find(it => text === null || it.textContent === text);
            element.scrollIntoView({{block: "center"}});
            const box = element.getClientRects()[0];
            ({{x: box.left + box.width * {across}, y: box.top + box.height / 2}})
        }}""")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        return dict(place)

    def click(self, selector: str, text: str | None = None) -> None:
        place = self.hover(selector, text)
        for step in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=step, button="left", clickCount=1, **place)

    def press(self, key: str) -> None:
        """Presses one of `KEY_CODES` on the element that has the focus."""
        text = "\r" if key == "Enter" else ""
        names = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **names)
        self.call("Input.dispatchKeyEvent", type="keyUp", **names)

    def fill(self, selector: str, text: str) -> None:
        """Types over what an input holds."""
        self.click(selector)
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    @contextmanager
    def changing_fragment(self) -> Iterator[None]:
        """Waits at the end until the page has dealt with a new fragment in its address."""
        self.evaluate("""
            void (window.changed = new Promise(done => addEventListener("hashchange", done)))
        """)
        yield
        self.evaluate("window.changed.then(() => null)")

    def follow(self, text: str) -> None:
        """Clicks on a link to another fragment."""
        with self.changing_fragment():
            self.click("a", text)

    def go(self, steps: int) -> None:
        """Goes forward through the fragments that were visited, or back if `steps` is negative."""
        with self.changing_fragment():
            self.evaluate(f"history.go({steps})")

    def reload(self) -> None:
        earlier = self.loads()
        self.call("Page.reload")
        while self.loads() == earlier:
            self.browser.receive()

    def resize(self, width: int, height: int = 900) -> None:
        size = {"width": width, "height": height}
        self.call("Emulation.setDeviceMetricsOverride", deviceScaleFactor=1, mobile=False, **size)

    def emulate(self, scheme: str, media: str = "screen") -> None:
        """Sets the reader's colour scheme, light or dark, and the medium, screen or print."""
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", media=media, features=features)

    def loads(self) -> set[str]:
        """An id for each document that has finished loading in this tab."""
        events = self.events("Page.lifecycleEvent")
        return {event["loaderId"] for event in events if event["name"] == "load"}

    def events(self, *methods: str) -> list[dict[str, Any]]:
        ours = (it for it in self.browser.events if it.get("sessionId") == self.session)
        return [event["params"] for event in ours if event["method"] in methods]

    def requests(self) -> list[str]:
        """What the page asked for, itself included, other than `data:` addresses."""
        urls = (event["request"]["url"] for event in self.events("Network.requestWillBeSent"))
        return [url for url in urls if not url.startswith("data:")]

    def complaints(self) -> list[dict[str, Any]]:
        """Whatever the console shows."""
        return self.events(*COMPLAINTS)
