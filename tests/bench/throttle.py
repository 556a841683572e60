"""A loopback HTTP proxy as slow as a Lambda function's way to S3: throttle.py SERVER_PORT

It prints its own port. For each line of standard input, it prints the requests so far as JSON, by
method. It ends when that input does. Bytes pass unchanged, so signatures stay valid.
"""

import io
import json
import socket
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

DELAY_SECONDS, BYTES_PER_SECOND = 0.030, 78e6
BLOCK_BYTES = 256 << 10
# A sleep ends late. The link may make up that much, or it would fall short of its speed.
SLACK_SECONDS = 0.01


class Link:
    """One direction of the network, which all connections share."""

    def __init__(self) -> None:
        self._free_at = 0.0
        self._lock = threading.Lock()

    def send(self, target: socket.socket, block: bytes | memoryview) -> None:
        with self._lock:
            now = time.monotonic()
            self._free_at = max(self._free_at, now - SLACK_SECONDS) + len(block) / BYTES_PER_SECOND
            wait = self._free_at - now
        if wait > 0:
            time.sleep(wait)
        target.sendall(block)


class Throttle:
    def __init__(self, server_port: int) -> None:
        self.methods: list[str] = []
        self._server_port = server_port
        self._up, self._down = Link(), Link()

    def serve(self, listener: socket.socket) -> None:
        while True:
            client, _ = listener.accept()
            server = socket.create_connection(("127.0.0.1", self._server_port))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._relay, args=(client, server), daemon=True).start()

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        replies = threading.Thread(target=self._relay_replies, args=(server, client), daemon=True)
        replies.start()
        with client, server, client.makefile("rb") as requests:
            with suppress(OSError):
                while self._relay_request(requests, server):
                    pass
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            replies.join()

    def _relay_replies(self, server: socket.socket, client: socket.socket) -> None:
        buffer = memoryview(bytearray(BLOCK_BYTES))
        with suppress(OSError):
            while size := server.recv_into(buffer):
                self._down.send(client, buffer[:size])
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def _relay_request(self, requests: io.BufferedReader, server: socket.socket) -> bool:
        """Whether there was one."""
        head = _section(requests)
        if not head:
            return False
        self.methods.append(head.partition(b" ")[0].decode())
        time.sleep(DELAY_SECONDS)
        self._up.send(server, head)
        fields = (line.partition(b":") for line in head.lower().splitlines()[1:])
        headers = {name: value.strip() for name, _, value in fields}
        if b"chunked" not in headers.get(b"transfer-encoding", b""):
            self._relay_body(requests, server, int(headers.get(b"content-length", 0)))
            return True
        while line := requests.readline():
            self._up.send(server, line)
            if not (size := int(line.partition(b";")[0], 16)):
                break
            self._relay_body(requests, server, size + len(b"\r\n"))
        self._up.send(server, _section(requests))
        return True

    def _relay_body(self, requests: io.BufferedReader, server: socket.socket, size: int) -> None:
        while size and (block := requests.read(min(size, BLOCK_BYTES))):
            self._up.send(server, block)
            size -= len(block)


def _section(stream: io.BufferedReader) -> bytes:
    """The lines up to and including an empty one."""
    lines = [stream.readline()]
    while lines[-1].strip():
        lines.append(stream.readline())
    return b"".join(lines)


def main(server_port: int) -> None:
    throttle, listener = Throttle(server_port), socket.create_server(("127.0.0.1", 0), backlog=512)
    threading.Thread(target=throttle.serve, args=(listener,), daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    for _ in sys.stdin:
        print(json.dumps(Counter(throttle.methods)), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
