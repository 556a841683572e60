"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import json
import os
import shutil
import signal
import socket
import subprocess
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

    def open(self, path: Path) -> "Page":
        """Returns once the page has loaded, with all that it asked for."""
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        page = Page(self, session)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable", session)
        self.call("Page.setLifecycleEventsEnabled", session, enabled=True)
        loader = self.call("Page.navigate", session, url=path.as_uri())["loaderId"]
        while ("load", loader) not in {
            (event["name"], event["loaderId"]) for event in page.events("Page.lifecycleEvent")
        }:
            self._receive()
        return page

    def call(self, method: str, session: str | None = None, **parameters: object) -> dict[str, Any]:
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": parameters}
        if session:
            message["sessionId"] = session
        self._socket.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return dict(reply["result"])

    def _receive(self) -> dict[str, Any]:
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

    def evaluate(self, expression: str) -> Any:
        reply = self.browser.call(
            "Runtime.evaluate", self.session, expression=expression, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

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
