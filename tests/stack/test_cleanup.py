"""The deployed stack cleaning up by itself, which is its default."""

import json
import time
from typing import Any
from urllib.parse import unquote

import pytest

from tests.support.aws.proxy import Proxy, backdate_listing, first, refuse
from tests.support.aws.state_machine import Walker, invoke
from tests.support.aws.tables import BUCKET, Lake, Table, key_of

SHORT_TIMEOUT_SECONDS = 6


@pytest.fixture(autouse=True)
def old_objects(proxy: Proxy) -> None:
    proxy.on("ListObjects", backdate_listing)


@pytest.fixture
def table(lake: Lake) -> Table:
    """It has old snapshots with data files of their own, and an orphan."""
    table = lake.table(files=2)
    table.overwrite()
    table.put("data/orphan.parquet")
    return table


def expiring_all(table: Table) -> dict[str, Any]:
    return {"table": table.name, "expire_older_than": "0s"}


def test_a_run_compacts_expires_removes_orphans_and_records_what_it_deleted(
    stack, table, athena, emulator
):
    table.append(files=4)
    before, earlier_state = table.objects(), stack.state()

    summary = stack.run(expiring_all(table)).succeeded()

    table.assert_clean()
    assert len(table.files()) == 1
    assert (summary["vacuum"]["engine"], summary["vacuum"]["status"]) == ("native", "done")
    assert summary["vacuum"]["orphans"]["files_deleted"] == 1
    assert athena.requests == []
    s3, bucket = emulator.client("s3"), stack.resources["StateBucket"]
    recorded = {
        key_of(file["path"])
        for key in stack.state().keys() - earlier_state.keys()
        if key.startswith("deleted/")
        for file in json.load(s3.get_object(Bucket=bucket, Key=key)["Body"])["files"]
    }
    assert recorded == before.keys() - table.objects().keys()


def test_small_manifests_are_merged(stack, lake):
    table = lake.table(files=3)

    stack.run({"table": table.name, "min_input_manifests": 3}).succeeded()

    after = table.load()
    assert len(after.current_snapshot().manifests(after.io)) == 1
    assert table.rows() == table.written


def test_the_next_run_changes_nothing_and_does_not_list_the_table_again(stack, table, proxy):
    stack.run(expiring_all(table)).succeeded()
    before = table.objects(), table.glue()
    proxy.reset()

    stack.run(expiring_all(table)).succeeded()

    assert (table.objects(), table.glue()) == before
    listings = [r.target for r in proxy.seen("ListObjects") if r.target.startswith(f"/{BUCKET}")]
    # Only the folders that would show another owner are listed.
    folders = {unquote(target).split("/")[-2] for target in listings}
    assert folders == {"_delta_log", ".hoodie", "schema"}


def test_a_dry_run_counts_what_would_go_and_writes_nothing(stack, table):
    before = table.objects(), table.glue(), stack.state()

    vacuum = stack.run({**expiring_all(table), "dry_run": True}).succeeded()["vacuum"]

    assert vacuum["expire"]["snapshots_expired"] == len(table.load().snapshots()) - 1
    assert vacuum["orphans"]["files_deleted"] == 1
    assert (table.objects(), table.glue(), stack.state()) == before


def test_a_denied_delete_fails_the_run_and_names_the_permission(stack, table, proxy):
    proxy.on("DeleteObjects", refuse(403, "AccessDenied"))

    assert "s3:DeleteObject" in stack.run(expiring_all(table)).failed("Icepress.AccessDenied")


def test_a_step_run_again_does_no_harm(stack, table):
    def twice(resource: str, event: dict[str, Any]) -> Any:
        invoke(stack, resource, event)
        return invoke(stack, resource, event)

    Walker(twice, "vacuum-twice").run(expiring_all(table)).succeeded()

    table.assert_clean()


def test_a_table_is_cleaned_over_several_short_invocations_of_which_one_is_killed(
    stack, table, proxy, emulator
):
    invoked: list[float] = []

    def note_invocation() -> None:
        invoked.append(time.monotonic())

    def stall_until(share_of_timeout: float) -> None:
        end = invoked[-1] + share_of_timeout * SHORT_TIMEOUT_SECONDS
        time.sleep(max(0, end - time.monotonic()))

    def delete_and_answer_too_late(_request, forward):
        forward()
        stall_until(1.1)

    # Every invocation begins by renewing the lease.
    proxy.on("GetObject", first(note_invocation), key="^leases/")
    proxy.on("UpdateTable", first(lambda: stall_until(0.8)), times=1)
    proxy.on("DeleteObjects", delete_and_answer_too_late, times=1)

    with stack.reconfigured("vacuum-loop", Timeout=SHORT_TIMEOUT_SECONDS):
        execution = stack.start(expiring_all(table))
        summary = stack.wait(execution).succeeded()

    table.assert_clean()
    assert summary["vacuum"]["status"] == "done"
    history = str(emulator.client("stepfunctions").get_execution_history(executionArn=execution))
    assert "more_runs_needed" in history
    assert "Sandbox.Timedout" in history
