"""The command line on S3: the requests that it makes, and what it does when they fail."""

import random
import re
from collections import Counter

import pytest

from tests.support.aws.proxy import Reply, lose_reply, refuse
from tests.support.aws.tables import BUCKET, Lake, Table

MIB = 1024 * 1024
KEY = "arn:aws:kms:us-east-1:000000000000:key/00000000-0000-0000-0000-000000000000"
# This budget gives parts of 8 MiB.
SMALL_PARTS = ("--memory-budget-bytes", "256MiB")


def noise(size: int, seed: int) -> list[bytes]:
    """Values that no codec can shrink."""
    generator = random.Random(seed)
    return [generator.randbytes(16 * 1024) for _ in range(size // (16 * 1024))]


def cut_off(_request, forward):
    whole = forward()
    promise = {"Content-Length": str(len(whole.body)), "Connection": "close"}
    return Reply(whole.status, whole.headers | promise, whole.body[:100])


@pytest.fixture
def big_table(lake: Lake) -> Table:
    """Its five files make an output that is uploaded in parts, under `SMALL_PARTS`."""
    table = lake.table(files=0)
    table.add_files({f"data/{seed}.parquet": noise(2 * MIB, seed) for seed in range(5)})
    return table


def test_a_small_input_costs_one_get(icepress, lake, proxy):
    table = lake.table(regions=("eu", "us"))
    inputs = table.files()

    icepress("compact", table.name)

    made = Counter((r.operation, r.key) for r in proxy.requests if r.key in inputs)
    assert made == {("GetObject", key): 1 for key in inputs}
    table.assert_compacted(files=2)


def test_an_input_too_large_for_the_budget_is_read_in_ranges(icepress, lake, proxy):
    table = lake.table(files=4)
    table.add_files({"data/large.parquet": noise(24 * MIB, seed=0)})
    sizes = []

    def measure(_request, forward):
        reply = forward()
        sizes.append(len(reply.body))
        return reply

    proxy.on("GetObject", measure, key="large.parquet")

    icepress("compact", table.name, "--memory-budget-bytes", "16MiB")

    assert max(sizes) < 16 * MIB
    assert 24 * MIB <= sum(sizes) < 30 * MIB
    table.assert_compacted()


def test_a_large_output_is_uploaded_in_parts_and_every_write_names_the_kms_key(
    icepress, big_table, proxy
):
    icepress("compact", big_table.name, *SMALL_PARTS, "--kms-key", KEY)

    big_table.assert_compacted()
    parts = sorted(len(part.body) for part in proxy.seen("UploadPart"))
    # The emulator takes parts of any size; S3 allows only the last to be under 5 MiB.
    assert len(parts) > 1
    assert parts[1] >= 5 * MIB
    assert len(proxy.seen("CompleteMultipartUpload")) == 1
    writes = proxy.seen("PutObject", "CreateMultipartUpload")
    assert {write.key.rpartition(".")[2] for write in writes} == {"parquet", "avro", "json"}
    for write in writes:
        assert write.headers["x-amz-server-side-encryption"] == "aws:kms"
        assert write.headers["x-amz-server-side-encryption-aws-kms-key-id"] == KEY
    assert not any(r.headers["x-amz-server-side-encryption"] for r in proxy.seen("GetObject"))


@pytest.mark.parametrize("operation", ["UploadPart", "CompleteMultipartUpload"])
def test_a_failed_upload_is_aborted(icepress, big_table, proxy, emulator, operation):
    before = big_table.objects()
    proxy.on(operation, refuse(403, "AccessDenied", "Access Denied"))

    assert "s3:PutObject" in icepress("compact", big_table.name, *SMALL_PARTS, expect=1).stdout

    assert proxy.seen("AbortMultipartUpload")
    uploads = emulator.client("s3").list_multipart_uploads(Bucket=BUCKET, Prefix=big_table.folder)
    assert uploads.get("Uploads", []) == []
    assert big_table.objects() == before


@pytest.mark.parametrize(
    ("operation", "key"),
    [
        ("GetObject", r"\.metadata\.json$"),
        ("GetObject", r"\.avro$"),
        ("GetObject", r"\.parquet$"),
        ("PutObject", r"\.parquet$"),
        ("PutObject", r"\.avro$"),
        ("PutObject", r"\.metadata\.json$"),
    ],
)
def test_a_denied_request_names_the_permission_and_the_file_and_leaves_nothing(
    icepress, lake, proxy, operation, key
):
    table = lake.table()
    before = table.objects(), table.glue()
    proxy.on(operation, refuse(403, "AccessDenied", "Access Denied"), key=key)

    (failure,) = icepress("compact", table.name, expect=1).report["failures"]

    assert failure["kind"] == "access_denied"
    assert f"s3:{operation}" in failure["message"]
    assert any(request.key in failure["message"] for request in proxy.seen(operation, key=key))
    assert (table.objects(), table.glue()) == before


def test_a_missing_input_is_named_and_only_it_is_left(icepress, lake, emulator):
    table = lake.table(regions=("eu", "us"))
    left = [key for key in table.files() if "region=us" in key]
    emulator.client("s3").delete_object(Bucket=BUCKET, Key=left[0])

    (failure,) = icepress("compact", table.name, expect=1).report["failures"]

    assert failure["kind"] == "not_found"
    assert left[0] in failure["message"]
    assert set(left) & set(table.files()) == {left[0]}
    assert len(table.files()) == 3


def test_an_archived_input_is_skipped_with_a_reason(icepress, lake, proxy):
    table = lake.table(files=6)
    archived = table.files()[2]
    proxy.on("GetObject", refuse(403, "InvalidObjectState"), key=re.escape(archived))

    report = icepress("compact", table.name).report

    assert any(archived in example for skip in report["skipped"] for example in skip["examples"])
    assert archived in table.files()
    table.assert_compacted(files=2)


def test_slow_down_cut_off_bodies_and_lost_replies_are_retried(icepress, lake, proxy):
    table = lake.table()
    proxy.on("GetObject", refuse(503, "SlowDown"), key=r"\.avro$", times=2)
    proxy.on("GetObject", cut_off, key=r"\.parquet$", times=1)
    for kind in (r"\.parquet$", r"\.avro$", r"\.metadata\.json$"):
        proxy.on("PutObject", lose_reply, key=kind, times=1)

    icepress("compact", table.name)

    table.assert_compacted()


def test_slow_down_on_every_request_for_a_while_is_ridden_out(icepress, lake, proxy):
    table = lake.table()
    # That is more than the SDK's own attempts at each of the five files.
    proxy.on("GetObject", refuse(503, "SlowDown"), key=r"\.parquet$", times=26)

    outcome = icepress("compact", table.name)

    assert "trying again" not in outcome.stderr
    table.assert_compacted()


@pytest.mark.parametrize("is_output", [False, True], ids=["by-a-chunk", "by-the-commit"])
def test_a_read_that_fails_in_every_attempt_of_the_store_loses_no_work(
    icepress, lake, proxy, is_output
):
    table = lake.table(regions=("eu", "us"))
    key = r"region=eu/icepress-" if is_output else re.escape(min(table.files()))
    proxy.on("GetObject", cut_off, key=key, times=4)

    outcome = icepress("compact", table.name)

    assert "trying again" in outcome.stderr
    table.assert_compacted(files=2)


def test_keys_are_requested_exactly_as_manifests_spell_them(icepress, lake, proxy):
    table = lake.table(files=0)
    names = ["a%2Fb", "a+b", "a b", "a//b", "a%b", "é=ü&x"]
    table.add_files({f"data/{name}.parquet": [name.encode()] for name in names})
    inputs = table.files()

    icepress("compact", table.name)

    assert inputs == sorted(f"{table.folder}data/{name}.parquet" for name in names)
    assert set(inputs) <= {request.key for request in proxy.seen("GetObject")}
    table.assert_compacted()


def test_outputs_are_stored_under_the_escaped_keys_that_their_manifest_names(icepress, lake):
    table = lake.table(regions=("../x", "a+b c"))

    icepress("compact", table.name)

    table.assert_compacted(files=2)
    assert set(table.files()) <= table.objects().keys()
    assert any("/data/region=..%2Fx/icepress-" in key for key in table.files())


def test_plan_rewrite_and_commit_share_a_folder_on_s3(icepress, lake):
    table = lake.table(regions=("eu", "us"))
    folder = f"s3://{BUCKET}/plans/{table.folder}"

    assert icepress("plan", table.name, "--out", folder).report["chunks"] == 2
    icepress("rewrite", folder, "--chunk", 1)
    rest = icepress("rewrite", folder).report
    snapshots = [icepress("commit", folder).report["snapshot_id"] for _ in range(2)]

    assert (rest["chunks_done"], rest["chunks_already_done"]) == (1, 1)
    assert snapshots == [str(table.load().current_snapshot().snapshot_id)] * 2
    table.assert_compacted(files=2)
