"""`plan`, `rewrite` and `commit` as separate commands: in order, repeated, and as dry runs."""

import json

import pytest

from tests.support.compaction.checks import check_rows, check_snapshot, paths, unchanged
from tests.support.compaction.steps import Run, replace_snapshots
from tests.support.disk import contents
from tests.support.samples import plain, plain_table
from tests.support.warehouse import READERS


@pytest.fixture
def table(warehouse):
    """Three partitions of five files, which plan as three chunks."""
    return plain_table(warehouse, parts=["a", "b", "c"])


def test_only_the_last_step_changes_the_table(table):
    rows, location = table.rows(), table.metadata_location()

    with unchanged(table):
        run = Run(table)
    assert (run.plan["status"], run.plan["chunks"]) == ("planned", 3)
    assert run.rewrite("--chunk", 1)["chunks_done"] == 1
    assert len(run.outputs()) == 1
    rest = run.rewrite()
    assert (rest["status"], rest["chunks_done"], rest["chunks_already_done"]) == ("done", 2, 1)
    assert table.metadata_location() == location
    report = run.commit()

    assert (report["status"], report["files_before"], report["files_after"]) == ("committed", 15, 3)
    assert paths(table.data_files()) == set(run.outputs())
    check_snapshot(table)
    check_rows(table, rows, READERS)


def test_the_chunks_of_one_partition_run_side_by_side(warehouse):
    table = plain_table(warehouse, files=12, rows=100)
    rows, size = table.rows(), max(file.size for file in table.data_files())
    run = Run(table, "--max-chunk-size-bytes", 4 * size)
    assert run.plan["chunks"] == 3

    for worker in [run.start("rewrite", "--chunk", n) for n in range(3)]:
        assert worker.wait().report["chunks_done"] == 1

    assert run.commit()["files_after"] == 3
    check_rows(table, rows)


def test_a_plan_with_nothing_in_it_can_still_be_run_to_its_end(warehouse):
    table = plain_table(warehouse, files=2)
    with unchanged(table):
        run = Run(table)
        assert run.plan["status"] == "nothing_to_do"
        assert run.rewrite()["chunks_done"] == 0
        assert run.commit()["status"] == "nothing_to_do"


def test_planning_twice_into_one_folder_leaves_one_usable_plan(table):
    rows = table.rows()
    Run(table)
    run = Run(table)

    run.rewrite()

    assert run.commit()["files_after"] == 3
    check_rows(table, rows)


def test_a_second_rewrite_writes_nothing(table):
    run = Run(table)
    run.rewrite()
    state = contents(run.folder)

    with unchanged(table):
        again = run.rewrite()

    assert (again["chunks_done"], again["chunks_already_done"]) == (0, 3)
    assert contents(run.folder) == state


def test_a_second_commit_finds_the_first_even_under_later_snapshots(table):
    run = Run(table)
    run.rewrite()
    first = run.commit()
    table.append(plain(1000))

    with unchanged(table):
        again = run.commit()

    assert (again["status"], again["snapshot_id"]) == ("committed", first["snapshot_id"])


def test_a_second_commit_deletes_nothing_when_the_first_ones_snapshot_has_expired(table):
    run = Run(table)
    run.rewrite()
    first = run.commit()
    table.append(plain(1000))
    table.pyiceberg().maintenance.expire_snapshots().by_id(int(first["snapshot_id"])).commit()
    rows = table.rows()

    with unchanged(table):
        run.commit(expect=None)

    check_rows(table, rows)


def test_every_step_run_four_times_at_once_commits_once(table):
    rows = table.rows()
    command = ["plan", table.name, "--out", table.warehouse.root / "run"]
    for planner in [table.warehouse.icepress.start(*command) for _ in range(4)]:
        planner.wait()
    run = Run(table)

    for worker in [run.start("rewrite") for _ in range(4)]:
        worker.wait()
    reports = [worker.wait().report for worker in [run.start("commit") for _ in range(4)]]

    (snapshot,) = replace_snapshots(table)
    outcomes = {(report["status"], report["snapshot_id"]) for report in reports}
    assert outcomes == {("committed", str(snapshot["snapshot-id"]))}
    assert paths(table.data_files()) == set(run.outputs()), "a losing attempt left its files"
    check_snapshot(table)
    check_rows(table, rows)


def test_commit_before_any_rewrite_changes_nothing(table):
    run = Run(table)
    with unchanged(table):
        report = run.commit(expect=1)
    assert {failure["chunk"] for failure in report["failures"]} == {0, 1, 2}


def test_a_chunk_that_the_plan_does_not_have_is_an_error(table):
    run = Run(table)
    with unchanged(table):
        outcome = run.start("rewrite", "--chunk", 3).wait(expect=None)
    assert outcome.exit_status in (1, 2)
    assert outcome.report["failures"][0]["kind"] == "invalid_input"


@pytest.mark.parametrize("step", ["rewrite", "commit"])
def test_a_folder_without_a_plan_is_an_error_that_names_it(warehouse, step):
    folder = warehouse.root / "no-such-run"
    (failure,) = warehouse.icepress(step, folder, expect=1).report["failures"]
    assert str(folder) in failure["message"]


@pytest.mark.parametrize(
    ("pattern", "step"),
    [
        ("plan.json", "rewrite"),
        ("*/chunks/0.json", "rewrite"),
        ("plan.json", "commit"),
        ("*/results/0/*.json", "commit"),
    ],
)
@pytest.mark.parametrize("damage", ["unknown-version", "cut-short"])
def test_a_state_file_that_cannot_be_trusted_stops_the_step(warehouse, pattern, step, damage):
    table = plain_table(warehouse)
    run = Run(table)
    if step == "commit":
        run.rewrite()
    (file,) = run.folder.glob(pattern)
    text = json.dumps({**json.loads(file.read_text()), "version": 99})
    file.write_text(text if damage == "unknown-version" else text[:10])

    with unchanged(table):
        (failure,) = run.start(step).wait(expect=1).report["failures"]

    assert file.name in failure["message"]
    assert damage != "unknown-version" or "version 99" in failure["message"]


@pytest.mark.parametrize("command", ["compact", "plan"])
def test_a_dry_run_reports_the_work_and_writes_nothing(table, command):
    root = table.warehouse.root
    before = contents(root)
    out = ["--out", root / "run"] if command == "plan" else []

    report = table.warehouse.icepress(command, table.name, *out, "--dry-run").report

    assert (report["status"], report["snapshot_id"]) == ("dry_run", None)
    assert (report["chunks"], report["files_rewritten"]) == (3, 15)
    assert contents(root) == before


@pytest.mark.parametrize("step", ["rewrite", "commit"])
def test_a_dry_run_of_a_later_step_writes_nothing(table, step):
    run = Run(table)
    if step == "commit":
        run.rewrite()
    before = contents(table.warehouse.root)

    assert run.start(step, "--dry-run").wait().report["status"] == "dry_run"

    assert contents(table.warehouse.root) == before
