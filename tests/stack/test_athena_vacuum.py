"""The deployed vacuum loop with Athena as its engine, against a scripted server."""

import pytest

from tests.support.aws.athena import COMMIT_ERROR, MORE_RUNS_NEEDED, SUCCEEDED, failed, with_athena
from tests.support.aws.state_machine import Walker, invoke
from tests.support.aws.tables import Lake, Table

pytestmark = pytest.mark.usefixtures("proxy")


@pytest.fixture
def table(lake: Lake) -> Table:
    """With nothing to compact."""
    return lake.table(files=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("operation", "code"),
    [
        ("StartQueryExecution", "TooManyRequestsException"),
        ("GetQueryExecution", "ThrottlingException"),
    ],
)
def test_throttling_that_outlasts_the_sdks_retries_is_waited_out(
    stack, table, athena, operation, code
):
    athena.refuse(operation, code, "Rate exceeded", times=4)

    assert stack.run(with_athena(table)).succeeded()["vacuum"]["status"] == "done"
    assert len(athena.seen(operation)) > 4
    assert len(athena.queries) == 1


def test_a_commit_error_is_retried_with_a_new_token(stack, table, athena):
    athena.endings = [COMMIT_ERROR, MORE_RUNS_NEEDED, COMMIT_ERROR, SUCCEEDED]

    assert stack.run(with_athena(table)).succeeded()["vacuum"]["status"] == "done"
    assert len(athena.queries) == 4


def test_losing_every_commit_to_writers_ends_the_run_and_is_no_failure(stack, table, athena):
    athena.endings = [COMMIT_ERROR] * 50

    message = stack.run(with_athena(table)).succeeded()["message"]

    assert "lost to writers" in message
    assert COMMIT_ERROR["StateChangeReason"] in message
    assert 1 < len(athena.queries) < 50


@pytest.mark.slow
def test_throttled_queries_without_end_fail_the_run_with_athenas_reason(stack, table, athena):
    athena.endings = [failed("ThrottlingException: Rate exceeded")] * 50

    cause = stack.run(with_athena(table)).failed("Icepress.AthenaFailed")

    assert "ThrottlingException: Rate exceeded" in cause
    assert 1 < len(athena.queries) < 50


@pytest.mark.parametrize(
    "ending",
    [
        failed('GENERIC_INTERNAL_ERROR: Path missing in file system location: "s3://lake"'),
        {"State": "CANCELLED", "StateChangeReason": "Query timeout"},
    ],
    ids=["failed", "cancelled"],
)
def test_any_other_ending_fails_the_run_with_athenas_reason(stack, table, athena, ending):
    athena.endings = [MORE_RUNS_NEEDED, ending]

    cause = stack.run(with_athena(table)).failed("Icepress.AthenaFailed")

    assert ending["StateChangeReason"] in cause
    assert len(athena.queries) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "error", "named"),
    [
        ("InvalidRequestException", "Icepress.AthenaFailed", "No output location provided"),
        ("AccessDeniedException", "Icepress.AccessDenied", "athena:StartQueryExecution"),
    ],
)
def test_a_query_that_cannot_start_fails_the_run_but_keeps_the_compaction(
    stack, lake, athena, code, error, named
):
    table = lake.table()
    athena.refuse("StartQueryExecution", code, "No output location provided", times=50)

    assert named in stack.run(with_athena(table)).failed(error)
    assert len(athena.seen("StartQueryExecution")) == 1
    table.assert_compacted()


@pytest.mark.slow
def test_a_query_that_never_ends_is_stopped_when_the_loop_gives_up(stack, table, athena):
    athena.endings = [{"State": "RUNNING"}]

    def skipping_ahead(resource, event):
        reply = invoke(stack, resource, event)
        if resource == "VacuumLoopFunctionArn":
            reply["run"]["vacuum"]["steps"] += 499
        return reply

    Walker(skipping_ahead, "endless").run(with_athena(table)).failed("Icepress.LimitReached")

    stopped = [request.json for request in athena.seen("StopQueryExecution")]
    assert stopped == [{"QueryExecutionId": "query-0"}]


def test_a_table_that_forbids_deletion_is_not_vacuumed(stack, table, athena):
    table.load().transaction().set_properties({"gc.enabled": "false"}).commit_transaction()

    assert "gc.enabled" in stack.run(with_athena(table)).succeeded()["vacuum"]["message"]
    assert athena.requests == []


@pytest.mark.parametrize("name", ["2024-events", "_hidden", "x; drop table y --", "a\"b'c"])
def test_a_name_that_is_not_plain_reaches_athena_only_inside_backticks(stack, lake, athena, name):
    table = lake.table(name, files=1)

    stack.run(with_athena(table)).succeeded()

    assert [query.request["QueryString"] for query in athena.queries] == [f"VACUUM `{name}`"]


@pytest.mark.parametrize("name", ["x`; drop table y --", "x\ny"])
def test_a_name_that_cannot_be_quoted_never_reaches_athena(stack, lake, athena, name):
    table = lake.table(name, files=1)

    stack.run(with_athena(table)).failed("Icepress.InvalidInput")

    assert athena.requests == []
