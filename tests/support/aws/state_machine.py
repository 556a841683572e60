"""Walks the state machine as strictly as AWS documents, where the emulator is lax.

A missing path, a wrong type or an oversized payload fails the test, and history events are counted.
It knows only the parts of the language that the definition uses, and refuses any other.
"""

import json
import operator
import re
from collections.abc import Callable
from typing import Any

from tests.support.aws.stack import Execution, Stack
from tests.support.paths import REPOSITORY

DEFINITION = json.loads((REPOSITORY / "statemachine/maintain.asl.json").read_text())
PAYLOAD_LIMIT = 256 * 1024
HISTORY_LIMIT = 25_000

# Takes a resource's placeholder, such as "PlanFunctionArn", and its parameters.
Call = Callable[[str, Any], Any]

_COMPARISONS = {
    "StringEquals": operator.eq,
    "BooleanEquals": operator.eq,
    "NumericGreaterThan": operator.gt,
    "NumericLessThan": operator.lt,
}
_INTRINSICS = {"MathAdd": operator.add, "Format": str.format}
_FIELDS = {
    *("Type", "Comment", "Next", "End", "Parameters", "Result", "ResultSelector", "ResultPath"),
    *("OutputPath", "Resource", "TimeoutSeconds", "Retry", "Catch", "Choices", "Default"),
    *("SecondsPath", "Error", "Cause", "ErrorPath", "CausePath", "Label", "ItemReader"),
    *("ItemSelector", "ItemProcessor", "MaxConcurrencyPath", "ToleratedFailureCount"),
}


class StateError(Exception):
    """An error that Retry and Catch can see."""

    def __init__(self, name: str, cause: str = "") -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause


class MissingPathError(AssertionError):
    """On AWS this is States.Runtime, which nothing can catch."""


