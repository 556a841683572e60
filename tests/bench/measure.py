"""What one run of a command costs."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tests.support.cli import sealed_environment
from tests.support.paths import REPOSITORY, binary
from tests.support.warehouse import Table

Figures = dict[str, float]
"""By the heading that each has in the report."""

WALL, CPU, PEAK = "Wall s", "CPU s", "Peak MiB"
COST_FILE = "cost.json"


class NoResult(Exception):
    """A run failed or gave a wrong answer, so its speed is of no interest."""


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise NoResult(problem)


def measure(
    command: Sequence[object],
    scratch: Path,
    environment: Mapping[str, str] | None = None,
    core: int | None = None,
) -> tuple[Figures, dict[str, Any]]:
    """The command's cost, and the JSON that it printed."""
    figures, printed = measure_process(command, scratch, environment, core)
    return figures, json.loads(printed)


def measure_process(
    command: Sequence[object],
    scratch: Path,
    environment: Mapping[str, str] | None = None,
    core: int | None = None,
) -> tuple[Figures, str]:
    """The command's cost, and its standard output."""
    file = scratch / COST_FILE
    stopwatch = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), file]
    finished = subprocess.run(
        pinned([*stopwatch, *command], core),
        cwd=REPOSITORY,
        env={**sealed_environment(scratch), **(environment or {})},
        capture_output=True,
        text=True,
    )
    output = f"{finished.stdout}{finished.stderr}".strip()
    require(finished.returncode == 0, output or f"exit status {finished.returncode}")
    cost = json.loads(file.read_text())
    figures = {
        WALL: cost["wall_seconds"],
        CPU: cost["cpu_seconds"],
        PEAK: cost["peak_bytes"] / 2**20,
    }
    return figures, finished.stdout


def bytes_read(scratch: Path) -> int:
    """All that the last command measured in this folder read, by the kernel's count."""
    return int(json.loads((scratch / COST_FILE).read_text())["read_bytes"])


def measure_icepress(
    table: Table,
    command: str,
    *options: object,
    environment: Mapping[str, str] | None = None,
    core: int | None = None,
) -> tuple[Figures, dict[str, Any]]:
    """Times the whole process, from loading the table to the commit."""
    warehouse = table.warehouse
    places = ["--catalog", warehouse.uri, "--state", warehouse.root / "state"]
    words = [binary("icepress"), *places, "--json", command, table.name, *options]
    return measure(words, warehouse.root, environment, core)


def measure_peer(
    script: str,
    request: Mapping[str, Any],
    scratch: Path,
    python: object = sys.executable,
    core: int | None = None,
) -> Figures:
    """Runs a script of `peers`, which times its own work, so that starting Python is left out."""
    file = scratch / "request.json"
    file.write_text(json.dumps(request))
    command = [python, "-m", f"tests.bench.peers.{script}", file]
    figures, own = measure(command, scratch, core=core)
    return figures | {WALL: own["wall_seconds"], CPU: own["cpu_seconds"]}


def pinned(command: Sequence[object], core: int | None) -> list[str]:
    """The command, held to one core unless that is `None`."""
    prefix = [] if core is None else ["taskset", "--cpu-list", core]
    return [str(word) for word in (*prefix, *command)]


def cpu_seconds(pid: int) -> float:
    """What a running process has used so far."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    """The most memory that a running process has held so far."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    peak = dict(line.split(":", 1) for line in lines)["VmHWM"]
    return int(peak.split()[0]) / 1024
