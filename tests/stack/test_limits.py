"""The real functions at a scale that could break Step Functions' limits. No emulator has them.

The proxy stands in for what there are thousands of. `Walker` fails a run whose payload or history
grows too large.
"""

import json
import re
from collections import Counter
from typing import Any
from uuid import UUID

import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from tests.support.aws.proxy import Proxy, Reply, json_reply, refuse
from tests.support.aws.stack import MAX_CONCURRENCY
from tests.support.aws.state_machine import PAYLOAD_LIMIT, Walker, invoke
from tests.support.aws.tables import BUCKET, DATABASE, Table

TABLES = 5000
CHUNKS = 10_000
EACH_FILE_ALONE = {"rewrite_all": True, "max_file_group_input_files": 1}


def list_absent_files(table: Table, count: int, size: int) -> None:
    with table.load().transaction() as change, change.update_snapshot().fast_append() as add:
        for number in range(count):
            file = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=f"s3://{BUCKET}/{table.folder}data/{number:0200}.parquet",
                file_format=FileFormat.PARQUET,
                partition=Record(),
                record_count=1,
                file_size_in_bytes=size,
            )
            add.append_data_file(file)


def list_copies(proxy: Proxy, model: Table) -> None:
    """Has Glue list thousands of tables like `model`, and Step Functions pretend to start them."""
    metadata, entry = model.load().metadata, model.glue()
    text = metadata.model_dump_json()

    def a_page_of_tables(request, forward):
        if request.json["DatabaseName"] != DATABASE:
            return forward()
        start = int(request.json.get("NextToken", 0))
        page = [
            {
                "Name": f"{'long_' * 40}{number}",
                "Parameters": entry["Parameters"]
                | {"metadata_location": f"s3://{BUCKET}/copies/{number}.metadata.json"},
            }
            for number in range(start, start + 100)
        ]
        more = {"NextToken": str(start + 100)} if start + 100 < TABLES else {}
        return json_reply(200, {"TableList": page, **more})

    def metadata_with_a_uuid_of_its_own(request, _forward):
        number = int(re.search(r"(\d+)\.metadata", request.key)[1])
        copy = text.replace(str(metadata.table_uuid), str(UUID(int=number)))
        return Reply(200, {}, copy.encode())

    def start(request, _forward):
        return json_reply(200, {"executionArn": request.json["name"], "startDate": 0})

    proxy.on("GetTables", a_page_of_tables)
    proxy.on("GetObject", metadata_with_a_uuid_of_its_own, key="^copies/")
    proxy.on("GetObject", refuse(404, "NoSuchKey"), key="^tables/00000000-")
    proxy.on("StartExecution", start)


@pytest.mark.slow
def test_5000_due_tables_are_a_backlog_and_each_execution_is_told_only_of_its_own(
    stack, lake, runs, proxy
):
    list_copies(proxy, lake.table(files=1))

    reply = stack.sweep()

    room = MAX_CONCURRENCY - 3
    assert (reply["examined"], reply["started"], reply["waiting"]) == (TABLES, room, TABLES - room)
    assert len(json.dumps(reply)) < 1024
    asked = [request.json for request in proxy.seen("StartExecution")]
    assert len({start["name"] for start in asked}) == len(asked) == room
    for start in asked:
        assert len(start["input"]) < 1024
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,80}", start["name"])


def test_a_plan_of_10000_chunks_stays_within_the_payload_and_history_limits(stack, lake, proxy):
    table, steps = lake.table(files=0), Counter()
    list_absent_files(table, 1, size=200 * 2**20)
    given = {"table": table.name, **EACH_FILE_ALONE}
    # A repeated start takes up the stored plan, so it need not write 10,000 files first.
    invoke(stack, "PlanFunctionArn", {"action": "start", "execution_id": "many", "input": given})
    (key,) = (key for key in stack.state() if key.endswith("/plan.json"))
    plan = json.loads(stack.get(key))
    chunks = [plan["chunks"][0] | {"group": number} for number in range(CHUNKS)]
    stack.put(key, json.dumps(plan | {"id": f"{plan['id']}0", "chunks": chunks}))

    def started_and_finished_for_real(resource: str, event: dict[str, Any]) -> Any:
        steps[resource] += 1
        if resource == "RewriteChunkFunctionArn":
            return event | {"status": "done"}
        if resource == "CommitFunctionArn":
            return event | {"next": "finish"}
        return invoke(stack, resource, event)

    walker = Walker(started_and_finished_for_real, "many")

    walker.run(given).succeeded()

    assert steps["RewriteChunkFunctionArn"] == CHUNKS
    # Each chunk has a history of its own.
    assert walker.events < 100


def test_what_the_commit_hands_on_does_not_grow_with_the_chunks_that_failed(stack, lake, proxy):
    def size_of_reply(chunks: int) -> int:
        table, sizes = lake.table(files=0), {}
        list_absent_files(table, chunks, size=1000)

        def measure(resource: str, event: dict[str, Any]) -> Any:
            reply = invoke(stack, resource, event)
            sizes[resource] = len(json.dumps(reply))
            return reply

        execution = Walker(measure, f"failing-{chunks}").run(
            {"table": table.name, **EACH_FILE_ALONE}
        )
        execution.failed("Icepress.NotFound")
        return sizes["CommitFunctionArn"]

    few, many = size_of_reply(21), size_of_reply(31)

    assert few + (many - few) / 10 * CHUNKS < PAYLOAD_LIMIT


def test_work_that_remains_after_the_last_round_makes_the_table_due_again(stack, lake):
    table = lake.table(files=8)
    in_pairs = {
        "table": table.name,
        "rules": "spark",
        "min_input_files": 2,
        "max_file_group_input_files": 2,
    }

    def skipping_to_the_last_round(resource, event):
        reply = invoke(stack, resource, event)
        if resource == "CommitFunctionArn" and reply["next"] == "plan":
            reply["run"]["round"] = 10
        return reply

    summary = Walker(skipping_to_the_last_round, "ten-rounds").run(in_pairs).succeeded()

    assert (summary["compaction"]["rounds"], summary["compaction"]["files_after"]) == (2, 2)
    uuid = table.load().metadata.table_uuid
    assert json.loads(stack.get(f"tables/{uuid}/standing.json"))["work_remains"]
