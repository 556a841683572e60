"""A TCP proxy in front of PostgreSQL, which lets a test decide what becomes of an UPDATE.

It reads the client's messages, so it declines TLS.
"""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from tests.support.cli import HANG_SECONDS

SSL_REQUEST = (80877103).to_bytes(4)
PARSE, BIND, QUERY, READY_FOR_QUERY = b"P", b"B", b"Q", b"Z"
# The messages of the extended protocol that lead up to a Sync. They are passed on with it.
BEFORE_SYNC = (PARSE, BIND, b"D", b"E", b"C")


class Link:
    """A client's connection, and the proxy's own to the server for it."""

    def __init__(self, client: socket.socket, server_port: int) -> None:
        self.client = client
        self.server = socket.create_connection(("127.0.0.1", server_port))
        for end in (self.client, self.server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.is_muted = False
        self.has_answered_muted = threading.Event()

    def pass_answers(self) -> None:
        with suppress(OSError, EOFError):
            while True:
                message = _read_message(self.server)
                if not self.is_muted:
                    self.client.sendall(message)
                elif message.startswith(READY_FOR_QUERY):
                    self.has_answered_muted.set()
        _shut(self.client)

    def close(self) -> None:
        _shut(self.client)
        _shut(self.server)


class Update:
    """The messages that run one UPDATE, which the server has not yet been sent."""

    def __init__(self, link: Link, messages: bytes) -> None:
        self._link = link
        self._messages = messages

    def forward(self) -> None:
        self._link.server.sendall(self._messages)

    def land(self) -> None:
        """Has the server run it, and keeps the answer from the client."""
        self._link.is_muted = True
        self.forward()
        assert self._link.has_answered_muted.wait(HANG_SECONDS)

    def hang_up(self) -> None:
        """Breaks the client's connection. The UPDATE can still land."""
        _shut(self._link.client)


class PostgresqlProxy:
    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.links: list[Link] = []
        self.updates: list[Update] = []
        # The first UPDATEs go to these, one each, and later ones are forwarded.
        self.script: list[Callable[[Update], object]] = []
        # Called before each SELECT is forwarded.
        self.before_select: Callable[[], object] = lambda: None
        _in_background(self._accept)

    def break_connections(self) -> None:
        for link in self.links:
            link.close()

    def close(self) -> None:
        _shut(self._listener)
        self._listener.close()
        self.break_connections()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                link = Link(client, self._server_port)
                self.links.append(link)
                _in_background(link.pass_answers)
                _in_background(self._pass_requests, link)

    def _pass_requests(self, link: Link) -> None:
        # The server's side outlives the client's, so that an UPDATE can land late.
        with suppress(OSError, EOFError):
            _pass_startup(link)
            statements: dict[bytes, bytes] = {}
            while True:
                messages, executed = _read_request(link.client, statements)
                if executed.startswith(b"SELECT"):
                    self.before_select()
                if not executed.startswith(b"UPDATE"):
                    link.server.sendall(messages)
                    continue
                update = Update(link, messages)
                self.updates.append(update)
                act = self.script.pop(0) if self.script else Update.forward
                act(update)


def _pass_startup(link: Link) -> None:
    while (startup := _read_sized(link.client))[4:] == SSL_REQUEST:
        link.client.sendall(b"N")
    link.server.sendall(startup)


def _read_request(client: socket.socket, statements: dict[bytes, bytes]) -> tuple[bytes, bytes]:
    """The messages up to one that awaits an answer, and the text of the statement that they run.

    `statements` gathers the texts of the connection's prepared statements, by name.
    """
    messages = executed = b""
    while True:
        message = _read_message(client)
        messages += message
        kind = message[:1]
        texts = message[5:].split(b"\0")
        if kind == PARSE:
            statements[texts[0]] = texts[1]
        elif kind == BIND:
            executed = statements[texts[1]]
        elif kind == QUERY:
            executed = texts[0]
        if kind not in BEFORE_SYNC:
            return messages, executed


def _read_message(source: socket.socket) -> bytes:
    return _read(source, 1) + _read_sized(source)


def _read_sized(source: socket.socket) -> bytes:
    """A length, which counts itself, and what follows it."""
    length = _read(source, 4)
    return length + _read(source, int.from_bytes(length) - 4)


def _read(source: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = source.recv(size - len(data))
        if not more:
            raise EOFError
        data += more
    return data


def _shut(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
