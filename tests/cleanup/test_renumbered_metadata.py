"""A path-based table numbers its metadata `v1`, `v2`. Once registered, it starts again at 00000."""

import json
from pathlib import Path
from typing import Any

import pytest

from tests.support.cleanup.tables import Subject
from tests.support.disk import stray
from tests.support.java.tables import COLUMNS, Lake, rows
from tests.support.paths import local_path

KEPT_VERSIONS = 3
PATH_COMMITS = 8


def path_based_tables(lake: Lake) -> Any:
    hadoop = lake.jvm.org.apache.hadoop.conf.Configuration(False)
    hadoop.set("fs.file.impl", "Catalogs$PlainFileSystem")
    return lake.iceberg.hadoop.HadoopTables(hadoop)


def append_by_path(lake: Lake, folder: Path, id_: int) -> None:
    change = lake.jvm.Change(path_based_tables(lake).load(f"file://{folder}"), "main")
    change.insert(json.dumps(rows([id_])), []).commit()


@pytest.fixture
def table(lake: Lake) -> Subject:
    """Java made it by its path, and it was then registered at `v9.metadata.json`."""
    folder = lake.warehouse.folder / "by-path"
    path_based_tables(lake).create(
        lake.schema(COLUMNS),
        lake.iceberg.PartitionSpec.unpartitioned(),
        {"write.metadata.previous-versions-max": str(KEPT_VERSIONS)},
        f"file://{folder}",
    )
    for id_ in range(PATH_COMMITS):
        append_by_path(lake, folder, id_)
    newest = folder / "metadata" / f"v{PATH_COMMITS + 1}.metadata.json"
    lake.warehouse.register("db.t", f"file://{newest}")
    return Subject(lake, "db.t")


def logged(table: Subject) -> set[Path]:
    locations = [entry["metadata-file"] for entry in table.metadata()["metadata-log"]]
    return {local_path(location) for location in [*locations, table.metadata_location()]}


@pytest.mark.parametrize("commits", [1, KEPT_VERSIONS + 2, PATH_COMMITS + 4])
def test_the_old_numbers_are_not_taken_for_another_catalogs(table: Subject, commits: int) -> None:
    for number in range(commits):
        table.insert(rows([100 + number]))
    assert local_path(table.metadata_location()).name.startswith(f"{commits - 1:05}-")
    orphan = stray(table.folder() / "data" / "stray.parquet")
    table.age_files()
    expected = table.read_every_snapshot()

    run = table.run("orphans", "--allow-mass-deletion")

    assert orphan in run.deleted
    assert not run.deleted & logged(table)
    assert table.read_every_snapshot() == expected


@pytest.mark.parametrize("commits", [1, KEPT_VERSIONS + 2])
def test_a_writer_that_goes_on_by_path_stops_it(lake: Lake, table: Subject, commits: int) -> None:
    for number in range(commits):
        table.insert(rows([100 + number]))
    for id_ in (200, 201):
        append_by_path(lake, table.folder(), id_)
    table.age_files()

    assert "another catalog" in table.refuses("orphans", "--allow-mass-deletion")
