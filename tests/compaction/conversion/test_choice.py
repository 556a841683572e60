"""When equality deletes are converted, when their files are rewritten, and when neither."""

from tests.compaction.conversion.checks import (
    CONVERTING,
    NOT_TINY,
    VERSIONS,
    check_rows,
    checked_conversion,
    convert,
    equality_files,
    position_files,
)
from tests.compaction.conversion.tables import ids_without, two_regions
from tests.compaction.outcomes import undone
from tests.support.java.checks import WELL_SIZED, checked, leaves_alone, without_lineage
from tests.support.java.tables import JavaTable, Lake, rows

SIZES = (*WELL_SIZED, *NOT_TINY)


def operations_since(table: JavaTable, head: int) -> list[str]:
    snapshots = sorted(table.snapshots(), key=lambda snapshot: snapshot["sequence-number"])
    ids = [snapshot["snapshot-id"] for snapshot in snapshots]
    return [snapshot["summary"]["operation"] for snapshot in snapshots[ids.index(head) + 1 :]]


def test_maintain_converts_by_default_and_compact_only_if_asked(lake: Lake) -> None:
    table = two_regions(lake, 2)
    table.delete_keys(rows([1]))
    head = table.head()

    leaves_alone(table, *SIZES)
    with undone(table):
        switched_on = (*SIZES, "--convert-equality-deletes", "true")
        checked_conversion(table, lambda: table.compact(*switched_on))
        assert equality_files(table) == []

    lake.warehouse.icepress("maintain", table.name, *SIZES)

    assert operations_since(table, head) == ["overwrite"]
    assert equality_files(table) == []
    assert table.ids() == ids_without(1)


def test_with_the_switch_off_only_a_rewrite_retires_equality_deletes(lake: Lake) -> None:
    table = two_regions(lake, 2)
    table.delete_keys(rows([1]))
    table.set_properties({"icepress.convert-equality-deletes": "false"})

    leaves_alone(table, *CONVERTING)
    checked(table, lambda: table.compact(*CONVERTING, "--equality-delete-file-threshold", 1))

    assert table.deletes() == []


@VERSIONS
def test_a_file_is_rewritten_once_its_converted_deletes_reach_the_ratio(
    lake: Lake, version: int
) -> None:
    table = two_regions(lake, version)
    table.delete_keys(rows([*range(29), 199]))
    convert(table)
    leaves_alone(table, *CONVERTING)
    table.delete_keys(rows([29]))

    table.compact(*CONVERTING)
    table.compact(*CONVERTING)

    assert [file.records for file in table.data() if file.is_ours] == [70]
    assert [file.records for file in table.deletes()] == [1]
    assert table.ids() == ids_without(*range(30), 199)


@VERSIONS
def test_a_partition_with_many_keys_is_rewritten_and_one_with_few_converted(
    lake: Lake, version: int
) -> None:
    table = two_regions(lake, version)
    table.delete_keys(rows(range(0, 200, 2)) + rows([201], "west"))
    expected = without_lineage(table.read())
    head = table.head()

    report = table.compact(*CONVERTING)

    assert operations_since(table, head) == ["replace", "overwrite"]
    assert (report["files_rewritten"], report["delete_files_converted"]) == (2, 1)
    assert [file.partition for file in table.data() if file.is_ours] == ["region=east"]
    assert [file.partition for file in position_files(table)] == ["region=west"]
    assert equality_files(table) == []
    check_rows(table, expected)


def test_a_tiny_file_is_rewritten(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(rows(range(100)))
    table.delete_keys(rows([1]))
    assert table.data()[0].size <= 4096

    checked(table, lambda: table.compact("--rules", "economical", *WELL_SIZED))

    assert [file.records for file in table.files()] == [99]
