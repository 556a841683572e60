"""MinIO on loopback, and the throttle in front of it. Both are held to the last core."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, Any

import boto3

from tests.bench.measure import NoResult, cpu_seconds, pinned, require
from tests.support.paths import CACHE

MINIO = CACHE / "minio" / "bin" / "minio"
BUCKET, KEY, SECRET, REGION = "lake", "testing", "testingtesting", "us-east-1"
ENVIRONMENT = {
    "MINIO_ROOT_USER": KEY,
    "MINIO_ROOT_PASSWORD": SECRET,
    "MINIO_UPDATE": "off",
    "MINIO_CALLHOME_ENABLE": "off",
    "MINIO_BROWSER": "off",
    # The server should not be the limit: it uses the page cache, and does little in the background.
    "MINIO_API_ODIRECT": "off",
    "MINIO_SCANNER_SPEED": "slowest",
}


def client_core() -> int:
    return min(os.sched_getaffinity(0))


def server_core() -> int:
    return max(os.sched_getaffinity(0))


def path_of(location: str) -> str:
    """The path of a request for an object."""
    return location.removeprefix("s3:/")


@dataclass(frozen=True)
class Endpoint:
    port: int
    process: subprocess.Popen[str]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def properties(self) -> dict[str, str]:
        """What every Iceberg library calls these settings."""
        return {
            "s3.endpoint": self.url,
            "s3.access-key-id": KEY,
            "s3.secret-access-key": SECRET,
            "s3.path-style-access": "true",
            "s3.resolve-region": "false",
            "s3.region": REGION,
            "client.region": REGION,
        }

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.pid)


class Server(Endpoint):
    def create_bucket(self) -> None:
        """One that takes unsigned requests too, which keeps the plain copy cheap."""
        client = self._client()
        objects = {
            "Action": ["s3:GetObject", "s3:PutObject"],
            "Resource": f"arn:aws:s3:::{BUCKET}/*",
        }
        policy = {
            "Version": "2012-10-17",
            "Statement": [objects | {"Effect": "Allow", "Principal": "*"}],
        }
        client.create_bucket(Bucket=BUCKET)
        client.put_bucket_policy(Bucket=BUCKET, Policy=json.dumps(policy))

    def get(self, location: str) -> bytes:
        return self._send("GET", path_of(location))

    def put(self, location: str, content: bytes) -> None:
        self._send("PUT", path_of(location), content)

    def sizes(self, location: str) -> dict[str, int]:
        """The size of each object under a folder."""
        client = self._client()
        prefix = location.removeprefix(f"s3://{BUCKET}/") + "/"
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        items = (item for page in pages for item in page.get("Contents", []))
        return {f"s3://{BUCKET}/{item['Key']}": item["Size"] for item in items}

    def becomes_ready(self) -> bool:
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError, NoResult):
                self._send("GET", "/minio/health/cluster")
                return True
            time.sleep(0.1)
        return False

    def _client(self) -> Any:
        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        return boto3.client("s3", REGION, endpoint_url=self.url, **keys)

    def _send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            content = response.read()
        require(response.status == 200, f"{method} {path} gave {response.status}")
        return content


class Proxy(Endpoint):
    def requests(self) -> dict[str, int]:
        """How many there have been, by method."""
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        print(file=self.process.stdin, flush=True)
        return dict(json.loads(self.process.stdout.readline()))


@contextmanager
def server(folder: Path) -> Iterator[Server]:
    """Keeps its objects in `folder`."""
    require(MINIO.is_file(), f"{MINIO} is missing: tests/bench/run installs it")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Without --no-compat, it would compute an MD5 of every upload.
    command = [MINIO, "server", folder, "--address", f"127.0.0.1:{port}", "--quiet", "--no-compat"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), **ENVIRONMENT}
    log = folder.with_name("minio.log")
    with log.open("w") as errors, _running(command, environment, errors) as process:
        started = Server(port, process)
        require(started.becomes_ready(), f"MinIO did not start: see {log}")
        yield started


@contextmanager
def throttled(behind: Server) -> Iterator[Proxy]:
    script = Path(__file__).with_name("throttle.py")
    with _running([sys.executable, "-I", script, behind.port], dict(os.environ)) as process:
        assert process.stdout is not None
        yield Proxy(int(process.stdout.readline()), process)


@contextmanager
def _running(
    command: list[object], environment: dict[str, str], errors: IO[str] | None = None
) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        pinned(command, server_core()),
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
