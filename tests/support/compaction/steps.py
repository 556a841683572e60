"""A compaction taken one step at a time, so that a test can act between the steps."""

from pathlib import Path
from typing import Any

from tests.support.cli import Running
from tests.support.warehouse import Table


class Run:
    """Plans on creation."""

    def __init__(self, table: Table, *options: object, folder: str = "run") -> None:
        self.table = table
        self.icepress = table.warehouse.icepress
        self.folder = table.warehouse.root / folder
        self.plan = self.icepress("plan", table.name, "--out", self.folder, *options).report

    def start(self, step: str, *options: object) -> Running:
        return self.icepress.start(step, self.folder, *options)

    def rewrite(self, *options: object, expect: int | None = 0) -> dict[str, Any]:
        return self.start("rewrite", *options).wait(expect).report

    def commit(self, *options: object, expect: int | None = 0) -> dict[str, Any]:
        return self.start("commit", *options).wait(expect).report

    def outputs(self) -> list[Path]:
        """The data files that icepress has written so far."""
        return sorted(self.table.warehouse.folder.rglob("icepress-*.parquet"))


def replace_snapshots(table: Table) -> list[dict[str, Any]]:
    return [s for s in table.snapshots() if s["summary"]["operation"] == "replace"]
