"""Which files `expire` deletes."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.cleanup.runs import previewed, state_folder
from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.disk import damaged, manifests_of, sizes, stray, undeletable
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path

KINDS = {"data", "deletes", "manifest", "manifest_list", "statistics"}
DELETE_METADATA = {"write.metadata.delete-after-commit.enabled": "true"}
LOG_TWO = {"write.metadata.previous-versions-max": "2"}


def with_every_kind_of_file(lake: Lake, version: int = 2) -> Subject:
    table = create(lake, version, partition=["region"])
    table.insert(rows([0, 1]) + rows([2, 3], "west"))
    table.delete_positions([0, 2])
    table.delete_keys([{"id": 1, "region": "east"}])
    table.add_statistics(table.head())
    table.add_partition_statistics(table.head())
    table.compact("--rewrite-all")
    # The old statistics would otherwise live on, as those of the compaction's snapshot.
    table.add_statistics(table.head())
    table.date(70, 60, 50, 10)
    return table


@pytest.mark.parametrize("version", [2, 3])
def test_a_dry_run_lists_what_the_real_run_then_deletes(lake: Lake, version: int) -> None:
    table = with_every_kind_of_file(lake, version)

    preview = table.run("expire", "--dry-run")
    files = previewed(preview.report)
    run = table.expire()

    assert (preview.status, preview.report["snapshots_expired"]) == ("dry_run", 3)
    assert files == run.recorded
    assert set(files.values()) == KINDS
    assert table.ids_by_snapshot() == [[3]]
    table.is_left_alone_by("expire")


@pytest.mark.parametrize("kind", ["data", "deletes", "statistics"])
def test_a_file_that_cannot_be_deleted_holds_up_no_other_and_goes_once_it_can(
    lake: Lake, kind: str
) -> None:
    table = with_every_kind_of_file(lake)
    dead = previewed(table.run("expire", "--dry-run").report)
    assert set(dead.values()) == KINDS
    stuck = min(path for path in dead if dead[path] == kind)

    with undeletable(stuck):
        first = table.run("expire", expect=1)
        second = table.run("expire", expect=1)

    assert stuck.name in first.message
    assert first.deleted == dead.keys() - {stuck}
    assert stuck.name in second.message
    assert second.deleted == set()
    assert table.run("expire").deleted == {stuck}
    assert table.ids_by_snapshot() == [[3]]
    table.is_left_alone_by("expire")


def test_nothing_expires_while_the_catalog_has_the_table_under_a_second_name(lake: Lake) -> None:
    table = overwritten(lake, 20, 10)
    lake.warehouse.register("db.copy", table.metadata_location())
    assert "db.copy" in table.refuses("expire")

    # The two names now point at different metadata files.
    Subject(lake, "db.copy").tag("audit", table.snapshot_ids()[0])
    assert "db.copy" in table.refuses("expire")

    lake.warehouse.query("DELETE FROM iceberg_tables WHERE table_name = 'copy'")
    assert table.expire().report["snapshots_expired"] == 1


def test_deletion_lists_are_versioned_and_outlast_later_runs(lake: Lake) -> None:
    table = overwritten(lake, 30, 20, 10)

    deleted = table.expire("--retain-last", 2).deleted | table.expire().deleted

    state, uuid = state_folder(table.warehouse), table.metadata()["table-uuid"]
    lists = [json.loads(path.read_text()) for path in state.glob(f"deleted/{uuid}/*/*.json")]
    assert {stored["version"] for stored in lists} == {1}
    assert {local_path(file["path"]) for stored in lists for file in stored["files"]} == deleted
    left = sorted(path.name for path in sizes(state / "tables" / uuid))
    assert left == ["expire.json", "manifests.json", "standing.json", "standing.lock"]


def test_more_files_than_fit_in_one_batch_are_all_deleted(lake: Lake) -> None:
    table = create(lake)
    (model,) = table.write(rows([0]))
    builder = lake.iceberg.DataFiles.builder(table.java().spec()).copy(model)
    append, folder = table.java().newFastAppend().appendFile(model), table.folder()
    for number in range(1100):
        path = folder / "data" / f"{number}.parquet"
        path.hardlink_to(local_path(model.location()))
        append.appendFile(builder.withPath(f"file://{path}").build())
    append.commit()
    table.overwrite([1])

    assert len(table.expire("--older-than", "0s").deleted) == 1101 + 2


def test_statistics_go_with_their_snapshot_unless_a_kept_one_shares_the_file(lake: Lake) -> None:
    table = overwritten(lake, 30, 20, 2, 1, partition=["region"])
    ids = table.snapshot_ids()
    gone = {table.add_statistics(ids[0]), table.add_partition_statistics(ids[0])}
    shared = table.add_statistics(ids[2], table.add_statistics(ids[1]))
    kept = {shared, table.add_partition_statistics(ids[2])}

    assert table.expire().deleted & (gone | kept) == gone

    for key in ("statistics", "partition-statistics"):
        assert [entry["snapshot-id"] for entry in table.metadata()[key]] == [ids[2]]


def test_a_puffin_file_stays_while_one_of_its_vectors_is_live(lake: Lake) -> None:
    table = create(lake, 3)
    table.insert(rows([0, 1, 2]), rows([3, 4, 5]))
    table.delete_positions([0, 3])
    (puffin,) = {entry.path for entry in table.delete_files()}
    table.delete_positions([1])
    table.insert(rows([6]))

    assert puffin not in table.expire("--older-than", "0s").deleted
    assert table.ids() == [2, 4, 5, 6]

    table.delete_positions([4])
    assert puffin in table.expire("--older-than", "0s").deleted


def test_a_file_that_was_removed_and_added_again_stays(lake: Lake) -> None:
    table = create(lake)
    files = table.write(rows([0]))
    table.add(*files)
    table.overwrite([1])
    table.add(*files)
    table.insert(rows([2]))

    table.expire("--older-than", "0s")

    assert table.ids_by_snapshot() == [[0, 1, 2]]


SPELLINGS: dict[str, Callable[[Path], str]] = {
    "one-slash": lambda path: f"file:{path}",
    "no-scheme": str,
    "doubled-slash": lambda path: f"file://{path.parent}//{path.name}",
    "dot": lambda path: f"file://{path.parent}/./{path.name}",
    "dot-dot": lambda path: f"file://{path.parent}/../{path.parent.name}/{path.name}",
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_file_stays_when_kept_and_expired_snapshots_spell_it_differently(
    lake: Lake, spell: Callable[[Path], str]
) -> None:
    table = create(lake)
    first, second = (table.folder() / "data" / name for name in ("first", "second"))
    files = table.write_to(first, [0]), table.write_to(second, [1], spell(second))
    table.add(*files)
    table.replace_all_with(
        table.respelled(files[0], spell(first)), table.respelled(files[1], f"file://{second}")
    )

    assert table.run("expire", "--older-than", "0s").deleted & {first, second} == set()

    assert table.ids_by_snapshot() == [[0, 1]]


def test_a_manifest_stays_when_a_kept_list_spells_it_differently(lake: Lake) -> None:
    table = create(lake)
    table.insert(rows([0]))
    table.insert(rows([1]))
    table.respell_manifests(lambda location: str(local_path(location)))

    assert len(table.expire("--older-than", "0s").deleted) == 1

    assert table.ids_by_snapshot() == [[0, 1]]


def test_a_manifest_list_that_a_kept_snapshot_shares_stays(lake: Lake) -> None:
    table = overwritten(lake, 10)
    with table.edit_metadata() as metadata:
        metadata["snapshots"].insert(0, {**metadata["snapshots"][0], "snapshot-id": 1})

    assert table.expire().deleted == set()

    assert table.ids_by_snapshot() == [[0]]


def test_snapshots_that_list_their_manifests_inline_are_followed(lake: Lake) -> None:
    table = create(lake, 1)
    table.insert(rows([0]))
    table.overwrite([1])
    table.insert(rows([2]))
    with table.edit_metadata() as metadata:
        for snapshot in metadata["snapshots"]:
            snapshot["manifests"] = manifests_of(snapshot)
            local_path(snapshot.pop("manifest-list")).unlink()
            del snapshot["summary"]
    table.age_files()

    table.is_left_alone_by("orphans")
    assert "data" in table.expire("--older-than", "0s").recorded.values()

    assert table.ids_by_snapshot() == [[1, 2]]


def test_names_with_escapes_are_deleted_as_they_are_spelled(lake: Lake) -> None:
    table = create(lake)
    data = table.folder() / "data"
    names = ["a%20b", "c%2Fd", "e+f", "g#h", "i?j", "żółć 🧊"]
    table.add(*(table.write_to(data / name, [0]) for name in names))
    table.overwrite([1])
    for lookalike in ("a b", "c/d", "e f", "g", "i"):
        stray(data / lookalike)

    assert table.expire("--older-than", "0s").deleted >= {data / name for name in names}


def test_files_outside_the_table_are_reported_and_never_deleted(lake: Lake) -> None:
    table = create(lake)
    folder, root = table.folder(), lake.warehouse.root
    far, sibling, climbed = root / "imported/a", folder.with_name("t2") / "b", folder.parent / "c"
    table.add(
        table.write_to(far, [0]),
        table.write_to(sibling, [1]),
        table.write_to(climbed, [2], f"file://{folder}/data/../../c"),
    )
    statistics = table.add_statistics(table.head(), root / "imported/statistics")
    table.overwrite([3])
    table.add_statistics(table.head())
    outside = {far, sibling, climbed, statistics}

    assert (
        previewed(table.run("expire", "--older-than", "0s", "--dry-run").report)
        .keys()
        .isdisjoint(outside)
    )
    run = table.run("expire", "--older-than", "0s")

    assert sorted(run.recorded.values()) == ["manifest", "manifest_list"]
    assert sum(entry["files"] for entry in run.skipped("outside_table")) == len(outside)
    table.is_left_alone_by("expire", "--older-than", "0s")


def test_the_folders_that_the_properties_name_count_as_the_tables_own(lake: Lake) -> None:
    root = lake.warehouse.root
    paths = {"write.data.path": f"file://{root}/rows/", "write.metadata.path": f"{root}/books"}
    table = overwritten(lake, 20, 10, properties=paths)

    assert {path.parent.name for path in table.expire().deleted} == {"rows", "books"}


@pytest.mark.parametrize("kind", ["manifest_list", "manifest", "data"])
def test_a_file_that_only_an_expired_snapshot_misses_does_not_block_expiry(
    lake: Lake, kind: str
) -> None:
    table = overwritten(lake, 20, 10)
    kept = table.reached().keys() - (expired := previewed(table.run("expire", "--dry-run").report))
    (lost,) = (path for path in expired if expired[path] == kind)

    with damaged(lost, "missing"):
        assert table.run("expire").deleted.isdisjoint(kept)
        assert table.ids_by_snapshot() == [[1]]
        table.is_left_alone_by("expire")


def metadata_files(table: Subject) -> set[Path]:
    return set(table.folder().glob("metadata/*.metadata.json"))


def logged(table: Subject) -> set[Path]:
    return {local_path(entry["metadata-file"]) for entry in table.metadata()["metadata-log"]}


def test_metadata_files_that_leave_the_log_stay_by_default(lake: Lake) -> None:
    table = overwritten(lake, 20, 10, properties=LOG_TWO)
    before = metadata_files(table)

    table.expire()

    assert len(logged(table)) == 2
    assert before < metadata_files(table)


def test_metadata_files_that_leave_the_log_go_when_the_table_asks_for_it(lake: Lake) -> None:
    table = overwritten(lake, 20, 10, properties=LOG_TWO | DELETE_METADATA)
    before = metadata_files(table)
    preview = previewed(table.run("expire", "--dry-run").report)

    run = table.run("expire")

    assert len(logged(table)) == 2
    assert metadata_files(table) == logged(table) | {local_path(table.metadata_location())}
    evicted = {path for path, reason in run.recorded.items() if reason == "metadata"}
    assert evicted == before - logged(table) != set()
    assert preview == run.recorded


def test_a_logged_metadata_file_outside_the_table_is_never_deleted(lake: Lake) -> None:
    table = overwritten(lake, 20, 10, properties=LOG_TWO | DELETE_METADATA)
    original = stray(lake.warehouse.root / "copied-from" / "00000-a.metadata.json")
    with table.edit_metadata() as metadata:
        metadata["metadata-log"][0]["metadata-file"] = f"file://{original}"

    assert original not in table.run("expire").deleted

    assert original not in logged(table)
