"""Manifests and manifest lists with no field ids are read by name, as Java reads them."""

from typing import Any

import pytest

from tests.compaction.foreign import avro_field, edit_manifest_list, edit_manifests
from tests.compaction.outcomes import check_rewritten, without_paths
from tests.support.compaction.checks import unchanged
from tests.support.java.checks import check_filtered_reads, checked, compact
from tests.support.java.tables import JavaTable, Lake, rows

VERSIONS = pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])


def remove_ids(node: Any, _records: Any = None) -> None:
    if isinstance(node, dict):
        node.pop("field-id", None)
        node.pop("element-id", None)
        remove_ids(list(node.values()))
    elif isinstance(node, list):
        for child in node:
            remove_ids(child)


def strip(table: JavaTable) -> None:
    edit_manifests(table, remove_ids)
    edit_manifest_list(table, remove_ids)


def stripped_table(lake: Lake, version: int) -> JavaTable:
    """Only the east has enough files to compact. Its manifest also lists the west's one file."""
    table = lake.create(version, partition=["region"])
    table.insert(*(rows([id_, id_ + 10]) for id_ in range(5)), rows(range(20, 30), "west"))
    table.insert(rows([40], None))
    if version > 1:
        table.delete_positions([1, 21])
        table.delete_keys(rows([2]))
    expected = table.read()
    strip(table)
    assert table.read() == expected
    return table


@VERSIONS
def test_files_are_compacted_and_the_other_entries_carried_over(lake: Lake, version: int) -> None:
    table = stripped_table(lake, version)
    (west,) = (file for file in table.data_files() if file.partition == ("west",))

    compact(table)

    assert len(table.data()) == 3
    (carried,) = (file for file in table.data_files() if file.partition == ("west",))
    assert carried.location == west.location
    for metric in ("value_counts", "null_value_counts", "lower_bounds", "upper_bounds"):
        assert carried.metric(metric) == west.metric(metric) != {}
    check_filtered_reads(table, "region", "id")


def test_manifests_are_merged(lake: Lake) -> None:
    table = stripped_table(lake, 2)
    expected, files, count = table.read(), set(table.files()), len(table.manifests())

    lake.warehouse.icepress("manifests", table.name, "--min-input-manifests", 2)

    assert len(table.manifests()) < count
    assert (table.read(), set(table.files())) == (expected, files)
    check_filtered_reads(table, "region")


def test_expiry_and_orphan_removal_keep_what_they_list(lake: Lake) -> None:
    table = stripped_table(lake, 2)
    expected = table.read()
    orphan = table.folder() / "data" / "orphan.parquet"
    orphan.write_bytes(b"PAR1")
    icepress = lake.warehouse.icepress

    icepress("expire", table.name, "--older-than", "0s")
    icepress("orphans", table.name, "--older-than", "0s", "--allow-recent-orphans")

    assert len(table.snapshots()) == 1
    assert not orphan.exists()
    assert table.read() == expected


def test_a_list_with_the_old_names_for_its_counts_is_read(lake: Lake) -> None:
    table = stripped_table(lake, 1)

    def rename_counts(schema: dict[str, Any], manifests: list[Any]) -> None:
        for status in ("added", "existing", "deleted"):
            name, old_name = f"{status}_files_count", f"{status}_data_files_count"
            avro_field(schema, name)["name"] = old_name
            for manifest in manifests:
                manifest[old_name] = manifest.pop(name)

    edit_manifest_list(table, rename_counts)

    assert checked(table, table.compact)["files_after"] == 3


def test_partition_fields_are_found_by_name_and_not_by_position(lake: Lake) -> None:
    table = lake.create(2, partition=["region", "name"])
    table.insert(rows([1], name="first"), rows([2], name="first"))

    def reverse_partition(schema: dict[str, Any], _entries: list[Any]) -> None:
        avro_field(schema, "data_file", "partition")["type"]["fields"].reverse()

    edit_manifests(table, reverse_partition)
    strip(table)
    assert table.read() == rows([1, 2], name="first")

    check_rewritten(table, table.read(), filters=[("region", "east"), ("name", "first")])


def test_a_partition_field_that_no_name_finds_is_refused(lake: Lake) -> None:
    table = lake.create(2, {"id": "long", "sales region": "string"}, ["sales region"])
    table.insert([{"id": 1, "sales region": "east"}], [{"id": 2, "sales region": "west"}])
    strip(table)
    # The manifest spells the name `sales_x20region`, so Java misses the values.
    assert [row["sales region"] for row in table.read()] == [None, None]

    with unchanged(table):
        report = table.compact("--rewrite-all", expect=1)

    assert "partition" in without_paths(report["failures"][0]["message"])


@pytest.mark.parametrize("codec", ["bzip2", "xz"])
def test_manifests_are_read_in_the_rarer_codecs(lake: Lake, codec: str) -> None:
    table = lake.create(2, partition=["region"])
    table.insert(*(rows([id_]) for id_ in range(5)))
    edit_manifests(table, lambda _schema, _entries: None, codec)

    assert compact(table)["files_after"] == 1
