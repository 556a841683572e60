"""`icepress expire` on S3 and Glue, when deletes fail or a writer gets in between."""

import pytest

from tests.support.aws.proxy import Fault, Reply, first, lose_reply, lose_request, refuse
from tests.support.aws.tables import Lake, Table

NOW = ("--older-than", "0s")


@pytest.fixture
def table(lake: Lake) -> Table:
    """Its older snapshots alone hold two data files."""
    table = lake.table(files=2)
    table.overwrite()
    return table


def refuse_each_key(code: str) -> Fault:
    """S3 reports these inside a reply whose status is 200."""

    def fault(request, _forward):
        errors = "".join(
            f"<Error><Key>{key}</Key><Code>{code}</Code><Message>No</Message></Error>"
            for key in request.deleted_keys
        )
        return Reply(200, {}, f"<DeleteResult>{errors}</DeleteResult>".encode())

    return fault


@pytest.mark.parametrize(
    "fault",
    [refuse(503, "SlowDown"), refuse_each_key("SlowDown"), refuse_each_key("InternalError")],
    ids=["SlowDown", "SlowDown for each key", "InternalError for each key"],
)
def test_deletes_that_are_turned_away_for_now_are_tried_again(icepress, table, proxy, fault):
    before = table.objects()
    proxy.on("DeleteObjects", fault, times=2)

    report = icepress("expire", table.name, *NOW).report

    table.assert_clean()
    assert report["files_deleted"] == len(before.keys() - table.objects().keys())


@pytest.mark.parametrize(
    "fault",
    [refuse(403, "AccessDenied"), refuse_each_key("AccessDenied")],
    ids=["whole request", "each key"],
)
def test_a_denied_delete_names_the_permission_and_the_next_run_finishes(
    icepress, table, proxy, fault
):
    proxy.on("DeleteObjects", fault)

    report = icepress("expire", table.name, *NOW, expect=1).report

    assert "s3:DeleteObject" in report["message"]
    assert report["files_deleted"] == 0
    proxy.reset()
    icepress("expire", table.name, *NOW)
    table.assert_clean()


def test_a_tag_made_during_the_commit_keeps_its_snapshot_and_files(icepress, table, proxy):
    oldest = table.load().snapshots()[0].snapshot_id

    def tag():
        table.load().manage_snapshots().create_tag(oldest, "audit").commit()

    proxy.on("UpdateTable", first(tag), times=1)

    icepress("expire", table.name, *NOW)

    after = table.load()
    assert after.snapshot_by_name("audit").snapshot_id == oldest
    assert len(after.snapshots()) == 2
    assert after.scan(snapshot_id=oldest).to_arrow().num_rows == 3
    assert table.objects().keys() == table.reachable()


def test_a_lost_reply_does_not_leak_the_expired_files(icepress, table, proxy):
    proxy.on("UpdateTable", lose_reply, times=1)

    icepress("expire", table.name, *NOW)

    table.assert_clean()


def test_an_unanswered_commit_deletes_nothing(icepress, table, proxy):
    proxy.on("UpdateTable", lose_request)

    assert icepress("expire", table.name, *NOW, expect=4).report["status"] == "unknown"
    assert proxy.seen("DeleteObject", "DeleteObjects") == []
