"""When `orphans` stops without deleting anything, and what lets it go on."""

import gzip
from pathlib import Path

import pytest

from tests.support.cleanup.tables import Subject, create, overwritten
from tests.support.disk import DAMAGE, damaged, sizes, stray
from tests.support.java.tables import Lake, rows
from tests.support.paths import local_path

OVERRIDES = ("--allow-mass-deletion", "--allow-recent-orphans")


@pytest.fixture
def table(lake: Lake) -> Subject:
    """It has one orphan, which a sweep that ran would delete."""
    made = overwritten(lake, 1)
    stray(made.folder() / "data" / "stray.parquet")
    return made


def refusal(table: Subject) -> str:
    """No override lifts the guard."""
    table.age_files()
    return table.refuses("orphans", *OVERRIDES)


def strays(table: Subject, count: int, days: float = 10) -> set[Path]:
    folder = table.folder() / "data" / f"aged-{days}"
    return {stray(folder / f"{number}.parquet", days) for number in range(count)}


def test_an_age_under_a_day_is_a_usage_error_that_names_the_override(table: Subject) -> None:
    message = table.refuses("orphans", "--older-than", "23h", expect=2)

    assert "allow-recent-orphans" in message


def test_a_table_cannot_grant_itself_an_override(table: Subject) -> None:
    table.set_properties(
        {"icepress.orphans-older-than": "1h", "icepress.allow-recent-orphans": "true"}
    )

    run = table.run("orphans", expect=None)

    assert (run.status, run.deleted) == ("failed", set())
    assert "allow-recent-orphans" in run.message


@pytest.mark.parametrize("kind", ["manifest", "list"])
def test_a_manifest_or_list_of_an_old_snapshot_that_cannot_be_read_stops_it(
    table: Subject, kind: str
) -> None:
    path = table.newest_manifest()
    if kind == "list":
        path = local_path(table.snapshot()["manifest-list"])
    table.overwrite([1])

    for how in DAMAGE:
        with damaged(path, how):
            assert path.name in refusal(table), how

    assert len(table.run("orphans").deleted) == 1


def test_a_delete_manifest_that_cannot_be_read_stops_it(table: Subject) -> None:
    table.delete_keys([{"id": 0}])
    path = table.newest_manifest()

    with damaged(path, "cut-to-its-header"):
        assert path.name in refusal(table)


def test_table_metadata_that_cannot_be_read_stops_it(table: Subject) -> None:
    path = local_path(table.metadata_location())

    with damaged(path, "cut-short"):
        assert path.name in refusal(table)


@pytest.mark.parametrize("command", ["expire", "orphans", "manifests"])
def test_a_newer_format_version_is_refused(lake: Lake, command: str) -> None:
    # It may refer to files in ways that we do not know.
    table = overwritten(lake, 20, 10)
    stray(table.folder() / "data" / "stray.parquet")
    with table.edit_metadata() as metadata:
        metadata["format-version"] = 4

    assert "version" in table.refuses(command)


@pytest.mark.parametrize("prefix", ["s3://bucket", "file://another-host.invalid"])
def test_a_live_path_that_matches_under_another_scheme_or_authority_stops_it(
    table: Subject, prefix: str
) -> None:
    path = table.folder() / "data" / "mounted.parquet"
    table.add(table.write_to(path, [1], f"{prefix}{path}"))

    assert path.name in refusal(table)


@pytest.mark.parametrize("spelling", ["file://{}", "{}/", "file:{}/data/inner", "{}/_hidden/inner"])
def test_another_table_at_or_inside_the_location_stops_it(
    lake: Lake, table: Subject, spelling: str
) -> None:
    overwritten(lake, 1, name="other.neighbour", location=spelling.format(table.folder()))

    assert "neighbour" in refusal(table)


def test_a_relative_location_stops_it(table: Subject) -> None:
    # What it names depends on the working folder.
    stray(table.warehouse.icepress.home / "relative" / "not-ours")
    with table.edit_metadata() as metadata:
        metadata["location"] = "relative"

    assert "relative path" in refusal(table)


def test_lying_inside_another_table_stops_it(lake: Lake, table: Subject) -> None:
    overwritten(lake, 1, name="db.outer", location=f"file://{table.folder().parent}")

    assert "db.outer" in refusal(table)


@pytest.mark.parametrize("key", ["write.data.path", "write.folder-storage.path"])
def test_another_table_that_writes_its_data_inside_stops_it(
    lake: Lake, table: Subject, key: str
) -> None:
    folder = table.folder() / "guest"
    guest = create(lake, name="db.guest")
    guest.add(guest.write_to(folder / "0.parquet", [0]))
    guest.set_properties({key: f"file://{folder}"})

    assert "db.guest" in refusal(table)


def test_a_table_that_we_cannot_maintain_and_that_writes_its_data_inside_stops_it(
    lake: Lake, table: Subject
) -> None:
    inside = {"write.data.path": f"file://{table.folder()}/guest"}
    guest = overwritten(lake, 1, name="db.guest", properties=inside)
    with guest.edit_metadata() as metadata:
        metadata["format-version"] = 4

    assert "db.guest" in refusal(table)


def test_a_second_name_for_the_same_table_stops_it(lake: Lake, table: Subject) -> None:
    # Both have one UUID, but each commits files that the other knows nothing of.
    lake.warehouse.register("db.copy", table.metadata_location())
    Subject(lake, "db.copy").insert(rows([1]))

    assert "db.copy" in refusal(table)


