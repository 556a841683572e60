"""PyIceberg's way to the emulator's S3: one request for each file, and every key taken literally.

PyArrow's own takes three or more, and the emulator's time goes by the number of requests.
"""

import io
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import pyarrow as pa
from pyiceberg.io import FileIO, InputFile, OutputFile

from tests.support.aws.emulator import REGION

# The emulator reads the key's name and the service from this, and checks no signature.
AUTHORIZATION = (
    f"AWS4-HMAC-SHA256 Credential=test/20200101/{REGION}/s3/aws4_request, "
    "SignedHeaders=host, Signature=0"
)


class WholeFileIO(FileIO):
    def new_input(self, location: str) -> "_Object":
        return _Object(location, self.properties["s3.endpoint"])

    new_output = new_input

    def delete(self, location: str | InputFile | OutputFile) -> None:
        if not isinstance(location, str):
            location = location.location
        self.new_input(location).request("DELETE")


class _Object(InputFile, OutputFile):
    def __init__(self, location: str, endpoint: str) -> None:
        super().__init__(location)
        self._endpoint = endpoint

    def request(self, method: str, body: bytes | None = None) -> bytes:
        path = quote("/" + self.location.partition("://")[2])
        with closing(HTTPConnection(urlsplit(self._endpoint).netloc)) as connection:
            connection.request(method, path, body, {"Authorization": AUTHORIZATION})
            response = connection.getresponse()
            content = response.read()
        if response.status == 404:
            raise FileNotFoundError(self.location)
        assert response.status < 300, (self.location, content)
        return content

    def __len__(self) -> int:
        return len(self.request("GET"))

    def exists(self) -> bool:
        try:
            self.request("HEAD")
        except FileNotFoundError:
            return False
        return True

    def open(self, seekable: bool = True) -> pa.BufferReader:
        return pa.BufferReader(self.request("GET"))

    def create(self, overwrite: bool = False) -> "_Upload":
        return _Upload(self)

    def to_input_file(self) -> "_Object":
        return self


class _Upload(io.BytesIO):
    def __init__(self, target: _Object) -> None:
        super().__init__()
        self._target = target

    def close(self) -> None:
        if not self.closed:
            self._target.request("PUT", self.getvalue())
        super().close()
