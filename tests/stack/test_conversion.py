"""The stack converts equality deletes, in a round of its own after those that rewrite."""

import io
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

from tests.support.aws.tables import Table

pytestmark = pytest.mark.usefixtures("proxy")


class DeleteManifestWriter(ManifestWriterV2):
    """PyIceberg's own writes only manifests of data files."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def write_keys(loaded, ids: list[int]) -> DataFile:
    keys = loaded.schema().select("id")
    content = io.BytesIO()
    pq.write_table(pa.table([ids], schema_to_pyarrow(keys)), content)
    location = loaded.location_provider().new_data_location(f"{uuid4()}.parquet")
    with loaded.io.new_output(location).create() as file:
        file.write(content.getvalue())
    return DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=location,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(ids),
        file_size_in_bytes=len(content.getvalue()),
        equality_ids=list(keys.field_ids),
    )


def delete_keys(table: Table, ids: list[int]) -> None:
    """Commits an equality delete file."""
    loaded = table.load()
    parent = loaded.current_snapshot()
    snapshot_id = loaded.metadata.new_snapshot_id()
    sequence_number = loaded.metadata.next_sequence_number()
    locate = loaded.location_provider().new_metadata_location

    manifest = loaded.io.new_output(locate(f"{uuid4()}-m0.avro"))
    writer = DeleteManifestWriter(loaded.spec(), loaded.schema(), manifest, snapshot_id, "deflate")
    with writer:
        keys = write_keys(loaded, ids)
        writer.add(ManifestEntry.from_args(snapshot_id=snapshot_id, data_file=keys))

    listing = loaded.io.new_output(locate(f"snap-{snapshot_id}-0-{uuid4()}.avro"))
    with write_manifest_list(
        2, listing, snapshot_id, parent.snapshot_id, sequence_number, "deflate"
    ) as list_writer:
        list_writer.add_manifests([writer.to_manifest_file(), *parent.manifests(loaded.io)])

    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence_number,
        manifest_list=listing.location,
        summary=Summary(Operation.DELETE),
    )
    head = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot_id)
    loaded.catalog.commit_table(loaded, (), (AddSnapshotUpdate(snapshot=snapshot), head))
    table.written = [row for row in table.written if row[0] not in ids]


def test_one_execution_merges_small_files_and_then_converts_equality_deletes(stack, lake):
    table = lake.table(files=0)
    table.add_files({"data/large.parquet": [b"a"] * 3000})
    table.add_files({f"data/small-{number}.parquet": [b"b"] * 2 for number in range(5)})
    # Two of these rows are in the large file, and one is in a small file.
    delete_keys(table, [7, 2999, 3004])

    report = stack.run({"table": table.name}).succeeded()["compaction"]

    loaded = table.load()
    snapshots = sorted(loaded.snapshots(), key=lambda snapshot: snapshot.sequence_number)
    assert [it.summary.operation.value for it in snapshots[3:]] == ["replace", "overwrite"]
    assert report["rounds"] == 2
    assert report["files_rewritten"] == 5
    assert report["delete_files_converted"] == 1
    # PyIceberg refuses to read a table that still has equality deletes.
    table.assert_compacted(files=2)
    (large,) = (task for task in loaded.scan().plan_files() if task.delete_files)
    assert large.file.file_path.endswith("/large.parquet")
    assert [file.record_count for file in large.delete_files] == [2]
