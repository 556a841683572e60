"""Azure's blob storage: Azurite, which checks shared keys and signatures (SAS) itself."""

import base64
import hmac
import os
import re
import time
from collections.abc import Container
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote, urlencode
from xml.etree import ElementTree

from tests.support.aws.proxy import Proxy, Reply, Request, error_reply
from tests.support.catalogs.access import bearer
from tests.support.paths import CACHE
from tests.support.stores.emulator import Gate, StoreEmulator, StoreProxy, call, query_of

PROGRAM = CACHE / "npm" / "azurite@3.35.0" / "node_modules" / ".bin" / "azurite-blob"
ACCOUNT = "icepresstests"
HOST = f"{ACCOUNT}.dfs.core.windows.net"
KEY = base64.b64encode(os.urandom(64)).decode()
SAS_VERSION = "2021-08-06"
DAY_SECONDS = 24 * 60 * 60

# By the method and the query's `comp`.
OPERATIONS = {
    ("GET", "list"): "ListObjects",
    ("POST", "batch"): "DeleteObjects",
    ("PUT", "block"): "UploadPart",
    ("PUT", "blocklist"): "CompleteMultipartUpload",
}


class Azurite(StoreEmulator):
    secret = KEY

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if not PROGRAM.is_file():
            raise FileNotFoundError(f"{PROGRAM} is missing: run tests/run once")
        flags = (
            *("--blobHost", "127.0.0.1", "--blobPort", self.port),
            *("--disableTelemetry", "--inMemoryPersistence", "--silent"),
            # PyArrow asks for a newer version of the protocol than Azurite has heard of.
            "--skipApiVersionCheck",
        )
        self._launch([PROGRAM, *flags], {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"})
        self.open_url = self._open.enter_context(closing(_OpenDoor(self.port))).url
        self.proxy = self._open.enter_context(closing(StoreProxy(self.port, self)))

    @property
    def account_url(self) -> str:
        return f"{self.proxy.url}/{ACCOUNT}"

    def connection_string(self, credential: str = f"AccountKey={KEY}") -> str:
        parts = ("DefaultEndpointsProtocol=http", f"AccountName={ACCOUNT}", credential)
        return ";".join([*parts, f"BlobEndpoint={self.account_url}", ""])

    def root(self, bucket: str) -> str:
        return f"abfss://{bucket}@{HOST}"

    def make_bucket(self, bucket: str) -> None:
        self.administer("PUT", bucket, restype="container")

    def keys(self, bucket: str, prefix: str = "") -> dict[str, str]:
        listing = self.administer("GET", bucket, restype="container", comp="list", prefix=prefix)
        page = ElementTree.fromstring(listing)
        assert not page.findtext("NextMarker"), "the listing has several pages"
        blobs = page.iter("Blob")
        return {blob.findtext("Name", ""): blob.findtext(".//Etag", "") for blob in blobs}

    def administer(
        self, method: str, path: str, headers: dict[str, str] | None = None, **query: str
    ) -> bytes:
        """A request that must succeed, for a container or a blob in one."""
        target = f"/{ACCOUNT}/{quote(path)}?{urlencode(query, quote_via=quote)}&{account_sas()}"
        reply = call(self.port, method, target, headers=headers)
        assert reply.status < 300, reply
        return reply.body

    def endpoint(self) -> dict[str, str]:
        return {f"adls.connection-string.{HOST}": self.account_url}

    def credentials(self) -> dict[str, str]:
        return {"adls.account-name": ACCOUNT, "adls.account-key": KEY}

    def backdate(self, listing: bytes) -> bytes:
        times = rb"(?<=<Last-Modified>)[^<]+|(?<=<Creation-Time>)[^<]+"
        return re.sub(times, b"Wed, 01 Jan 2020 00:00:00 GMT", listing)

    def name(self, request: Request) -> None:
        below_account = request.target.partition("?")[0].removeprefix(f"/{ACCOUNT}/")
        request.key = unquote(below_account.partition("/")[2])
        kind = (request.method, query_of(request).get("comp", ""))
        request.operation = OPERATIONS.get(kind, f"{request.method.capitalize()}Object")


class _OpenDoor(Proxy):
    """Takes `/container/key` or `/container@host/key`, and gives the request every right."""

    def answer(self, request: Request) -> Reply | None:
        self.requests.clear()
        authority, _, key = request.target[1:].partition("/")
        request.target = f"/{ACCOUNT}/{unquote(authority).partition('@')[0]}/{key}"
        request.headers["x-ms-blob-type"] = "BlockBlob"
        _give_every_right(request)
        return super().answer(request)


def admit_tokens(tokens: Container[str]) -> Gate:
    """Judges bearer tokens, which Azurite takes only over HTTPS."""

    def gate(request: Request) -> Reply | None:
        if (bearer(request) or "") not in tokens:
            return error_reply(request, 401, "InvalidAuthenticationInfo", "The token is not valid.")
        _give_every_right(request)
        return None

    return gate


def container_sas(container: str, permissions: str = "racwdl", lifetime: float = 3600) -> str:
    """A shared access signature for one container, as a query."""
    expiry = _time_in(lifetime)
    resource = f"/blob/{ACCOUNT}/{container}"
    # The empty lines are the optional fields, such as the start and the allowed addresses.
    signed = [permissions, "", expiry, resource, "", "", "", SAS_VERSION, "c", *[""] * 7]
    fields = {"sv": SAS_VERSION, "sr": "c", "sp": permissions, "se": expiry}
    return urlencode({**fields, "sig": _signature(signed)})


def account_sas() -> str:
    expiry = _time_in(DAY_SECONDS)
    signed = [ACCOUNT, "rwdlac", "b", "sco", "", expiry, "", "", SAS_VERSION, "", ""]
    fields = {"sv": SAS_VERSION, "ss": "b", "srt": "sco", "sp": "rwdlac", "se": expiry}
    return urlencode({**fields, "sig": _signature(signed)})


def _give_every_right(request: Request) -> None:
    del request.headers["Authorization"]
    request.target += ("&" if "?" in request.target else "?") + account_sas()


def _signature(lines: list[str]) -> str:
    digest = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
    return base64.b64encode(digest).decode()


def _time_in(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
