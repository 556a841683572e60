"""The command line itself: the demo, finding the catalog, usage errors and plain output."""

import sqlite3
from contextlib import closing

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.cli import Icepress
from tests.support.compaction.checks import paths, unchanged
from tests.support.samples import PLAIN, plain_table
from tests.support.warehouse import READERS


@pytest.fixture
def icepress(tmp_path):
    """The binary with no arguments given in advance."""
    return Icepress(tmp_path / "bare")


def test_the_demo_needs_no_arguments_and_shows_before_and_after(icepress):
    shown = icepress("demo").stdout.lower()
    assert "before" in shown
    assert "after" in shown


def test_the_demo_leaves_a_table_that_other_engines_read(icepress, warehouse, tmp_path):
    report = icepress("demo", "--dir", tmp_path / "demo", "--json").report
    (database,) = (tmp_path / "demo").rglob("*.db")
    with closing(sqlite3.connect(database)) as connection:
        ((location,),) = connection.execute("SELECT metadata_location FROM iceberg_tables")
    table = warehouse.register("db.demo", location)

    (maintained,) = report["tables"]
    compaction, files = maintained["compaction"], table.data_files()
    assert compaction["status"] == "committed"
    assert len(files) == compaction["files_after"] < compaction["files_before"] / 5
    assert [maintained[step]["status"] for step in ("manifests", "expire", "orphans")] == [
        "done"
    ] * 3
    assert set((tmp_path / "demo").rglob("*.parquet")) == paths(files)
    for reader in READERS:
        assert table.arrow(reader).num_rows == sum(file.records for file in files), reader


def test_plain_output_gives_the_table_and_the_file_counts(icepress, warehouse):
    plain_table(warehouse, files=13)
    words = icepress("compact", "db.t", "--catalog", warehouse.uri).stdout.split()
    assert {"13", "1"} <= set(words)
    assert any("db.t" in word for word in words)


def test_plain_output_says_which_rule_held_the_table_back(icepress, warehouse):
    plain_table(warehouse, files=2)
    assert "min-input-files" in icepress("compact", "db.t", "--catalog", warehouse.uri).stdout


def test_a_plain_error_goes_to_standard_error(icepress, warehouse):
    assert (
        "db.absent" in icepress("compact", "db.absent", "--catalog", warehouse.uri, expect=1).stderr
    )


def test_the_catalog_can_come_from_the_environment_and_a_flag_beats_it(icepress, warehouse):
    plain_table(warehouse)
    command = ["compact", "db.t", "--dry-run", "--json"]

    assert icepress(*command, env={"ICEPRESS_CATALOG": warehouse.uri}).report["files_before"] == 5
    elsewhere = {"ICEPRESS_CATALOG": f"sqlite:///{warehouse.root}/other.db"}
    assert icepress(*command, "--catalog", warehouse.uri, env=elsewhere).report["files_before"] == 5


def test_a_file_with_two_catalogs_needs_a_catalog_name(warehouse):
    table = plain_table(warehouse)
    with SqlCatalog(
        "other", uri=warehouse.uri, warehouse=f"file://{warehouse.root}/other"
    ) as other:
        other.create_namespace("db")
        other.create_table("db.t", PLAIN)

    report = table.compact(expect=None)
    assert report["status"] == "failed"
    assert "--catalog-name" in report["message"]
    assert table.compact("--catalog-name", "other")["status"] == "nothing_to_do"
    assert table.compact("--catalog-name", warehouse.name)["status"] == "committed"


def test_a_catalog_that_java_created_has_no_type_column(warehouse):
    table = plain_table(warehouse)
    warehouse.query("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    assert table.compact()["status"] == "committed"
    assert len(table.rows("spark")) == 50


def test_a_table_in_a_nested_namespace(warehouse):
    warehouse.catalog.create_namespace("db.inner")
    table = plain_table(warehouse, name="db.inner.t")
    assert table.compact()["files_after"] == 1


def test_an_unknown_table_is_an_error_that_names_it(warehouse):
    plain_table(warehouse, files=0)
    (failure,) = warehouse.table("db.absent").compact(expect=1)["failures"]
    assert failure["kind"] == "not_found"
    assert "db.absent" in failure["message"]


def test_a_missing_catalog_file_is_named_and_not_created(icepress, tmp_path):
    database = tmp_path / "absent.db"
    outcome = icepress("compact", "db.t", "--catalog", f"sqlite:///{database}", expect=1)
    assert str(database) in outcome.stderr
    assert not database.exists()


def test_a_catalog_file_that_is_no_database_is_named(icepress, tmp_path):
    database = tmp_path / "notes.db"
    database.write_text("not a database\n" * 100)
    outcome = icepress("compact", "db.t", "--catalog", f"sqlite:///{database}", expect=1)
    assert str(database) in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("squash db.t", "squash"),
        ("compact", "TABLE"),
        ("compact no_database", "no_database"),
        ("plan db.t", "--out"),
        ("compact db.t --min-input-file 2", "--min-input-files"),
        ("compact db.t --min-input-files many", "many"),
        ("compact db.t --min-input-files 0", "min-input-files"),
        ("compact db.t --target-file-size-bytes 5parsecs", "5parsecs"),
        ("compact db.t --target-file-size-bytes 0", "target-file-size-bytes"),
        ("compact db.t --target-file-size-bytes 99999999999TB", "99999999999TB"),
        ("compact db.t --target-file-size-bytes 1MB --min-file-size-bytes 2MB", "min-file-size"),
        ("compact db.t --target-file-size-bytes 2MB --max-file-size-bytes 1MB", "max-file-size"),
        ("compact db.t --strategy shuffle", "binpack"),
        ("compact db.t --rewrite-job-order sideways", "bytes-asc"),
    ],
)
def test_a_usage_error_exits_with_2_and_names_the_mistake(icepress, warehouse, arguments, named):
    with unchanged(plain_table(warehouse, files=1)):
        outcome = icepress("--catalog", warehouse.uri, *arguments.split(), expect=2)
    assert named in outcome.stderr


@pytest.mark.parametrize("catalog", [[], ["--catalog", "hive"]], ids=["none", "unknown"])
def test_without_a_usable_catalog_the_error_shows_how_to_give_one(icepress, catalog):
    assert "sqlite:" in icepress("compact", "db.t", *catalog, expect=2).stderr


def test_a_usage_error_is_one_json_object_too(warehouse):
    report = warehouse.table().compact("--min-input-files", "many", expect=2)
    assert report["status"] == "failed"
    assert "many" in report["message"]


def test_help_lists_the_commands(icepress):
    words = set(icepress("--help").stdout.split())
    assert {"demo", "compact", "plan", "rewrite", "commit"} <= words


def test_the_snapshot_records_the_version_that_the_binary_prints(icepress, warehouse):
    table = plain_table(warehouse)
    table.compact()
    version = table.snapshot()["summary"]["icepress.version"]
    assert icepress("--version").stdout.split() == ["icepress", version]
