"""The parts of Cloud Storage's XML API that fake-gcs-server lacks, made from its JSON API.

The emulator holds every object, orders and pages the listings, and judges the preconditions. Reads,
deletes and the JSON API go to it as they are. This front holds only the parts of an upload that is
not yet complete.
"""

import hashlib
import json
from urllib.parse import unquote, urlencode
from uuid import uuid4
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from tests.support.aws.proxy import Proxy, Reply, Request, error_reply
from tests.support.stores.emulator import call, query_of

JSON_API = ("/storage/", "/upload/", "/download/", "/batch/")
PAGE_OBJECTS = 1000
# Only the last part of an upload may be smaller.
MIN_PART_BYTES = 5 << 20


class XmlFront(Proxy):
    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.page_objects = PAGE_OBJECTS
        self.unfinished_uploads: dict[str, dict[int, bytes]] = {}

    def answer(self, request: Request) -> Reply | None:
        # Nobody asks this server what it has seen, and the bodies are large.
        self.requests.clear()
        if request.target.startswith(JSON_API):
            return super().answer(request)
        match request.operation:
            case "ListObjects":
                return self._list(request)
            case "PutObject":
                return self._put(request, request.body)
            case "CreateMultipartUpload":
                return self._start_upload()
            case "UploadPart" | "CompleteMultipartUpload" | "AbortMultipartUpload":
                return self._continue_upload(request)
        reply = super().answer(request)
        return self._not_found(request) if reply and reply.status == 404 else reply

    def _list(self, request: Request) -> Reply:
        query = query_of(request)
        assert query.pop("list-type") == "2", request
        assert query.keys() <= {"prefix", "start-after", "continuation-token"}, request
        after = query.get("start-after")
        translated = {
            "prefix": query.get("prefix", ""),
            # `startOffset` includes the name that it is given, and this is the very next name.
            "startOffset": f"{after}\0" if after else "",
            "pageToken": bytes.fromhex(query.get("continuation-token", "")).decode(),
            "maxResults": self.page_objects,
        }
        target = f"/storage/v1/b/{_bucket(request)}/o?{urlencode(translated)}"
        reply = call(self._port, "GET", target)
        if reply.status == 404:
            return self._not_found(request)

        page = json.loads(reply.body)
        token = page.get("nextPageToken", "").encode().hex()
        elements = [_elements(Name=_bucket(request), IsTruncated=str(bool(token)).lower())]
        if token:
            elements.append(_elements(NextContinuationToken=token))
        for item in page.get("items", []):
            fields = _elements(
                Key=escape(item["name"]),
                Generation=item["generation"],
                LastModified=item["updated"],
                ETag=f'"{item["etag"]}"',
                Size=item.get("size", 0),
            )
            elements.append(_elements(Contents=fields))
        return _document("ListBucketResult", "".join(elements))

    def _put(self, request: Request, content: bytes) -> Reply:
        translated = {"uploadType": "media", "name": request.key}
        if generation := request.headers.get("x-goog-if-generation-match"):
            translated["ifGenerationMatch"] = generation
        target = f"/upload/storage/v1/b/{_bucket(request)}/o?{urlencode(translated)}"
        reply = call(self._port, "POST", target, content)
        if reply.status == 404:
            return self._not_found(request)
        if reply.status == 412:
            return error_reply(request, 412, "PreconditionFailed", "A precondition did not hold.")
        assert reply.status == 200, reply
        stored = json.loads(reply.body)
        headers = {"ETag": f'"{stored["etag"]}"', "x-goog-generation": stored["generation"]}
        return Reply(200, headers, b"")

    def _start_upload(self) -> Reply:
        upload_id = uuid4().hex
        self.unfinished_uploads[upload_id] = {}
        return _document("InitiateMultipartUploadResult", _elements(UploadId=upload_id))

    def _continue_upload(self, request: Request) -> Reply:
        query = query_of(request)
        parts = self.unfinished_uploads.get(query["uploadId"])
        if parts is None:
            return error_reply(request, 404, "NoSuchUpload", "The upload does not exist.")
        if request.operation == "UploadPart":
            parts[int(query["partNumber"])] = request.body
            return Reply(200, {"ETag": f'"{hashlib.md5(request.body).hexdigest()}"'}, b"")
        if request.operation == "AbortMultipartUpload":
            del self.unfinished_uploads[query["uploadId"]]
            return Reply(204, {}, b"")

        numbers = ElementTree.fromstring(request.body).iterfind(".//{*}PartNumber")
        chosen = [parts[int(number.text or "")] for number in numbers]
        if any(len(part) < MIN_PART_BYTES for part in chosen[:-1]):
            return error_reply(request, 400, "EntityTooSmall", "A part is too small.")
        stored = self._put(request, b"".join(chosen))
        if stored.status != 200:
            return stored
        del self.unfinished_uploads[query["uploadId"]]
        reply = _document("CompleteMultipartUploadResult", _elements(ETag=stored.headers["ETag"]))
        reply.headers.update(stored.headers)
        return reply

    def _not_found(self, request: Request) -> Reply:
        if call(self._port, "GET", f"/storage/v1/b/{_bucket(request)}").status == 200:
            return error_reply(request, 404, "NoSuchKey", "The specified key does not exist.")
        return error_reply(request, 404, "NoSuchBucket", "The specified bucket does not exist.")


def _bucket(request: Request) -> str:
    return unquote(request.target.partition("?")[0].split("/")[1])


def _elements(**contents: object) -> str:
    return "".join(f"<{name}>{content}</{name}>" for name, content in contents.items())


def _document(name: str, content: str) -> Reply:
    xml = f'<?xml version="1.0" encoding="UTF-8"?><{name}>{content}</{name}>'
    return Reply(200, {"Content-Type": "application/xml"}, xml.encode())
