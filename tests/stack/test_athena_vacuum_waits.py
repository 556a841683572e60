"""Athena's VACUUM knows of no job and no grace period, so it is put off while it would do harm."""

import time
from collections.abc import Callable

import pytest

from tests.support.aws.athena import with_athena
from tests.support.aws.tables import Lake, Table

pytestmark = pytest.mark.usefixtures("proxy")

DAY_SECONDS = 86_400
# With a retention age of its own, a table keeps nothing for streaming readers.
FIVE_DAYS = {"vacuum_max_snapshot_age_seconds": str(5 * DAY_SECONDS)}
CHECKPOINTS = {
    "Flink": {"flink.job-id": "a1" * 16, "flink.max-committed-checkpoint-id": "7"},
    "Spark": {"spark.sql.streaming.queryId": "q-1", "spark.sql.streaming.epochId": "7"},
    "Kafka Connect": {"kafka.connect.offsets.control.sink": '{"0":7}'},
}


@pytest.fixture(params=["stack", "command line"])
def maintain(request: pytest.FixtureRequest, athena) -> Callable[[Table], str]:
    """Maintains a table with Athena as its vacuum engine, and gives the run's message."""

    def on_the_stack(table: Table) -> str:
        summary = request.getfixturevalue("stack").run(with_athena(table)).succeeded()
        assert summary["vacuum"]["status"] == ("done" if athena.queries else "skipped")
        return summary["vacuum"]["message"]

    def by_hand(table: Table) -> str:
        icepress = request.getfixturevalue("icepress")
        endpoint = {"AWS_ENDPOINT_URL_ATHENA": athena.url}
        outcome = icepress("maintain", table.name, "--vacuum-engine=athena", env=endpoint)
        return outcome.report["tables"][0]["message"]

    if request.param == "stack":
        request.getfixturevalue("stack").forget()
        return on_the_stack
    return by_hand


def set_ages(table: Table, *days: float) -> None:
    """Gives each snapshot its age, oldest first."""
    with table.edit_metadata() as metadata:
        by_id = {}
        for snapshot, age in zip(metadata["snapshots"], days, strict=True):
            snapshot["timestamp-ms"] = int((time.time() - age * DAY_SECONDS) * 1000)
            by_id[snapshot["snapshot-id"]] = snapshot
        for entry in metadata["snapshot-log"]:
            entry["timestamp-ms"] = by_id[entry["snapshot-id"]]["timestamp-ms"]


def with_checkpoint(lake: Lake, job: str, age: float) -> Table:
    """The job's checkpoint is that many days old, and another writer has committed since."""
    table = lake.table(files=2, properties=FIVE_DAYS)
    set_ages(table, age, 1)
    with table.edit_metadata() as metadata:
        metadata["snapshots"][0]["summary"] |= CHECKPOINTS[job]
    return table


@pytest.mark.parametrize("job", CHECKPOINTS)
def test_it_waits_for_a_jobs_checkpoint(maintain, lake, athena, job):
    message = maintain(with_checkpoint(lake, job, age=10))

    assert athena.requests == []
    assert job in message


def test_it_waits_for_the_readers_of_an_idle_table(maintain, lake, athena, icepress):
    table = lake.table()
    icepress("compact", table.name)
    set_ages(table, *[10] * 5, 9)

    message = maintain(table)

    assert athena.requests == []
    assert "streaming" in message


def test_it_does_not_take_the_files_that_the_same_run_has_just_replaced(maintain, lake, athena):
    table = lake.table(properties=FIVE_DAYS)
    set_ages(table, *[10] * 5)

    message = maintain(table)

    table.assert_compacted()
    assert athena.requests == []
    assert "VACUUM" in message


@pytest.mark.parametrize("age", [2, 40], ids=["within the retention", "past the checkpoint age"])
def test_it_runs_if_it_takes_no_checkpoint_that_is_needed(stack, lake, athena, age):
    stack.run(with_athena(with_checkpoint(lake, "Flink", age))).succeeded()

    assert [query.request["QueryString"] for query in athena.queries] == ["VACUUM events"]


def test_it_runs_once_the_replaced_snapshot_has_had_its_time(stack, lake, athena, icepress):
    table = lake.table(properties=FIVE_DAYS)
    icepress("compact", table.name)
    set_ages(table, *[10] * 5, 6)

    stack.run(with_athena(table)).succeeded()

    assert [query.request["QueryString"] for query in athena.queries] == ["VACUUM events"]
