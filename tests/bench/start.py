"""How long a Lambda function takes from `exec` to its first poll for an event."""

import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.bench import zips
from tests.bench.measure import Figures, NoResult, pinned, require
from tests.bench.s3 import client_core
from tests.support.paths import REPOSITORY

FUNCTIONS = sorted(folder.name for folder in (REPOSITORY / "functions").iterdir())
READY, ZIP_MB, BINARY_MB = "Ready after ms", "Zip MB", "Unpacked MB"
POLL = b"GET /2018-06-01/runtime/invocation/next "
HANG_SECONDS = 30


def start(function: str, _scale: float) -> Figures:
    """On one core, with the binary in the page cache."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as runtime,
    ):
        bootstrap = zips.unpack(function, Path(folder))
        runtime.settimeout(HANG_SECONDS)
        environment = zips.environment(function, Path(folder), runtime.getsockname()[1])
        command = pinned([bootstrap], client_core())

        started = time.perf_counter()
        with subprocess.Popen(command, env=environment, cwd=folder) as process:
            try:
                connection, _ = runtime.accept()
                with connection, connection.makefile("rb") as requests:
                    connection.settimeout(HANG_SECONDS)
                    request = requests.readline()
                    seconds = time.perf_counter() - started
                    # Before the connection closes, or it would complain of that.
                    process.kill()
            except TimeoutError as error:
                raise NoResult("it never asked for an event") from error
            finally:
                process.kill()
        require(request.startswith(POLL), f"its first request was {request!r}")
        return {
            READY: seconds * 1000,
            ZIP_MB: zips.zip_of(function).stat().st_size / 1e6,
            BINARY_MB: bootstrap.stat().st_size / 1e6,
        }
