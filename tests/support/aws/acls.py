"""The canned ACLs that writes to S3 carried."""

from tests.support.aws.proxy import Proxy

WRITES = ("PutObject", "CreateMultipartUpload")
TO_THE_OWNER = "bucket-owner-full-control"


def acls(proxy: Proxy, key: str = "") -> list[str | None]:
    return [request.headers["x-amz-acl"] for request in proxy.seen(*WRITES, key=key)]
