"""The rewrite step on S3, by the `rewrite-chunk` function and by the command line.

Each side plans and commits by its own means, but only the step between is timed, as one process on
one core. Both keep their plan in S3.
"""

import json
from typing import Any

from tests.bench import s3
from tests.bench.compaction import OUTPUT_MB
from tests.bench.engines import Engine
from tests.bench.measure import CPU, PEAK, WALL, Figures, measure, require
from tests.bench.packages.glue import in_glue
from tests.bench.packages.runtime import invoke
from tests.bench.s3_compaction import LINEITEM_ON_S3, STATE, compact_on_s3
from tests.bench.workload import Job, Workload
from tests.support.paths import binary

# The two would otherwise have different defaults.
OPTIONS = {"rules": "spark", "memory-budget-bytes": str(2**30)}


def time_rewrite_step(engine: Engine, scale: float) -> Figures:
    """The counts of requests are left out, since they include the other steps."""
    figures = compact_on_s3(engine, Workload(LINEITEM_ON_S3), scale)
    return {name: figures[name] for name in (WALL, CPU, PEAK, OUTPUT_MB)}


def _by_function(job: Job) -> Figures:
    assert job.server is not None
    with in_glue(job) as places:
        variables = places | {"ICEPRESS_STATE": STATE, "ICEPRESS_TABLES": job.table.name}
        execution_input = {"table": job.table.name, "vacuum": False, **OPTIONS}
        start = {"action": "start", "execution_id": "benchmark", "input": execution_input}
        _, (planned,) = invoke("plan", [start], variables)
        run, items = planned["run"], planned["items"]
        require(items is not None, f"it planned no rewrite: {run['error']}")

        batches = json.loads(job.server.get(f"s3://{items['bucket']}/{items['key']}"))
        events = [{"action": "rewrite", "run": run, "item": batch} for batch in batches]
        figures, replies = invoke("rewrite-chunk", events, variables)
        require(all(reply["status"] == "done" for reply in replies), "it left chunks undone")

        invoke("commit", [{"run": run}], variables)
    return figures


def _by_command_line(job: Job) -> Figures:
    plan = f"{STATE}/plan"
    options = [f"--{name}={value}" for name, value in OPTIONS.items()]
    with in_glue(job) as variables:

        def run(*words: str) -> tuple[Figures, dict[str, Any]]:
            command = [binary("icepress"), "--catalog", "glue", "--state", STATE, "--json", *words]
            return measure(command, job.scratch, variables, s3.client_core())

        run("plan", job.table.name, "--out", plan, *options)
        figures, _ = run("rewrite", plan)
        run("commit", plan)
    return figures


FUNCTION = Engine("icepress", "`rewrite-chunk` from its zip", _by_function)
COMMAND_LINE = Engine("icepress", "`icepress rewrite`", _by_command_line)
