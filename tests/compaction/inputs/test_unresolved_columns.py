"""A file whose columns cannot be tied to the table's is never rewritten as nulls."""

import pyarrow as pa
import pytest

from tests.compaction.foreign import add_arrow, add_avro, mapped_table
from tests.compaction.outcomes import check_left_alone, check_rewritten
from tests.support.java.tables import Lake

COLUMNS = {"id": "long", "note": "string"}
HIVE_ROWS = pa.table({"_col0": [1], "_col1": ["kept"]})


def test_orc_columns_that_hive_numbered_are_left_alone(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS)
    path = add_arrow(table, "orc", HIVE_ROWS)
    assert table.read() == [{"id": 1, "note": "kept"}]

    check_left_alone(table, path, "by their place")


def test_numbered_orc_columns_are_left_alone_though_the_partition_gives_a_value(lake: Lake) -> None:
    table = mapped_table(lake, {**COLUMNS, "region": "string"}, ["region"])
    path = add_arrow(table, "orc", HIVE_ROWS, "region=east")
    assert table.read() == [{"id": 1, "note": "kept", "region": "east"}]

    check_left_alone(table, path, "by their place", region="east")


def test_numbered_orc_columns_are_left_alone_though_the_mapping_names_them(lake: Lake) -> None:
    table = lake.create(2, {**COLUMNS, "other": "string"})
    mapping = """[
        {"field-id": 1, "names": ["_col0"]},
        {"field-id": 2, "names": ["_col2"]},
        {"field-id": 3, "names": ["_col1"]}
    ]"""
    table.set_properties({"schema.name-mapping.default": mapping})
    path = add_arrow(table, "orc", HIVE_ROWS.append_column("_col2", [["last"]]))
    # Java goes by position, against the mapping.
    assert table.read() == [{"id": 1, "note": "kept", "other": "last"}]

    check_left_alone(table, path, "by their place")


def test_orc_columns_are_read_by_name_if_only_some_are_numbered(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS)
    add_arrow(table, "orc", pa.table({"id": [1], "_col1": ["not the note"]}))
    assert table.read() == [{"id": 1, "note": None}]

    check_rewritten(table, table.read())


def test_parquet_columns_with_hives_names_are_read_by_name(lake: Lake) -> None:
    table = mapped_table(lake, COLUMNS)
    mapping = '[{"field-id": 1, "names": ["_col1"]}, {"field-id": 2, "names": ["_col0"]}]'
    table.set_properties({"schema.name-mapping.default": mapping})
    add_arrow(table, "parquet", pa.table({"_col0": ["kept"], "_col1": [1]}))
    assert table.read() == [{"id": 1, "note": "kept"}]

    check_rewritten(table, table.read())


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
def test_a_file_in_which_no_column_resolves_is_left_alone(lake: Lake, file_format: str) -> None:
    table = mapped_table(lake, COLUMNS)
    record = {"key": 1, "remark": "kept"}
    if file_format == "avro":
        path = add_avro(table, {"key": "long", "remark": "string"}, [record])
    else:
        path = add_arrow(table, file_format, pa.Table.from_pylist([record]))
    assert table.read() == [{"id": None, "note": None}]

    check_left_alone(table, path, "column")
