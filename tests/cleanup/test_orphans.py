"""Which files `orphans` deletes. Unless a test says otherwise, every file is old enough to go."""

from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.cleanup.runs import previewed
from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.disk import sizes, stray
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path


def check_only_a_stray_goes(table: Subject) -> None:
    """The stray file shows that the sweep ran."""
    orphan = stray(table.folder() / "data" / "stray.parquet")
    table.age_files()
    assert table.run("orphans").deleted == {orphan}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_all_that_any_snapshot_or_the_metadata_reaches_stays(lake: Lake, version: int) -> None:
    gzip = {"write.metadata.compression-codec": "gzip"}
    table = create(lake, version, partition=["region"], properties=gzip)
    table.insert(rows([0, 1, 2]))
    first = table.head()
    if version > 1:
        table.delete_positions([0])
        table.delete_keys([{"id": 1, "region": "east"}])
    table.add_statistics(first)
    table.add_partition_statistics(first)
    table.java().newAppend().appendFile(*table.write(rows([3]))).stageOnly().commit()
    table.java().newAppend().appendFile(*table.write(rows([4]))).toBranch("side").commit()
    table.overwrite([5])
    table.java().manageSnapshots().rollbackTo(first).commit()
    table.overwrite([6])
    stray(table.folder() / "metadata" / "version-hint.text")
    before = table.read_every_snapshot()

    check_only_a_stray_goes(table)

    assert table.read_every_snapshot() == before


def test_a_dry_run_lists_what_a_failed_commit_left_and_the_real_run_deletes_it(lake: Lake) -> None:
    table = overwritten(lake, 1)
    with table.abandoned() as left:
        table.upsert(rows([0]))
    table.age_files()
    objects = len(sizes(table.folder()))

    preview = table.run("orphans", "--dry-run")
    files = previewed(preview.report)
    run = table.run("orphans")

    assert files == run.recorded == dict.fromkeys(left, "orphan")
    assert (preview.status, run.status) == ("dry_run", "done")
    assert run.report["objects_listed"] == objects
    assert run.created == set()
    table.is_left_alone_by("orphans")


def test_a_file_that_only_a_tombstone_names_is_an_orphan(lake: Lake) -> None:
    table = overwritten(lake, 20, 10)
    before = table.reached()
    table.java().expireSnapshots().cleanExpiredFiles(False).commit()
    table.age_files()

    assert table.run("orphans").deleted == before.keys() - table.reached().keys()

    assert table.ids_by_snapshot() == [[1]]


def test_metadata_files_are_orphans_once_they_have_left_the_log(lake: Lake) -> None:
    table = create(lake, properties={"write.metadata.previous-versions-max": "2"})
    for id_ in range(4):
        table.insert(rows([id_]))
    table.age_files()
    oldest = sorted(table.folder().glob("metadata/*.metadata.json"))[:2]

    assert table.run("orphans").deleted == set(oldest)


def test_a_logged_metadata_file_that_is_gone_does_not_stop_the_sweep(lake: Lake) -> None:
    table = overwritten(lake, 1)
    local_path(table.metadata()["metadata-log"][0]["metadata-file"]).unlink()

    check_only_a_stray_goes(table)


def test_an_orphan_must_be_three_days_old_or_as_old_as_is_asked(lake: Lake) -> None:
    table = overwritten(lake, 1)
    ages = (9, 3.1, 2.9, 0.9, -400)
    files = {age: stray(table.folder() / "data" / f"{age}.parquet", age) for age in ages}

    assert table.run("orphans", "--older-than", "5 days").deleted == {files[9]}
    run = table.run("orphans")
    assert run.deleted == {files[3.1]}
    assert sum(entry["files"] for entry in run.skipped("too_recent")) == 3
    assert table.run("orphans", "--older-than", "24h").deleted == {files[2.9]}
    recent = ("--older-than", "0s", "--allow-recent-orphans")
    assert table.run("orphans", *recent).deleted == {files[0.9]}


def test_a_table_property_can_lengthen_the_age(lake: Lake) -> None:
    table = overwritten(lake, 1, properties={"icepress.orphans-older-than": "7d"})
    stray(table.folder() / "data" / "young.parquet", 6)
    old = stray(table.folder() / "data" / "old.parquet", 8)

    assert table.run("orphans").deleted == {old}


@pytest.mark.parametrize("ending", ["", "/"])
def test_a_folder_whose_name_starts_with_the_tables_is_not_swept(lake: Lake, ending: str) -> None:
    table = overwritten(lake, 1)
    with table.edit_metadata() as metadata:
        metadata["location"] += ending
    overwritten(lake, 1, name="db.t2")
    for name in ("t_backup/data/a.parquet", "t.parquet", "t2/data/b.parquet"):
        stray(table.folder().parent / name)

    check_only_a_stray_goes(table)


def test_escapes_in_partition_folders_are_part_of_the_name(lake: Lake) -> None:
    table = create(lake, partition=["region"])
    regions = [
        "a b",
        "a+b",
        "a%20b",
        "a/b",
        "a%2Fb",
        "a#b",
        "a?b",
        "a=b",
        "żółć 🧊",
        "",
        "..",
        None,
    ]
    table.insert([row for id_, region in enumerate(regions) for row in rows([id_], region)])
    beside = {stray(entry.path.with_name("stray")) for entry in table.data_files()}
    table.age_files()

    assert table.run("orphans").deleted == beside

    assert table.ids() == list(range(len(regions)))


