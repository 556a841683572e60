"""Input that is oversized, or damaged where only a checksum shows it, is refused by name."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.io.pyarrow import schema_to_pyarrow

from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.compaction.checks import unchanged
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path


def check_refused(table: Subject, name: str, *options: object) -> str:
    with unchanged(table):
        (failure,) = table.compact("--rewrite-all", *options, expect=1)["failures"]
    assert name in failure["message"]
    return str(failure["message"])


@pytest.mark.parametrize("options", [(), ("--sort-order", "id")], ids=["merged", "decoded"])
def test_a_flipped_bit_in_a_page_with_a_checksum(lake: Lake, options: tuple[str, ...]) -> None:
    table = create(lake)
    path = table.folder() / "checked.parquet"
    batch = pa.Table.from_pylist(rows(range(10)), schema_to_pyarrow(table.pyiceberg().schema()))
    pq.write_table(
        batch, path, compression="none", write_statistics=False, write_page_checksum=True
    )
    table.add_file(path, len(batch))
    sound = path.read_bytes()
    path.write_bytes(sound.replace(b"name 7", b"name 6"))
    assert pq.read_table(path)["name"][7].as_py() == "name 6"

    assert "checksum" in check_refused(table, path.name, *options).lower()

    path.write_bytes(sound)
    assert table.compact("--rewrite-all", *options)["status"] == "committed"


def test_a_metadata_file_of_two_gibibytes(lake: Lake) -> None:
    table = overwritten(lake, 1)
    path = local_path(table.metadata_location())
    os.truncate(path, 2 << 30)

    assert "over the limit" in check_refused(table, path.name)


def test_a_schema_that_is_nested_ten_thousand_deep(lake: Lake) -> None:
    table, depth = overwritten(lake, 1), 10_000
    metadata, path = table.metadata(), local_path(table.metadata_location())
    lists = "".join(
        f'{{"type": "list", "element-id": {10 + level}, "element-required": false, "element": '
        for level in range(depth)
    )
    metadata["schemas"][0]["fields"].append(
        {"id": 9, "name": "deep", "required": False, "type": "DEEP"}
    )
    metadata["last-column-id"] = 10 + depth
    path.write_text(json.dumps(metadata).replace('"DEEP"', f'{lists}"int"{"}" * depth}'))

    check_refused(table, path.name)
