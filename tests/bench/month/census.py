"""What a reader of the table's current snapshot meets, according to its manifests."""

from collections import Counter
from dataclasses import dataclass

from tests.bench.month.disk import Sizes
from tests.bench.month.tables import MonthTable
from tests.support.manifests import (
    DATA,
    DELETED,
    EQUALITY_DELETES,
    POSITION_DELETES,
    Entry,
    entries_of,
)
from tests.support.paths import local_path
from tests.support.warehouse import Table

SMALL_SHARE_OF_TARGET = 0.75
# The field id of the column `file_path` in a position delete file.
DELETED_FILE_PATH = 2147483546


@dataclass(frozen=True)
class Census:
    data_files: Sizes
    delete_files: Sizes
    """A Puffin file counts once and in full, however many of its deletion vectors are live."""
    small_files: int
    """In the partition that has the most."""
    equality_delete_files: int
    other_delete_files: int
    """The position delete files and deletion vectors of the data file that has the most."""

    @property
    def live_bytes(self) -> int:
        return sum(self.data_files.values()) + sum(self.delete_files.values())


class CensusTaker:
    """Reads each manifest only once, however many snapshots list it."""

    def __init__(self, table: Table, design: MonthTable) -> None:
        self._table = table
        self._small_bytes = SMALL_SHARE_OF_TARGET * design.target_bytes
        self._entries_by_manifest: dict[str, list[Entry]] = {}

    def take(self) -> Census:
        live = self._live_entries()
        data = [entry for entry in live if entry.content == DATA]
        deletes = [entry for entry in live if entry.content != DATA]
        by_position = [entry for entry in deletes if entry.content == POSITION_DELETES]
        small = Counter(entry.partition for entry in data if entry.size < self._small_bytes)
        return Census(
            data_files=_sizes(data),
            delete_files=_sizes(deletes),
            small_files=max(small.values(), default=0),
            equality_delete_files=sum(entry.content == EQUALITY_DELETES for entry in deletes),
            other_delete_files=max(_count_applying(by_position, file) for file in data),
        )

    def _live_entries(self) -> list[Entry]:
        known = self._entries_by_manifest
        self._entries_by_manifest = {}
        live = []
        for manifest in self._table.manifests():
            location = manifest["manifest_path"]
            entries = known.get(location) or entries_of(manifest)
            self._entries_by_manifest[location] = entries
            live += [entry for entry in entries if entry.status != DELETED]
        return live


def _sizes(entries: list[Entry]) -> Sizes:
    return {str(local_path(entry.location)): entry.size for entry in entries}


def _count_applying(position_deletes: list[Entry], data_file: Entry) -> int:
    """How many of these a scan attaches to the data file, by the rules of Iceberg Java."""
    return sum(
        delete.sequence_number >= data_file.sequence_number
        and delete.partition == data_file.partition
        and _only_data_file(delete) in (None, data_file.location)
        for delete in position_deletes
    )


def _only_data_file(delete: Entry) -> str | None:
    """The location of the one data file that a delete file is known to refer to, if any."""
    if referenced := delete.file.get("referenced_data_file"):
        return str(referenced)
    lower = delete.metric("lower_bounds").get(DELETED_FILE_PATH)
    upper = delete.metric("upper_bounds").get(DELETED_FILE_PATH)
    if lower is not None and lower == upper:
        return str(lower.decode())
    return None
