"""The S3 store is held to the same checks as the stores of the core crate."""

import subprocess

from tests.support.cli import HANG_SECONDS
from tests.support.paths import binary

BUCKET = "conformance"
# The store answers an empty range without a request, so it cannot tell that the file ends first.
KNOWN_TO_BE_BROKEN = ["empty_range_past_the_end"]


def test_the_s3_store_keeps_the_promises_of_the_store_trait(emulator, proxy):
    s3 = emulator.client("s3")
    s3.create_bucket(Bucket=BUCKET)

    outcome = subprocess.run(
        [binary("examples/store_conformance"), f"s3://{BUCKET}/checks"],
        env={**emulator.environment(), "AWS_ENDPOINT_URL": proxy.url},
        capture_output=True,
        encoding="utf-8",
        timeout=HANG_SECONDS,
        check=False,
    )

    broken = [line.partition(":")[0] for line in outcome.stdout.splitlines()]
    assert broken == KNOWN_TO_BE_BROKEN, outcome.stdout + outcome.stderr
    # The large files went in parts, and the abort left none of them to be billed.
    assert len(proxy.seen("CompleteMultipartUpload")) == 1
    assert len(proxy.seen("AbortMultipartUpload")) == 1
    assert s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads", []) == []
