"""What the network allows: downloads the `inputs`, and uploads their bytes meanwhile, unchanged."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from tests.bench.peers.timing import read_request, timed

DOWNLOADS, UPLOADS, PART_BYTES = 48, 8, 8 << 20
_own = threading.local()


def main() -> None:
    request = read_request()

    def send(method: str, path: str, body: bytes | None = None) -> bytes:
        if not hasattr(_own, "connection"):
            _own.connection = HTTPConnection("127.0.0.1", request["port"])
        _own.connection.request(method, path, body)
        response = _own.connection.getresponse()
        content = bytes(response.read())
        if response.status != 200:
            raise OSError(f"{method} {path} gave {response.status}: {content!r}")
        return content

    with timed(), ThreadPoolExecutor(DOWNLOADS) as down, ThreadPoolExecutor(UPLOADS) as up:
        part, uploads = bytearray(), []
        paths = request["inputs"]
        for number, content in enumerate(down.map(lambda path: send("GET", path), paths), start=1):
            part += content
            if len(part) >= PART_BYTES or number == len(paths):
                uploads.append(up.submit(send, "PUT", f"{request['output']}/{number}", bytes(part)))
                part.clear()
        for upload in uploads:
            upload.result()


if __name__ == "__main__":
    main()
