"""Where new files go."""

import re

import pytest

from tests.support import samples
from tests.support.compaction.checks import compact_and_check
from tests.support.paths import local_path
from tests.support.warehouse import READERS, Warehouse

# Twenty bits of a hash of the file's name, as four folders.
HASH = "[01]{4}/[01]{4}/[01]{4}/[01]{8}"
NAME = r"icepress-[^/]+\.parquet"


def compacted_location(warehouse, properties):
    table = samples.plain_table(warehouse, parts=["a"])
    table.set_properties(properties)
    compact_and_check(table)
    (file,) = table.data_files()
    return file.location.removeprefix(f"file://{warehouse.folder}/")


def test_data_goes_to_the_partitions_folder_by_default(warehouse):
    assert re.fullmatch(f"db/t/data/part=a/{NAME}", compacted_location(warehouse, {}))


@pytest.mark.parametrize("ending", ["", "/"], ids=["bare", "trailing-slash"])
def test_write_data_path_moves_the_data(warehouse, ending):
    properties = {"write.data.path": f"file://{warehouse.folder}/elsewhere{ending}"}
    assert re.fullmatch(f"elsewhere/part=a/{NAME}", compacted_location(warehouse, properties))


def test_the_object_storage_layout_puts_a_hash_before_the_partition(warehouse):
    location = compacted_location(warehouse, {"write.object-storage.enabled": "true"})
    assert re.fullmatch(f"db/t/data/{HASH}/part=a/{NAME}", location)


def test_the_object_storage_layout_can_leave_the_partition_out(warehouse):
    properties = {
        "write.object-storage.enabled": "true",
        "write.object-storage.partitioned-paths": "false",
    }
    assert re.fullmatch(f"db/t/data/{HASH}-{NAME}", compacted_location(warehouse, properties))


def test_the_object_storage_layout_names_the_table_under_a_shared_root(warehouse):
    properties = {
        "write.object-storage.enabled": "true",
        "write.data.path": f"file://{warehouse.folder}/shared",
    }
    location = compacted_location(warehouse, properties)
    assert re.fullmatch(f"shared/{HASH}/db/t/part=a/{NAME}", location)


def test_the_deprecated_object_storage_path_that_athena_sets_is_honoured(warehouse):
    properties = {
        "write.object-storage.enabled": "true",
        "write.object-storage.path": f"file://{warehouse.folder}/db/t/athena",
    }
    assert re.fullmatch(
        f"db/t/athena/{HASH}/part=a/{NAME}", compacted_location(warehouse, properties)
    )


def test_write_data_path_beats_the_deprecated_path(warehouse):
    properties = {
        "write.object-storage.enabled": "true",
        "write.object-storage.path": f"file://{warehouse.folder}/db/t/old",
        "write.data.path": f"file://{warehouse.folder}/db/t/new",
    }
    assert compacted_location(warehouse, properties).startswith("db/t/new/")


def test_the_hash_is_the_one_that_java_computes(warehouse):
    table = samples.plain_table(warehouse, properties={"write.object-storage.enabled": "true"})
    compact_and_check(table, readers=READERS)
    (file,) = table.data_files()

    spark = warehouse.spark
    java = spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(
        spark._jsparkSession, table.name
    )
    assert file.location == java.locationProvider().newDataLocation(file.path.name)


def test_write_metadata_path_moves_manifests_and_metadata(warehouse):
    table = samples.plain_table(warehouse)
    folder = warehouse.folder / "elsewhere"
    table.set_properties({"write.metadata.path": f"file://{folder}"})
    known = warehouse.files()

    compact_and_check(table, readers=READERS)

    written = {path for path in warehouse.files() - known if path.suffix != ".parquet"}
    assert {path.parent for path in written} == {folder}
    metadata = local_path(table.metadata_location())
    assert re.fullmatch(r"\d{5}-[0-9a-f-]{36}\.metadata\.json", metadata.name)
    assert {path.suffix for path in written - {metadata}} == {".avro"}


def test_a_table_whose_location_is_a_plain_path(warehouse):
    table = samples.plain_table(warehouse, location=str(warehouse.folder / "plain"))
    compact_and_check(table, readers=READERS)
    assert table.data_files()[0].location.startswith(f"{warehouse.folder}/plain/data/")


def test_a_warehouse_in_a_folder_with_spaces_and_accents(tmp_path):
    warehouse = Warehouse(tmp_path / "my tablés + more")
    compact_and_check(samples.plain_table(warehouse, parts=["a/b"]))
    warehouse.close()
