"""What one run of a command costs."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.support.cli import sealed_environment
from tests.support.paths import REPOSITORY, binary
from tests.support.warehouse import Table

Figures = dict[str, float]
"""By the heading that each has in the report."""

WALL, CPU, PEAK = "Wall s", "CPU s", "Peak MiB"


def measure(command: Sequence[object], scratch: Path) -> tuple[Figures, dict[str, Any]]:
    """The command's cost, and the JSON that it printed."""
    file = scratch / "cost.json"
    stopwatch = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), file]
    finished = subprocess.run(
        [str(word) for word in (*stopwatch, *command)],
        cwd=REPOSITORY,
        env=sealed_environment(scratch),
        capture_output=True,
        text=True,
    )
    require(finished.returncode == 0, f"{command[0]} failed:\n{finished.stdout}{finished.stderr}")
    cost = json.loads(file.read_text())
    figures = {
        WALL: cost["wall_seconds"],
        CPU: cost["cpu_seconds"],
        PEAK: cost["peak_bytes"] / 2**20,
    }
    return figures, json.loads(finished.stdout)


def measure_icepress(table: Table, command: str, *options: str) -> tuple[Figures, dict[str, Any]]:
    """Times the whole process, from loading the table to the commit."""
    warehouse = table.warehouse
    places = ["--catalog", warehouse.uri, "--state", warehouse.root / "state"]
    words = [binary("icepress"), *places, "--json", command, table.name, *options]
    return measure(words, warehouse.root)


def require(condition: bool, problem: str) -> None:
    """The speed of a wrong answer is of no interest, so this ends the benchmark."""
    if not condition:
        raise SystemExit(f"error: {problem}")
