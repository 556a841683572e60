"""Commits delete files, which PyIceberg has no call for."""

import io
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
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

FILE_PATH_ID = 2147483546
POSITION_ID = 2147483545
ID_COLUMN = 1


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def delete_by_position(table: Table, row_id: int) -> None:
    """Deletes a row by its place in its file. The table must not be partitioned."""
    loaded = table.load()
    for manifest in loaded.current_snapshot().manifests(loaded.io):
        if manifest.content != ManifestContent.DATA:
            continue
        for entry in manifest.fetch_manifest_entry(loaded.io):
            path = entry.data_file.file_path
            ids = pq.read_table(loaded.io.new_input(path).open())["id"].to_pylist()
            if row_id in ids:
                schema = pa.schema(
                    [
                        _field("file_path", pa.string(), FILE_PATH_ID),
                        _field("pos", pa.int64(), POSITION_ID),
                    ]
                )
                bounds = {FILE_PATH_ID: path.encode()}
                _commit(
                    table,
                    pa.table([[path], [ids.index(row_id)]], schema),
                    content=DataFileContent.POSITION_DELETES,
                    lower_bounds=bounds,
                    upper_bounds=bounds,
                )
    _forget(table, row_id)


def delete_by_key(table: Table, *row_ids: int) -> None:
    """Deletes rows with one equality delete file. The table must not be partitioned."""
    rows = pa.table([row_ids], pa.schema([_field("id", pa.int64(), ID_COLUMN)]))
    _commit(table, rows, content=DataFileContent.EQUALITY_DELETES, equality_ids=[ID_COLUMN])
    _forget(table, *row_ids)


def _field(name: str, kind: pa.DataType, field_id: int) -> pa.Field:
    return pa.field(name, kind, nullable=False, metadata={"PARQUET:field_id": str(field_id)})


def _forget(table: Table, *row_ids: int) -> None:
    table.written = [row for row in table.written if row[0] not in row_ids]


def _commit(table: Table, rows: pa.Table, **fields: Any) -> None:
    loaded = table.load()
    parent = loaded.current_snapshot()
    snapshot_id = loaded.metadata.new_snapshot_id()
    sequence_number = loaded.metadata.last_sequence_number + 1
    locations = loaded.location_provider()

    content = io.BytesIO()
    pq.write_table(rows, content)
    path = locations.new_data_location(f"{uuid4()}-deletes.parquet")
    with loaded.io.new_output(path).create() as output:
        output.write(content.getvalue())
    file = DataFile.from_args(
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=len(content.getvalue()),
        **fields,
    )

    output = loaded.io.new_output(locations.new_metadata_location(f"{uuid4()}-m0.avro"))
    writer = _DeleteManifestWriter(loaded.spec(), loaded.schema(), output, snapshot_id, "deflate")
    with writer:
        writer.add(ManifestEntry.from_args(snapshot_id=snapshot_id, data_file=file))
    listing = loaded.io.new_output(locations.new_metadata_location(f"snap-{snapshot_id}.avro"))
    with write_manifest_list(
        2, listing, snapshot_id, parent.snapshot_id, sequence_number, "deflate"
    ) as manifests:
        manifests.add_manifests([writer.to_manifest_file(), *parent.manifests(loaded.io)])

    snapshot = Snapshot.model_validate(
        {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent.snapshot_id,
            "sequence-number": sequence_number,
            "manifest-list": listing.location,
            "summary": Summary(Operation.DELETE),
            "schema-id": loaded.metadata.current_schema_id,
        }
    )
    head = SetSnapshotRefUpdate.model_validate(
        {"ref-name": "main", "type": "branch", "snapshot-id": snapshot_id}
    )
    loaded.catalog.commit_table(loaded, (), (AddSnapshotUpdate(snapshot=snapshot), head))
