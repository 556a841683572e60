"""A plan that is edited in the state bucket cannot turn the functions on another table."""

import json
from typing import Any

import pytest

from tests.support.aws.state_machine import Walker, invoke

pytestmark = pytest.mark.usefixtures("proxy")


@pytest.mark.parametrize("edit", ["location", "whole table"])
def test_an_edited_plan_writes_nothing_into_another_tables_folder(stack, lake, edit):
    table, other = lake.table(files=2), lake.table("tmp_excluded", files=0)
    before = table.objects(), other.objects(), other.glue()

    def tampering(resource: str, event: dict[str, Any]) -> Any:
        if resource == "RewriteChunkFunctionArn":
            (key,) = (key for key in stack.state() if key.endswith("/plan.json"))
            plan = json.loads(stack.get(key))
            plan["definition"]["location"] = other.load().location()
            if edit == "whole table":
                plan["definition"]["uuid"] = str(other.load().metadata.table_uuid)
                plan["table"] = other.name
            stack.put(key, json.dumps(plan))
        return invoke(stack, resource, event)

    execution = Walker(tampering, edit).run({"table": table.name, "min_input_files": 2})

    assert (table.objects(), other.objects(), other.glue()) == before
    execution.failed("Icepress.Refused")
