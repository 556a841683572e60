"""Runs a command, and holds what it reports and records against what happened on disk."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.cli import HANG_SECONDS, sealed_environment
from tests.support.disk import sizes
from tests.support.paths import binary, local_path
from tests.support.reports import Report
from tests.support.warehouse import Warehouse


@dataclass(frozen=True)
class Run:
    report: Report
    deleted: set[Path]
    created: set[Path]
    recorded: dict[Path, str]
    """The files that this run put on deletion lists, each with its reason."""

    @property
    def status(self) -> str:
        return str(self.report["status"])

    @property
    def message(self) -> str:
        return str(self.report["message"])

    def skipped(self, reason: str) -> list[Report]:
        return [entry for entry in self.report["skipped"] if entry["reason"] == reason]


def state_folder(warehouse: Warehouse) -> Path:
    return warehouse.root / "state"


def maintain_at(warehouse: Warehouse, table: str, now_ms: int, *options: str) -> Report:
    """The report of a `maintain` whose clock shows this time."""
    arguments = [warehouse.uri, table, str(state_folder(warehouse)), str(now_ms), *options]
    outcome = subprocess.run(
        [binary("examples/maintain_at"), *arguments],
        env=sealed_environment(warehouse.icepress.home),
        capture_output=True,
        encoding="utf-8",
        timeout=HANG_SECONDS,
        check=False,
    )
    assert outcome.returncode == 0, outcome.stderr
    return dict(json.loads(outcome.stdout)["report"])


def run(warehouse: Warehouse, *arguments: object, expect: int | None = 0) -> Run:
    state = state_folder(warehouse)
    before, stored, catalog = _files(warehouse), _contents(state), _catalog(warehouse)
    inodes = {path: path.stat().st_ino for path in stored}

    report = warehouse.icepress("--state", state, *arguments, expect=expect).report

    after = _files(warehouse)
    deleted, created = before.keys() - after.keys(), after.keys() - before.keys()
    assert {path: before[path] for path in before.keys() - deleted}.items() <= after.items()
    earlier, now = _deletion_lists(stored), _deletion_lists(_contents(state))
    for path, files in earlier.items():
        assert all(file in now[path] for file in files), "an earlier deletion is forgotten"
    # A batch that is tried again is deleted, counted and listed again in full.
    lists = {path: files for path, files in now.items() if path.stat().st_ino != inodes.get(path)}
    if report["status"] == "failed":
        # A list is stored before its files are deleted, so it stays even if none of them could be.
        lists = {
            path: files
            for path, files in lists.items()
            if not all(local_path(file["path"]).exists() for file in files)
        }
    records = [file for files in lists.values() for file in files]
    recorded = {local_path(record["path"]): record["reason"] for record in records}

    if "--dry-run" in arguments:
        assert (after, _contents(state), _catalog(warehouse)) == (before, stored, catalog)
        return Run(report, deleted, created, recorded)

    assert len(recorded) == len(records), "a file is on the deletion lists twice"
    # A file that was gone beforehand may be listed: deleting it succeeds, as it does on S3.
    assert recorded.keys() & before.keys() == deleted
    for record in records:
        assert record["bytes"] == before.get(local_path(record["path"]), record["bytes"]), record
    steps = list(_steps(report))
    assert sum(step.get("files_deleted", 0) for step in steps) == len(records)
    assert sum(step.get("bytes_deleted", 0) for step in steps) == sum(it["bytes"] for it in records)
    folders = [it for step in steps for it in step.get("deletion_lists", [])]
    assert {state / local_path(it) for it in folders} >= {it.parent for it in lists}
    return Run(report, deleted, created, recorded)


def previewed(report: Report) -> dict[Path, str]:
    """The files that a dry run lists, each with its reason. Their sizes must be the real ones."""
    files = report["files"]
    assert report["files_deleted"] == len(files) == len({file["path"] for file in files})
    assert report["bytes_deleted"] == sum(file["bytes"] for file in files)
    for file in files:
        assert file["bytes"] == local_path(file["path"]).stat().st_size, file
    return {local_path(file["path"]): file["reason"] for file in files}


def _steps(report: Report) -> Iterator[Report]:
    yield report
    for table in report.get("tables", []):
        yield from filter(None, (table[step] for step in ("manifests", "expire", "orphans")))


def _deletion_lists(state: dict[Path, bytes]) -> dict[Path, list[Report]]:
    paths = (path for path in state if path.match("deleted/*/*/*.json"))
    return {path: json.loads(state[path])["files"] for path in paths}


def _files(warehouse: Warehouse) -> dict[Path, int]:
    state = state_folder(warehouse)
    return {path: size for path, size in sizes(warehouse.root).items() if state not in path.parents}


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in sizes(folder)}


def _catalog(warehouse: Warehouse) -> list[Any]:
    return warehouse.query("SELECT * FROM iceberg_tables")
