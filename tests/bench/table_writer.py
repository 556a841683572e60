"""Writes version 2 tables directly, which is far quicker than through an engine."""

import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import fastavro

from tests.support.manifests import ADDED, DATA

Record = dict[str, Any]


def avro_record(name: str, *fields: tuple[int, str, Any]) -> Record:
    members = [{"field-id": number, "name": key, "type": kind} for number, key, kind in fields]
    return {"type": "record", "name": name, "fields": members}


def _by_column(key_id: int, kind: str) -> list[Any]:
    pair = avro_record(
        f"k{key_id}_v{key_id + 1}", (key_id, "key", "int"), (key_id + 1, "value", kind)
    )
    return ["null", {"type": "array", "logicalType": "map", "items": pair}]


def entry_schema(spec: Sequence[Record], value_type: Any = "string") -> Record:
    """The Avro schema of a manifest, in which every partition value has the same type."""
    values = ((field["field-id"], field["name"], ["null", value_type]) for field in spec)
    file = avro_record(
        "r2",
        (134, "content", "int"),
        (100, "file_path", "string"),
        (101, "file_format", "string"),
        (102, "partition", avro_record("r102", *values)),
        (103, "record_count", "long"),
        (104, "file_size_in_bytes", "long"),
        (108, "column_sizes", _by_column(117, "long")),
        (109, "value_counts", _by_column(119, "long")),
        (110, "null_value_counts", _by_column(121, "long")),
        (125, "lower_bounds", _by_column(126, "bytes")),
        (128, "upper_bounds", _by_column(129, "bytes")),
        (132, "split_offsets", ["null", {"type": "array", "items": "long", "element-id": 133}]),
        (135, "equality_ids", ["null", {"type": "array", "items": "int", "element-id": 136}]),
    )
    return avro_record(
        "manifest_entry",
        (0, "status", "int"),
        (1, "snapshot_id", ["null", "long"]),
        (3, "sequence_number", ["null", "long"]),
        (4, "file_sequence_number", ["null", "long"]),
        (2, "data_file", file),
    )


MANIFEST = avro_record(
    "manifest_file",
    (500, "manifest_path", "string"),
    (501, "manifest_length", "long"),
    (502, "partition_spec_id", "int"),
    (517, "content", "int"),
    (515, "sequence_number", "long"),
    (516, "min_sequence_number", "long"),
    (503, "added_snapshot_id", "long"),
    (504, "added_files_count", "int"),
    (505, "existing_files_count", "int"),
    (506, "deleted_files_count", "int"),
    (512, "added_rows_count", "long"),
    (513, "existing_rows_count", "long"),
    (514, "deleted_rows_count", "long"),
)
MONTH_MS = 30 * 86_400_000


def file_record(
    path: Path,
    rows: int,
    content: int = DATA,
    bounds: tuple[int, bytes, bytes] | None = None,
    equality_ids: list[int] | None = None,
) -> Record:
    """`bounds` is a field id with its least and greatest value."""
    return {
        "content": content,
        "file_path": f"file://{path}",
        "file_format": "PARQUET",
        "partition": {},
        "record_count": rows,
        "file_size_in_bytes": path.stat().st_size,
        "lower_bounds": bounds and [{"key": bounds[0], "value": bounds[1]}],
        "upper_bounds": bounds and [{"key": bounds[0], "value": bounds[2]}],
        "equality_ids": equality_ids,
    }


class TableWriter:
    """Adds snapshots to `metadata`, and puts new files into `folder`."""

    def __init__(self, folder: Path, metadata: Record) -> None:
        self.folder = folder
        self.uri = f"file://{folder}"
        """Where readers will find the folder's content."""
        self.metadata = metadata
        (folder / "metadata").mkdir(parents=True)
        (folder / "data").mkdir()

    @classmethod
    def create(cls, folder: Path, columns: dict[str, str]) -> "TableWriter":
        """A new table, whose history starts a month ago."""
        fields = [
            {"id": number, "name": name, "required": False, "type": kind}
            for number, (name, kind) in enumerate(columns.items(), start=1)
        ]
        metadata = {
            "format-version": 2,
            "table-uuid": str(uuid4()),
            "location": f"file://{folder}",
            "last-sequence-number": 0,
            "last-updated-ms": int(time.time() * 1000) - MONTH_MS,
            "last-column-id": len(fields),
            "current-schema-id": 0,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
            "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": []}],
            "last-partition-id": 999,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": {},
            "snapshots": [],
            "snapshot-log": [],
        }
        return cls(folder, metadata)

    @classmethod
    def like(cls, folder: Path, metadata: Record) -> "TableWriter":
        """A new, unpartitioned table with the schema of another."""
        writer = cls.create(folder, {})
        for key in ("schemas", "current-schema-id", "last-column-id"):
            writer.metadata[key] = metadata[key]
        return writer

    def location(self, path: Path) -> str:
        return f"{self.uri}/{path.relative_to(self.folder)}"

    @property
    def next_number(self) -> int:
        """The next snapshot's sequence number, which is also its id."""
        return int(self.metadata["last-sequence-number"]) + 1

    def write_manifest(self, files: Sequence[Record]) -> Record:
        """Adds files of one kind for the next snapshot, and returns the manifest's list record."""
        number, deletes = self.next_number, files[0]["content"] != DATA
        path = self.folder / "metadata" / f"{uuid4()}-m0.avro"
        spec = self.metadata["partition-specs"][0]["fields"]
        header = {
            "schema": json.dumps(self.metadata["schemas"][-1]),
            "partition-spec": json.dumps(spec),
            "partition-spec-id": "0",
            "content": "deletes" if deletes else "data",
        }
        entries = ({"status": ADDED, "snapshot_id": number, "data_file": file} for file in files)
        write_avro(path, entry_schema(spec), entries, header)
        return dict.fromkeys((field["name"] for field in MANIFEST["fields"]), 0) | {
            "manifest_path": self.location(path),
            "manifest_length": path.stat().st_size,
            "content": int(deletes),
            "sequence_number": number,
            "min_sequence_number": number,
            "added_snapshot_id": number,
            "added_files_count": len(files),
            "added_rows_count": sum(file["record_count"] for file in files),
        }

    def commit(self, operation: str, manifests: Iterable[Record]) -> Path:
        """Adds a snapshot of exactly these manifests, and returns its manifest list."""
        metadata, number = self.metadata, self.next_number
        path = self.folder / "metadata" / f"snap-{number}-0-{uuid4()}.avro"
        write_avro(path, MANIFEST, manifests, {})
        metadata["last-updated-ms"] += 1
        moment = {"snapshot-id": number, "timestamp-ms": metadata["last-updated-ms"]}
        snapshot = moment | {
            "sequence-number": number,
            "summary": {"operation": operation},
            "manifest-list": self.location(path),
            "schema-id": metadata["current-schema-id"],
        }
        if "current-snapshot-id" in metadata:
            snapshot["parent-snapshot-id"] = metadata["current-snapshot-id"]
        metadata["snapshots"].append(snapshot)
        metadata["snapshot-log"].append(moment)
        metadata["current-snapshot-id"] = metadata["last-sequence-number"] = number
        metadata["refs"] = {"main": {"snapshot-id": number, "type": "branch"}}
        return path

    def finish(self) -> Path:
        path = self.folder / "metadata" / f"{self.next_number:05}-{uuid4()}.metadata.json"
        path.write_text(json.dumps(self.metadata))
        return path


def write_avro(path: Path, schema: Record, records: Iterable[Record], header: Record) -> None:
    """Writes a file of format version 2, unless the header names another."""
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, "deflate", metadata={"format-version": "2"} | header)
