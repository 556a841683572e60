"""The state machine's paths and limits, with scripted functions that may misbehave."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from tests.support.aws.stack import Execution
from tests.support.aws.state_machine import DEFINITION, StateError, Walker

SUMMARY = {"table": "db.events", "status": "done"}
THROTTLED = "Lambda.TooManyRequestsException"
STEPS_OF_A_RUN = ["plan", "items", "commit", "vacuum"]


class Functions:
    """A healthy run of two rounds. A test replaces the step that it is about."""

    def __init__(self, **replaced: Callable[[dict[str, Any]], Any]) -> None:
        self.replaced = replaced
        self.calls: Counter[str] = Counter()
        self.last: dict[str, Any] = {}

    def run(self) -> Execution:
        return Walker(self, "execution").run({"table": "db.events"})

    def __call__(self, resource: str, event: dict[str, Any]) -> Any:
        names = {
            "CommitFunctionArn": "commit",
            "VacuumLoopFunctionArn": "vacuum",
            "GetObjectArn": "items",
        }
        step = names.get(resource) or event["action"]
        self.calls[step] += 1
        self.last[step] = event
        return (self.replaced.get(step) or getattr(self, step))(event)

    def start(self, _event):
        return self.plan({"run": {"round": 1}})

    def plan(self, event):
        items = {"bucket": "b", "key": "k", "concurrency": 2 + event["run"]["round"]}
        return {"next": "rewrite", "run": event["run"], "items": items}

    def items(self, _event):
        return [[0], [1]]

    def rewrite(self, event):
        return {**event, "status": "done", "invocations": event["invocations"] + 1}

    def record_failure(self, _event):
        return {"status": "done"}

    def commit(self, event):
        done = event["run"]["round"]
        return {"next": "plan" if done == 1 else "vacuum", "run": {"round": done + 1}}

    def vacuum(self, event):
        steps = event["run"].get("steps", 0) + 1
        run = {**event["run"], "steps": steps}
        status = "waiting" if steps < 3 else "done"
        return {"status": status, "wait_seconds": 5, "steps": steps, "run": run}

    def finish(self, event):
        error = event["error"] or {"Error": "", "Cause": ""}
        reply = {"failed": bool(event["error"]), "error": error["Error"], "cause": error["Cause"]}
        return {**reply, "summary": SUMMARY}


def raises(name: str, cause: str = "plain text, not JSON") -> Callable[[Any], Any]:
    def step(_event):
        raise StateError(name, cause)

    return step


def failing_first(errors: list[str], step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Each success comes after all of `errors`."""
    coming = list(errors)

    def flaky(event):
        if coming:
            raise StateError(coming.pop())
        coming.extend(errors)
        return step(event)

    return flaky


def endless_commit(event):
    return {"next": "plan", "run": {"round": event["run"]["round"] + 1}}


def endless_vacuum(event):
    return {**Functions().vacuum(event), "status": "waiting"}


def states(machine: dict[str, Any] = DEFINITION) -> Iterator[dict[str, Any]]:
    for state in machine["States"].values():
        yield state
        if "ItemProcessor" in state:
            yield from states(state["ItemProcessor"])


def test_a_run_plans_again_while_work_remains_then_vacuums_and_gives_the_summary():
    functions = Functions()

    assert functions.run().succeeded() == SUMMARY
    expected = {"start": 1, "plan": 1, "items": 2, "rewrite": 4, "commit": 2, "vacuum": 3}
    assert functions.calls == {**expected, "finish": 1}


@pytest.mark.parametrize("step", ["commit", "vacuum", "finish"])
def test_a_plan_without_chunks_goes_straight_to_the_step_it_names(step):
    functions = Functions(start=lambda _: {"next": step, "run": {"round": 2}, "items": None})

    functions.run().succeeded()

    assert list(functions.calls)[:2] == ["start", step]


@pytest.mark.parametrize("error", ["Icepress.AccessDenied", "States.DataLimitExceeded"])
@pytest.mark.parametrize("step", STEPS_OF_A_RUN)
def test_a_permanent_error_is_not_retried_and_ends_the_run_through_finish(step, error):
    functions = Functions(**{step: raises(error, "the real cause")})

    assert functions.run().failed(error) == "the real cause"
    assert (functions.calls[step], functions.calls["finish"]) == (1, 1)


@pytest.mark.parametrize("step", ["start", "plan", "rewrite", "commit", "vacuum", "finish"])
def test_passing_errors_are_retried(step):
    errors = ["Icepress.Transient", "Icepress.CommitUnknown", THROTTLED, "Sandbox.Timedout"]
    functions = Functions(**{step: failing_first(errors, getattr(Functions(), step))})

    assert functions.run().succeeded() == SUMMARY
    assert functions.calls["record_failure"] == 0


