"""Small tables for Trino, and the steps that its tests have icepress take on them."""

from tests.support.cleanup.tables import Subject, create
from tests.support.java.tables import Lake, rows

IDS = list(range(12))


def fragmented(lake: Lake, name: str) -> Subject:
    """Only the east has enough files to compact, so that the west leaves manifests to merge."""
    table = create(lake, name=name, partition=["region"])
    table.insert(*(rows([id_], "east") for id_ in IDS[:10]))
    for id_ in IDS[10:]:
        table.insert(rows([id_], "west"))
    return table


def compact(table: Subject, *options: str) -> None:
    assert table.compact(*options)["status"] == "committed"


def merge_manifests(table: Subject) -> None:
    assert table.warehouse.icepress("manifests", table.name).report["status"] == "done"


def keep_only_the_head(table: Subject) -> None:
    """Expires every other snapshot, and removes every orphan."""
    icepress = table.warehouse.icepress
    icepress("expire", table.name, "--older-than", "0s")
    icepress("orphans", table.name, "--older-than", "0s", "--allow-recent-orphans")
    assert table.snapshot_ids() == [table.head()]


def metadata_table(table: Subject, kind: str) -> str:
    """Trino's name for the table's `files`, `entries` and the like."""
    namespace, name = table.name.split(".")
    return f'{namespace}."{name}${kind}"'
