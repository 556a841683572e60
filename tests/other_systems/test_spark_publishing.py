"""Write-audit-publish: what Spark has staged can still be published after `maintain`."""

from collections.abc import Callable

import pytest
from py4j.protocol import Py4JJavaError

from tests.support.cleanup.clock import pass_days
from tests.support.cleanup.tables import Subject, create
from tests.support.java.tables import Lake, rows

# Each is written by a commit of its own: enough files to compact, and manifests to merge.
IDS = list(range(10))

Stage = Callable[[Subject], str]


def on_a_branch(table: Subject) -> str:
    """Deletes the first row on a branch. Returns the statement that publishes the change."""
    table.warehouse.sql("ALTER TABLE db.t CREATE BRANCH audit")
    table.warehouse.sql("DELETE FROM db.t.branch_audit WHERE id = 0")
    return "CALL system.fast_forward('db.t', 'main', 'audit')"


def under_a_wap_id(table: Subject) -> str:
    """Deletes the first row in a staged snapshot. Returns the statement that publishes it.

    Spark can publish a staged append on any head, but other changes only on their own parent.
    """
    table.set_properties({"write.wap.enabled": "true"})
    settings = table.warehouse.spark.conf
    settings.set("spark.wap.id", "nightly")
    try:
        table.warehouse.sql("INSERT OVERWRITE db.t SELECT * FROM db.t WHERE id > 0")
    finally:
        settings.unset("spark.wap.id")
    return "CALL system.publish_changes('db.t', 'nightly')"


@pytest.fixture
def table(lake: Lake) -> Subject:
    made = create(lake)
    for id_ in IDS:
        made.insert(rows([id_]))
    pass_days(made, 10)
    return made


@pytest.mark.parametrize("stage", [on_a_branch, under_a_wap_id])
def test_a_change_that_waits_can_be_published_after_maintain(table: Subject, stage: Stage) -> None:
    publish = stage(table)
    pass_days(table, 0.9)
    assert table.ids() == IDS

    (report,) = table.run("maintain").report["tables"]

    table.warehouse.sql(publish)
    assert table.ids() == IDS[1:]
    assert report["compaction"]["status"] == "nothing_to_do"
    assert "waits to be published" in report["compaction"]["message"]
    assert report["expire"]["snapshots_expired"] > 0


def test_maintain_goes_ahead_once_the_branch_is_published(table: Subject) -> None:
    table.warehouse.sql(on_a_branch(table))

    table.run("maintain")

    assert len(table.data_files()) == 1
    assert table.ids() == IDS[1:]


@pytest.mark.parametrize("stage", [on_a_branch, under_a_wap_id])
def test_maintain_goes_ahead_after_a_day(table: Subject, stage: Stage) -> None:
    publish = stage(table)
    pass_days(table, 1.1)

    table.run("maintain")

    assert len(table.data_files()) == 1
    # Spark refuses a change that has come too late, and the rows stay as they were.
    with pytest.raises(Py4JJavaError, match=r"Cannot (fast-forward|cherry-pick)"):
        table.warehouse.sql(publish)
    assert table.ids() == IDS
