"""A conversion meets position deletes and vectors that the table already has."""

from tests.compaction.conversion.checks import (
    CONVERTING,
    VERSIONS,
    check_second_opinions,
    convert,
    position_files,
)
from tests.compaction.conversion.tables import ids_without, two_regions
from tests.support.java.checks import check_survives_expiry
from tests.support.java.tables import Lake, rows


@VERSIONS
def test_repeated_conversions_leave_a_data_file_few_delete_files(lake: Lake, version: int) -> None:
    table = two_regions(lake, version)
    most_files = {2: 3, 3: 1}[version]
    deleted = range(6)

    for id_ in deleted:
        table.delete_keys(rows([id_]))
        convert(table)

        assert len(position_files(table)) <= most_files
        assert sum(file.records for file in position_files(table)) == id_ + 1

    assert table.ids() == ids_without(*deleted)
    check_survives_expiry(table)


@VERSIONS
def test_a_writers_own_and_shared_position_deletes_are_kept(lake: Lake, version: int) -> None:
    table = two_regions(lake, version)
    table.delete_positions([2])
    table.delete_positions([1, 101, 201], partition_wide=True)
    table.delete_keys(rows([1, 2, 3]) + rows([201], "west"))

    report = convert(table)

    assert table.ids() == ids_without(1, 2, 3, 101, 201)
    # Only one of the keys finds a row that is not deleted yet.
    assert report["delete_files_written"] == 1
    assert sum(file.records for file in position_files(table)) == 5
    check_second_opinions(table)
    check_survives_expiry(table)


def test_after_an_upgrade_a_new_vector_takes_in_the_position_delete_files(lake: Lake) -> None:
    table = two_regions(lake, 2)
    table.delete_positions([1, 101], partition_wide=True)
    table.delete_positions([2])
    table.upgrade(3)
    # The first commit after an upgrade gives the old rows their lineage.
    table.delete_keys(rows([3]))

    convert(table)

    assert table.ids() == ids_without(1, 2, 3, 101)
    assert [file.records for file in table.deletes() if file.format == "puffin"] == [3]
    check_survives_expiry(table)


def test_a_conversion_can_be_the_first_commit_after_an_upgrade(lake: Lake) -> None:
    table = two_regions(lake, 2)
    table.delete_keys(rows([3]))
    table.upgrade(3)

    assert table.compact(*CONVERTING)["delete_files_converted"] == 1

    assert table.ids() == ids_without(3)
    assert [file.format for file in table.deletes()] == ["puffin"]
    table.insert(rows([400]))
    row_ids = {row["_row_id"] for row in table.read()}
    assert len(row_ids - {None}) == 400