def test_the_same_name_under_another_catalog_in_the_file_stops_it(table: Subject) -> None:
    warehouse, ours = table.warehouse, table.metadata_location()
    table.insert(rows([1]))
    theirs = table.metadata_location()
    table.point_at(ours)
    table.age_files()
    warehouse.query(
        "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location)"
        " VALUES ('second', 'db', 't', ?)",
        theirs,
    )

    run = table.run("orphans", "--catalog-name", warehouse.name, expect=1)

    assert run.deleted == set()
    assert theirs in run.message


@pytest.mark.parametrize("folder", ["", "/data/inner"], ids=["same-folder", "inside"])
@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_metadata_of_a_table_that_the_catalog_does_not_know_stops_it(
    lake: Lake, table: Subject, folder: str, codec: str
) -> None:
    create(
        lake,
        name="db.unknown",
        location=f"file://{table.folder()}{folder}",
        properties={"write.metadata.compression-codec": codec},
    ).insert(rows([1]))
    lake.warehouse.query("DELETE FROM iceberg_tables WHERE table_name = 'unknown'")

    assert ".metadata.json" in refusal(table)


def test_young_metadata_of_another_table_protects_its_old_files(lake: Lake, table: Subject) -> None:
    other = create(lake, name="db.unknown", location=f"file://{table.folder()}")
    files = other.write(rows([1]))
    table.age_files()
    other.add(*files)
    lake.warehouse.query("DELETE FROM iceberg_tables WHERE table_name = 'unknown'")
    for path in table.folder().glob("metadata/00000-*"):
        path.touch()

    assert ".metadata.json" in table.refuses("orphans")


def test_another_tables_metadata_under_the_older_gzip_name_stops_it(
    lake: Lake, table: Subject
) -> None:
    content = local_path(create(lake, name="db.unknown").metadata_location()).read_bytes()
    (table.folder() / "metadata" / "v1.metadata.json.gz").write_bytes(gzip.compress(content))

    assert "v1.metadata.json.gz" in refusal(table)


@pytest.mark.parametrize("our_commits", [0, 1, 2, 5])
def test_commits_made_through_another_catalog_stop_it(table: Subject, our_commits: int) -> None:
    # The table was registered elsewhere and lives on there.
    with table.abandoned() as theirs:
        table.insert(rows([1]))
        table.insert(rows([2]))
    for number in range(our_commits):
        table.insert(rows([10 + number]))

    message = refusal(table)

    assert "another catalog" in message
    assert any(path.name in message for path in theirs if path.suffix == ".json")


@pytest.mark.parametrize("later_commits", [0, 3])
def test_the_metadata_file_of_a_failed_commit_does_not_stop_it(
    lake: Lake, later_commits: int
) -> None:
    table = overwritten(lake, 1)
    with table.abandoned() as left:
        table.insert(rows([1]))
    assert sum(path.name.endswith(".metadata.json") for path in left) == 1
    for number in range(later_commits):
        table.insert(rows([10 + number]))
    table.age_files()

    assert table.run("orphans").deleted == left


@pytest.mark.parametrize("name", ["_delta_log/00000000000000000000.json", "old/.hoodie/commit"])
def test_a_table_of_another_format_stops_it(table: Subject, name: str) -> None:
    marker = stray(table.folder() / name)

    assert str(marker.parent) in refusal(table)


def test_a_state_folder_inside_the_table_is_refused(table: Subject) -> None:
    before = table.warehouse.files()

    outcome = table.warehouse.icepress(
        "--state", table.folder() / "state", "orphans", table.name, expect=1
    )

    assert "state folder" in outcome.report["message"]
    assert table.warehouse.files() == before


@pytest.mark.parametrize("how", ["missing", "garbage"])
def test_a_broken_table_elsewhere_is_reported_and_does_not_stop_it(
    lake: Lake, table: Subject, how: str
) -> None:
    broken = create(lake, name="db.broken")

    with damaged(local_path(broken.metadata_location()), how):
        run = table.run("orphans")

    assert run.deleted == {table.folder() / "data" / "stray.parquet"}
    (entry,) = run.skipped("unread_neighbour")
    assert "db.broken" in str(entry)


def test_a_broken_table_inside_stops_it(lake: Lake, table: Subject) -> None:
    broken = overwritten(lake, 1, name="db.broken", location=f"file://{table.folder()}/inner")
    for path in broken.folder().glob("metadata/*.metadata.json"):
        path.unlink()

    assert "db.broken" in refusal(table)


def test_over_a_thousand_orphans_that_are_most_objects_need_an_override(lake: Lake) -> None:
    table = overwritten(lake, 1)
    orphans = strays(table, 1001)

    assert "allow-mass-deletion" in table.refuses("orphans")
    assert "allow-mass-deletion" in table.refuses("orphans")
    assert table.run("orphans", "--allow-mass-deletion").deleted == orphans


def test_a_thousand_orphans_need_no_override(lake: Lake) -> None:
    table = overwritten(lake, 1)
    orphans = strays(table, 1000)

    assert table.run("orphans").deleted == orphans


def test_orphans_that_are_half_of_the_objects_need_no_override(lake: Lake) -> None:
    table = overwritten(lake, 1)
    strays(table, 1001 - len(sizes(table.folder())), days=0)
    orphans = strays(table, 1001)

    assert table.run("orphans").deleted == orphans


def test_an_override_after_a_refusal_spares_what_was_committed_meanwhile(lake: Lake) -> None:
    table = overwritten(lake, 1)
    late = table.write(rows([1]))
    orphans = strays(table, 1001)
    table.age_files()
    table.refuses("orphans")
    table.add(*late)
    rewritten = stray(orphans.pop(), days=0)

    assert table.run("orphans", "--allow-mass-deletion").deleted == orphans

    assert rewritten.exists()
    assert table.ids() == [0, 1]
