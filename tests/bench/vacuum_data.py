"""Tables to clean up. Their data files are empty, since no clean-up reads them.

A run deletes files, and manifests name them by absolute path. So each file that a run should
delete has a second link in the folder `doomed`, from which it is put back.
"""

import os
import time
from collections import deque
from pathlib import Path
from uuid import uuid4

from tests.bench.dataset import Dataset, Generated
from tests.bench.table_writer import MONTH_MS, Record, TableWriter, file_record
from tests.support.paths import local_path

SNAPSHOTS, MANIFESTS_PER_LIST, FILES_PER_SNAPSHOT = 10_000, 100, 10
OBJECTS, OBJECTS_PER_FOLDER, ORPHANS_PER_FOLDER = 1_000_000, 1000, 10


def _long_history(folder: Path, scale: float) -> Generated:
    """Each snapshot adds a manifest and, once it has 100, drops the oldest with its files."""
    writer = TableWriter.create(folder / "table", {"id": "long"})
    snapshots = max(round(SNAPSHOTS * scale), 2)
    live: deque[tuple[Record, list[Path]]] = deque()
    doomed, lists = [], []
    for number in range(snapshots):
        paths = _old_files(writer.folder / "data" / f"{number // 100:04}", FILES_PER_SNAPSHOT)
        live.append((writer.write_manifest([file_record(path, 1) for path in paths]), paths))
        if len(live) > MANIFESTS_PER_LIST:
            manifest, dropped = live.popleft()
            doomed += [local_path(manifest["manifest_path"]), *dropped]
        operation = "overwrite" if doomed else "append"
        lists.append(writer.commit(operation, [manifest for manifest, _ in live]))
    return _finish(writer, doomed + lists[:-1])


def _many_objects(folder: Path, scale: float) -> Generated:
    """One snapshot, with a manifest for each folder. One object in a hundred is an orphan."""
    writer = TableWriter.create(folder / "table", {"id": "long"})
    manifests, orphans = [], []
    for number in range(max(round(OBJECTS * scale / OBJECTS_PER_FOLDER), 1)):
        paths = _old_files(writer.folder / "data" / f"{number:04}", OBJECTS_PER_FOLDER)
        orphans += paths[:ORPHANS_PER_FOLDER]
        files = [file_record(path, 1) for path in paths[ORPHANS_PER_FOLDER:]]
        manifests.append(writer.write_manifest(files))
    writer.commit("append", manifests)
    return _finish(writer, orphans)


def _old_files(folder: Path, count: int) -> list[Path]:
    folder.mkdir(exist_ok=True)
    paths = [folder / f"00000-0-{uuid4()}-00001.parquet" for _ in range(count)]
    then = time.time() - MONTH_MS / 1000
    for path in paths:
        path.write_bytes(b"")
        os.utime(path, (then, then))
    return paths


def _finish(writer: TableWriter, doomed: list[Path]) -> Generated:
    metadata_file = writer.finish()
    spares = writer.folder.with_name("doomed")
    spares.mkdir()
    for path in doomed:
        (spares / path.name).hardlink_to(path)
    facts = {
        "doomed": [str(path) for path in doomed],
        "objects": count_files(writer.folder),
        "snapshots": len(writer.metadata["snapshots"]),
    }
    return Generated(metadata_file, facts)


def restore(source: Generated) -> None:
    """Undoes a run: puts back what it deleted, and removes the metadata that it committed."""
    spares = source.metadata_file.parents[2] / "doomed"
    for path in map(Path, source.facts["doomed"]):
        if not path.exists():
            path.hardlink_to(spares / path.name)
    for path in source.metadata_file.parent.glob("*.metadata.json"):
        if path != source.metadata_file:
            path.unlink()


def count_files(folder: Path) -> int:
    return sum(len(names) for _, _, names in os.walk(folder))


LONG_HISTORY = Dataset("long-history", _long_history)
MANY_OBJECTS = Dataset("many-objects", _many_objects)
