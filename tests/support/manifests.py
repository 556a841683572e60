"""Reads manifests with a plain Avro library, so that any format version and delete kind loads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro

from tests.support.paths import local_path

EXISTING, ADDED, DELETED = 0, 1, 2
DATA, POSITION_DELETES, EQUALITY_DELETES = 0, 1, 2


@dataclass(frozen=True)
class Entry:
    """A manifest entry, with what it inherits from its manifest filled in."""

    status: int
    snapshot_id: int
    sequence_number: int
    file_sequence_number: int
    spec_id: int
    file: dict[str, Any]
    """The `data_file` record as stored."""

    @property
    def location(self) -> str:
        return str(self.file["file_path"])

    @property
    def path(self) -> Path:
        return local_path(self.location)

    @property
    def content(self) -> int:
        return int(self.file.get("content", DATA))

    @property
    def size(self) -> int:
        return int(self.file["file_size_in_bytes"])

    @property
    def records(self) -> int:
        return int(self.file["record_count"])

    @property
    def partition(self) -> tuple[Any, ...]:
        return tuple(self.file["partition"].values())

    def metric(self, name: str) -> dict[int, Any]:
        """A map such as `lower_bounds` or `value_counts`, by field id."""
        return {pair["key"]: pair["value"] for pair in self.file.get(name) or []}


def read_avro(location: str) -> list[Any]:
    with local_path(location).open("rb") as file:
        return list(fastavro.reader(file))


def entries_of(manifest: dict[str, Any]) -> list[Entry]:
    """Every entry of the manifest that a manifest list's record describes."""
    inherited = manifest.get("sequence_number", 0)

    def stored_or(record: dict[str, Any], name: str, fallback: int) -> int:
        return fallback if record.get(name) is None else int(record[name])

    return [
        Entry(
            status=record["status"],
            snapshot_id=stored_or(record, "snapshot_id", manifest["added_snapshot_id"]),
            sequence_number=stored_or(record, "sequence_number", inherited),
            file_sequence_number=stored_or(record, "file_sequence_number", inherited),
            spec_id=manifest["partition_spec_id"],
            file=record["data_file"],
        )
        for record in read_avro(manifest["manifest_path"])
    ]
