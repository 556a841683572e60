"""Other writers commit while a compaction is under way. They always win."""

import pytest
from pyiceberg.types import StringType

from tests.support.compaction.checks import check_rows, check_snapshot, paths
from tests.support.compaction.steps import Run, replace_snapshots
from tests.support.samples import plain, plain_table
from tests.support.warehouse import READERS


@pytest.fixture
def table(warehouse):
    return plain_table(warehouse)


@pytest.fixture
def run(table):
    """Planned and rewritten, but not committed."""
    run = Run(table)
    run.rewrite()
    return run


def check_commit_loses(run):
    table = run.table
    rows, location = table.rows(), table.metadata_location()

    report = run.commit(expect=3)

    assert (report["status"], report["snapshot_id"]) == ("conflict", None)
    assert table.metadata_location() == location
    check_rows(table, rows)
    return report


def test_appends_between_the_steps_are_kept(warehouse, table):
    run = Run(table)
    table.append(plain(1000))
    run.rewrite()
    warehouse.sql("INSERT INTO db.t VALUES (2000, 'a', 'from Spark')")
    rows, head = table.rows(), table.snapshot()

    report = run.commit()

    assert (report["files_rewritten"], report["files_after"]) == (5, 3)
    assert table.snapshot()["parent-snapshot-id"] == head["snapshot-id"]
    # The number of the snapshot that was planned, so that deletes made since still apply.
    assert [f.sequence_number for f in table.data_files() if f.path in run.outputs()] == [5]
    check_snapshot(table)
    check_rows(table, rows, READERS)


def test_inputs_that_moved_to_another_manifest_are_still_found(warehouse, table, run):
    table.set_properties({"commit.manifest.min-count-to-merge": "2"})
    warehouse.sql("INSERT INTO db.t VALUES (2000, 'a', 'from Spark')")
    assert len(table.manifests()) == 1
    rows = table.rows()

    assert run.commit()["files_after"] == 2

    check_snapshot(table)
    check_rows(table, rows, READERS)


def test_a_new_column_and_a_new_property_are_kept(table, run):
    with table.pyiceberg().update_schema() as update:
        update.add_column("later", StringType())
    table.set_properties({"owner": "ana"})
    rows = table.rows()

    assert run.commit()["status"] == "committed"

    assert table.metadata()["properties"]["owner"] == "ana"
    check_rows(table, rows, READERS)


def test_a_delete_in_files_that_are_not_inputs_is_no_conflict(warehouse):
    table = plain_table(warehouse, parts=["a"])
    table.append(plain(1000, parts=["b"]))
    run = Run(table)
    run.rewrite()
    table.pyiceberg().delete("part = 'b'")
    rows = table.rows()

    assert run.commit()["files_after"] == 1

    check_snapshot(table)
    check_rows(table, rows)


@pytest.mark.parametrize("where", ["id < 10", "id = 3"], ids=["dropped", "rewritten"])
def test_an_input_that_a_writer_removed_is_a_conflict_that_names_it(table, run, where):
    inputs = paths(table.data_files())
    table.pyiceberg().delete(where)
    (removed,) = inputs - paths(table.data_files())

    assert removed.name in check_commit_loses(run)["message"]


def test_a_rollback_past_the_planned_snapshot_is_a_conflict(table, run):
    earlier = table.snapshots()[-2]["snapshot-id"]
    table.pyiceberg().manage_snapshots().rollback_to_snapshot(earlier).commit()
    check_commit_loses(run)


def test_of_two_plans_for_the_same_files_only_the_first_to_commit_lands(table, run):
    rival = Run(table, folder="rival")
    rival.rewrite()
    rival.commit()
    check_commit_loses(run)


def test_a_table_rebuilt_under_the_same_name_is_left_alone(warehouse, run):
    warehouse.catalog.drop_table("db.t")
    plain_table(warehouse)
    check_commit_loses(run)


def test_several_compactions_at_once_commit_one_snapshot(warehouse, table):
    rows = table.rows()

    workers = [warehouse.icepress.start("compact", table.name) for _ in range(4)]
    statuses = [worker.wait(expect=None).report["status"] for worker in workers]

    assert statuses.count("committed") == 1
    assert set(statuses) <= {"committed", "conflict", "nothing_to_do"}
    assert len(replace_snapshots(table)) == 1
    assert set(warehouse.folder.rglob("icepress-*.parquet")) == paths(table.data_files())
    check_rows(table, rows)


def test_commits_of_different_partitions_that_race_all_land(warehouse):
    table = plain_table(warehouse, files=0, parts=["a"])
    runs = []
    # Each plan picks the partition with the most files, which is the newest.
    for files, part in enumerate("abc", start=5):
        table.append(*(plain(files * 1000 + n * 10, parts=[part]) for n in range(files)))
        options = ["--rewrite-job-order", "files-desc", "--max-files-to-rewrite", files]
        runs.append(Run(table, *options, folder=part))
        runs[-1].rewrite()
    rows = table.rows()

    for worker in [run.start("commit") for run in runs]:
        assert worker.wait().report["status"] == "committed"

    assert len(replace_snapshots(table)) == len(table.data_files()) == 3
    check_snapshot(table)
    check_rows(table, rows)
