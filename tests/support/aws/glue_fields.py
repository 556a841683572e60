"""Fields of a Glue table that the emulator does not keep. The proxy adds them to its answers."""

import json
from typing import Any

from tests.support.aws.proxy import Forward, Proxy, Reply, Request, json_reply
from tests.support.aws.tables import Table

# The fields that show an owner, each with the words by which icepress names that owner.
OWNERS = {
    "IsMaterializedView": (True, "materialized view"),
    "ViewDefinition": ({"IsProtected": False, "Representations": []}, "materialized view"),
    "FederatedTable": ({"Identifier": "orders", "ConnectionName": "warehouse"}, "federated"),
}


def add_fields(proxy: Proxy, table: Table, fields: dict[str, Any]) -> None:
    def fault(_request: Request, forward: Forward) -> Reply:
        reply = forward()
        if reply.status != 200:
            return reply
        body = json.loads(reply.body)
        for entry in [body["Table"]] if "Table" in body else body["TableList"]:
            if f"{entry['DatabaseName']}.{entry['Name']}" == table.name:
                entry.update(fields)
        return json_reply(200, body)

    proxy.on("GetTable", fault)
    proxy.on("GetTables", fault)
