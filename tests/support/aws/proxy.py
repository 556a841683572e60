"""A loopback HTTP server that records AWS requests, and a proxy that injects faults into them."""

import json
import re
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote
from xml.etree import ElementTree


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes = field(repr=False)

    @cached_property
    def operation(self) -> str:
        """The name that AWS's API reference gives it."""
        if target := self.headers.get("X-Amz-Target"):
            return target.rpartition(".")[2]
        query = parse_qs(self.target.partition("?")[2], keep_blank_values=True)
        if "uploadId" in query:
            parts = {"PUT": "UploadPart", "POST": "CompleteMultipartUpload"}
            return parts.get(self.method, "AbortMultipartUpload")
        if "uploads" in query:
            return "CreateMultipartUpload"
        if "delete" in query:
            return "DeleteObjects"
        return f"{self.method.capitalize()}Object" if self.key else "ListObjects"

    @cached_property
    def key(self) -> str:
        """The object's key in a path-style S3 request, else empty."""
        return unquote(self.target.partition("?")[0][1:].partition("/")[2])

    @property
    def deleted_keys(self) -> list[str]:
        """The keys that a DeleteObjects request names."""
        return [key.text or "" for key in ElementTree.fromstring(self.body).findall(".//{*}Key")]

    @property
    def json(self) -> dict[str, Any]:
        parsed: dict[str, Any] = json.loads(self.body)
        return parsed


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes


def json_reply(status: int, body: dict[str, Any]) -> Reply:
    return Reply(status, {"Content-Type": "application/x-amz-json-1.1"}, json.dumps(body).encode())


def error_reply(request: Request, status: int, code: str, message: str = "") -> Reply:
    """An error in the protocol of `request`."""
    if "X-Amz-Target" in request.headers:
        return json_reply(status, {"__type": code, "Message": message})
    xml = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(status, {"Content-Type": "application/xml"}, xml.encode())


class Server:
    """Serves until closed. A subclass gives the answers."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, daemon=True).start()

    def answer(self, request: Request) -> Reply | None:
        """`None` hangs up without a reply."""
        raise NotImplementedError

    def seen(self, *operations: str, key: str = "") -> list[Request]:
        """The requests so far of these operations, whose keys match the pattern `key`."""
        return [r for r in self.requests if r.operation in operations and re.search(key, r.key)]

    def reset(self) -> None:
        self.requests = []

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()


Forward = Callable[[], Reply]
Fault = Callable[[Request, Forward], Reply | None]


@dataclass
class _Rule:
    operation: str
    key: str
    fault: Fault
    times: float


class Proxy(Server):
    """Passes requests on to a loopback port, byte for byte, unless a fault applies."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._port = port
        self._idle: list[HTTPConnection] = []
        self._rules: list[_Rule] = []
        self._lock = threading.Lock()

    def on(self, operation: str, fault: Fault, key: str = "", times: float = float("inf")) -> None:
        self._rules.append(_Rule(operation, key, fault, times))

    def reset(self) -> None:
        super().reset()
        self._rules = []

    def answer(self, request: Request) -> Reply | None:
        with self._lock:
            for rule in self._rules:
                matches = rule.operation == request.operation and re.search(rule.key, request.key)
                if matches and rule.times:
                    rule.times -= 1
                    break
            else:
                rule = None
        if rule is None:
            return self._forward(request)
        return rule.fault(request, lambda: self._forward(request))

    def _forward(self, request: Request) -> Reply:
        headers = _end_to_end(request.headers.items()) | {"Content-Length": str(len(request.body))}
        connection = self._connection()
        connection.request(request.method, request.target, request.body, headers)
        response = connection.getresponse()
        headers = _end_to_end(response.getheaders())
        if request.method == "HEAD":
            headers["Content-Length"] = response.getheader("Content-Length", "0")
        reply = Reply(response.status, headers, response.read())
        self._idle.append(connection)
        return reply

    def _connection(self) -> HTTPConnection:
        """One that is open already, if there is one: a new one costs as much as a request."""
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                # An idle connection has something to read only if the emulator has closed it.
                if connection.sock and not _is_readable(connection.sock):
                    return connection
                connection.close()
        return HTTPConnection("127.0.0.1", self._port)

    def close(self) -> None:
        super().close()
        for connection in self._idle:
            connection.close()


def lose_request(_request: Request, _forward: Forward) -> None:
    return None


def lose_reply(_request: Request, forward: Forward) -> None:
    forward()


def refuse(status: int, code: str, message: str = "") -> Fault:
    return lambda request, _forward: error_reply(request, status, code, message)


def first(action: Callable[[], object]) -> Fault:
    """Holds the request back until `action` is done."""

    def fault(_request: Request, forward: Forward) -> Reply:
        action()
        return forward()

    return fault


def after(action: Callable[[], object]) -> Fault:
    """Holds the reply back until `action` is done."""

    def fault(_request: Request, forward: Forward) -> Reply:
        reply = forward()
        action()
        return reply

    return fault


def backdate_listing(_request: Request, forward: Forward) -> Reply:
    """Makes listed objects years old, unless their keys hold `recent`."""

    def backdate(item: re.Match[bytes]) -> bytes:
        old = re.sub(rb"(?<=<LastModified>)[^<]*", b"2020-01-01T00:00:00.000Z", item[0])
        return item[0] if b"recent" in item[0] else old

    reply = forward()
    return Reply(
        reply.status, reply.headers, re.sub(rb"<Contents>.*?</Contents>", backdate, reply.body)
    )


def _is_readable(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def _end_to_end(headers: list[tuple[str, str]]) -> dict[str, str]:
    per_hop = {"connection", "content-length", "expect", "transfer-encoding"}
    return {name: value for name, value in headers if name.lower() not in per_hop}


class _Listener(ThreadingHTTPServer):
    owner: Server
    # icepress opens many connections at once; an overflow would show up as retried requests.
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def serve(self) -> None:
        request = Request(self.command, self.path, self.headers, self.read_body())
        self.server.owner.requests.append(request)
        reply = self.server.owner.answer(request)
        if reply is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        return b"".join(chunks)

    def handle(self) -> None:
        # A client that has failed or timed out leaves in the middle of a request.
        with suppress(ConnectionError):
            super().handle()
