"""Under the economical rules, a commit gathers the small manifests of earlier ones."""

import pytest

from tests.support.java.checks import check_survives_expiry, compact
from tests.support.java.tables import JavaTable, Lake, rows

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


def test_sparks_rules_leave_a_manifest_for_each_compaction(lake: Lake) -> None:
    table = compacted_region_by_region(lake, 2)

    assert live_manifests(table) == len(REGIONS)


def test_nothing_is_gathered_if_manifest_merging_is_off(lake: Lake) -> None:
    table = compacted_region_by_region(lake, 2)
    table.set_properties({"icepress.manifest-merging": "false"})
    table.insert(*(rows([100 + file], "centre") for file in range(5)))

    compact(table, "--rules", "economical")

    assert live_manifests(table) == len(REGIONS) + 1
