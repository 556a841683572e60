"""What the command line does in the same way on every catalog.

Those are SQLite, PostgreSQL, Glue, two REST catalogs (Iceberg Java's and SeaweedFS) and S3 Tables.
"""

from pathlib import Path
from uuid import uuid4

import pytest
from pyiceberg.table.statistics import StatisticsFile
from pyiceberg.table.update import SetSnapshotRefUpdate

from tests.support.aws.tables import Table
from tests.support.catalogs.sites import KINDS, Site

DAY_MS = 24 * 60 * 60 * 1000
AT_ONCE = ("--older-than", "0s")

# S3 Tables lets no client delete a file. `test_s3_tables.py` has what happens there.
where_files_can_be_deleted = pytest.mark.parametrize("site", [*KINDS, "seaweedfs"], indirect=True)


def rewritten(site: Site, table: Table) -> Path:
    """The folder of a compaction that lacks only its commit."""
    folder = site.root / "run"
    site("plan", table.name, "--out", folder)
    site("rewrite", folder)
    return folder


def set_refs(site: Site, table: Table, *refs: dict) -> None:
    updates = tuple(SetSnapshotRefUpdate(**ref) for ref in refs)
    site.catalog.commit_table(table.load(), (), updates)


def ref(name: str, kind: str, snapshot_id: int, **retention: int) -> dict:
    return {"ref_name": name, "type": kind, "snapshot_id": snapshot_id, **retention}


def history(table: Table) -> list[int]:
    snapshots = sorted(table.load().snapshots(), key=lambda snapshot: snapshot.sequence_number)
    return [snapshot.snapshot_id for snapshot in snapshots]


def test_a_compaction_commits_once_and_a_second_run_does_nothing(site):
    table = site.table()
    before = table.load()

    report = site("compact", table.name)

    after, objects = table.load(), table.objects()
    assert (report["status"], report["files_before"], report["files_after"]) == ("committed", 5, 1)
    assert report["snapshot_id"] == str(after.current_snapshot().snapshot_id)
    assert after.current_snapshot().parent_snapshot_id == before.current_snapshot().snapshot_id
    assert after.metadata.metadata_log[-1].metadata_file == before.metadata_location
    assert objects.keys() == table.reachable()
    table.assert_compacted()

    assert site("compact", table.name)["status"] == "nothing_to_do"
    assert (table.load().metadata_location, table.objects()) == (after.metadata_location, objects)


def test_an_append_that_lands_mid_run_is_kept_and_a_repeated_commit_finds_the_first(site):
    table = site.table()
    folder = rewritten(site, table)
    table.append()

    first = site("commit", folder)
    table.append()
    location = table.load().metadata_location
    again = site("commit", folder)

    assert (first["status"], again["status"]) == ("committed", "committed")
    assert again["snapshot_id"] == first["snapshot_id"]
    assert table.load().metadata_location == location
    table.assert_compacted(files=3)


def test_an_overwrite_that_lands_mid_run_is_a_conflict(site):
    table = site.table()
    folder = rewritten(site, table)
    table.overwrite()

    assert site("commit", folder, expect=3)["status"] == "conflict"
    table.assert_not_compacted()


def test_a_plan_is_not_committed_to_another_table_of_the_same_name(site):
    old = site.table()
    folder = rewritten(site, old)
    old.drop()
    new = site.table(files=1)

    assert site("commit", folder, expect=3)["status"] == "conflict"
    new.assert_not_compacted()


def test_commits_keep_the_retention_of_refs_and_the_properties_that_icepress_does_not_know(site):
    table = site.table(properties={"team": "sales", "x.é": "a=b\n", "empty": ""})
    head, year = history(table)[-1], 365 * DAY_MS
    set_refs(
        site,
        table,
        ref("main", "branch", head, min_snapshots_to_keep=2, max_snapshot_age_ms=year),
        ref("audit", "branch", head, min_snapshots_to_keep=3, max_ref_age_ms=2 * year),
        ref("v1", "tag", head, max_ref_age_ms=3 * year),
    )
    before = table.load().metadata

    on_audit = int(site("compact", table.name, "--branch", "audit")["snapshot_id"])
    assert table.load().metadata.current_snapshot_id == head
    on_main = int(site("compact", table.name)["snapshot_id"])

    after = table.load().metadata
    heads = {"main": on_main, "audit": on_audit, "v1": head}
    assert after.refs == {
        name: old.model_copy(update={"snapshot_id": heads[name]})
        for name, old in before.refs.items()
    }
    assert after.properties == before.properties
    assert (after.schemas, after.partition_specs) == (before.schemas, before.partition_specs)
    assert table.rows() == table.written


@where_files_can_be_deleted
def test_expiry_keeps_what_tags_and_branches_hold_and_removes_refs_that_are_too_old(site):
    table = site.table(files=6)
    ids = history(table)
    set_refs(
        site,
        table,
        ref("kept", "tag", ids[0]),
        ref("stale", "tag", ids[1], max_ref_age_ms=1),
        ref("audit", "branch", ids[3], min_snapshots_to_keep=2),
        ref("abandoned", "branch", ids[4], max_ref_age_ms=1),
    )
    refs = table.load().refs()

    report = site("expire", table.name, *AT_ONCE)

    assert (report["status"], report["snapshots_expired"]) == ("done", 2)
    assert sorted(report["refs_removed"]) == ["abandoned", "stale"]
    assert history(table) == [ids[0], ids[2], ids[3], ids[5]]
    assert table.load().refs() == {name: refs[name] for name in ("main", "kept", "audit")}
    assert table.objects().keys() == table.reachable()
    assert table.rows() == table.written


