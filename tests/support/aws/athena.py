"""An Athena that runs nothing: each new query ends as the test's script says."""

import threading
from dataclasses import dataclass
from typing import Any

from tests.support.aws.proxy import Reply, Request, Server, error_reply, json_reply
from tests.support.aws.tables import Table

Status = dict[str, Any]


def failed(reason: str) -> Status:
    error = {"ErrorCategory": 2, "ErrorType": 233, "Retryable": False, "ErrorMessage": reason}
    return {"State": "FAILED", "StateChangeReason": reason, "AthenaError": error}


SUCCEEDED: Status = {"State": "SUCCEEDED"}
MORE_RUNS_NEEDED = failed("ICEBERG_VACUUM_MORE_RUNS_NEEDED: Removed 20000 files in this round.")
COMMIT_ERROR = failed("ICEBERG_COMMIT_ERROR: Failed to commit Iceberg update to the table.")


def with_athena(table: Table) -> dict[str, str]:
    """The input of an execution that leaves the vacuum to Athena."""
    return {"table": table.name, "vacuum_engine": "athena"}


@dataclass
class Query:
    request: dict[str, Any]
    # What the coming polls will see. The last one stays.
    statuses: list[Status]


class Athena(Server):
    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.queries: list[Query] = []
        self.endings: list[Status] = []
        self._refusals: dict[str, list[tuple[str, str]]] = {}

    def refuse(self, operation: str, code: str, message: str, times: int) -> None:
        self._refusals[operation] = [(code, message)] * times

    def answer(self, request: Request) -> Reply:
        with self._lock:
            if refusals := self._refusals.get(request.operation):
                return error_reply(request, 400, *refusals.pop())
            match request.operation:
                case "StartQueryExecution":
                    return self._start(request)
                case "GetQueryExecution":
                    return self._poll(request.json["QueryExecutionId"])
                case "StopQueryExecution":
                    return json_reply(200, {})
            return error_reply(request, 400, "UnknownOperationException", request.operation)

    def _start(self, request: Request) -> Reply:
        """As on AWS, a token that was used before gives the earlier query again."""
        token = request.json["ClientRequestToken"]
        if not 32 <= len(token) <= 128:
            return error_reply(request, 400, "InvalidRequestException", "Bad token length")
        tokens = [query.request["ClientRequestToken"] for query in self.queries]
        if token not in tokens:
            tokens.append(token)
            ending = self.endings.pop(0) if self.endings else SUCCEEDED
            statuses = [{"State": "QUEUED"}, {"State": "RUNNING"}, ending]
            self.queries.append(Query(request.json, statuses))
        number = tokens.index(token)
        if self.queries[number].request != request.json:
            return error_reply(request, 400, "InvalidRequestException", "Parameters differ")
        return json_reply(200, {"QueryExecutionId": f"query-{number}"})

    def _poll(self, query_id: str) -> Reply:
        statuses = self.queries[int(query_id.removeprefix("query-"))].statuses
        status = statuses.pop(0) if len(statuses) > 1 else statuses[0]
        return json_reply(200, {"QueryExecution": {"QueryExecutionId": query_id, "Status": status}})
