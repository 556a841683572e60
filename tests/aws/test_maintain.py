"""`icepress maintain` on Glue and S3: discovery, the lease, and what happens in mid-run."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import pytest

from tests.support.aws.emulator import ACCOUNT, wait_for
from tests.support.aws.proxy import first, json_reply, refuse
from tests.support.aws.tables import BUCKET
from tests.support.cli import HANG_SECONDS, Running
from tests.support.reports import by_table

NEW_FILE = r"icepress-.*\.parquet"
DELETES = ("DeleteObject", "DeleteObjects")
HOUR_MS = 60 * 60 * 1000
NOW = ("--expire-older-than", "0s")


@pytest.fixture
def table(lake):
    """The smallest that has work to do."""
    return lake.table(files=2, properties={"icepress.min-input-files": "2"})


@pytest.fixture(params=["local", "s3"])
def anywhere(request, icepress, lake):
    """The command line, with its state on disk or in S3."""
    return in_s3(icepress) if request.param == "s3" else icepress


def in_s3(icepress):
    state = f"s3://{BUCKET}/state-{uuid4()}"
    icepress.global_arguments = ("--catalog", "glue", "--state", state, "--json")
    return icepress


def only(outcome):
    (report,) = outcome.report["tables"]
    return report


def standing(icepress, table):
    report = only(icepress("status", table.name))
    return report["state"], report["failures_in_a_row"], report["last_run"]["status"]


@contextmanager
def held_in_mid_run(icepress, proxy, table) -> Iterator[Running]:
    """A `maintain` that cannot store its new file until the end."""
    arrived, released = threading.Event(), threading.Event()
    hold = first(lambda: (arrived.set(), released.wait(HANG_SECONDS)))
    proxy.on("PutObject", hold, key=NEW_FILE, times=1)
    running = icepress.start("maintain", table.name)
    try:
        wait_for(lambda: arrived.is_set() or running.process.poll() is not None)
        assert arrived.is_set(), running.wait(None)
        yield running
    finally:
        released.set()


def one_a_page(name, items):
    """Answers a listing, whose first page is empty."""

    def fault(request, _forward):
        page = int(request.json.get("NextToken", 0))
        token = {"NextToken": str(page + 1)} if page < len(items) else {}
        return json_reply(200, {name: items[page - 1 : page] if page else [], **token})

    return fault


def test_a_wildcard_finds_iceberg_tables_on_every_page_and_nothing_else(icepress, lake, proxy):
    iceberg = {"Parameters": lake.table(files=0).glue()["Parameters"]}
    managed = iceberg["Parameters"] | {"metadata_location": "s3://1a2b--table-s3/m.json"}
    definitions = {
        "first": iceberg,
        "hive": {"StorageDescriptor": {"Location": f"s3://{BUCKET}/hive"}},
        "view": {"TableType": "VIRTUAL_VIEW", **iceberg},
        "link": {"TargetTable": {"DatabaseName": "db", "Name": "events"}, **iceberg},
        "managed": {"Parameters": managed},
        "orders__dbt_tmp": iceberg,
        "last": {"Parameters": iceberg["Parameters"] | {"table_type": "iceberg"}},
    }
    listed = [{"Name": name, "DatabaseName": "mixed", **it} for name, it in definitions.items()]

    def get_table(request, _forward):
        (table,) = (it for it in listed if it["Name"] == request.json["Name"])
        return json_reply(200, {"Table": table})

    proxy.on("GetDatabases", one_a_page("DatabaseList", [{"Name": "other"}, {"Name": "mixed"}]))
    proxy.on("GetTables", one_a_page("TableList", listed))
    proxy.on("GetTable", get_table)

    assert by_table(icepress("status", "mix*.*").report).keys() == {"mixed.first", "mixed.last"}
    assert {request.json["DatabaseName"] for request in proxy.seen("GetTables")} == {"mixed"}


def test_a_database_that_cannot_be_listed_does_not_hide_the_others(icepress, lake, proxy):
    table = lake.table("in_sight")
    databases = {"DatabaseList": [{"Name": "closed"}, {"Name": "db"}]}

    def deny_one(request, forward):
        is_closed = request.json["DatabaseName"] == "closed"
        return refuse(400, "AccessDeniedException")(request, forward) if is_closed else forward()

    proxy.on("GetDatabases", lambda _request, _forward: json_reply(200, databases))
    proxy.on("GetTables", deny_one)

    outcome = icepress("maintain", "*.in_sight", expect=None)

    table.assert_compacted()
    assert "closed" in outcome.stdout + outcome.stderr
    assert "glue:GetTables" in outcome.stdout + outcome.stderr
    table.drop()


def test_the_catalog_id_goes_with_every_request_to_glue(icepress, table, proxy):
    icepress("--catalog-id", ACCOUNT, "maintain", "d?.event?")

    table.assert_compacted()
    requests = [request for request in proxy.requests if "X-Amz-Target" in request.headers]
    assert {(request.operation, request.json.get("CatalogId")) for request in requests} == {
        (name, ACCOUNT) for name in ("GetDatabases", "GetTables", "GetTable", "UpdateTable")
    }


def test_a_second_run_finds_the_table_busy_until_the_first_has_ended(anywhere, table, proxy):
    with held_in_mid_run(anywhere, proxy, table) as running:
        assert only(anywhere("maintain", table.name))["status"] == "busy"
    running.wait()

    table.assert_compacted()
    assert len(proxy.seen("PutObject", key=NEW_FILE)) == 1
    assert only(anywhere("maintain", table.name))["status"] == "nothing_to_do"


def test_the_lease_dies_with_its_process(icepress, table, proxy):
    with held_in_mid_run(icepress, proxy, table) as running:
        running.process.kill()
        running.process.communicate()
        icepress("maintain", table.name)

    table.assert_compacted()


def test_a_dead_holders_lease_in_s3_is_taken_over_once_it_has_expired(
    icepress, emulator, table, proxy
):
    s3 = emulator.client("s3")

    with held_in_mid_run(in_s3(icepress), proxy, table) as running:
        running.process.kill()
        running.process.communicate()
        assert only(icepress("maintain", table.name))["status"] == "busy"

        (taken,) = proxy.seen("PutObject", key="/leases/")
        lease = json.load(s3.get_object(Bucket=BUCKET, Key=taken.key)["Body"])
        lease["expires_ms"] -= HOUR_MS
        s3.put_object(Bucket=BUCKET, Key=taken.key, Body=json.dumps(lease))
        icepress("maintain", table.name)

    table.assert_compacted()


def test_a_run_that_goes_round_the_lease_does_no_harm(icepress, table, proxy):
    with held_in_mid_run(icepress, proxy, table) as running:
        icepress("compact", table.name)
    running.wait(None)

    table.assert_compacted()
    assert standing(icepress, table)[:2] == ("active", 0)


def test_a_pause_in_mid_run_stops_it_before_its_commit(icepress, table, proxy):
    with held_in_mid_run(in_s3(icepress), proxy, table) as running:
        icepress("pause", table.name)

    assert only(running.wait())["status"] == "paused"
    assert proxy.seen("UpdateTable") == []
    assert standing(icepress, table) == ("paused", 0, "paused")
    icepress("resume", table.name)
    icepress("maintain", table.name)
    table.assert_compacted()


def test_a_pause_while_a_commit_is_tried_again_stops_it(icepress, table, proxy):
    proxy.on("UpdateTable", first(lambda: (table.append(), icepress("pause", table.name))), times=1)

    assert only(icepress("maintain", table.name))["status"] == "paused"

    table.assert_not_compacted()


def test_a_pause_after_expiry_has_committed_stops_its_deletes(icepress, lake, proxy):
    table = lake.table(files=2)
    table.overwrite()
    before = table.objects()
    proxy.on("UpdateTable", first(lambda: icepress("pause", table.name)), times=1)

    assert only(icepress("maintain", table.name, *NOW))["status"] == "paused"

    assert len(table.load().snapshots()) == 1
    assert before.items() <= table.objects().items()
    icepress("resume", table.name)
    icepress("maintain", table.name, *NOW)
    table.assert_clean()


def test_a_pause_while_orphans_are_listed_stops_their_deletion(icepress, lake, proxy):
    table = lake.table(files=1)
    table.put("data/stray.parquet")
    proxy.on("ListObjects", first(lambda: icepress("pause", table.name)), times=1)
    command = ("orphans", table.name, "--older-than", "0s", "--allow-recent-orphans")

    (failure,) = icepress(*command, expect=1).report["failures"]

    assert failure["kind"] == "cancelled"
    assert proxy.seen(*DELETES) == []
    icepress("resume", table.name)
    assert icepress(*command).report["files_deleted"] == 1


def test_losing_to_a_writer_is_not_the_fourth_failure(icepress, table, proxy):
    proxy.on("GetObject", refuse(403, "AccessDenied"), key=r"\.avro$")
    for _ in range(3):
        icepress("maintain", table.name, expect=1)
    assert standing(icepress, table) == ("active", 3, "failed")
    proxy.reset()
    proxy.on("UpdateTable", first(table.overwrite), times=1)

    assert only(icepress("maintain", table.name, expect=3))["status"] == "conflict"

    assert standing(icepress, table) == ("active", 0, "conflict")


@pytest.mark.parametrize("change", ["dropped", "replaced"])
def test_a_table_that_goes_in_mid_run_is_skipped(icepress, lake, table, proxy, change):
    with held_in_mid_run(icepress, proxy, table) as running:
        if change == "dropped":
            table.drop()
        else:
            lake.table(files=0)

    assert only(running.wait())["status"] == "skipped"
    assert proxy.seen("UpdateTable") == []


def test_a_policy_in_s3_holds_and_one_that_is_denied_stops_all_work(
    icepress, lake, proxy, tmp_path
):
    table, policy = lake.table(files=2), tmp_path / "mine.toml"
    policy.write_text("[defaults]\nmin-input-files = 2")
    in_s3(icepress)("policy", "upload", policy)
    proxy.on("GetObject", refuse(403, "AccessDenied"), key="policy.toml", times=1)

    assert "policy.toml" in icepress("maintain", table.name, *NOW, expect=1).report["message"]
    assert proxy.seen("UpdateTable") == []

    icepress("maintain", table.name)
    table.assert_compacted()


def test_looking_sends_only_requests_that_read(icepress, table, proxy):
    for command in ("inspect", "doctor", "status", "history"):
        assert only(in_s3(icepress)(command, table.name, expect=None))["table"] == table.name

    verbs = ("Get", "Head", "List")
    assert [it for it in proxy.requests if not it.operation.startswith(verbs)] == []
    assert proxy.seen("GetObject", key=r"\.avro$")
