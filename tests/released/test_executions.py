"""An execution that a release began ends well if the functions are updated before any of its steps.

On AWS such an execution keeps the definition that it started with, so these walk the release's.
"""

import json

import pytest

from tests.released.cloud import TABLE
from tests.released.contents import rows_in
from tests.released.executions import reply_of, take_step
from tests.released.facts import assert_still_true, json_facts
from tests.released.releases import FOLDER
from tests.released.scenes import scenes_named
from tests.support.aws.athena import Query
from tests.support.aws.state_machine import Walker


def runs_in(history):
    """How many files a run compacts depends on the deadlines that it meets, so that is left out."""
    (table,) = history
    return [(run["run"], run["trigger"], run["status"]) for run in table["runs"]]


@pytest.mark.parametrize(("release", "name"), scenes_named("execution-"))
def test_an_execution_is_finished_by_todays_functions(cloud, restore, release, name):
    scene = restore(name)
    released = json.loads(scene.files["execution.json"])
    taken = scene.notes["steps_taken"]
    cloud.athena.queries = [Query(*query) for query in scene.notes["athena"]["queries"]]
    cloud.athena.endings = scene.notes["athena"]["endings"]
    definition = json.loads((FOLDER / release / "maintain.asl.json").read_text())
    outcomes = []

    def call(resource, event):
        if len(outcomes) < taken:
            outcomes.append(released["steps"][len(outcomes)])
        else:
            outcomes.append(take_step(cloud, resource, event))
        return reply_of(outcomes[-1])

    ended = Walker(call, released["arn"]).run(released["input"], definition)

    ending = released["ending"]
    assert (ended.status, ended.error) == (ending["status"], ending["error"]), ended.cause
    assert_still_true(json_facts("output", ending["output"]), json_facts("output", ended.output))
    assert runs_in(cloud.icepress("history", TABLE)["tables"]) == runs_in(released["history"])
    if released["rows"]:
        assert rows_in(cloud.table()) == released["rows"]

    # The functions are not all updated at once, so one of the release's may be given this reply.
    step, today = released["steps"][taken], outcomes[taken]
    if (step["resource"], step.get("error")) == ("RewriteChunkFunctionArn", "Icepress.NotFound"):
        # The release failed a whole chunk for one missing file. Now the commit reports that file.
        assert "error" not in today
        return
    assert today.get("error") == step.get("error")
    if not step["is_hurried"]:
        assert_still_true(
            json_facts("reply", step.get("reply")), json_facts("reply", today.get("reply"))
        )
