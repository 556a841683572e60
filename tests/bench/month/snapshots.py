"""Commits new files on top of whatever maintenance left, at a time that the caller chooses.

No engine lets its caller set a snapshot's time. Like Iceberg's fast append, a commit here adds its
own manifests, drops those that list no live file, and merges none.
"""

import json
import struct
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from tests.bench.month.summary import summary_of
from tests.bench.table_writer import MANIFEST, Record, avro_record, entry_schema, write_avro
from tests.support.manifests import ADDED, DATA, read_avro
from tests.support.paths import local_path
from tests.support.warehouse import Table

# Iceberg's default for write.metadata.previous-versions-max.
METADATA_LOG_LENGTH = 100
DATE = {"type": "int", "logicalType": "date"}
PARTITION_SUMMARY = avro_record(
    "r508",
    (509, "contains_null", "boolean"),
    (518, "contains_nan", ["null", "boolean"]),
    (510, "lower_bound", ["null", "bytes"]),
    (511, "upper_bound", ["null", "bytes"]),
)
PARTITIONS = {
    "field-id": 507,
    "name": "partitions",
    "type": ["null", {"type": "array", "items": PARTITION_SUMMARY, "element-id": 508}],
}
FIRST_ROW_ID = {"field-id": 520, "name": "first_row_id", "type": ["null", "long"]}


def commit(
    table: Table, data: Sequence[Record], equality_deletes: Sequence[Record], now_ms: int
) -> None:
    previous_location = table.metadata_location()
    with table.edit_metadata() as metadata:
        parent = _current_snapshot(metadata)
        snapshot = {
            "snapshot-id": uuid4().int % 2**63,
            "sequence-number": metadata["last-sequence-number"] + 1,
            # Spark commits on the real clock, and a table's times must not run backwards.
            "timestamp-ms": max(now_ms, metadata["last-updated-ms"] + 1),
            "summary": summary_of(data, equality_deletes, parent["summary"] if parent else {}),
            "schema-id": metadata["current-schema-id"],
        }
        manifests = [_write_manifest(metadata, snapshot, data)]
        if metadata["format-version"] >= 3:
            _assign_row_ids(metadata, snapshot, manifests[0])
        if equality_deletes:
            manifests.append(_write_manifest(metadata, snapshot, equality_deletes))
        if parent:
            snapshot["parent-snapshot-id"] = parent["snapshot-id"]
            manifests += filter(_lists_live_files, read_avro(parent["manifest-list"]))
        snapshot["manifest-list"] = _write_manifest_list(metadata, snapshot, manifests)
        _make_current(metadata, snapshot, previous_location)


def _current_snapshot(metadata: Record) -> Record | None:
    by_id = {snapshot["snapshot-id"]: snapshot for snapshot in metadata["snapshots"]}
    return by_id.get(metadata.get("current-snapshot-id"))


def _lists_live_files(manifest: Record) -> bool:
    return bool(manifest["added_files_count"] or manifest["existing_files_count"])


def _write_manifest(metadata: Record, snapshot: Record, files: Sequence[Record]) -> Record:
    """Writes a manifest of files of one kind, and returns its record for the manifest list."""
    path = _metadata_folder(metadata) / f"{uuid4()}-m0.avro"
    holds_deletes = files[0]["content"] != DATA
    spec = metadata["partition-specs"][0]["fields"]
    header = {
        "format-version": str(metadata["format-version"]),
        "schema": json.dumps(metadata["schemas"][0]),
        "partition-spec": json.dumps(spec),
        "partition-spec-id": "0",
        "content": "deletes" if holds_deletes else "data",
    }
    added = {"status": ADDED, "snapshot_id": snapshot["snapshot-id"]}
    entries = [added | {"data_file": file} for file in files]
    write_avro(path, entry_schema(spec, DATE), entries, header)

    return dict.fromkeys((field["name"] for field in MANIFEST["fields"]), 0) | {
        "manifest_path": f"file://{path}",
        "manifest_length": path.stat().st_size,
        "content": int(holds_deletes),
        "sequence_number": snapshot["sequence-number"],
        "min_sequence_number": snapshot["sequence-number"],
        "added_snapshot_id": snapshot["snapshot-id"],
        "added_files_count": len(files),
        "added_rows_count": sum(file["record_count"] for file in files),
        "partitions": [_summarize_days(field["name"], files) for field in spec],
    }


def _summarize_days(field_name: str, files: Sequence[Record]) -> Record:
    days = [file["partition"][field_name] for file in files]
    return {
        "contains_null": False,
        "contains_nan": False,
        "lower_bound": struct.pack("<i", min(days)),
        "upper_bound": struct.pack("<i", max(days)),
    }


def _assign_row_ids(metadata: Record, snapshot: Record, manifest: Record) -> None:
    manifest["first_row_id"] = metadata["next-row-id"]
    snapshot["first-row-id"] = metadata["next-row-id"]
    snapshot["added-rows"] = manifest["added_rows_count"]
    metadata["next-row-id"] += manifest["added_rows_count"]


def _write_manifest_list(metadata: Record, snapshot: Record, manifests: Sequence[Record]) -> str:
    path = _metadata_folder(metadata) / f"snap-{snapshot['snapshot-id']}-0-{uuid4()}.avro"
    fields = [*MANIFEST["fields"], PARTITIONS]
    if metadata["format-version"] >= 3:
        fields.append(FIRST_ROW_ID)
    header = {"format-version": str(metadata["format-version"])}
    write_avro(path, MANIFEST | {"fields": fields}, manifests, header)
    return f"file://{path}"


def _make_current(metadata: Record, snapshot: Record, previous_location: str) -> None:
    previous = {"timestamp-ms": metadata["last-updated-ms"], "metadata-file": previous_location}
    metadata["metadata-log"] = [*metadata.get("metadata-log", []), previous][-METADATA_LOG_LENGTH:]
    metadata["snapshots"].append(snapshot)
    metadata["snapshot-log"].append({key: snapshot[key] for key in ("snapshot-id", "timestamp-ms")})
    metadata["refs"] = {"main": {"snapshot-id": snapshot["snapshot-id"], "type": "branch"}}
    metadata["current-snapshot-id"] = snapshot["snapshot-id"]
    metadata["last-sequence-number"] = snapshot["sequence-number"]
    metadata["last-updated-ms"] = snapshot["timestamp-ms"]


def _metadata_folder(metadata: Record) -> Path:
    return local_path(metadata["location"]) / "metadata"
