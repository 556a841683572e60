"""One run of icepress under caps on time and address space, and what came of it."""

import json
import re
import shutil
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from tests.bench.measure import NoResult, measure
from tests.bench.shapes.check import check_rows
from tests.bench.shapes.job import Job
from tests.bench.shapes.shape import GIB
from tests.bench.shapes.workspace import Workspace
from tests.support.paths import binary

NAMES_A_LIMIT = re.compile(r"\b(limit|budget)\b.*\d|\d.*\b(limit|budget)\b")
LOCATION = re.compile(r"file://\S+")
PROBLEM_CHARACTERS = 300


class Ending(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    """icepress reported that the table is over a limit, and harmed no row."""
    FAILED = "FAILED"
    """icepress reported any other error."""
    KILLED = "KILLED"
    """icepress ended without a report, as it does when it runs out of address space."""
    TIMED_OUT = "TIMED OUT"
    WRONG = "WRONG"

    @property
    def is_failure(self) -> bool:
        return self not in (Ending.DONE, Ending.REFUSED)


@dataclass(frozen=True)
class Caps:
    seconds: int = 180
    address_space: int = 6 * GIB

    def command(self) -> list[object]:
        """What goes before a command, to run it under the caps."""
        memory = [shutil.which("prlimit"), f"--as={self.address_space}", "--core=0"]
        # Without --foreground, timeout would kill itself too, and the run's cost would be lost.
        time = ["timeout", "--foreground", "--signal=KILL", self.seconds]
        return [*memory, *time]


@dataclass(frozen=True)
class Trial:
    ending: Ending
    problem: str
    peak_bytes: int
    cpu_seconds: float


def arguments_of(workspace: Workspace, job: Job, budget: int) -> list[str]:
    own = job.arguments(workspace.table.name, workspace.written.shape, budget)
    return [*workspace.global_options, *own]


def run_trial(workspace: Workspace, job: Job, budget: int, caps: Caps) -> Trial:
    command = [*caps.command(), binary("icepress"), *arguments_of(workspace, job, budget)]
    output_of_failure = None
    try:
        measure(command, workspace.work)
    except NoResult as error:
        output_of_failure = str(error)
    # The stopwatch writes this whether or not the command succeeds.
    cost = json.loads((workspace.work / "cost.json").read_text())

    if output_of_failure is None:
        ending, problem = Ending.DONE, ""
    elif cost["wall_seconds"] >= caps.seconds:
        ending, problem = Ending.TIMED_OUT, f"stopped after {caps.seconds} s"
    else:
        ending, problem = _explain(output_of_failure)

    if not ending.is_failure:
        try:
            _check(workspace, job, ending)
        except NoResult as error:
            ending, problem = Ending.WRONG, str(error)
    return Trial(ending, problem[:PROBLEM_CHARACTERS], cost["peak_bytes"], cost["cpu_seconds"])


def _check(workspace: Workspace, job: Job, ending: Ending) -> None:
    is_done = ending is Ending.DONE
    first_location = f"file://{workspace.written.metadata_file}"
    if is_done and workspace.table.metadata_location() == first_location:
        raise NoResult("nothing was committed")
    check_rows(workspace.table, workspace.written, is_done and job.action.rewrites_all)


def _explain(output: str) -> tuple[Ending, str]:
    """Takes the standard output of a run that failed, followed by its standard error."""
    try:
        report, _ = json.JSONDecoder().raw_decode(output)
    except json.JSONDecodeError:
        return Ending.KILLED, output.splitlines()[0]
    messages = _error_messages(report)
    for message in messages:
        own_words = LOCATION.sub("", message)
        if not NAMES_A_LIMIT.search(own_words):
            return Ending.FAILED, message
    return Ending.REFUSED, messages[0]


def _error_messages(report: dict[str, Any]) -> list[str]:
    messages = [failure["message"] for failure in report.get("failures", [])]
    return messages or [report.get("message", "the report gives no reason")]
