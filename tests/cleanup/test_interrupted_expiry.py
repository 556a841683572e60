"""An expiry that is stopped or overtaken loses no file and leaks none."""

import json
from pathlib import Path
from typing import Any
from uuid import uuid4

import pytest

from tests.support.cleanup.runs import previewed, state_folder
from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.disk import DAMAGE, damaged, undeletable
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path

FEW_RETRIES = {"commit.retry.total-timeout-ms": "1", "commit.status-check.num-retries": "0"}


class Stopped:
    """A table whose expiry was committed, and stopped before it deleted anything."""

    def __init__(self, lake: Lake) -> None:
        self.table = table = overwritten(lake, 30, 20, 10)
        self.location_before = table.metadata_location()
        self.expired_files: list[Any] = [
            file for id_ in table.snapshot_ids()[:2] for file in table.live_files(id_)
        ]
        before = table.reached()
        with damaged(table.newest_manifest()):
            assert table.run("expire", expect=1).deleted == set()
        assert len(table.snapshots()) == 1
        self.pending: set[Path] = before.keys() - table.reached().keys()


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("kind", ["manifest", "list"])
def test_nothing_is_deleted_until_every_kept_snapshot_can_be_read(
    lake: Lake, kind: str, how: str
) -> None:
    # Only the damaged file shows that the first data file is still needed.
    table = create(lake)
    files = table.write(rows([0]))
    table.add(*files)
    table.overwrite([1])
    table.replace_all_with(*files)
    path = table.newest_manifest()
    if kind == "list":
        path = local_path(table.snapshot()["manifest-list"])
    table.tag("audit", table.head())
    table.overwrite([2])
    table.date(40, 30, 20, 10)
    before = table.reached()

    with damaged(path, how):
        for _ in range(2):
            run = table.run("expire", expect=None)
            assert (run.status, run.deleted) == ("failed", set())
            assert path.name in run.message

    assert table.run("expire").deleted == before.keys() - table.reached().keys()
    assert table.ids_by_snapshot() == [[0], [2]]


def test_the_next_run_finishes_the_deletions_without_another_commit(lake: Lake) -> None:
    stopped = Stopped(lake)
    table = stopped.table

    run = table.run("expire")

    assert (run.status, run.deleted, run.created) == ("done", stopped.pending, set())
    table.is_left_alone_by("expire")


def test_a_dry_run_lists_the_deletions_that_are_still_to_do(lake: Lake) -> None:
    stopped = Stopped(lake)

    assert previewed(stopped.table.run("expire", "--dry-run").report).keys() == stopped.pending


def test_the_next_run_also_expires_what_has_come_due_since(lake: Lake) -> None:
    stopped = Stopped(lake)
    table = stopped.table
    table.overwrite([3])
    before = table.reached()

    run = table.run("expire")

    assert table.ids_by_snapshot() == [[3]]
    assert run.deleted == stopped.pending | (before.keys() - table.reached().keys())


@pytest.mark.parametrize("where", ["main", "branch", "staged"])
def test_a_resumed_run_spares_a_file_that_was_added_again(lake: Lake, where: str) -> None:
    stopped = Stopped(lake)
    table, file = stopped.table, stopped.expired_files[0]
    append = table.java().newFastAppend().appendFile(file)
    (append.stageOnly() if where == "staged" else append.toBranch(where)).commit()

    run = table.run("expire", "--retain-last", 2)

    assert run.deleted == stopped.pending - {local_path(file.location())}
    assert table.ids_by_snapshot() == [[2], [0, 2]]


def test_a_run_that_stopped_among_its_deletions_spares_a_file_that_was_added_again(
    lake: Lake,
) -> None:
    table = overwritten(lake, 30, 20, 10)
    (file,) = table.live_files(table.snapshot_ids()[0])
    path, before = local_path(file.location()), table.reached()
    with undeletable(path):
        failed = table.run("expire", expect=1)
    assert path.name in failed.message
    assert path not in failed.recorded
    table.add(file)

    resumed = table.run("expire", "--retain-last", 2)

    assert failed.deleted | resumed.deleted == before.keys() - table.reached().keys()
    assert table.ids_by_snapshot() == [[2], [0, 2]]


def test_a_resumed_run_deletes_nothing_after_the_catalog_was_restored(lake: Lake) -> None:
    stopped = Stopped(lake)
    stopped.table.point_at(stopped.location_before)

    assert stopped.table.run("expire", "--retain-last", 3).deleted == set()

    assert stopped.table.ids_by_snapshot() == [[0], [1], [2]]


