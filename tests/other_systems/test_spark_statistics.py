"""The distinct counts that Spark computed outlive compaction, manifest merging and expiry."""

from collections.abc import Iterator
from contextlib import closing
from itertools import count

import pytest
from py4j.java_gateway import JavaGateway

from tests.support.cleanup.tables import Subject, create
from tests.support.cli import Icepress
from tests.support.java.tables import Lake, rows
from tests.support.lifecycle.sketches import planned_distinct_counts
from tests.support.paths import local_path
from tests.support.rest_server import rest_server
from tests.support.warehouse import Warehouse

DISTINCT = {"id": 12, "region": 2, "name": 12}

_numbers = count()


@pytest.fixture(scope="module")
def lake(tmp_path_factory: pytest.TempPathFactory, java: JavaGateway) -> Iterator[Lake]:
    """One for all tests here, because a REST server takes seconds to start."""
    with closing(Warehouse(tmp_path_factory.mktemp("statistics"))) as warehouse:
        opened = Lake(warehouse, java)
        with closing(opened.catalog):
            yield opened


@pytest.fixture(scope="module", params=["sqlite", "rest"])
def icepress(lake: Lake, request: pytest.FixtureRequest) -> Iterator[Icepress]:
    """Commits to the SQLite file that Spark reads, directly or through Iceberg's REST server."""
    if request.param == "sqlite":
        yield lake.warehouse.icepress
        return
    with rest_server(lake.warehouse) as url:
        yield Icepress(lake.warehouse.root / "home", "--catalog", url, "--json")


@pytest.fixture
def table(lake: Lake) -> Subject:
    """Only the east has enough files to compact, so that the west leaves manifests to merge."""
    made = create(lake, name=f"db.t{next(_numbers)}", partition=["region"])
    made.insert(*(rows([id_], "east") for id_ in range(10)))
    made.insert(rows([10], "west"))
    made.insert(rows([11], "west"))
    lake.warehouse.sql(f"CALL system.compute_table_stats('{made.name}')")
    assert planned_distinct_counts(made) == DISTINCT
    return made


def assert_only_the_head_has(table: Subject, blobs: list[dict[str, object]]) -> None:
    """The table's one entry lists these blobs, and so does the file to which it points."""
    (entry,) = table.metadata()["statistics"]
    assert entry["snapshot-id"] == table.head()
    assert entry["blob-metadata"] == blobs
    assert set(table.folder().rglob("*.stats")) == {local_path(entry["statistics-path"])}

    file = table.java().io().newInputFile(entry["statistics-path"])
    assert file.getLength() == entry["file-size-in-bytes"]
    builder = table.lake.iceberg.puffin.Puffin.read(file)
    with closing(builder.withFooterSize(entry["file-footer-size-in-bytes"]).build()) as reader:
        stored = [dict(blob.properties()) for blob in reader.fileMetadata().blobs()]
    assert stored == [blob["properties"] for blob in blobs]


def test_spark_sees_distinct_counts_after_each_step(table: Subject, icepress: Icepress) -> None:
    (computed,) = table.metadata()["statistics"]

    assert icepress("compact", table.name).report["status"] == "committed"
    assert planned_distinct_counts(table) == DISTINCT

    assert icepress("manifests", table.name).report["status"] == "done"
    assert planned_distinct_counts(table) == DISTINCT

    icepress("expire", table.name, "--older-than", "0s")
    icepress("orphans", table.name, "--older-than", "0s", "--allow-recent-orphans")
    assert table.snapshot_ids() == [table.head()]
    assert planned_distinct_counts(table) == DISTINCT
    assert_only_the_head_has(table, computed["blob-metadata"])


def test_expiry_moves_the_last_statistics_to_a_kept_snapshot(
    table: Subject, icepress: Icepress
) -> None:
    (computed,) = table.metadata()["statistics"]
    table.insert(rows([12], "west"))

    icepress("expire", table.name, "--older-than", "0s")

    assert table.snapshot_ids() == [table.head()]
    assert planned_distinct_counts(table) == DISTINCT
    assert_only_the_head_has(table, computed["blob-metadata"])


def test_compaction_does_not_pass_off_outdated_statistics_as_current(
    table: Subject, icepress: Icepress
) -> None:
    computed = table.metadata()["statistics"]
    table.insert(rows([12], "west"))

    assert icepress("compact", table.name).report["status"] == "committed"

    assert table.metadata()["statistics"] == computed
