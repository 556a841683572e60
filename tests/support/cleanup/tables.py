"""Tables that Iceberg Java writes, with a past that a test can date, fork and race against."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from tests.support.cleanup import runs
from tests.support.cleanup.runs import Run
from tests.support.disk import DAY_SECONDS, reached, rewrite_avro, set_age, sizes, stray
from tests.support.java.tables import COLUMNS, JavaTable, Lake, rows
from tests.support.manifests import ADDED, entries_of
from tests.support.paths import local_path

DAY_MS = DAY_SECONDS * 1000

_LAND = "UPDATE iceberg_tables SET metadata_location = NEW.metadata_location"
OUTCOMES = {
    "conflict": "SELECT RAISE(IGNORE)",
    "unknown": "SELECT RAISE(FAIL, 'the disk failed')",
    "conflict-though-it-landed": f"{_LAND}; SELECT RAISE(IGNORE)",
    "error-though-it-landed": f"{_LAND}; SELECT RAISE(FAIL, 'the disk failed')",
}


def days_ago(days: float) -> int:
    return int(time.time() * 1000 - days * DAY_MS)


def create(
    lake: Lake,
    version: int = 2,
    name: str = "db.t",
    partition: Sequence[str] = (),
    properties: Mapping[str, str] | None = None,
    location: str | None = None,
    columns: Mapping[str, Any] = COLUMNS,
) -> "Subject":
    schema = lake.schema(columns)
    spec = lake.iceberg.PartitionSpec.builderFor(schema)
    for column in partition:
        spec.identity(column)
    properties = {"format-version": str(version), **(properties or {})}
    lake.catalog.createTable(lake.identifier(name), schema, spec.build(), location, properties)
    return Subject(lake, name)


def overwritten(lake: Lake, *ages: float, **options: Any) -> "Subject":
    """A snapshot of each age in days. Number n holds one file, with the one row whose id is n."""
    table = create(lake, **options)
    for number in range(len(ages)):
        table.overwrite([number])
    table.date(*ages)
    return table


class Subject(JavaTable):
    """A table to vacuum."""

    def run(self, command: str, *options: object, expect: int | None = 0) -> Run:
        return runs.run(self.warehouse, command, self.name, *options, expect=expect)

    def refuses(self, command: str, *options: object, expect: int = 1) -> str:
        """The command fails and changes nothing. Returns its message."""
        location = self.metadata_location()
        run = self.run(command, *options, expect=expect)
        assert run.status == "failed"
        assert (run.deleted, run.created, self.metadata_location()) == (set(), set(), location)
        return run.message

    def is_left_alone_by(self, command: str, *options: object) -> Run:
        location = self.metadata_location()
        run = self.run(command, *options)
        assert (run.deleted, run.created, self.metadata_location()) == (set(), set(), location)
        assert run.status == "nothing_to_do"
        return run

    def expire(self, *options: object) -> Run:
        """Runs `expire`, which must delete just the files that the table no longer reaches."""
        before = self.reached()
        run = self.run("expire", *options)
        assert run.status == "done"
        after = self.reached()
        assert run.recorded == {path: before[path] for path in before.keys() - after.keys()}
        return run

    def reached(self) -> dict[Path, str]:
        return reached(self.metadata())

    def snapshot_ids(self) -> list[int]:
        return [snapshot["snapshot-id"] for snapshot in self.snapshots()]

    def read_every_snapshot(self) -> dict[int, list[Any]]:
        return {snapshot_id: self.read(snapshot_id) for snapshot_id in self.snapshot_ids()}

    def ids_by_snapshot(self) -> list[list[int]]:
        return [[row["id"] for row in found] for found in self.read_every_snapshot().values()]

    def write(self, batch: list[dict[str, Any]]) -> list[Any]:
        """Writes files and commits none. Returns Java's `DataFile` for each."""
        change = self.change().insert(json.dumps(batch), [])
        field = change.getClass().getDeclaredField("dataFiles")
        field.setAccessible(True)
        return list(field.get(change))

    def write_to(self, path: Path, ids: Sequence[int], spelling: str | None = None) -> Any:
        """Like `write`, for one file at a chosen path."""
        (file,) = self.write(rows(ids))
        path.parent.mkdir(parents=True, exist_ok=True)
        local_path(file.location()).rename(path)
        return self.respelled(file, spelling or f"file://{path}")

    def respelled(self, file: Any, location: str) -> Any:
        builder = self.lake.iceberg.DataFiles.builder(self.java().spec())
        return builder.copy(file).withPath(location).build()

    def add(self, *files: Any) -> None:
        append = self.java().newFastAppend().toBranch(self.branch)
        for file in files:
            append.appendFile(file)
        append.commit()

    def replace_all_with(self, *files: Any) -> None:
        everything = self.lake.iceberg.expressions.Expressions.alwaysTrue()
        overwrite = self.java().newOverwrite().toBranch(self.branch)
        overwrite.overwriteByRowFilter(everything)
        for file in files:
            overwrite.addFile(file)
        overwrite.commit()

    def overwrite(self, ids: Sequence[int]) -> None:
        self.replace_all_with(*self.write(rows(ids)))

    def live_files(self, snapshot_id: int | None = None) -> list[Any]:
        """Java's `DataFile` for each data file of a snapshot."""
        scan = self.java().newScan().useSnapshot(snapshot_id or self.head())
        tasks = self.lake.jvm.java.util.ArrayList()
        self.lake.iceberg.relocated.com.google.common.collect.Iterables.addAll(
            tasks, scan.includeColumnStats().planFiles()
        )
        return [task.file() for task in tasks]

    def newest_manifest(self) -> Path:
        """The manifest in which the head adds its files."""
        (location,) = (
            manifest["manifest_path"]
            for manifest in self.manifests()
            if manifest["added_snapshot_id"] == self.head()
            and any(entry.status == ADDED for entry in entries_of(manifest))
        )
        return local_path(location)

    def respell_manifests(self, change: Callable[[str], str]) -> None:
        """Changes how the head's manifest list spells each manifest's location."""
        rewrite_avro(
            local_path(self.snapshot()["manifest-list"]),
            lambda records: [
                {**it, "manifest_path": change(it["manifest_path"])} for it in records
            ],
        )

    def tag(self, name: str, snapshot_id: int) -> None:
        self.java().manageSnapshots().createTag(name, snapshot_id).commit()

    def add_statistics(self, snapshot_id: int, path: Path | None = None) -> Path:
        """Nothing reads the file, so it need not be Puffin."""
        path = stray(path or self.folder() / "metadata" / f"{uuid4()}.stats")
        size = path.stat().st_size
        file = self.lake.iceberg.GenericStatisticsFile(snapshot_id, f"file://{path}", size, 1, [])
        self.java().updateStatistics().setStatistics(file).commit()
        return path

    def add_partition_statistics(self, snapshot_id: int) -> Path:
        table = self.java()
        file = self.lake.iceberg.PartitionStatsHandler.computeAndWriteStatsFile(table, snapshot_id)
        table.updatePartitionStatistics().setPartitionStatistics(file).commit()
        return local_path(file.path())

    def date(self, *ages: float) -> None:
        """Gives the snapshots, in the order in which they were made, these ages in days."""
        with self.edit_metadata() as metadata:
            times = {}
            for snapshot, age in zip(metadata["snapshots"], ages, strict=True):
                times[snapshot["snapshot-id"]] = snapshot["timestamp-ms"] = days_ago(age)
            latest = 0
            for entry in metadata["snapshot-log"]:
                # A rollback's entry names an old snapshot, and the log may not run backwards.
                latest = entry["timestamp-ms"] = max(latest, times[entry["snapshot-id"]])

    @contextmanager
    def edit_metadata(self) -> Iterator[dict[str, Any]]:
        """Logs the previous file as an engine would, so that an edit leaves no orphan."""
        previous = self.metadata_location()
        with super().edit_metadata() as metadata:
            entry = {"timestamp-ms": metadata["last-updated-ms"], "metadata-file": previous}
            metadata["metadata-log"].append(entry)
            yield metadata

    def age_files(self, days: float = 10) -> None:
        """Makes every file of the warehouse old enough that only a reference can save it."""
        for path in sizes(self.warehouse.root):
            set_age(path, days)

    def point_at(self, location: str) -> None:
        self.warehouse.query(
            "UPDATE iceberg_tables SET metadata_location = ?"
            " WHERE table_namespace || '.' || table_name = ?",
            location,
            self.name,
        )

    @contextmanager
    def abandoned(self) -> Iterator[set[Path]]:
        """The commits inside never reach the catalog. Their files end up in the yielded set."""
        location, before = self.metadata_location(), self.warehouse.files()
        left: set[Path] = set()
        yield left
        self.point_at(location)
        left.update(self.warehouse.files() - before)

    @contextmanager
    def racing(self) -> Iterator[None]:
        """The commits inside land at the last instant before the next commit of anyone else."""
        base = self.metadata_location()
        with self.abandoned():
            yield
            winner = self.metadata_location()
        self.warehouse.query(
            "CREATE TRIGGER race BEFORE UPDATE ON iceberg_tables"
            f" WHEN OLD.metadata_location = '{base}' BEGIN"
            f" UPDATE iceberg_tables SET metadata_location = '{winner}'"
            f" WHERE metadata_location = '{base}'; SELECT RAISE(IGNORE); END"
        )

    @contextmanager
    def commits_end_in(self, outcome: str) -> Iterator[None]:
        """Every commit inside meets one of `OUTCOMES`."""
        self.warehouse.query(
            f"CREATE TRIGGER block BEFORE UPDATE ON iceberg_tables BEGIN {OUTCOMES[outcome]}; END"
        )
        yield
        self.warehouse.query("DROP TRIGGER block")
