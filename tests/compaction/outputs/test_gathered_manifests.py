"""Under the economical rules, a commit gathers the small manifests of earlier ones."""

import pytest

from tests.support.java.checks import check_survives_expiry, compact
from tests.support.java.tables import JavaTable, Lake, rows
from tests.support.manifests import DELETED, entries_of

REGIONS = ("east", "west", "north", "south")


def compacted_region_by_region(lake: Lake, version: int, *options: object) -> JavaTable:
    """Each region has had five files, which one compaction has merged. Java checked each."""
    table = lake.create(version)
    table.repartition(add=["region"])
    for number, region in enumerate(REGIONS):
        table.insert(*(rows([10 * number + file], region) for file in range(5)))
        compact(table, *options)
    return table


def live_manifests(table: JavaTable) -> int:
    manifests = table.manifests()
    return sum(it["added_files_count"] + it["existing_files_count"] > 0 for it in manifests)


@pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
def test_many_compactions_leave_two_manifests(lake: Lake, version: int) -> None:
    table = compacted_region_by_region(lake, version, "--rules", "economical")

    assert len(table.data()) == len(REGIONS)
    assert len(table.manifests()) == 2
    check_survives_expiry(table)


def test_gathered_entries_come_oldest_first(lake: Lake) -> None:
    table = compacted_region_by_region(lake, 2, "--rules", "economical")

    (gathered,) = (it for it in table.manifests() if it["existing_files_count"])
    live = [entry for entry in entries_of(gathered) if entry.status != DELETED]
    assert [entry.file["partition"]["region"] for entry in live] == list(REGIONS[:-1])


def test_a_large_manifest_of_tombstones_takes_no_live_entry(lake: Lake) -> None:
    table = compacted_region_by_region(lake, 2, "--rules", "economical")
    for number in range(12):
        table.insert(rows([100 + number], "centre"))

    compact(table, "--rules", "economical")

    (tombstones,) = (it for it in table.manifests() if it["deleted_files_count"])
    assert tombstones["existing_files_count"] == 0
    assert live_manifests(table) == 2
    check_survives_expiry(table)


def test_sparks_rules_leave_a_manifest_for_each_compaction(lake: Lake) -> None:
    table = compacted_region_by_region(lake, 2)

    assert live_manifests(table) == len(REGIONS)


def test_nothing_is_gathered_if_manifest_merging_is_off(lake: Lake) -> None:
    table = compacted_region_by_region(lake, 2)
    table.set_properties({"icepress.manifest-merging": "false"})
    table.insert(*(rows([100 + file], "centre") for file in range(5)))

    compact(table, "--rules", "economical")

    assert live_manifests(table) == len(REGIONS) + 1