def test_a_resumed_run_discards_its_list_when_the_uuid_changed(lake: Lake) -> None:
    table = Stopped(lake).table
    with table.edit_metadata() as metadata:
        metadata["table-uuid"] = str(uuid4())

    table.is_left_alone_by("expire")


def test_a_resumed_run_deletes_nothing_once_garbage_collection_is_off(lake: Lake) -> None:
    table = Stopped(lake).table
    table.set_properties({"gc.enabled": "false"})

    assert "gc.enabled" in table.refuses("expire")


def test_a_renamed_table_still_has_its_deletions_finished(lake: Lake) -> None:
    stopped = Stopped(lake)
    lake.catalog.renameTable(lake.identifier("db.t"), lake.identifier("db.renamed"))

    assert Subject(lake, "db.renamed").run("expire").deleted == stopped.pending


def test_a_copy_with_the_same_uuid_never_deletes_the_originals_files(lake: Lake) -> None:
    table = Stopped(lake).table
    copy = overwritten(lake, 1, name="db.copy")
    with copy.edit_metadata() as metadata:
        metadata["table-uuid"] = table.metadata()["table-uuid"]

    assert copy.run("expire").deleted == set()


def test_a_checkpoint_of_an_unknown_version_stops_the_run(lake: Lake) -> None:
    table = Stopped(lake).table
    (checkpoint,) = state_folder(table.warehouse).glob("tables/*/expire.json")
    checkpoint.write_text(json.dumps({**json.loads(checkpoint.read_text()), "version": 99}))

    assert "version" in table.refuses("expire")


@pytest.mark.parametrize(("outcome", "exit_status"), [("conflict", 3), ("unknown", 4)])
def test_candidates_of_a_commit_that_did_not_land_are_not_deleted(
    lake: Lake, outcome: str, exit_status: int
) -> None:
    table = overwritten(lake, 30, 20, 10, properties=FEW_RETRIES)
    with table.commits_end_in(outcome):
        run = table.run("expire", expect=exit_status)
    assert (run.status, run.deleted) == (outcome, set())
    table.tag("audit", table.snapshot_ids()[0])

    table.expire()

    assert table.ids_by_snapshot() == [[0], [2]]


@pytest.mark.parametrize("outcome", ["conflict-though-it-landed", "error-though-it-landed"])
def test_a_commit_that_landed_despite_its_answer_is_found(lake: Lake, outcome: str) -> None:
    table = overwritten(lake, 20, 10)

    with table.commits_end_in(outcome):
        assert table.expire().report["snapshots_expired"] == 1

    assert table.ids_by_snapshot() == [[1]]


def test_a_tag_made_at_the_same_moment_keeps_its_snapshot(lake: Lake) -> None:
    table = overwritten(lake, 30, 20, 10)
    with table.racing():
        table.tag("audit", table.snapshot_ids()[0])

    assert table.expire().report["snapshots_expired"] == 1

    assert table.metadata()["refs"].keys() == {"main", "audit"}
    assert table.ids_by_snapshot() == [[0], [2]]


def test_a_rollback_at_the_same_moment_changes_which_files_go(lake: Lake) -> None:
    table = overwritten(lake, 30, 20, 10)
    with table.racing():
        table.java().manageSnapshots().rollbackTo(table.snapshot_ids()[0]).commit()

    table.expire()

    assert table.ids_by_snapshot() == [[0]]


def test_a_file_added_again_at_the_same_moment_stays(lake: Lake) -> None:
    table = overwritten(lake, 20, 10)
    with table.racing():
        table.add(*table.live_files(table.snapshot_ids()[0]))

    table.expire()

    assert table.ids_by_snapshot() == [[0, 1]]


def test_garbage_collection_turned_off_at_the_same_moment_is_obeyed(lake: Lake) -> None:
    table = overwritten(lake, 20, 10)
    with table.racing():
        table.set_properties({"gc.enabled": "false"})

    assert table.run("expire", expect=1).deleted == set()

    assert table.ids_by_snapshot() == [[0], [1]]


def test_two_runs_at_once_delete_between_them_what_one_would(lake: Lake) -> None:
    table = overwritten(lake, 50, 40, 30, 20, 10)
    warehouse, before = table.warehouse, table.reached()
    command = ("--state", state_folder(warehouse), "expire", table.name)

    for running in [warehouse.icepress.start(*command) for _ in range(2)]:
        running.wait(expect=None)
    table.run("expire")

    assert table.ids_by_snapshot() == [[4]]
    assert {path for path in before if path.exists()} == table.reached().keys()
