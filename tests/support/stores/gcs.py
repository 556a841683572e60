"""Google Cloud Storage: fake-gcs-server, behind a front that completes its XML API."""

import json
import re
from collections.abc import Container
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from uuid import uuid4

from tests.support.aws.proxy import Reply, Request, error_reply
from tests.support.catalogs.access import bearer
from tests.support.paths import CACHE
from tests.support.stores.emulator import Gate, StoreEmulator, StoreProxy, call
from tests.support.stores.gcs_front import XmlFront

PROGRAM = CACHE / "fake-gcs-server-1.56.1" / "fake-gcs-server"
TOKEN = f"ya29.{uuid4().hex}"


class CloudStorage(StoreEmulator):
    """The emulator has no access control, so the proxy asks for `TOKEN`."""

    secret = TOKEN

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if not PROGRAM.is_file():
            raise FileNotFoundError(f"{PROGRAM} is missing: run tests/run once")
        settings = {
            "backend": "memory",
            "scheme": "http",
            "host": "127.0.0.1",
            "port": self.port,
            "public-host": "127.0.0.1",
            "log-level": "error",
        }
        self._launch([PROGRAM, *(f"-{name}={value}" for name, value in settings.items())], {})
        self.front = self._open.enter_context(closing(XmlFront(self.port)))
        self.open_url = self.front.url
        front_port = urlsplit(self.front.url).port
        assert front_port is not None
        proxy = StoreProxy(front_port, self, admit_tokens({TOKEN}))
        self.proxy = self._open.enter_context(closing(proxy))

    def root(self, bucket: str) -> str:
        return f"gs://{bucket}"

    def make_bucket(self, bucket: str) -> None:
        reply = call(self.port, "POST", "/storage/v1/b", json.dumps({"name": bucket}).encode())
        assert reply.status == 200, reply

    def keys(self, bucket: str, prefix: str = "") -> dict[str, str]:
        reply = call(self.port, "GET", f"/storage/v1/b/{bucket}/o?{urlencode({'prefix': prefix})}")
        assert reply.status == 200, reply
        items = json.loads(reply.body).get("items", [])
        return {item["name"]: item["generation"] for item in items}

    def endpoint(self) -> dict[str, str]:
        return {"gcs.service.host": self.proxy.url}

    def credentials(self) -> dict[str, str]:
        return {"gcs.oauth2.token": TOKEN}

    def backdate(self, listing: bytes) -> bytes:
        return re.sub(rb"(?<=<LastModified>)[^<]*", b"2020-01-01T00:00:00.000Z", listing)

    def name(self, request: Request) -> None:
        # The XML API is modelled on S3's, so only a batch has no name yet.
        if request.target.startswith("/batch/"):
            request.operation = "DeleteObjects"
            request.key = ""


def admit_tokens(tokens: Container[str]) -> Gate:
    def gate(request: Request) -> Reply | None:
        token = bearer(request)
        if token is None:
            return error_reply(request, 403, "AccessDenied", "Anonymous callers have no access.")
        if token not in tokens:
            return error_reply(request, 401, "AuthenticationRequired", "Authentication required.")
        return None

    return gate
