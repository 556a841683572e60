"""A stand-in for Lambda's runtime API, which gives events to one function from its zip."""

import json
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from uuid import uuid4

from tests.bench import zips
from tests.bench.measure import CPU, PEAK, WALL, Figures, cpu_seconds, peak_mib, pinned, require
from tests.bench.s3 import client_core

Payload = dict[str, Any]

TIMEOUT_SECONDS = 900
# How often the function is looked at while it is silent.
POLL_SECONDS = 1


class _Runtime(HTTPServer):
    def __init__(self, events: Sequence[Payload]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.timeout = POLL_SECONDS
        self.events = events
        self.replies: list[Payload] = []
        self.error: str | None = None


class _Handler(BaseHTTPRequestHandler):
    server: _Runtime

    def do_GET(self) -> None:
        """The function asks for its next event."""
        event = json.dumps(self.server.events[len(self.server.replies)]).encode()
        deadline_ms = round((time.time() + TIMEOUT_SECONDS) * 1000)
        self.send_response(200)
        self.send_header("Lambda-Runtime-Aws-Request-Id", str(uuid4()))
        self.send_header("Lambda-Runtime-Deadline-Ms", str(deadline_ms))
        self.send_header("Content-Length", str(len(event)))
        self.end_headers()
        self.wfile.write(event)

    def do_POST(self) -> None:
        """The function gives its reply, or an error."""
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path.endswith("/response"):
            self.server.replies.append(json.loads(body))
        else:
            self.server.error = body
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""


def invoke(
    function: str, events: Sequence[Payload], variables: Mapping[str, str]
) -> tuple[Figures, list[Payload]]:
    """Starts the function on one core. Returns its cost up to its last reply, and the replies."""
    with tempfile.TemporaryDirectory() as name, _Runtime(events) as runtime:
        folder = Path(name)
        command = pinned([zips.unpack(function, folder)], client_core())
        environment = zips.environment(function, folder, runtime.server_port) | dict(variables)
        log = folder / "log"

        started = time.perf_counter()
        with (
            log.open("w") as output,
            subprocess.Popen(
                command, env=environment, cwd=folder, stdout=output, stderr=output
            ) as process,
        ):
            try:
                _serve(runtime, process, log)
                figures = {
                    WALL: time.perf_counter() - started,
                    CPU: cpu_seconds(process.pid),
                    PEAK: peak_mib(process.pid),
                }
            finally:
                process.kill()
        return figures, runtime.replies


def _serve(runtime: _Runtime, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS * len(runtime.events)
    while len(runtime.replies) < len(runtime.events):
        runtime.handle_request()
        require(runtime.error is None, f"the function failed: {runtime.error}")
        require(process.poll() is None, f"the function ended: {log.read_text()}")
        require(time.monotonic() < deadline, "the function ran out of time")
