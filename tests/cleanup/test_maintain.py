"""`maintain` runs compact, manifests, expire and orphans in that order, each only when due."""

from typing import Any

from tests.support.cleanup import runs
from tests.support.cleanup.runs import previewed
from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.disk import damaged, stray
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path
from tests.support.reports import Report

STEPS = ("compaction", "manifests", "expire", "orphans")
IDLE = "nothing_to_do"
NOW = ("--expire-older-than", "0s")


def fragmented(lake: Lake, partitions: int = 0, **options: Any) -> Subject:
    """Five files to compact, then a commit for each of `partitions`, and one orphan."""
    table = create(lake, partition=["region"], **options)
    table.insert(*(rows([id_]) for id_ in range(5)))
    for number in range(partitions):
        table.insert(rows([5 + number], f"region {number}"))
    stray(table.folder() / "data" / "stray.parquet")
    return table


def statuses(report: Report) -> list[str | None]:
    return [report[step] and report[step]["status"] for step in STEPS]


def only(run: runs.Run) -> Report:
    (report,) = run.report["tables"]
    return dict(report)


def test_one_run_leaves_only_what_the_newest_snapshot_needs(lake: Lake) -> None:
    table = fragmented(lake, partitions=10, version=3)
    read = table.read()

    report = only(table.run("maintain", *NOW))

    assert statuses(report) == ["committed", "done", "done", "done"]
    (snapshot,) = table.snapshots()
    assert str(snapshot["snapshot-id"]) == report["manifests"]["snapshot_id"]
    assert str(snapshot["parent-snapshot-id"]) == report["compaction"]["snapshot_id"]
    assert report["orphans"]["files_deleted"] == 1
    assert (len(table.manifests()), len(table.data_files())) == (1, 11)
    left = {path for path in table.warehouse.files() if not path.name.endswith(".metadata.json")}
    assert left == table.reached().keys()
    assert table.read() == read
    assert statuses(only(table.is_left_alone_by("maintain", *NOW))) == [IDLE] * 4


def test_by_default_the_files_that_it_compacted_stay_for_time_travel(lake: Lake) -> None:
    table = fragmented(lake)

    assert statuses(only(table.run("maintain"))) == ["committed", IDLE, IDLE, "done"]

    assert table.ids_by_snapshot() == [[0, 1, 2, 3, 4]] * 2


def test_manifests_are_merged_once_there_are_ten(lake: Lake) -> None:
    table = create(lake, partition=["id"])
    for id_ in range(9):
        table.insert(rows([id_]))
    table.is_left_alone_by("maintain")
    table.insert(rows([9]))

    assert statuses(only(table.run("maintain"))) == [IDLE, "done", IDLE, IDLE]


def test_orphans_are_looked_for_daily_unless_asked_for(lake: Lake) -> None:
    table = overwritten(lake, 1)
    assert only(table.run("maintain"))["orphans"]["objects_listed"] > 0
    first = stray(table.folder() / "data" / "first.parquet")

    assert only(table.is_left_alone_by("maintain"))["orphans"]["objects_listed"] == 0
    assert table.run("maintain", "--orphans-interval", "0s").deleted == {first}

    second = stray(table.folder() / "data" / "second.parquet")
    assert table.run("orphans").deleted == {second}


def test_the_override_that_a_refused_sweep_asks_for_works_on_the_same_day(lake: Lake) -> None:
    table = overwritten(lake, 1)
    orphans = {stray(table.folder() / "data" / f"{number}.parquet") for number in range(1001)}
    assert statuses(only(table.run("maintain", expect=1))) == [IDLE, IDLE, IDLE, "failed"]

    assert table.run("maintain", "--allow-mass-deletion").deleted == orphans


def test_an_orphan_age_under_a_day_is_refused_before_anything_is_done(lake: Lake) -> None:
    message = fragmented(lake).refuses("maintain", "--orphans-older-than", "1h", expect=2)

    assert "allow-recent-orphans" in message


def test_the_age_for_snapshots_does_not_apply_to_orphans(lake: Lake) -> None:
    table = overwritten(lake, 1)
    stray(table.folder() / "data" / "being-written.parquet", days=2)

    table.is_left_alone_by("maintain", *NOW, "--allow-recent-orphans")


def test_without_garbage_collection_it_compacts_and_deletes_nothing(lake: Lake) -> None:
    table = fragmented(lake, properties={"gc.enabled": "false"})

    run = table.run("maintain", *NOW)

    assert only(run)["compaction"]["status"] == "committed"
    assert "gc.enabled" in str(only(run))
    assert (run.deleted, len(table.snapshots())) == (set(), 2)


def test_a_dry_run_previews_every_step_and_writes_nothing(lake: Lake) -> None:
    table = fragmented(lake, partitions=10)

    report = only(table.run("maintain", *NOW, "--dry-run"))

    assert statuses(report) == ["dry_run"] * 4
    assert set(previewed(report["expire"]).values()) == {"data", "manifest", "manifest_list"}
    assert previewed(report["orphans"]) == {table.folder() / "data" / "stray.parquet": "orphan"}


def test_a_broken_table_is_left_as_it_is_and_the_others_are_maintained(lake: Lake) -> None:
    first, broken, last = (fragmented(lake, name=f"db.{name}") for name in ("a", "b", "c"))
    broken.insert(rows([5]))
    names = ["db.a", "db.b", "db.missing", "db.c"]

    with damaged(local_path(broken.snapshot()["manifest-list"])):
        run = runs.run(lake.warehouse, "maintain", *names, *NOW, expect=1)

    reports = run.report["tables"]
    assert run.status == "failed"
    assert [report["table"] for report in reports] == names
    assert [report["status"] == "failed" for report in reports] == [False, True, True, False]
    assert statuses(reports[1])[1:] == [None] * 3
    assert not any(broken.folder() in path.parents for path in run.deleted | run.created)
    for table in (first, last):
        assert (table.ids_by_snapshot(), len(table.data_files())) == ([[0, 1, 2, 3, 4]], 1)


def test_orphans_are_not_removed_after_expiry_failed(lake: Lake) -> None:
    table = overwritten(lake, 20, 10, properties={"commit.status-check.num-retries": "0"})
    stray(table.folder() / "data" / "stray.parquet")

    with table.commits_end_in("unknown"):
        run = table.run("maintain", expect=4)

    assert statuses(only(run)) == [IDLE, IDLE, "unknown", None]
    assert run.deleted == set()
