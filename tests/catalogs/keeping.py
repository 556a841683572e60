"""Checks for a REST catalog on which icepress may compact, but may delete nothing."""

from tests.support.aws.tables import Table
from tests.support.catalogs.sites import Site
from tests.support.ownership import CHANGES, FREE_EVERYTHING, refusal


def with_dead_files(rest: Site) -> Table:
    """A table to compact, with an orphan, and a data file that only an old snapshot has."""
    table = rest.table(files=1, properties={"icepress.min-input-files": "2"})
    table.overwrite()
    table.append()
    table.put("data/orphan.parquet")
    return table


def assert_only_compacts(rest: Site, table: Table, cause: str, *flags: str) -> None:
    """Expiry and orphan removal are refused for `cause`, and `maintain` goes without them."""
    objects, snapshots = table.objects(), len(table.load().snapshots())

    for command in ("expire", "orphans"):
        report = rest(command, table.name, *CHANGES[command], *flags, expect=1)
        assert cause in refusal(report), command
    assert rest.servers.gateway.seen("CommitTable") == []

    (maintained,) = rest("maintain", table.name, *FREE_EVERYTHING, *flags)["tables"]

    table.assert_compacted()
    assert cause in str(maintained)
    assert len(table.load().snapshots()) == snapshots + 1
    assert objects.items() <= table.objects().items()
