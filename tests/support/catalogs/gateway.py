"""A proxy in front of Iceberg's REST server. It injects faults, and adds what a service would."""

import json
import re
from collections.abc import Callable
from typing import Any

from tests.support.aws.proxy import Fault, Forward, Proxy, Reply, Request

Gate = Callable[[Request], Reply | None]

OPERATIONS = {
    "GetToken": r"POST .*/tokens",
    "GetConfig": r"GET /v1/config",
    "ListNamespaces": r"GET .*/namespaces",
    "ListTables": r"GET .*/namespaces/[^/]+/tables",
    "LoadTable": r"GET .*/tables/[^/]+",
    "CommitTable": r"POST .*/tables/[^/]+",
}


class Gateway(Proxy):
    """Requests have the names in `OPERATIONS`, for `on` and `seen`."""

    gate: Gate | None = None
    """Sees each request first. A reply of its own turns the request away."""

    def reset(self) -> None:
        super().reset()
        self.gate = None

    def answer(self, request: Request) -> Reply | None:
        line = f"{request.method} {request.target.partition('?')[0]}"
        names = (name for name, pattern in OPERATIONS.items() if re.fullmatch(pattern, line))
        request.operation = next(names, line)
        return (self.gate and self.gate(request)) or super().answer(request)


def json_reply(body: Any, status: int = 200) -> Reply:
    return Reply(status, {"Content-Type": "application/json"}, json.dumps(body).encode())


def error_reply(status: int, message: str = "made by the proxy") -> Reply:
    return json_reply({"error": {"message": message, "type": "Exception", "code": status}}, status)


def refuse(status: int, message: str = "made by the proxy") -> Fault:
    return lambda _request, _forward: error_reply(status, message)


def land_then(status: int) -> Fault:
    """The server takes the request, and the client is told otherwise."""

    def fault(_request: Request, forward: Forward) -> Reply:
        forward()
        return error_reply(status)

    return fault


def amend(change: Callable[[dict[str, Any]], object]) -> Fault:
    """Changes the server's JSON in place, if it is not an error."""

    def fault(_request: Request, forward: Forward) -> Reply:
        reply = forward()
        if reply.status != 200:
            return reply
        body = json.loads(reply.body)
        change(body)
        return json_reply(body)

    return fault
