"""A Trino server of one node, on loopback, whose only catalog is a warehouse's SQLite file."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.cli import HANG_SECONDS, sealed_environment
from tests.support.warehouse import Warehouse

OLDEST_JAVA = 24
JAVA_OPTIONS = (
    "-Xmx1500m",
    "-XX:+UseG1GC",
    "-XX:TieredStopAtLevel=1",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djdk.attach.allowAttachSelf=true",
    "-Duser.timezone=UTC",
    "--add-modules=jdk.incubator.vector",
    "--enable-native-access=ALL-UNNAMED",
)
SESSION = {"X-Trino-User": "test", "X-Trino-Catalog": "lake"}
NO_NODE_YET = "No nodes available to run query"


class QueryError(Exception):
    """Trino took the statement, and it failed."""


class Trino:
    """A client. In a statement, `db.name` is a table of the warehouse."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._opener = build_opener(ProxyHandler({}))

    def __call__(self, statement: str) -> list[tuple[Any, ...]]:
        """Runs the statement to its end, and returns its rows."""
        # A server that has just started takes some seconds to find that its node has the catalog.
        deadline = time.monotonic() + HANG_SECONDS
        while True:
            try:
                return self._run(statement)
            except QueryError as error:
                if NO_NODE_YET not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)

    def _run(self, statement: str) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        request = Request(f"{self._url}/v1/statement", statement.encode(), SESSION)
        while True:
            with self._opener.open(request, timeout=HANG_SECONDS) as response:
                page = json.load(response)
            if "error" in page:
                raise QueryError(_causes(page["error"]["failureInfo"]))
            rows.extend(map(tuple, page.get("data", [])))
            if "nextUri" not in page:
                return rows
            request = Request(page["nextUri"], headers=SESSION)


def _causes(failure: Mapping[str, Any]) -> str:
    text = f"{failure['type']}: {failure.get('message')}"
    return f"{text}\n{_causes(failure['cause'])}" if "cause" in failure else text


@contextmanager
def trino_server(warehouse: Warehouse) -> Iterator[Trino]:
    if "ICEPRESS_TRINO_HOME" not in os.environ:
        raise LookupError("ICEPRESS_TRINO_HOME is not set: run tests/long trino")
    installation = Path(os.environ["ICEPRESS_TRINO_HOME"])
    folder = warehouse.root / "trino"
    port = _free_port()
    _write_properties(folder / "config.properties", _server_settings(installation, port))
    _write_properties(folder / "etc/catalog/lake.properties", _catalog_settings(warehouse))
    command = [
        str(_find_java()),
        *JAVA_OPTIONS,
        f"-Djava.io.tmpdir={folder}",
        "-Dconfig=config.properties",
        f"--class-path={installation}/lib/*",
        "io.trino.server.TrinoServer",
    ]
    log = folder / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            command,
            cwd=folder,
            env=sealed_environment(folder),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        try:
            _wait_until_started(process, log)
            yield Trino(f"http://127.0.0.1:{port}")
        finally:
            process.kill()


def _server_settings(installation: Path, port: int) -> dict[str, object]:
    return {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "plugin.dir": installation / "plugin",
        "web-ui.enabled": "false",
    }


def _catalog_settings(warehouse: Warehouse) -> dict[str, object]:
    return {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "jdbc",
        "iceberg.jdbc-catalog.catalog-name": warehouse.name,
        "iceberg.jdbc-catalog.driver-class": "org.sqlite.JDBC",
        "iceberg.jdbc-catalog.connection-url": f"jdbc:sqlite:{warehouse.database}",
        "iceberg.jdbc-catalog.default-warehouse-dir": f"file://{warehouse.folder}",
        "fs.native-local.enabled": "true",
        "local.location": "/",
        # From its cache, Trino could read a file that was wrongly deleted.
        "iceberg.metadata-cache.enabled": "false",
    }


def _write_properties(path: Path, settings: Mapping[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _wait_until_started(process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + 2 * HANG_SECONDS
    while "SERVER STARTED" not in log.read_text():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Trino did not start:\n{log.read_text()[-5000:]}")
        time.sleep(0.5)


def _find_java() -> Path:
    """The JDK in `$ICEPRESS_TRINO_JDK`, or else the oldest that will do beside the one on PATH."""
    if chosen := os.environ.get("ICEPRESS_TRINO_JDK"):
        return Path(chosen, "bin", "java")
    usual_jdk = Path(shutil.which("java") or "java").resolve().parents[1]
    suitable = []
    for release in usual_jdk.parent.glob("*/release"):
        version = re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.MULTILINE)
        if version and int(version[1]) >= OLDEST_JAVA:
            suitable.append((int(version[1]), release.parent))
    if not suitable:
        raise LookupError(
            f"Trino needs Java {OLDEST_JAVA} or newer: set ICEPRESS_TRINO_JDK to its folder"
        )
    _, jdk = min(suitable)
    return jdk / "bin" / "java"
