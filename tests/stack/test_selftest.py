"""infra/selftest on the shared stack. `selftest_variants` has the slower cases."""

import signal
import subprocess
import sys
from collections.abc import Callable

import pytest

from tests.stack.selftest_support import (
    SCRATCH,
    SELFTEST,
    finish,
    inventory,
    selftest,
    start,
    with_statement,
)
from tests.support.aws.proxy import Proxy, first
from tests.support.aws.stack import Runs, Stack
from tests.support.aws.tables import BUCKET, PREFIX, Lake
from tests.support.cli import HANG_SECONDS, Icepress

Messages = Callable[[], list[str]]

# Each of these would hold the scratch table back, or fail its runs.
POLICY_FOR_OTHER_TABLES = """
[defaults]
observe = true
compaction = false
expiry = false
engine = "athena"
vacuum-engine = "athena"
quiet-time = "1h"
blackout = "0:00-24:00"
where = "region = 'eu'"
sort-order = "region"
branch = "audit"
retain-last = 10
row-ttl = "30d"
row-ttl-column = "ordered_at"
erase-within = "30d"
restore-points = "7 daily"
"""


def test_a_sound_stack_passes_and_is_left_as_it_was(
    stack: Stack, lake: Lake, runs: Runs, operator: Icepress, messages: Messages
) -> None:
    neighbour = lake.table(folder=f"{PREFIX}/scratch/neighbour/")
    stack.run({"table": neighbour.name}).succeeded()
    operator("pause", neighbour.name)
    stack.put("policy.toml", POLICY_FOR_OTHER_TABLES)
    stray = f"{PREFIX}/scratch/stray.parquet"
    stack.emulator.client("s3").put_object(Bucket=BUCKET, Key=stray, Body=b"someone's")
    runs.new()
    before = inventory(stack)

    outcome = selftest(stack, SCRATCH)

    assert outcome.status == 0, outcome.output
    assert outcome.results("not checked") == []
    for claim in (
        "honours conditional writes",
        "refuses a stale commit",
        "none of its 10 deleted rows comes back",
        "releases the lease",
        "An execution of the state machine succeeds",
        "PyIceberg reads the same 670 rows",
        "fewer files: 4 became 1",
        "Expiry deletes",
        "Orphan removal deletes",
        "commit can commit to a table (real call)",
        "dispatch can start and list executions (simulated)",
        "No function can change the policy",
        "No function can write or delete outside the data locations",
        "cannot update an excluded table",
    ):
        assert outcome.has("passed", claim), claim
    assert [run.succeeded()["status"] for run in runs.new()] == ["committed"]
    assert inventory(stack) == before
    assert messages() == []


@pytest.mark.slow
def test_wrong_rights_are_named_and_raise_no_alarm(
    stack: Stack, runs: Runs, messages: Messages
) -> None:
    before = inventory(stack)

    with (
        with_statement(stack, "VacuumLoopRole", "Deny", "s3:DeleteObject", "*:lake/*"),
        with_statement(stack, "DispatchRole", "Deny", "states:StartExecution"),
        with_statement(stack, "CommitRole", "Allow", "s3:DeleteObject"),
    ):
        outcome = selftest(stack, SCRATCH)

    assert outcome.status == 1, outcome.output
    assert outcome.has("FAILED", "take a whole run", "vacuum-loop failed", "s3:DeleteObject")
    assert outcome.has("FAILED", "vacuum-loop can delete files", "s3:DeleteObject")
    assert outcome.has("FAILED", "dispatch can start", "states:StartExecution")
    assert outcome.has("FAILED", "change the policy", stack.resources["CommitRole"])
    assert outcome.has("FAILED", "outside the data locations", stack.resources["CommitRole"])
    assert all("Remedy: " in failure for failure in outcome.results("FAILED"))
    assert outcome.has("not checked", "An execution", "an earlier check failed")
    assert runs.new() == []
    assert messages() == []
    assert inventory(stack) == before


@pytest.mark.slow
def test_a_signal_during_a_rewrite_leaves_nothing(stack: Stack, runs: Runs, proxy: Proxy) -> None:
    before = inventory(stack)
    process = start(stack, SCRATCH)
    proxy.on("PutObject", first(lambda: process.send_signal(signal.SIGTERM)), key="/icepress-")

    outcome = finish(process)

    assert outcome.status == 128 + signal.SIGTERM, outcome.output
    assert "it was interrupted" in outcome.output
    assert not outcome.has("passed", "A writer wins")
    assert inventory(stack) == before


@pytest.mark.slow
def test_it_refuses_to_work_on_or_in_a_table(stack: Stack, lake: Lake) -> None:
    table = lake.table(files=1)
    before = inventory(stack)

    selftest(stack, SCRATCH, "--table", table.name).refused(f"the table {table.name} exists")
    selftest(stack, f"s3://{BUCKET}/{table.folder}data").refused(f"the location of {table.name}")

    assert inventory(stack) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ([f"s3://{BUCKET}/{PREFIX}/../other"], "must look like s3://BUCKET/FOLDER"),
        ([f"s3://{BUCKET}/{PREFIX}2"], f"Name a prefix within s3://{BUCKET}/{PREFIX}/"),
        ([SCRATCH, "--table", "db.tmp_new"], "its ExcludeTables is db.tmp_*"),
        ([SCRATCH, "--database", "sales"], "no new table in the database sales"),
    ],
)
def test_it_refuses_what_the_stack_does_not_cover(
    stack: Stack, arguments: list[str], phrase: str
) -> None:
    selftest(stack, *arguments).refused(phrase)


def test_it_names_the_packages_that_are_missing(stack: Stack) -> None:
    done = subprocess.run(
        [sys.executable, "-S", SELFTEST, SCRATCH],
        env=stack.emulator.environment(),
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )

    assert done.returncode == 2
    assert "pyiceberg 0.12 or later" in done.stderr
    assert "pip install" in done.stderr
