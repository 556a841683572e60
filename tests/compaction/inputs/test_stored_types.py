"""A column may be stored as another type than the table's. It is read if no value changes."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.compaction.foreign import add_arrow, add_avro, adopt, mapped_table, new_path
from tests.compaction.outcomes import check_left_alone, check_rewritten
from tests.support.java.tables import JavaTable, Lake, Row
from tests.support.paths import local_path

FORMATS = pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])


def table_of(lake: Lake, kind: Any) -> JavaTable:
    return mapped_table(lake, {"id": "long", "v": kind})


def rows_of(values: list[Any]) -> list[Row]:
    return [{"id": id_, "v": value} for id_, value in enumerate(values)]


def add_values(table: JavaTable, values: pa.Array, file_format: str = "parquet") -> Path:
    return add_arrow(table, file_format, pa.table({"id": range(len(values)), "v": values}))


def add_decimals(
    table: JavaTable, file_format: str, precision: int, scale: int, texts: list[str]
) -> Path:
    values = [Decimal(text) for text in texts]
    if file_format != "avro":
        return add_values(table, pa.array(values, pa.decimal128(precision, scale)), file_format)
    kind = {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}
    return add_avro(table, {"id": "long", "v": kind}, rows_of(values))


@pytest.mark.parametrize(
    ("kind", "stored", "largest"),
    [
        ("int", "uint8", 2**8 - 1),
        ("int", "uint16", 2**16 - 1),
        ("int", "uint32", 2**31 - 1),
        ("long", "uint32", 2**31 - 1),
        ("long", "uint64", 2**63 - 1),
    ],
)
def test_unsigned_integers_that_fit_are_read(
    lake: Lake, kind: str, stored: str, largest: int
) -> None:
    table = table_of(lake, kind)
    values = [0, None, largest]
    add_values(table, pa.array(values, stored))

    check_rewritten(table, rows_of(values))


def test_an_unsigned_row_group_of_a_healthy_size_becomes_signed(lake: Lake) -> None:
    # Spark reads no unsigned column, so the annotation must not come along with a copy.
    table = table_of(lake, "long")
    add_values(table, pa.array(range(0, 2**62, 2**50), pa.uint64()))
    (stored,) = table.data()
    table.set_properties({"write.parquet.row-group-size-bytes": str(stored.size)})

    table.compact("--rewrite-all")

    (file,) = table.data()
    assert pq.read_schema(local_path(file.location)).field("v").type == pa.int64()
    assert table.read() == rows_of(list(range(0, 2**62, 2**50)))


@pytest.mark.parametrize(
    ("kind", "stored", "value"),
    [
        ("int", "uint32", 2**31),
        # Java reads this one as a negative number, and PyIceberg as it was written.
        ("long", "uint32", 2**31),
        ("long", "uint64", 2**63),
    ],
)
def test_an_unsigned_integer_with_its_top_bit_set_is_left_alone(
    lake: Lake, kind: str, stored: str, value: int
) -> None:
    table = table_of(lake, kind)
    path = add_values(table, pa.array([7, value], stored))

    check_left_alone(table, path, "column v")


@FORMATS
def test_a_decimal_stored_wider_than_its_column_is_read(lake: Lake, file_format: str) -> None:
    table = table_of(lake, "decimal(9,2)")
    texts = ["-9999999.99", "1.25", "9999999.99"]
    add_decimals(table, file_format, 20, 2, texts)
    assert table.read() == rows_of(texts)

    check_rewritten(table, rows_of(texts))


@FORMATS
def test_a_decimal_too_large_for_its_column_is_left_alone(lake: Lake, file_format: str) -> None:
    table = table_of(lake, "decimal(9,2)")
    path = add_decimals(table, file_format, 20, 2, ["1.25", "10000000.00"])

    check_left_alone(table, path, "column v")


@FORMATS
def test_a_decimal_of_another_scale_is_left_alone(lake: Lake, file_format: str) -> None:
    # From Parquet, one of Spark's readers gives 1.250 and the other 12.50.
    table = table_of(lake, "decimal(9,2)")
    path = add_decimals(table, file_format, 9, 3, ["1.250"])

    check_left_alone(table, path, "column v")


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
def test_bare_integers_are_read_in_their_columns_unit(lake: Lake, file_format: str) -> None:
    columns = {"id": "long", "day": "date", "local": "timestamp", "instant": "timestamptz"}
    table = mapped_table(lake, columns)
    record = {"id": 1, "day": 19_000, "local": -1, "instant": 1_500_000}
    if file_format == "avro":
        add_avro(table, {**dict.fromkeys(record, "long"), "day": "int"}, [record])
    else:
        schema = pa.schema({**dict.fromkeys(record, pa.int64()), "day": pa.int32()})
        add_arrow(table, "parquet", pa.Table.from_pylist([record], schema))
    # Java's generic reader hands over the bare numbers, so Spark is the judge.
    seen_by_spark = table.rows("spark")

    expected = {
        "id": 1,
        "day": "2022-01-08",
        "local": "1969-12-31T23:59:59.999999",
        "instant": "1970-01-01T00:00:01.500Z",
    }
    check_rewritten(table, [expected])
    table.compact("--rewrite-all")
    assert table.rows("spark") == seen_by_spark


@pytest.mark.parametrize(
    ("kind", "stored"), [("date", "int64"), ("timestamp", "int32"), ("int", "int64")]
)
def test_a_bare_integer_of_another_width_is_left_alone(lake: Lake, kind: str, stored: str) -> None:
    table = table_of(lake, kind)
    path = add_values(table, pa.array([19_000], stored))

    check_left_alone(table, path, "column v")


def test_an_avro_enum_is_read_as_its_symbol(lake: Lake) -> None:
    table = mapped_table(lake, {"id": "long", "suit": "string", "hand": ["string"]})
    suit = {"type": "enum", "name": "suit", "symbols": ["clubs", "hearts"]}
    types = {"id": "long", "suit": ["null", suit], "hand": {"type": "array", "items": "suit"}}
    records = [
        {"id": 1, "suit": "hearts", "hand": ["clubs", "hearts"]},
        {"id": 2, "suit": None, "hand": []},
    ]
    add_avro(table, types, records)
    # Java's generic reader has no enums.
    assert table.arrow("spark").to_pylist() == records

    check_rewritten(table, records)


@pytest.mark.parametrize("codec", ["bzip2", "xz"])
def test_avro_files_are_read_in_the_rarer_codecs(lake: Lake, codec: str) -> None:
    table = table_of(lake, "string")
    records = rows_of(["one", "two"])
    add_avro(table, {"id": "long", "v": "string"}, records, codec=codec)
    assert table.read() == records

    check_rewritten(table, records)


def with_zero_dictionary_offset(content: bytes) -> bytes:
    """Gives the first column chunk of a Parquet file a `dictionary_page_offset` of zero."""
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    # In compact Thrift, field 9 holds the data page's offset of 4, and field 12 the statistics.
    data_page_offset = b"\x26\x08"
    footer = content[start:-8].replace(
        data_page_offset + b"\x3c", data_page_offset + b"\x26\x00\x1c", 1
    )
    return content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1"


@pytest.mark.parametrize("is_healthy", [False, True], ids=["merged", "copied"])
def test_a_dictionary_offset_of_zero_means_no_dictionary(lake: Lake, is_healthy: bool) -> None:
    table = mapped_table(lake, {"id": "long"})
    path = new_path(table, "parquet")
    pq.write_table(pa.table({"id": range(2000)}), path, use_dictionary=False, compression="zstd")
    path.write_bytes(with_zero_dictionary_offset(path.read_bytes()))
    assert pq.read_metadata(path).row_group(0).column(0).dictionary_page_offset == 0
    adopt(table, path, 2000)
    if is_healthy:
        table.set_properties({"write.parquet.row-group-size-bytes": str(path.stat().st_size)})
    assert table.ids() == list(range(2000))

    check_rewritten(table, table.read())
