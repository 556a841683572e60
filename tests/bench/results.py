"""The JSON file of all figures. A scenario's entry is replaced whole, so no ratio mixes runs."""

import json
import os
import platform
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tests.bench.scenario import Outcome, Verdict

Results = dict[str, dict[str, Any]]
"""By scenario."""


def load(file: Path) -> Results:
    return dict(json.loads(file.read_text())) if file.exists() else {}


def entry(
    title: str, scale: float, outcomes: dict[str, Outcome], verdicts: Iterable[Verdict]
) -> dict[str, Any]:
    return {
        "title": title,
        "scale": scale,
        "measured_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": _machine(),
        "sides": {name: asdict(outcome) for name, outcome in outcomes.items()},
        "targets": [asdict(verdict) for verdict in verdicts],
    }


def save(file: Path, results: Results) -> None:
    """An interruption leaves the old file or the new."""
    draft = file.with_suffix(".new")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.replace(file)


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    engines = {"DuckDB": "duckdb", "Spark": "pyspark", "PyIceberg": "pyiceberg"}
    versions = ", ".join(f"{name} {version(package)}" for name, package in engines.items())
    processor = next(models, platform.machine())
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, {versions}"
