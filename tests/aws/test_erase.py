"""`icepress erase` on S3 and Glue, where a deleted object may live on as an old version."""

from collections.abc import Iterator
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pytest

from tests.support.aws.deletes import delete_by_position
from tests.support.aws.proxy import error_reply, refuse
from tests.support.aws.tables import SCHEMA, Lake, Table
from tests.support.cli import Icepress
from tests.support.lifecycle.traces import traces_in
from tests.support.reports import Report

SECRET = "zz-7f3a9c-ada"
FOLDER = "tables/customers/"


@pytest.fixture
def s3(lake: Lake) -> Any:
    return lake.emulator.client("s3")


@pytest.fixture
def bucket(s3: Any, request: pytest.FixtureRequest) -> str:
    """A new bucket, which keeps versions unless the test's parameter says otherwise."""
    name = f"erasure-{uuid4()}"
    s3.create_bucket(Bucket=name)
    if getattr(request, "param", "versioned") == "versioned":
        s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    return name


@pytest.fixture
def table(lake: Lake, bucket: str) -> Iterator[Table]:
    """The row with the secret is deleted, and still in its file."""
    created = lake.catalog.create_table("db.customers", SCHEMA, f"s3://{bucket}/{FOLDER}")
    created.append(pa.table([[1, 2], ["eu", SECRET], [b"a", b"b"]], SCHEMA))
    table = Table(lake, "customers", FOLDER)
    delete_by_position(table, 2)
    yield table
    table.drop()


def holding_the_secret(s3: Any, bucket: str) -> set[str]:
    """The versions, current or old, in which a search finds it, named as a report names them."""
    files = {}
    for version in s3.list_object_versions(Bucket=bucket)["Versions"]:
        key, version_id = version["Key"], version["VersionId"]
        found = s3.get_object(Bucket=bucket, Key=key, VersionId=version_id)
        files[f"s3://{bucket}/{key}?versionId={version_id}"] = found["Body"].read()
    return {trace.file for trace in traces_in(files, SECRET)}


def erase(icepress: Icepress, table: Table, *options: str) -> Report:
    return dict(icepress("erase", table.name, *options).report["erasure"])


def erase_and_expire(icepress: Icepress, table: Table) -> None:
    erase(icepress, table)
    icepress("expire", table.name, "--older-than", "0s")


@pytest.mark.parametrize("bucket", ["plain"], indirect=True)
def test_it_is_erased_only_once_the_expiry_has_deleted_the_files(
    icepress, table, s3, bucket, proxy
):
    erase(icepress, table)
    proxy.on("DeleteObjects", refuse(403, "AccessDenied"))
    icepress("expire", table.name, "--older-than", "0s", expect=1)
    proxy.reset()

    assert len(table.load().snapshots()) == 1
    assert holding_the_secret(s3, bucket) != set()
    assert erase(icepress, table)["state"] != "erased"

    icepress("expire", table.name, "--older-than", "0s")

    assert holding_the_secret(s3, bucket) == set()
    assert erase(icepress, table)["state"] == "erased"
    assert table.rows() == [(1, "eu", b"a")]


def test_old_versions_are_named_and_left_for_the_owner_to_delete(icepress, table, s3, bucket):
    neighbour = {"Bucket": bucket, "Key": "tables/customers-2/data/old.parquet"}
    erase_and_expire(icepress, table)
    stored = holding_the_secret(s3, bucket)
    old = s3.put_object(**neighbour, Body=b"another table's")
    s3.delete_object(**neighbour)

    erasure = erase(icepress, table)

    s3.delete_object(**neighbour, VersionId=old["VersionId"])
    named = {holder["name"] for holder in erasure["holders"]}
    # A lifecycle rule may yet remove them, so they hold it back only once the deadline is near.
    assert erasure["state"] == "pending"
    assert erase(icepress, table, "--within", "12h")["state"] == "held_back"
    assert {holder["kind"] for holder in erasure["holders"]} == {"bucket_version"}
    assert named >= stored == holding_the_secret(s3, bucket) != set()
    assert all(name.startswith(f"s3://{bucket}/{FOLDER}") for name in named)

    for name in named:
        key, version_id = name.removeprefix(f"s3://{bucket}/").split("?versionId=")
        s3.delete_object(Bucket=bucket, Key=key, VersionId=version_id)

    assert holding_the_secret(s3, bucket) == set()
    assert erase(icepress, table)["state"] == "erased"
    assert table.rows() == [(1, "eu", b"a")]


def test_a_denied_look_at_versions_is_reported_and_made_up_for_later(icepress, table, proxy):
    erase_and_expire(icepress, table)

    for query, permission in {
        "versioning": "s3:GetBucketVersioning",
        "versions": "s3:ListBucketVersions",
    }.items():

        def deny(request, forward, query=query):
            is_denied = query in request.target.partition("?")[2]
            return error_reply(request, 403, "AccessDenied") if is_denied else forward()

        # The proxy takes every request to a bucket for a listing.
        proxy.on("ListObjects", deny)
        assert permission in " ".join(erase(icepress, table)["unchecked"])
        proxy.reset()

    erasure = erase(icepress, table)
    assert {holder["kind"] for holder in erasure["holders"]} == {"bucket_version"}
    assert "s3:" not in " ".join(erasure["unchecked"])