class Walker:
    """One execution, with its own history."""

    def __init__(self, call: Call, execution_id: str) -> None:
        self._call = call
        self._id = execution_id
        self._context: dict[str, Any] = {"Execution": {"Id": execution_id}}
        self.events = 2
        # How many children each Map was allowed to run at once.
        self.concurrencies: list[int] = []

    def run(self, data: Any, machine: dict[str, Any] = DEFINITION) -> Execution:
        try:
            return Execution("SUCCEEDED", self._walk(machine, data), None, None)
        except StateError as error:
            return Execution("FAILED", None, error.name, error.cause)

    def _walk(self, machine: dict[str, Any], data: Any) -> Any:
        name = machine["StartAt"]
        while name:
            self.events += 2
            assert self.events < HISTORY_LIMIT
            state = machine["States"][name]
            assert state.keys() <= _FIELDS
            name, data = self._step(state, data)
            data = _fits(self._path(state.get("OutputPath", "$"), data))
        return data

    def _step(self, state: dict[str, Any], data: Any) -> tuple[str | None, Any]:
        match state["Type"]:
            case "Choice":
                chosen = (rule["Next"] for rule in state["Choices"] if self._holds(rule, data))
                return next(chosen, state["Default"]), data
            case "Pass":
                result = state.get("Result") or self._fill(state["Parameters"], data)
                return state.get("Next"), _place(result, state, data)
            case "Wait":
                assert type(self._path(state["SecondsPath"], data)) is int
                return state["Next"], data
            case "Succeed":
                return None, data
            case "Fail":
                texts = [
                    state.get(field) or self._path(state[f"{field}Path"], data)
                    for field in ("Error", "Cause")
                ]
                assert all(isinstance(text, str) for text in texts)
                raise StateError(*texts)
        try:
            result = self._retry(state, data)
        except StateError as error:
            catcher = _first_match(state.get("Catch", []), error)
            if catcher is None:
                raise
            caught = {"Error": error.name, "Cause": error.cause}
            return catcher["Next"], _place(caught, catcher, data)
        result = (
            self._fill(state["ResultSelector"], result) if "ResultSelector" in state else result
        )
        return state.get("Next"), _place(result, state, data)

    def _retry(self, state: dict[str, Any], data: Any) -> Any:
        attempt = {"Task": self._task, "Map": self._map}[state["Type"]]
        used: list[dict[str, Any]] = []
        while True:
            self.events += 3
            self._context["State"] = {"RetryCount": len(used)}
            try:
                return _fits(attempt(state, data))
            except StateError as error:
                retrier = _first_match(state.get("Retry", []), error)
                if retrier is None or used.count(retrier) == retrier["MaxAttempts"]:
                    raise
                used.append(retrier)

    def _task(self, task: dict[str, Any], data: Any) -> Any:
        return self._call(task["Resource"].strip("${}"), self._fill(task["Parameters"], data))

    def _map(self, state: dict[str, Any], data: Any) -> list[Any]:
        processor = state["ItemProcessor"]
        assert processor["ProcessorConfig"]["Mode"] == "DISTRIBUTED"
        concurrency = self._path(state["MaxConcurrencyPath"], data)
        assert type(concurrency) is int
        assert concurrency > 0, "on AWS, 0 means 10,000"
        self.concurrencies.append(concurrency)
        outputs = []
        self.events += 2
        for item in self._task(state["ItemReader"], data):
            self._context["Map"] = {"Item": {"Value": item}}
            child = Walker(self._call, f"{self._id}/child")
            ended = child.run(self._fill(state["ItemSelector"], data), processor)
            if ended.status == "FAILED":
                raise StateError("States.ExceedToleratedFailureThreshold")
            outputs.append(ended.output)
        return outputs

    def _holds(self, rule: dict[str, Any], data: Any) -> bool:
        (test,) = rule.keys() - {"Variable", "Next"}
        if test in ("And", "Or"):
            return {"And": all, "Or": any}[test](self._holds(part, data) for part in rule[test])
        value = self._path(rule["Variable"], data)
        if test == "IsNull":
            return bool(rule[test] == (value is None))
        assert type(value) is type(rule[test]), (rule, value)
        return bool(_COMPARISONS[test](value, rule[test]))

    def _fill(self, template: Any, data: Any) -> Any:
        if not isinstance(template, dict):
            return template
        return {
            key.removesuffix(".$"): (self._value if key.endswith(".$") else self._fill)(value, data)
            for key, value in template.items()
        }

    def _value(self, expression: str, data: Any) -> Any:
        if call := re.fullmatch(r"States\.(\w+)\((.*)\)", expression):
            words = re.findall(r"'[^']*'|[^,\s]+", call[2])
            return _INTRINSICS[call[1]](*(self._value(word, data) for word in words))
        return expression[1:-1] if expression.startswith("'") else self._path(expression, data)

    def _path(self, path: str, data: Any) -> Any:
        assert re.fullmatch(r"\$\$?(\.\w+)*", path), path
        value = self._context if path.startswith("$$") else data
        for key in path.split(".")[1:]:
            try:
                value = value[key]
            except (LookupError, TypeError):
                raise MissingPathError(f"{path} is not in {data}") from None
        return value


def invoke(stack: Stack, resource: str, event: dict[str, Any]) -> Any:
    """A `Call` on the real functions of a deployed stack."""
    if resource == "GetObjectArn":
        return json.load(stack.emulator.client("s3").get_object(**event)["Body"])
    function = stack.resources[resource.removesuffix("Arn")]
    reply = stack.emulator.client("lambda").invoke(FunctionName=function, Payload=json.dumps(event))
    payload = json.load(reply["Payload"])
    if "FunctionError" in reply:
        raise StateError(payload["errorType"], json.dumps(payload))
    return payload


def _first_match(handlers: list[dict[str, Any]], error: StateError) -> dict[str, Any] | None:
    names = {error.name} | (set() if error.name == "States.DataLimitExceeded" else {"States.ALL"})
    return next((handler for handler in handlers if names & set(handler["ErrorEquals"])), None)


def _place(result: Any, holder: dict[str, Any], data: Any) -> Any:
    path = holder.get("ResultPath", "$")
    if path in (None, "$"):
        return result if path else data
    assert re.fullmatch(r"\$\.\w+", path), path
    return {**data, path[2:]: result}


def _fits(payload: Any) -> Any:
    assert len(json.dumps(payload)) <= PAYLOAD_LIMIT
    return payload
