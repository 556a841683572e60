"""Inputs that differ from the table's schema: older ones, and ones imported with `add_files`."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import DecimalType, DoubleType, LongType, StringType

from tests.support import samples
from tests.support.compaction.checks import check_nothing_left_to_do, check_rows, compact_and_check
from tests.support.rows import rows_of
from tests.support.warehouse import READERS


def import_files(table, batches, **write_options):
    folder = table.warehouse.folder / "imported"
    folder.mkdir(exist_ok=True)
    files = [folder / f"{batch['id'][0]}.parquet" for batch in batches]
    for file, batch in zip(files, batches, strict=True):
        pq.write_table(batch, file, **write_options)
    table.pyiceberg().add_files([f"file://{file}" for file in files])


def test_columns_are_matched_by_id_through_renames_drops_and_promotions(warehouse):
    schema = pa.schema(
        [
            ("id", pa.int64()),
            ("left", pa.string()),
            ("right", pa.string()),
            ("reborn", pa.string()),
            ("count", pa.int32()),
            ("ratio", pa.float32()),
            ("price", pa.decimal128(5, 2)),
            ("point", pa.struct([("x", pa.int32()), ("gone", pa.string())])),
        ]
    )
    table = warehouse.create(schema)
    for n in range(4):
        row = (n, "l", "r", "old", -n, 0.5, Decimal("-1.25"), {"x": n, "gone": "g"})
        table.append(pa.Table.from_pylist([dict(zip(schema.names, row, strict=True))], schema))
    with table.pyiceberg().update_schema() as update:
        update.rename_column("left", "between")
        update.delete_column("reborn")
        update.delete_column(("point", "gone"))
        update.update_column("count", LongType())
        update.update_column("ratio", DoubleType())
        update.update_column("price", DecimalType(25, 2))
        update.update_column(("point", "x"), LongType())
    with table.pyiceberg().update_schema() as update:
        update.rename_column("right", "left")
        update.add_column("reborn", StringType())
        update.add_column(("point", "label"), StringType())
    with table.pyiceberg().update_schema() as update:
        update.rename_column("between", "right")
        update.move_before("count", "left")
    warehouse.sql(
        "INSERT INTO db.t VALUES (4, 'l', 1099511627776, 'r', 0.1, 1e20, struct(4, 'p'), 'new')"
    )

    compact_and_check(table, readers=READERS)

    assert table.rows("spark", "id IN (3, 4)") == [
        (3, "l", -3, "r", 0.5, Decimal("-1.25"), (3, None), None),
        (4, "l", 2**40, "r", 0.1, Decimal("1e20"), (4, "p"), "new"),
    ]


def test_imported_files_of_every_type_gain_field_ids(warehouse):
    batches = [samples.wide(n * 100, 100) for n in range(5)]
    table = warehouse.create(samples.WIDE)
    import_files(table, batches)

    compact_and_check(table)

    # Without the mapping, only the ids in the new file can tell a reader which column is which.
    table.pyiceberg().transaction().remove_properties(
        "schema.name-mapping.default"
    ).commit_transaction()
    check_rows(table, rows_of(pa.concat_tables(batches)), READERS)


def test_imported_files_in_every_page_layout_merge_with_native_ones(warehouse):
    deltas = {
        "id": "DELTA_BINARY_PACKED",
        "part": "DELTA_LENGTH_BYTE_ARRAY",
        "text": "DELTA_BYTE_ARRAY",
    }
    layouts = [
        {"use_dictionary": False, "compression": "none"},
        {"data_page_version": "2.0", "compression": "gzip", "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": deltas, "compression": "lz4"},
        {"dictionary_pagesize_limit": 512, "write_batch_size": 16, "data_page_size": 256},
        {"row_group_size": 7, "compression": "brotli", "version": "1.0"},
    ]
    table = samples.plain_table(warehouse, files=1)
    for n, layout in enumerate(layouts, start=1):
        import_files(table, [samples.plain(n * 1000, 300, ["a", None, "b"])], **layout)

    assert compact_and_check(table)["files_after"] == 1

    # Spark could not read every input, but must read the output.
    check_rows(table, table.rows(), ["spark"])


def test_imported_files_follow_the_name_mapping_after_a_rename(warehouse):
    table = warehouse.create(samples.PLAIN)
    batches = [samples.plain(n * 10) for n in range(5)]
    shuffled = [batch.select(["text", "id", "part"]) for batch in batches[:3]]
    without_part = [batch.drop_columns("part") for batch in batches[3:]]
    import_files(table, shuffled + without_part)
    with table.pyiceberg().update_schema() as update:
        update.rename_column("text", "body")

    compact_and_check(table, readers=READERS)

    assert table.rows(select="body") == rows_of(pa.concat_tables(batches).select(["text"]))
    assert len(table.rows(where="part IS NULL")) == 20


def test_hive_files_get_their_partition_column_from_the_manifest(warehouse):
    source = warehouse.folder / "hive"
    for n in range(5):
        batch = samples.plain(n * 10, parts=["a", "b"])
        pq.write_to_dataset(batch, source, partition_cols=["part"])
    table = warehouse.create(samples.PLAIN)
    with table.pyiceberg().update_spec() as spec:
        spec.add_field("part", IdentityTransform())
    warehouse.sql(f"CALL {warehouse.name}.system.add_files('db.t', '`parquet`.`{source}`')")

    compact_and_check(table, readers=READERS)

    for file in table.data_files():
        assert set(pq.ParquetFile(file.path).read()["part"].to_pylist()) == set(file.partition)


@pytest.mark.parametrize(
    "options",
    [{"use_deprecated_int96_timestamps": True}, {"coerce_timestamps": "ms"}],
    ids=["int96", "milliseconds"],
)
def test_imported_timestamps_become_microseconds(warehouse, options):
    moments = [datetime(year, 3, 1, 1, 2, 3, 4000, UTC) for year in (1600, 1969, 2024, 2500)]
    seen = pa.array([*moments, None], pa.timestamp("us", "UTC"))
    batches = [pa.table({"id": range(n * 5, n * 5 + 5), "seen": seen}) for n in range(5)]
    source = warehouse.folder / "imported"
    source.mkdir()
    for n, batch in enumerate(batches):
        pq.write_table(batch, source / f"{n}.parquet", store_schema=False, **options)
    table = warehouse.create(batches[0].schema)
    warehouse.sql(f"CALL {warehouse.name}.system.add_files('db.t', '`parquet`.`{source}`')")

    assert table.compact()["files_after"] == 1

    check_rows(table, rows_of(pa.concat_tables(batches)), READERS)


def test_files_without_ids_or_a_name_mapping_are_not_replaced(warehouse):
    table = warehouse.create(samples.PLAIN)
    import_files(table, [samples.plain(n * 10) for n in range(5)])
    with table.edit_metadata() as metadata:
        del metadata["properties"]["schema.name-mapping.default"]

    (entry,) = check_nothing_left_to_do(table)["skipped"]

    assert entry["files"] == 5
    assert "name mapping" in entry["detail"]


@pytest.mark.parametrize("row_group_bytes", [1 << 27, 3000], ids=["tiny", "healthy"])
def test_columns_stored_as_required_join_ones_that_hold_nulls(warehouse, row_group_bytes):
    strict = pa.schema([pa.field("id", pa.int64(), False), pa.field("text", pa.string(), False)])
    table = warehouse.create(strict)
    table.append(*(samples.plain(n * 60, 60).drop_columns("part").cast(strict) for n in range(3)))
    with table.pyiceberg().update_schema() as update:
        update.make_column_optional("text")
    loose = strict.set(1, pa.field("text", pa.string()))
    table.append(pa.table({"id": [-1, -2], "text": [None, "z"]}, loose))
    table.set_properties({"write.parquet.row-group-size-bytes": str(row_group_bytes)})

    compact_and_check(table, "--rewrite-all", "--verify", readers=READERS)

    assert table.rows("spark", "text IS NULL", "id") == [(-1,)]