def test_a_failed_start_ends_with_its_own_error():
    functions = Functions(start=raises("Icepress.InvalidInput", "unknown key"))

    assert functions.run().failed("Icepress.InvalidInput") == "unknown key"


def test_a_failed_finish_does_not_hide_an_earlier_error():
    broken = {"finish": raises("Icepress.AccessDenied", "lease")}

    assert Functions(**broken).run().failed("Icepress.AccessDenied") == "lease"
    both = Functions(**broken, commit=raises("Icepress.Corrupt", "manifest"))
    assert both.run().failed("Icepress.Corrupt") == "manifest"


def test_a_step_that_the_machine_does_not_have_is_named():
    functions = Functions(commit=lambda event: {"next": "sort", "run": event["run"]})

    assert "sort" in functions.run().failed("Icepress.Internal")


def test_a_chunk_that_keeps_crashing_is_recorded_and_the_round_is_still_committed():
    functions = Functions(rewrite=raises("Runtime.ExitError", "signal: killed"))

    functions.run()

    recorded = functions.last["record_failure"]
    assert recorded["error"] == {"Error": "Runtime.ExitError", "Cause": "signal: killed"}
    assert recorded["item"] == [1]
    assert functions.calls["record_failure"] == 2 * functions.calls["commit"]


def test_a_failure_that_cannot_be_recorded_commits_what_is_done_and_fails_the_run():
    denied = raises("Icepress.AccessDenied")
    functions = Functions(rewrite=denied, record_failure=denied)

    assert "Map Run" in functions.run().failed("Icepress.RewriteStopped")
    assert (functions.calls["commit"], functions.calls["plan"]) == (1, 0)


def test_a_chunk_that_never_ends_is_given_up():
    functions = Functions(
        rewrite=lambda event: {**Functions().rewrite(event), "status": "more_runs_needed"}
    )

    functions.run()

    assert functions.last["record_failure"]["error"]["Error"] == "Icepress.LimitReached"


def test_compaction_that_never_ends_is_given_up():
    functions = Functions(commit=endless_commit)

    assert "rounds" in functions.run().failed("Icepress.LimitReached")
    assert functions.calls["finish"] == 1


@pytest.mark.parametrize("retries", [0, 1, 20])
def test_the_longest_run_reaches_finish_within_the_history_limit(retries):
    """Twelve throttled rounds, and a vacuum that never ends and is throttled at the last."""
    worst = [THROTTLED] * 20 + ["Icepress.Transient"] * 5 + ["Sandbox.Timedout"] * 2
    throttled_vacuum = failing_first([THROTTLED] * retries, endless_vacuum)

    def vacuum(event):
        late = event["run"].get("steps", 0) > 2000 - 500 / max(retries, 1)
        return (throttled_vacuum if late else endless_vacuum)(event)

    def commit(event):
        return {**endless_commit(event), "next": "plan" if event["run"]["round"] < 12 else "vacuum"}

    functions = Functions(
        plan=failing_first(worst, Functions().plan),
        commit=failing_first(worst, commit),
        vacuum=vacuum,
    )

    assert "vacuum" in functions.run().failed("Icepress.LimitReached")
    assert functions.calls["vacuum"] > 2000
    assert functions.calls["finish"] == 1


def test_a_vacuum_that_is_throttled_at_every_step_is_given_up_within_the_history_limit():
    functions = Functions(vacuum=failing_first([THROTTLED] * 5, endless_vacuum))

    assert "retries" in functions.run().failed("Icepress.LimitReached")


def test_the_outputs_of_ten_thousand_failed_chunks_fit_in_a_payload():
    functions = Functions(
        start=lambda _: Functions().plan({"run": {"round": 2}}),
        items=lambda _: [[number] for number in range(10_000)],
        rewrite=raises("Icepress.Corrupt", "x" * 1000),
    )

    functions.run().succeeded()

    assert functions.calls["record_failure"] == 10_000


def test_each_round_runs_as_many_chunks_at_once_as_its_plan_allows():
    walker = Walker(Functions(), "execution")

    walker.run({"table": "db.events"}).succeeded()

    assert walker.concurrencies == [3, 4]


def test_retries_have_jitter_and_tasks_and_maps_have_limits():
    assert DEFINITION["TimeoutSeconds"] > 0
    for state in states():
        assert all(retrier["JitterStrategy"] == "FULL" for retrier in state.get("Retry", []))
        assert state["Type"] != "Task" or state["TimeoutSeconds"] > 0
        assert state["Type"] != "Map" or state["MaxConcurrencyPath"]
    # An Express child would be stopped after five minutes.
    children = DEFINITION["States"]["Rewrite"]["ItemProcessor"]["ProcessorConfig"]
    assert children == {"Mode": "DISTRIBUTED", "ExecutionType": "STANDARD"}
