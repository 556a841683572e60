"""Trino's `$files` and `$entries` show the manifests that icepress wrote."""

import pytest

from tests.support.cleanup.tables import Subject
from tests.support.java.tables import Lake
from tests.trino.server import Trino
from tests.trino.tables import compact, fragmented, merge_manifests, metadata_table


@pytest.fixture(params=["compacted", "compacted and merged"])
def table(lake: Lake, name: str, request: pytest.FixtureRequest) -> Subject:
    made = fragmented(lake, name)
    compact(made)
    if request.param == "compacted and merged":
        merge_manifests(made)
    return made


def test_files_are_those_that_java_sees(trino: Trino, table: Subject) -> None:
    files = metadata_table(table, "files")

    seen = trino(f"SELECT file_path, record_count, file_size_in_bytes FROM {files}")

    assert sorted(seen) == sorted((it.location, it.records, it.size) for it in table.files())
    query = f"SELECT partition.region, lower_bounds[1], upper_bounds[1] FROM {files}"
    assert trino(f"{query} WHERE record_count = 10") == [("east", "0", "9")]


def test_entries_are_those_of_the_manifests(trino: Trino, table: Subject) -> None:
    columns = "status, snapshot_id, sequence_number, data_file.file_path, data_file.sort_order_id"

    seen = trino(f"SELECT {columns} FROM {metadata_table(table, 'entries')}")

    expected = [
        (entry.status, entry.snapshot_id, entry.sequence_number, entry.location, 0)
        for entry in table.entries()
    ]
    assert sorted(seen) == sorted(expected)