def test_odd_names_are_kept_and_deleted_as_they_are_spelled(lake: Lake) -> None:
    table = create(lake)
    data = table.folder() / "data"
    marks = ["%20", "%2F", "%", "+", "#", "?", " ", "*", "\\", "\n", "🧊"]
    table.add(
        *(table.write_to(data / f"live{mark}{n}.parquet", [n]) for n, mark in enumerate(marks))
    )
    table.age_files()
    orphans = {stray(data / f"old{mark}{n}") for n, mark in enumerate(marks)}
    for decoded in ("old 0", "old/1", "old 3"):
        stray(data / decoded, days=0)

    assert table.run("orphans").deleted == orphans


SPELLINGS: dict[str, Callable[[Path], str]] = {
    "three-slashes": lambda path: f"file://{path}",
    "one-slash": lambda path: f"file:{path}",
    "no-scheme": str,
    "doubled-slash": lambda path: f"file://{path.parent}//{path.name}",
    "dot-dot": lambda path: f"file://{path.parent}/../{path.parent.name}/{path.name}",
}


@pytest.mark.parametrize("location", ["file://{}/t", "file:{}/t", "{}/t", "file://{}//t"])
def test_live_files_stay_however_they_and_the_location_are_spelled(
    lake: Lake, location: str
) -> None:
    table = create(lake, location=location.format(lake.warehouse.folder))
    paths = {table.folder() / "data" / name: spell for name, spell in SPELLINGS.items()}
    table.add(*(table.write_to(path, [0], spell(path)) for path, spell in paths.items()))

    check_only_a_stray_goes(table)


def test_a_file_that_may_be_a_live_one_under_another_spelling_stays(lake: Lake) -> None:
    table = create(lake)
    data = table.folder() / "data"
    # Some writers escape a path in the manifest only, and some on disk only.
    table.add(
        table.write_to(data / "k=a b" / "0.parquet", [0], f"file://{data}/k=a%20b/0.parquet"),
        table.write_to(data / "k=c%3Ad" / "1.parquet", [1], f"file://{data}/k=c:d/1.parquet"),
        table.write_to(data / "2 .parquet", [2], f"file://{data}/2%20.parquet"),
    )

    check_only_a_stray_goes(table)


def test_live_files_that_are_named_through_a_link_stay_and_are_reported(lake: Lake) -> None:
    table = create(lake)
    link = lake.warehouse.root / "link"
    link.symlink_to(table.folder())
    table.add(table.write_to(link / "data" / "0.parquet", [0]))
    table.age_files()

    run = table.is_left_alone_by("orphans")

    assert [entry["files"] for entry in run.skipped("ambiguous")] == [1]


def test_a_link_to_a_folder_is_neither_followed_nor_deleted(lake: Lake) -> None:
    table = create(lake)
    other_disk = stray(lake.warehouse.root / "other-disk" / "not-ours").parent
    link = table.folder() / "moved"
    link.symlink_to(other_disk)
    table.add(table.write_to(link / "0.parquet", [0]))
    (table.folder() / "loop").symlink_to(table.folder())
    orphan = stray(table.folder() / "data" / "stray.parquet")
    table.age_files()

    run = table.run("orphans", "--older-than", "0s", "--allow-recent-orphans")

    assert run.deleted == {orphan}
    assert table.ids() == [0]


def test_hidden_files_and_folders_are_left_alone(lake: Lake) -> None:
    table = overwritten(lake, 1)
    for name in (
        "_SUCCESS",
        "_checkpoints/offsets/7",
        ".staging/a.parquet",
        "data/.a.parquet.crc",
        "data/_temporary/0/a.parquet",
        "data/_unknown=1/a.parquet",
    ):
        stray(table.folder() / name)

    check_only_a_stray_goes(table)


def test_folders_of_a_partition_field_with_a_hidden_name_are_swept(lake: Lake) -> None:
    table = create(lake, columns={"id": "long!", "_day": "string"}, partition=["_day"])
    table.insert([{"id": 0, "_day": "monday"}])
    data = table.folder() / "data"
    orphan = stray(data / "_day=monday" / "a.parquet")
    for name in ("_day=monday/_SUCCESS", "_days/b.parquet"):
        stray(data / name)
    table.age_files()

    assert table.run("orphans").deleted == {orphan}


def test_a_table_that_lies_in_a_hidden_folder_is_swept(lake: Lake) -> None:
    location = f"file://{lake.warehouse.folder}/.lake/_raw"

    check_only_a_stray_goes(overwritten(lake, 1, location=location))


def test_data_and_metadata_folders_outside_the_table_are_not_swept(lake: Lake) -> None:
    root = lake.warehouse.root
    paths = {
        "write.data.path": f"file://{root}/rows",
        "write.metadata.path": f"file://{root}/books",
    }
    table = overwritten(lake, 1, properties=paths | {"write.object-storage.enabled": "true"})
    (live,) = table.data_files()
    for path in (root / "rows" / "a", root / "books" / "b.avro", live.path.with_name("c")):
        stray(path)
    orphan = stray(table.folder() / "data" / "stray.parquet")
    table.age_files()

    assert "holds none of its files" in table.refuses("orphans")
    assert table.run("orphans", "--allow-mass-deletion").deleted == {orphan}


def test_the_hashed_folders_of_the_object_storage_layout_are_swept(lake: Lake) -> None:
    layout = {"write.object-storage.enabled": "true"}
    table = overwritten(lake, 2, 1, partition=["region"], properties=layout)
    (orphan,) = table.write(rows([7]))
    table.age_files()

    assert table.run("orphans").deleted == {local_path(orphan.location())}


def test_a_table_that_pyiceberg_wrote_loses_only_its_orphans(lake: Lake) -> None:
    written = overwritten(lake, 1, partition=["region"])
    batch = written.arrow()
    lake.warehouse.create(batch.schema, "db.python").append(batch, batch)
    table = Subject(lake, "db.python")

    check_only_a_stray_goes(table)

    assert len(table.rows()) == 2
