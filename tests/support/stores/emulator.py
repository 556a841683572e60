"""What the tests need of each store's emulator, and the proxy by which icepress reaches one."""

import re
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qsl
from xml.etree import ElementTree

from tests.support.aws.emulator import wait_for
from tests.support.aws.file_io import WholeFileIO
from tests.support.aws.proxy import Fault, Forward, Proxy, Reply, Request
from tests.support.cli import HANG_SECONDS, sealed_environment

Gate = Callable[[Request], Reply | None]

WRITES = ("PutObject", "UploadPart", "CompleteMultipartUpload", "DeleteObject", "DeleteObjects")


class StoreEmulator(ABC):
    """A server on loopback. A *bucket* is Azure's container too."""

    proxy: "StoreProxy"
    """The way in for icepress, on which a test can watch requests and inject faults."""

    open_url: str
    """The way in for the tests, with no access control: a path is a location less its scheme."""

    secret: str
    """The part of `credentials` that must never be shown."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open = ExitStack()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]

    @abstractmethod
    def root(self, bucket: str) -> str:
        """The bucket's location, as most writers spell it."""

    @abstractmethod
    def make_bucket(self, bucket: str) -> None: ...

    @abstractmethod
    def keys(self, bucket: str, prefix: str = "") -> dict[str, str]:
        """Each key, with a tag that every write changes."""

    @abstractmethod
    def endpoint(self) -> dict[str, str]:
        """The catalog properties that lead to the proxy."""

    @abstractmethod
    def credentials(self) -> dict[str, str]:
        """The catalog properties that give every right."""

    @abstractmethod
    def backdate(self, listing: bytes) -> bytes:
        """Makes one listed object, or all in a listing, years old."""

    @abstractmethod
    def name(self, request: Request) -> None:
        """Sets the request's `key`, and its `operation` to the name of the like request of S3."""

    @property
    def file_io_properties(self) -> dict[str, str]:
        """The properties by which PyIceberg takes every key literally, however it is spelled."""
        implementation = f"{WholeFileIO.__module__}.{WholeFileIO.__name__}"
        return {"py-io-impl": implementation, "s3.endpoint": self.open_url}

    def put(self, location: str, content: bytes) -> None:
        with WholeFileIO(self.file_io_properties).new_output(location).create() as file:
            file.write(content)

    def get(self, location: str) -> bytes:
        return bytes(WholeFileIO(self.file_io_properties).new_input(location).open().read())

    def backdating(self, keys: str = "") -> Fault:
        """A fault that makes the listed objects years old whose keys match this pattern."""

        def if_it_matches(item: re.Match[bytes]) -> bytes:
            entry = ElementTree.fromstring(item[0])
            key = entry.findtext("Key") or entry.findtext("Name", "")
            return self.backdate(item[0]) if re.search(keys, key) else item[0]

        def fault(_request: Request, forward: Forward) -> Reply:
            reply = forward()
            body = re.sub(rb"(?s)<(Contents|Blob)>.*?</\1>", if_it_matches, reply.body)
            return Reply(reply.status, reply.headers, body)

        return fault

    def close(self) -> None:
        self._open.close()

    def _launch(self, command: Sequence[object], variables: Mapping[str, str]) -> None:
        """Starts the server, and waits until it listens."""
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                env={**sealed_environment(self.folder), **variables},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self._open.callback(process.wait)
        self._open.callback(process.kill)

        def listens() -> bool:
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_for(listens)


class StoreProxy(Proxy):
    """Requests have the names of S3's operations, for `on` and `seen`."""

    def __init__(self, port: int, store: StoreEmulator, usual_gate: Gate | None = None) -> None:
        super().__init__(port)
        self._store = store
        self._usual_gate = usual_gate
        self.gate = usual_gate
        """Sees each request first. A reply of its own turns the request away."""

    def reset(self) -> None:
        super().reset()
        self.gate = self._usual_gate

    def answer(self, request: Request) -> Reply | None:
        self._store.name(request)
        return (self.gate and self.gate(request)) or super().answer(request)


def call(
    port: int, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
) -> Reply:
    """One request to a loopback port. The names of the reply's headers are in lower case."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=HANG_SECONDS)) as connection:
        connection.request(method, target, body, dict(headers or {}))
        response = connection.getresponse()
        found = {name.lower(): value for name, value in response.getheaders()}
        return Reply(response.status, found, response.read())


def query_of(request: Request) -> dict[str, str]:
    return dict(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))
