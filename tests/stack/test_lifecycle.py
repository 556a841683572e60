"""The deployed stack expires rows, erases, tags and counts, as one policy tells it to."""

import json
import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from tests.support.aws.deletes import delete_by_position
from tests.support.aws.proxy import first
from tests.support.aws.stack import Runs, Stack
from tests.support.aws.tables import BUCKET, PREFIX, Lake, Table
from tests.support.lifecycle.traces import Trace, traces_in

pytestmark = pytest.mark.usefixtures("proxy")

SECRET = "zz-7f3a9c-ada"
SCHEMA = pa.schema([("id", pa.int64()), ("name", pa.string()), ("at", pa.timestamp("us", "UTC"))])
OUTPUTS = "/data/icepress-"
SHORT_TIMEOUT_SECONDS = 5
DAY_MS = 86_400_000
# With two days to erase in, there is no time to wait, so the first run rewrites.
POLICY = """
[defaults]
expire-older-than = "0s"
erase-within = "2d"

[tables."db.visits"]
row-ttl = "30d"
row-ttl-column = "at"
restore-points = "7 daily"
statistics = true
"""


def create_visits(lake: Lake, folder: str) -> Table:
    folder = f"{PREFIX}/{folder}/"
    lake.catalog.create_table("db.visits", SCHEMA, f"s3://{BUCKET}/{folder}")
    return Table(lake, "visits", folder)


def append(table: Table, *rows: tuple[int, str, int]) -> None:
    """Adds one file. A row is an id, a name and an age in days."""
    now = datetime.now(UTC)
    dated = [{"id": id_, "name": name, "at": now - timedelta(age)} for id_, name, age in rows]
    table.load().append(pa.Table.from_pylist(dated, SCHEMA))


def ids(table: Table) -> list[int]:
    return sorted(row[0] for row in table.rows())


def traces(stack: Stack, table: Table) -> set[Trace]:
    """Searches the table's folder, and what the stack keeps about tables for good."""
    s3 = stack.emulator.client("s3")
    files = {key: s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in table.objects()}
    found = traces_in(files, SECRET)
    for key in stack.state():
        if key.startswith("tables/") and SECRET.encode() in stack.get(key):
            found.add(Trace(key, "state"))
    return found


def let_a_day_pass(stack: Stack, table: Table) -> None:
    """Brings forward the time at which a step has asked for the next run."""
    key = f"tables/{table.load().metadata.table_uuid}/standing.json"
    standing = json.loads(stack.get(key))
    standing["next_due_ms"] -= DAY_MS
    stack.put(key, json.dumps(standing))


def erasures_at_risk(stack: Stack, runs: Runs) -> tuple[int, list[str]]:
    """The metric of the next sweep, and the tables that its log names."""
    since_ms = int(time.time() * 1000)
    runs.of_a_sweep()
    logged = stack.emulator.client("logs").filter_log_events(
        logGroupName=f"/icepress/{stack.name}/dispatch", startTime=since_ms
    )
    lines = [event["message"] for event in logged["events"] if '"_aws"' in event["message"]]
    record = json.loads(lines[-1])
    return record["ErasuresAtRisk"], record["ErasureAtRisk"]


