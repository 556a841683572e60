"""The stack does not move `main` under a write that waits to be published on it."""

import pytest

from tests.support.aws.stack import CLUSTER
from tests.support.aws.tables import Lake, Table

pytestmark = pytest.mark.usefixtures("proxy")

HOUR_MS = 3_600_000
WAITS = "waits to be published"


def with_waiting_write(lake: Lake, kind: str, hours_ago: int = 0) -> Table:
    """Five commits are on `main`. A sixth is staged, or is on the branch `audit`."""
    table = lake.table(files=6)
    with table.edit_metadata() as metadata:
        *_, head, waiting = metadata["snapshots"]
        metadata["current-snapshot-id"] = head["snapshot-id"]
        metadata["refs"]["main"]["snapshot-id"] = head["snapshot-id"]
        metadata["snapshot-log"].pop()
        if kind == "staged":
            waiting["summary"]["wap.id"] = "nightly"
        else:
            metadata["refs"]["audit"] = {"type": "branch", "snapshot-id": waiting["snapshot-id"]}
        for entry in metadata["snapshots"] + metadata["snapshot-log"]:
            entry["timestamp-ms"] -= hours_ago * HOUR_MS
    return table


def head_of(table: Table) -> int:
    return table.load().current_snapshot().snapshot_id


@pytest.mark.parametrize("kind", ["staged", "branch"])
def test_a_run_neither_compacts_nor_merges_manifests_and_says_why(stack, lake, kind):
    table = with_waiting_write(lake, kind)
    head = head_of(table)

    summary = stack.run({"table": table.name, "min_input_manifests": 2}).succeeded()

    assert head_of(table) == head
    assert summary["compaction"]["status"] == "nothing_to_do"
    assert WAITS in summary["compaction"]["message"]


@pytest.mark.parametrize(
    "engine", [{"engine": "athena"}, {"engine": "emr-ec2", "emr_cluster_id": CLUSTER}], ids=str
)
def test_no_other_engine_is_asked_to_compact_meanwhile(stack, lake, proxy, athena, engine):
    table = with_waiting_write(lake, "branch")

    summary = stack.run({"table": table.name, **engine}).succeeded()

    assert WAITS in summary["compaction"]["message"]
    assert athena.requests == []
    assert proxy.seen("AddJobFlowSteps") == []


def test_a_write_that_has_waited_for_over_a_day_holds_nothing_back(stack, lake):
    table = with_waiting_write(lake, "staged", hours_ago=25)

    stack.run({"table": table.name}).succeeded()

    assert (table.compactions(), len(table.files())) == (1, 1)


@pytest.mark.parametrize("fate", ["published", "dropped"])
def test_the_next_sweep_after_the_wait_does_the_work_that_was_put_off(lake, runs, fate):
    table = with_waiting_write(lake, "branch")
    runs.of_a_sweep()
    assert table.compactions() == 0

    refs = table.load().manage_snapshots()
    if fate == "published":
        refs.set_current_snapshot(ref_name="audit").commit()
    else:
        refs.remove_branch("audit").commit()
    runs.of_a_sweep()

    assert (table.compactions(), len(table.files())) == (1, 1)