@where_files_can_be_deleted
def test_expiry_deletes_the_files_of_expired_snapshots_and_all_but_the_last_statistics(site):
    table = site.table(files=2)
    old_files, (first, second) = set(table.files()), history(table)
    table.overwrite()
    table.put("metadata/first.stats", "metadata/second.stats")
    with table.edit_metadata() as metadata:
        folder = f"{metadata['location']}/metadata"
        sizes = {"file-size-in-bytes": 5, "file-footer-size-in-bytes": 1, "blob-metadata": []}
        metadata["statistics"] = [
            {"snapshot-id": first, "statistics-path": f"{folder}/first.stats", **sizes},
            {"snapshot-id": second, "statistics-path": f"{folder}/second.stats", **sizes},
        ]

    site("expire", table.name, *AT_ONCE)

    (kept,) = table.load().metadata.statistics
    assert [kept.snapshot_id] == history(table)
    assert kept.statistics_path == f"{folder}/second.stats"
    assert not old_files & table.objects().keys()
    table.assert_clean()


def test_manifests_are_merged_and_no_data_file_changes(site):
    table = site.table(files=3)
    files = table.files()

    report = site("manifests", table.name)

    loaded = table.load()
    assert (report["manifests_before"], report["manifests_after"]) == (3, 1)
    assert len(loaded.current_snapshot().manifests(loaded.io)) == 1
    assert (table.files(), table.rows()) == (files, table.written)


def test_a_partitioned_table_is_sorted_and_that_is_undone(site):
    table = site.table(files=2, regions=("eu", "north america"))
    before = table.files()

    site("compact", table.name, "--sort-order", "id DESC", "--min-input-files", 2)

    table.assert_compacted(files=2)
    for region in ("eu", "north america"):
        ids = table.load().scan(f"region = '{region}'").to_arrow()["id"].to_pylist()
        assert ids == sorted((row[0] for row in table.written if row[1] == region), reverse=True)

    site("undo", table.name)

    assert (table.files(), table.rows()) == (before, table.written)


def test_statistics_and_a_restore_point_are_added_to_the_current_snapshot(site):
    table = site.table(files=2)
    head = history(table)[-1]

    site("tag", table.name, "--restore-points", "1 daily")
    site("statistics", table.name, "--columns", "id")

    metadata = table.load().metadata
    (statistics,) = metadata.statistics
    assert statistics.snapshot_id == head
    assert [blob.properties["ndv"] for blob in statistics.blob_metadata] == ["6"]
    stored = table.load().io.new_input(statistics.statistics_path)
    assert len(stored) == statistics.file_size_in_bytes
    assert [it.snapshot_id for it in metadata.refs.values()] == [head, head]


@pytest.mark.parametrize("site", [*KINDS, "s3tables"], indirect=True)
def test_statistics_outlast_a_later_commit(site):
    table = site.table(files=1)
    site("statistics", table.name, "--columns", "id")
    before = table.load().metadata.statistics

    site("tag", table.name, "--restore-points", "1 daily")

    assert table.load().metadata.statistics == before != []


@pytest.mark.parametrize("site", ["seaweedfs"], indirect=True)
def test_seaweedfs_drops_statistics_at_a_later_commit_with_no_help_from_icepress(site):
    """This is why the test of statistics that outlast a commit leaves SeaweedFS out."""
    table = site.table(files=1)
    statistics = StatisticsFile(
        snapshot_id=history(table)[-1],
        statistics_path=f"{table.load().location()}/metadata/own.stats",
        file_size_in_bytes=5,
        file_footer_size_in_bytes=1,
        blob_metadata=[],
    )
    table.load().update_statistics().set_statistics(statistics).commit()
    assert table.load().metadata.statistics == [statistics]

    table.load().transaction().set_properties(team="sales").commit_transaction()

    assert table.load().metadata.statistics == []


@where_files_can_be_deleted
def test_orphans_are_removed_and_a_table_next_door_is_no_obstacle(site):
    table = site.table(files=1)
    site.table("other.beside", files=0, folder=f"{table.folder[:-1]}-2/")
    live = table.objects()
    # SeaweedFS takes an Avro file there only under a name that Iceberg Java would give it.
    table.put("data/orphan.parquet", f"metadata/{uuid4()}-m0.avro")

    assert site("orphans", table.name, *AT_ONCE, "--allow-recent-orphans")["files_deleted"] == 2
    assert table.objects() == live


@where_files_can_be_deleted
def test_orphan_removal_stops_at_a_table_inside_the_location(site):
    table = site.table(files=1)
    table.put("data/orphan.parquet")
    # SeaweedFS takes no file in a table's location outside `data` and `metadata`.
    neighbour = site.table("other.guest", files=1, folder=f"{table.folder}data/inside/")
    before = table.objects()

    report = site("orphans", table.name, *AT_ONCE, "--allow-recent-orphans", expect=1)

    assert neighbour.name in report["message"]
    assert table.objects() == before


def test_patterns_choose_among_the_catalogs_tables(site):
    chosen = site.table("sales.orders", files=2)
    others = [site.table(name, files=0) for name in ("sales.staging", "hr.orders")]

    report = site("maintain", "SAL*.*", "--exclude", "*.staging", "--min-input-files", 2)

    assert [item["table"] for item in report["tables"]] == [chosen.name]
    chosen.assert_compacted()
    everything = {item["table"] for item in site("inspect", "*")["tables"]}
    assert everything == {table.name for table in (chosen, *others)}


def test_a_missing_table_or_namespace_is_named_and_a_pattern_in_one_matches_nothing(site):
    site.table(files=0)

    for name in ("db.missing", "nowhere.t"):
        (failure,) = site("compact", name, expect=1)["failures"]
        assert failure["kind"] == "not_found"
        assert name in failure["message"]
    assert site("maintain", "nowhere.*")["tables"] == []
