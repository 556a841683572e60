"""What is written for another account's catalog must be readable by the owner of the bucket."""

import random

import pytest

from tests.support.aws.acls import TO_THE_OWNER, WRITES, acls
from tests.support.aws.emulator import ACCOUNT
from tests.support.aws.proxy import Proxy, error_reply, refuse
from tests.support.aws.tables import Lake, Table

CATALOG_ID = f"--catalog-id={ACCOUNT}"


@pytest.fixture
def table(lake: Lake) -> Table:
    return lake.table(files=2, properties={"icepress.min-input-files": "2"})


def refuse_acls(proxy: Proxy, status: int, code: str, bucket: str = "lake") -> None:
    def fault(request, forward):
        if "x-amz-acl" in request.headers and request.target.startswith(f"/{bucket}/"):
            return error_reply(request, status, code)
        return forward()

    for operation in WRITES:
        proxy.on(operation, fault)


@pytest.mark.parametrize("flag", [CATALOG_ID, f"--catalog-property=glue.id={ACCOUNT}"])
def test_with_a_catalog_id_every_write_gives_the_owner_full_control(icepress, table, proxy, flag):
    icepress(flag, "compact", table.name)

    table.assert_compacted()
    assert set(acls(proxy)) == {TO_THE_OWNER}


def test_without_one_a_store_that_is_not_aws_gets_no_acl(icepress, table, proxy):
    icepress("compact", table.name)

    assert set(acls(proxy)) == {None}


@pytest.mark.parametrize(
    ("status", "code"), [(403, "AccessDenied"), (400, "AccessControlListNotSupported")]
)
def test_a_bucket_that_refuses_the_acl_is_asked_once(icepress, table, proxy, status, code):
    refuse_acls(proxy, status, code)

    icepress(CATALOG_ID, "compact", table.name)

    table.assert_compacted()
    first, *later = acls(proxy)
    assert (first, set(later)) == (TO_THE_OWNER, {None})


def test_one_buckets_refusal_takes_the_acl_from_no_other(icepress, table, proxy, emulator):
    emulator.client("s3").create_bucket(Bucket="plans")
    refuse_acls(proxy, 403, "AccessDenied", bucket="plans")
    with table.edit_metadata() as metadata:
        metadata["properties"]["write.data.path"] = f"s3://plans/{table.folder}data"

    icepress(CATALOG_ID, "compact", table.name)

    assert acls(proxy, key=r"\.parquet$") == [TO_THE_OWNER, None]
    assert set(acls(proxy, key="/metadata/")) == {TO_THE_OWNER}


def test_an_upload_in_parts_carries_the_acl_and_is_started_again_without(icepress, lake, proxy):
    table, generator = lake.table(files=0), random.Random(0)
    noise = [[generator.randbytes(16 * 1024) for _ in range(128)] for _ in range(5)]
    table.add_files({f"data/{number}.parquet": values for number, values in enumerate(noise)})
    refuse_acls(proxy, 403, "AccessDenied")

    # This budget gives parts of 8 MiB.
    icepress(CATALOG_ID, "compact", table.name, "--memory-budget-bytes", "256MiB")

    table.assert_compacted()
    starts = proxy.seen("CreateMultipartUpload")
    assert [request.headers["x-amz-acl"] for request in starts] == [TO_THE_OWNER, None]


def test_a_write_that_is_denied_either_way_names_the_permission(icepress, table, proxy):
    proxy.on("PutObject", refuse(403, "AccessDenied"))

    (failure,) = icepress(CATALOG_ID, "compact", table.name, expect=1).report["failures"]

    assert failure["kind"] == "access_denied"
    assert "s3:PutObject" in failure["message"]
    assert acls(proxy) == [TO_THE_OWNER, None]
