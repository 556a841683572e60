"""`icepress --catalog glue`: how it commits, and what it does when Glue misbehaves."""

import json

import pytest

from tests.support.aws.proxy import error_reply, first, json_reply, lose_reply, lose_request, refuse
from tests.support.aws.tables import BUCKET, key_of

DELETES = ("DeleteObject", "DeleteObjects")

# The emulator forgets some of these, so the proxy adds them to its answers.
OTHER_FIELDS = {
    "Description": "Orders, by the day",
    "Owner": "sales-team",
    "LastAccessTime": 1_700_000_000,
    "LastAnalyzedTime": 1_700_000_100,
    "Retention": 30,
    "TableType": "EXTERNAL_TABLE",
    "PartitionKeys": [{"Name": "region", "Type": "string", "Comment": "where it was sold"}],
    "StorageDescriptor": {
        "Columns": [
            {
                "Name": "id",
                "Type": "bigint",
                "Comment": "the order's number",
                "Parameters": {"iceberg.field.id": "1", "classification": "internal"},
            }
        ],
        "Location": "s3://lake/warehouse/orders",
        "AdditionalLocations": ["s3://lake/elsewhere"],
        "InputFormat": "org.example.Input",
        "OutputFormat": "org.example.Output",
        "Compressed": True,
        "NumberOfBuckets": 4,
        "SerdeInfo": {"SerializationLibrary": "org.example.Serde", "Parameters": {"a": "b"}},
        "SortColumns": [{"Column": "id", "SortOrder": 1}],
        "Parameters": {"c": "d"},
        "StoredAsSubDirectories": True,
    },
}


def fail_after_landing(request, forward):
    forward()
    return error_reply(request, 500, "InternalServiceException")


def test_the_update_is_conditional_skips_the_archive_and_keeps_every_other_field(
    icepress, lake, proxy
):
    table = lake.table()
    before = table.glue()
    parameters = {**before["Parameters"], "team": "sales", "empty": ""}

    def with_other_fields(_request, forward):
        answered = json.loads(forward().body)["Table"]
        answered["Parameters"] = {**parameters, **answered["Parameters"]}
        return json_reply(200, {"Table": {**answered, **OTHER_FIELDS}})

    proxy.on("GetTable", with_other_fields)

    icepress("compact", table.name)

    (update,) = (request.json for request in proxy.seen("UpdateTable"))
    assert (update["VersionId"], update["SkipArchive"]) == (before["VersionId"], True)
    parameters["previous_metadata_location"] = before["Parameters"]["metadata_location"]
    parameters["metadata_location"] = table.load().metadata_location
    assert update["TableInput"] == {**OTHER_FIELDS, "Name": "events", "Parameters": parameters}
    table.assert_compacted()


@pytest.mark.parametrize("fault", [lose_reply, fail_after_landing])
def test_an_update_that_landed_unconfirmed_ends_as_success_and_deletes_nothing(
    icepress, lake, proxy, fault
):
    table = lake.table()
    proxy.on("UpdateTable", fault, times=1)

    report = icepress("compact", table.name).report

    assert report["status"] == "committed"
    assert report["snapshot_id"] == str(table.load().current_snapshot().snapshot_id)
    assert len(proxy.seen("UpdateTable")) == 1
    assert proxy.seen(*DELETES) == []
    table.assert_compacted()


def test_a_lost_reply_is_still_a_success_when_a_writer_has_committed_on_top(icepress, lake, proxy):
    table = lake.table()

    def lose_reply_then_append(_request, forward):
        forward()
        table.append()

    proxy.on("UpdateTable", lose_reply_then_append, times=1)

    assert icepress("compact", table.name).report["status"] == "committed"
    assert proxy.seen(*DELETES) == []
    table.assert_compacted(files=2)


@pytest.mark.parametrize(
    "fault", [lose_request, refuse(500, "InternalServiceException")], ids=["lost", "500"]
)
def test_an_unanswered_update_is_unknown_deletes_nothing_and_may_still_land(
    icepress, lake, proxy, fault
):
    table = lake.table()
    held = []

    def hold(request, forward):
        held.append(forward)
        return fault(request, forward)

    proxy.on("UpdateTable", hold)

    report = icepress("compact", table.name, expect=4).report

    assert report["status"] == "unknown"
    assert proxy.seen(*DELETES) == []
    table.assert_not_compacted()
    (deliver_late,) = held
    deliver_late()
    table.assert_compacted()


def test_an_append_between_reading_and_updating_the_table_is_kept(icepress, lake, proxy):
    table = lake.table()
    proxy.on("UpdateTable", first(table.append), times=1)

    assert icepress("compact", table.name).report["status"] == "committed"

    table.assert_compacted(files=2)
    lost, landed = (request.json for request in proxy.seen("UpdateTable"))
    assert lost["VersionId"] != landed["VersionId"]
    assert key_of(lost["TableInput"]["Parameters"]["metadata_location"]) not in table.objects()


def test_a_throttled_update_is_tried_again(icepress, lake, proxy):
    table = lake.table()
    proxy.on("UpdateTable", refuse(400, "ThrottlingException", "Rate exceeded"), times=2)

    icepress("compact", table.name)

    table.assert_compacted()


def test_a_table_without_a_version_id_is_not_committed_to(icepress, lake, proxy):
    table = lake.table()

    def without_version(_request, forward):
        answered = json.loads(forward().body)
        del answered["Table"]["VersionId"]
        return json_reply(200, answered)

    proxy.on("GetTable", without_version)

    assert "VersionId" in icepress("compact", table.name, expect=1).stdout
    assert proxy.seen("UpdateTable") == []


@pytest.mark.parametrize("operation", ["GetTable", "UpdateTable"])
def test_a_denied_glue_request_names_the_permission_and_leaves_no_file(
    icepress, lake, proxy, operation
):
    table = lake.table()
    before = table.objects()
    proxy.on(operation, refuse(400, "AccessDeniedException"))

    (failure,) = icepress("compact", table.name, expect=1).report["failures"]

    assert failure["kind"] == "access_denied"
    assert f"glue:{operation}" in failure["message"]
    assert table.name in failure["message"]
    assert table.objects() == before


@pytest.mark.usefixtures("lake")
def test_a_missing_table_and_one_that_is_not_iceberg_are_named(icepress, emulator):
    hive = {"Name": "hive", "StorageDescriptor": {"Location": f"s3://{BUCKET}/hive"}}
    emulator.client("glue").create_table(DatabaseName="db", TableInput=hive)

    (missing,) = icepress("compact", "db.absent", expect=1).report["failures"]
    (other,) = icepress("compact", "db.hive", expect=1).report["failures"]

    assert missing["kind"] == "not_found"
    assert "db.absent" in missing["message"]
    assert "db.hive" in other["message"]
    assert "Iceberg" in other["message"]


@pytest.mark.parametrize("command", ["compact", "expire", "orphans"])
def test_a_table_of_s3_tables_is_refused_unread(icepress, lake, proxy, command):
    table = lake.table(files=0)
    managed = table.glue()["Parameters"] | {"metadata_location": "s3://1a2b--table-s3/m.json"}
    answer = {"Name": "events", "TableType": "customer", "VersionId": "1", "Parameters": managed}
    proxy.on("GetTable", lambda _request, _forward: json_reply(200, {"Table": answer}))

    assert "S3 Tables" in icepress(command, table.name, expect=1).report["message"]
    assert {request.operation for request in proxy.requests} == {"GetTable"}
