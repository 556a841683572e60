"""One request to the engine: its options as text, the wait for its reply, and Ctrl-C."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Union

from icepress import _native
from icepress._errors import IcepressError

Option = Union[str, int, float, bool, timedelta, None]
Progress = Callable[[int, int], object]

# Python runs signal handlers only between two waits.
POLL_SECONDS = 0.1


def call(op: str, progress: Progress | None = None, **request: object) -> dict[str, Any]:
    """Makes a request, and returns the reply.

    Whatever interrupts the wait is raised again once the work has stopped.
    """
    given = {key: value for key, value in request.items() if value is not None}
    running = _native.Call(json.dumps({"op": op, **given}))
    try:
        text = _wait(running, progress)
    except BaseException:
        running.cancel()
        _wait(running, None)
        raise

    reply: dict[str, Any] = json.loads(text)
    if "error" in reply:
        error = reply["error"]
        raise IcepressError(error["message"], error["kind"])
    return reply


def options_as_text(options: Mapping[str, Option]) -> dict[str, str]:
    return {name: _as_text(name, value) for name, value in options.items() if value is not None}


def location_as_text(location: str | os.PathLike[str] | None) -> str | None:
    if location is None:
        return None
    return os.fspath(location)


def _wait(running: _native.Call, progress: Progress | None) -> str:
    last_told = (0, 0)
    while True:
        reply = running.wait(POLL_SECONDS)
        if progress is not None:
            done, total = running.progress()
            if (done, total) != last_told:
                last_told = (done, total)
                progress(done, total)
        if reply is not None:
            return reply


def _as_text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    if isinstance(value, str):
        return value
    if isinstance(value, (int, float)):
        return str(value)
    raise TypeError(
        f"{name} must be text, a number, a bool or a timedelta, not {type(value).__name__}"
    )
