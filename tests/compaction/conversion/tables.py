"""The table that most tests of conversion start from."""

from tests.support.java.tables import JavaTable, Lake, rows

# The spec that the table has before it is partitioned. Its equality deletes apply everywhere.
GLOBAL = 0


def two_regions(lake: Lake, version: int) -> JavaTable:
    """Two files of ids 0 to 199 in the east, and two of 200 to 399 in the west."""
    table = lake.create(version)
    table.repartition(add=["region"])
    table.insert(
        rows(range(100)),
        rows(range(100, 200)),
        rows(range(200, 300), "west"),
        rows(range(300, 400), "west"),
    )
    return table


def ids_without(*deleted: int) -> list[int]:
    """The ids of `two_regions` that are left after these are deleted."""
    return [id_ for id_ in range(400) if id_ not in deleted]
