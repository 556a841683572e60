"""Avro and ORC data and delete files are read, and rewritten as Parquet."""

import pytest

from tests.support.java.checks import WELL_SIZED, Run, check_filtered_reads, compact
from tests.support.java.samples import EVERY_TYPE, PRIMITIVES_BUT_FIXED, sample_rows
from tests.support.java.tables import Lake, rows

FORMATS = pytest.mark.parametrize("file_format", ["avro", "orc"])
CODECS = {
    "avro": ["uncompressed", "gzip", "snappy", "zstd"],
    "orc": ["none", "zlib", "snappy", "lz4", "zstd"],
}


@FORMATS
@pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
def test_every_type_is_converted_from_every_codec(
    lake: Lake, version: int, file_format: str
) -> None:
    table = lake.create(version, EVERY_TYPE)
    table.insert(sample_rows(EVERY_TYPE, range(-30, 0)))
    for at, codec in enumerate(CODECS[file_format]):
        table.set_properties({f"write.{file_format}.compression-codec": codec})
        table.insert(sample_rows(EVERY_TYPE, range(at * 30, at * 30 + 30)), file_format=file_format)
    if version > 1:
        table.delete_positions([0, 29, 31, 100])

    compact(table)

    assert [file.format for file in table.files()] == ["parquet"]
    check_filtered_reads(table, "c_timestamp", "c_decimal184")


@FORMATS
def test_the_types_of_version_3_are_converted(lake: Lake, file_format: str) -> None:
    columns = {"id": "long!", "nanos": "timestamp_ns", "zoned": "timestamptz_ns"}
    columns["nothing"] = "unknown"
    if file_format == "avro":
        # Java cannot write a variant to ORC.
        columns["anything"] = "variant"
    table = lake.create(3, columns)
    table.insert(sample_rows(columns, range(30)), file_format=file_format)

    compact(table, "--rewrite-all")

    assert [file.format for file in table.files()] == ["parquet"]


@FORMATS
@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
def test_delete_files_are_read_with_keys_of_every_type(
    lake: Lake, version: int, file_format: str
) -> None:
    keys = [name for name, kind in PRIMITIVES_BUT_FIXED.items() if kind not in ("float", "double")]
    table = lake.create(version, EVERY_TYPE)
    table.insert(sample_rows(EVERY_TYPE, range(30)))
    table.insert(sample_rows(EVERY_TYPE, range(30, 60)), file_format=file_format)
    doomed = sample_rows(EVERY_TYPE, range(24, 36))
    table.delete_keys(doomed, keys, file_format=file_format)
    table.delete_keys(sample_rows(EVERY_TYPE, [1]), whole_rows=True, file_format=file_format)
    table.delete_positions([2, 50], partition_wide=True, file_format=file_format)
    table.delete_positions([3, 51], file_format=file_format)

    report = compact(table, "--rewrite-all")

    gone = {*range(24, 36), 1, 2, 50, 3, 51}
    if file_format == "orc":
        # ORC cannot hold a time in the last second before 1970, so this key comes back as another.
        assert doomed[0]["c_timestamp"] == "1969-12-31T23:59:59.999999"
        gone.remove(doomed[0]["id"])
    assert set(range(60)) - set(table.ids()) == gone
    assert report["rows_deleted"] == len(gone)
    assert table.deletes() == []


@FORMATS
@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
def test_positions_run_on_across_blocks_and_stripes(
    lake: Lake, version: int, file_format: str
) -> None:
    properties = {"write.orc.stripe-size-bytes": "1024", "write.orc.vectorized.batch-size": "500"}
    table = lake.create(version, properties=properties)
    table.insert(rows(range(12_000)), file_format=file_format)
    table.delete_positions(range(0, 12_000, 7), file_format=file_format)
    size = table.data()[0].size
    run = Run(table, "--target-file-size-bytes", size // 3, "--max-chunk-size-bytes", size // 2)
    table.delete_positions(range(0, 12_000, 11), file_format=file_format)

    run.commit()

    assert {file.format for file in table.data()} == {"parquet"}


@FORMATS
def test_position_delete_files_are_merged_into_parquet(lake: Lake, file_format: str) -> None:
    table = lake.create(2)
    table.insert(rows(range(100)))
    for id_ in range(5):
        table.delete_positions([id_], file_format=file_format)

    compact(table, *WELL_SIZED)

    assert [(file.format, file.records) for file in table.deletes()] == [("parquet", 5)]


@FORMATS
def test_a_column_may_have_its_first_null_far_into_a_file(lake: Lake, file_format: str) -> None:
    table = lake.create(2)
    late_null = rows([500], region=None)
    table.insert(rows(range(500)) + late_null + rows(range(501, 600)), file_format=file_format)

    compact(table, "--rewrite-all")

    assert [(file.format, file.records) for file in table.files()] == [("parquet", 600)]