def test_one_policy_runs_all_four_steps_and_the_history_shows_them(stack, lake, runs, operator):
    stack.put("policy.toml", POLICY)
    table = create_visits(lake, "all-four")
    append(table, (3, SECRET, 1), *((id_, "d", 1) for id_ in range(4, 14)))
    delete_by_position(table, 3)
    append(table, (0, "all too old", 60))
    append(table, (1, "too old", 50), (2, "in date", 1))
    assert traces(stack, table) != set()

    (run,) = runs.of_a_sweep()

    steps, loaded = run.succeeded()["vacuum"], table.load()
    assert ids(table) == [2, *range(4, 14)]
    rows = steps["expire_rows"]["rows"]
    assert (rows["rows_removed"], rows["files_dropped"]) == (2, 1)
    assert steps["erase"]["rewrite"]["files_rewritten"] == 1
    assert "s3:" not in " ".join(steps["erase"]["erasure"]["unchecked"]), "a right is missing"
    (tag,) = steps["tag"]["tags"]
    assert loaded.snapshot_by_name(tag["name"]) == loaded.current_snapshot()
    (statistics,) = loaded.metadata.statistics
    assert statistics.snapshot_id == loaded.current_snapshot().snapshot_id
    assert [blob.properties["ndv"] for blob in statistics.blob_metadata] == ["11", "2", "2"]
    (history,) = operator("history", table.name).report["tables"]
    (recorded,) = history["runs"]
    for step in ("expire_rows", "erase", "tag", "statistics"):
        assert steps[step]["status"] == "done"
        assert steps[step]["message"] in recorded["message"]

    # No writer has committed since, and yet a sweep comes back to expire what was rewritten.
    let_a_day_pass(stack, table)
    (run,) = runs.of_a_sweep()

    assert run.succeeded()["vacuum"]["erase"]["erasure"]["state"] == "erased"
    assert traces(stack, table) == set()
    assert table.load().current_snapshot() == loaded.current_snapshot()
    assert erasures_at_risk(stack, runs) == (0, [])


def test_an_erasure_goes_on_from_its_plan_after_a_deadline(stack, lake, runs, proxy, emulator):
    stack.put("policy.toml", POLICY)
    table = create_visits(lake, "deadline")
    for start in (0, 10):
        append(table, *((id_, "a", 1) for id_ in range(start, start + 10)))
        delete_by_position(table, start)
    one_file_at_a_time = {
        "compaction": False,
        "max_file_group_input_files": 1,
        "max_concurrent_file_group_rewrites": 1,
    }
    invoked: list[float] = []

    def stall_past_the_deadline() -> None:
        # A function stops working after four fifths of its time.
        time.sleep(max(0, invoked[-1] + 0.8 * SHORT_TIMEOUT_SECONDS - time.monotonic()))

    # Every invocation begins by renewing the lease.
    proxy.on("GetObject", first(lambda: invoked.append(time.monotonic())), key="^leases/")
    proxy.on("PutObject", first(stall_past_the_deadline), key=OUTPUTS, times=1)

    with stack.reconfigured("vacuum-loop", Timeout=SHORT_TIMEOUT_SECONDS):
        run = stack.run({"table": table.name, **one_file_at_a_time})

    assert run.succeeded()["vacuum"]["erase"]["rewrite"]["files_rewritten"] == 2
    assert ids(table) == [id_ for id_ in range(20) if id_ % 10]
    events = str(emulator.client("stepfunctions").get_execution_history(executionArn=run.arn))
    assert "more_runs_needed" in events
    # The file from before the deadline was committed, and not written again.
    assert sorted(it.key for it in proxy.seen("PutObject", key=OUTPUTS)) == table.files()
    assert proxy.seen("PutObject", key="^tables/.*/plans/erase/") != []
    assert [key for key in stack.state() if "/plans/" in key] == []


@pytest.mark.slow
def test_the_metric_counts_a_table_whose_erasure_a_tag_holds_back(stack, lake, runs, operator):
    stack.put("policy.toml", POLICY)
    table = lake.table("held", files=1)
    loaded = table.load()
    loaded.manage_snapshots().create_tag(loaded.current_snapshot().snapshot_id, "audit").commit()
    delete_by_position(table, 0)

    (run,) = runs.of_a_sweep()

    erasure = run.succeeded()["vacuum"]["erase"]["erasure"]
    assert erasure["state"] == "held_back"
    assert ("tag", "audit") in [(it["kind"], it["name"]) for it in erasure["holders"]]
    assert erasures_at_risk(stack, runs) == (1, [table.name])
    operator("pause", table.name)
    assert erasures_at_risk(stack, runs) == (1, [table.name])

    operator("resume", table.name)
    table.load().manage_snapshots().remove_tag("audit").commit()
    stack.run({"table": table.name}).succeeded()

    assert erasures_at_risk(stack, runs) == (0, [])
