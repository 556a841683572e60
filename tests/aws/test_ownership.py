"""The command line on tables in Glue and S3 that another system owns."""

import pytest

from tests.support.aws.glue_fields import OWNERS, add_fields
from tests.support.aws.proxy import Proxy, after, error_reply, first, refuse
from tests.support.aws.tables import Lake, Table
from tests.support.ownership import (
    CHANGES,
    DELTA_LOG,
    FREE_EVERYTHING,
    LATER_MARKERS,
    MARKERS,
    refusal,
)
from tests.support.reports import findings

WRITES = ("PutObject", "CreateMultipartUpload", "DeleteObject", "DeleteObjects", "UpdateTable")


@pytest.fixture
def table(lake: Lake) -> Table:
    return lake.table(files=2, properties={"icepress.min-input-files": "2"})


def deny_listing(proxy: Proxy) -> None:
    """To a caller who may not list, S3 also answers 403 for a key that does not exist."""

    def hide_absence(request, forward):
        reply = forward()
        return error_reply(request, 403, "AccessDenied") if reply.status == 404 else reply

    proxy.on("ListObjects", refuse(403, "AccessDenied"))
    proxy.on("GetObject", hide_absence)
    proxy.on("HeadObject", hide_absence)


def assert_skipped(icepress, proxy: Proxy, pattern: str, owner: str) -> None:
    (report,) = icepress("maintain", pattern, *FREE_EVERYTHING).report["tables"]

    assert report["status"] == "skipped"
    assert owner in report["message"]
    assert proxy.seen(*WRITES) == []


@pytest.mark.parametrize(("marker", "owner"), LATER_MARKERS.items())
def test_maintain_skips_a_table_with_an_owners_object(icepress, table, proxy, marker, owner):
    table.put(marker)

    assert_skipped(icepress, proxy, table.name, owner)


@pytest.mark.parametrize(("marker", "owner"), MARKERS.items())
def test_an_owner_is_found_by_reading_where_listing_is_denied(
    icepress, table, proxy, marker, owner
):
    table.put(marker)
    deny_listing(proxy)

    assert_skipped(icepress, proxy, table.name, owner)


def test_a_table_with_no_owner_is_compacted_where_listing_is_denied(icepress, table, proxy):
    deny_listing(proxy)

    icepress("compact", table.name)

    table.assert_compacted()


def test_a_table_is_not_changed_while_s3_cannot_say_whether_it_has_an_owner(icepress, table, proxy):
    table.put(DELTA_LOG)
    proxy.on("ListObjects", refuse(500, "InternalError"))
    for operation in ("GetObject", "HeadObject"):
        proxy.on(operation, refuse(500, "InternalError"), key="_delta_log")

    icepress("compact", table.name, expect=1)

    assert proxy.seen(*WRITES) == []


def test_a_log_under_a_longer_prefix_is_not_this_tables(icepress, lake, table):
    sibling = Table(lake, "sibling", f"{table.folder.rstrip('/')}-delta/")
    sibling.put(DELTA_LOG)
    table.put("_delta_log_old/0.json", "schema/schema-notes.txt")

    icepress("compact", table.name)

    table.assert_compacted()


def test_a_delta_log_that_appears_during_the_rewrite_stops_maintain(icepress, table, proxy):
    before = table.objects()
    proxy.on("PutObject", first(lambda: table.put(DELTA_LOG)), key=r"\.parquet$", times=1)

    (report,) = icepress("maintain", table.name, *FREE_EVERYTHING, expect=1).report["tables"]

    assert "Delta" in refusal(report["compaction"])
    assert icepress("maintain", table.name).report["tables"][0]["status"] == "skipped"
    assert proxy.seen("UpdateTable") == []
    assert before.items() <= table.objects().items()


def test_an_expiry_that_was_cut_short_deletes_no_more_once_there_is_an_owner(
    icepress, table, proxy
):
    table.overwrite()
    proxy.on("DeleteObjects", refuse(403, "AccessDenied"))
    icepress("expire", table.name, "--older-than=0s", expect=1)
    assert len(table.load().snapshots()) == 1
    table.put(DELTA_LOG)
    proxy.reset()

    assert "Delta" in refusal(icepress("expire", table.name, "--older-than=0s", expect=1).report)
    assert proxy.seen(*WRITES) == []


def test_a_delta_log_that_appears_after_the_compaction_stops_the_clean_up(icepress, table, proxy):
    before = table.objects()
    proxy.on("UpdateTable", after(lambda: table.put(DELTA_LOG)), times=1)

    (report,) = icepress("maintain", table.name, *FREE_EVERYTHING, expect=1).report["tables"]

    assert "Delta" in report["message"]
    assert len(proxy.seen("UpdateTable")) == 1
    assert before.items() <= table.objects().items()


@pytest.mark.parametrize("field", OWNERS)
def test_a_table_that_glue_says_is_anothers_is_skipped_refused_and_shown(
    icepress, table, proxy, field
):
    value, owner = OWNERS[field]
    table.put("data/orphan.parquet")
    add_fields(proxy, table, {field: value})

    assert_skipped(icepress, proxy, table.name, owner)
    assert_skipped(icepress, proxy, "db.event?", owner)
    for command, options in CHANGES.items():
        assert owner in refusal(icepress(command, table.name, *options, expect=1).report), command
    (examined,) = icepress("doctor", table.name, expect=1).report["tables"]

    assert [owner in text for text in findings(examined, "owner", "problem")] == [True]
    assert proxy.seen(*WRITES) == []


def test_a_table_that_becomes_a_materialized_view_after_its_plan_is_not_updated(
    icepress, table, proxy, tmp_path
):
    icepress("plan", table.name, "--out", tmp_path / "plan")
    icepress("rewrite", tmp_path / "plan")
    add_fields(proxy, table, {"IsMaterializedView": True})

    report = icepress("commit", tmp_path / "plan", expect=1).report

    assert "materialized view" in refusal(report)
    assert proxy.seen("UpdateTable") == []


def test_a_table_that_glue_says_is_no_materialized_view_is_compacted(icepress, table, proxy):
    add_fields(proxy, table, {"IsMaterializedView": False})

    icepress("compact", table.name)

    table.assert_compacted()
