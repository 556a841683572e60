"""What we write has the names and the settings that Iceberg Java would have given it."""

import random
import re
from typing import Any

import pyarrow.parquet as pq
import pytest

from tests.compaction.foreign import avro_field, avro_schema
from tests.support import duck
from tests.support.java.checks import compact, leaves_alone, reasons
from tests.support.java.tables import JavaTable, Lake, Row, rows
from tests.support.paths import local_path

CODEC = "write.parquet.compression-codec"
ROW_GROUP_BYTES = "write.parquet.row-group-size-bytes"
STATISTICS = "write.parquet.stats-enabled.column."
DICTIONARY = "write.parquet.dict-encoding-enabled.column."
UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# With a row group as large as the input, the first copies it if it may.
METHODS = pytest.mark.parametrize("method", ["auto", "merge", "arrow"])


def noisy_rows(count: int, length: int) -> list[Row]:
    """Each name is `length` random hexadecimal digits."""
    rng = random.Random(1)
    return [{"id": id_, "name": rng.randbytes(length // 2).hex()} for id_ in range(count)]


def make_copyable(table: JavaTable) -> None:
    (file,) = table.data()
    table.set_properties({ROW_GROUP_BYTES: str(file.size)})


def stored_codecs(table: JavaTable) -> set[str]:
    # PyArrow has no name for one of the two kinds of LZ4.
    paths = [str(local_path(file.location)) for file in table.data()]
    found = duck.connect().execute("SELECT compression FROM parquet_metadata(?)", [paths])
    return {codec for (codec,) in found.fetchall()}


def chunks(table: JavaTable) -> dict[str, list[Any]]:
    """The column chunks of the table's one data file, by their column's path."""
    (file,) = table.data_files()
    footer = pq.read_metadata(file.path)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    return {
        footer.schema.column(at).path: [group.column(at) for group in groups]
        for at in range(footer.num_columns)
    }


@METHODS
def test_lz4_pages_larger_than_hadoops_buffer_are_written_for_java_and_pyarrow(
    lake: Lake, method: str
) -> None:
    table = lake.create(2)
    table.insert(noisy_rows(700, 1000))
    table.set_properties({CODEC: "lz4"})

    compact(table, "--rewrite-all", "--verify", "--rewrite-method", method)

    assert stored_codecs(table) == {"LZ4"}
    (file,) = table.data_files()
    assert pq.read_table(file.path, columns=["id", "name"]).to_pylist() == noisy_rows(700, 1000)
    # A sort reads them back by another path.
    compact(table, "--rewrite-all", "--sort-order", "name")


@pytest.mark.parametrize("options", [(), ("--sort-order", "name")], ids=["binpack", "sort"])
def test_the_large_lz4_pages_of_java_are_read(lake: Lake, options: tuple[str, ...]) -> None:
    table = lake.create(2, properties={CODEC: "lz4"})
    table.insert(noisy_rows(700, 1000), noisy_rows(3, 600_000))
    assert stored_codecs(table) == {"LZ4"}

    compact(table, "--rewrite-all", *options)

    assert all(file.is_ours for file in table.data())


def test_a_row_group_in_raw_lz4_is_not_copied_into_an_lz4_table(lake: Lake) -> None:
    table = lake.create(2, properties={CODEC: "lz4_raw"})
    table.insert(noisy_rows(500, 100))
    assert stored_codecs(table) == {"LZ4_RAW"}
    make_copyable(table)
    table.set_properties({CODEC: "lz4"})

    compact(table, "--rewrite-all")

    assert stored_codecs(table) == {"LZ4"}


def test_an_unsorted_file_has_the_sort_order_zero(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(rows([2]), rows([1]))

    compact(table, "--rewrite-all")

    assert [entry.file["sort_order_id"] for entry in table.data_files()] == [0]


@METHODS
def test_bounds_are_exact_under_the_metrics_mode_full(lake: Lake, method: str) -> None:
    table = lake.create(2)
    batch = noisy_rows(200, 300)
    table.insert(batch)
    # Under the default mode, our own footer holds shortened bounds.
    table.compact("--rewrite-all", "--rewrite-method", "arrow")
    assert len(chunks(table)["name"][0].statistics.max) < 300
    make_copyable(table)
    table.set_properties({"write.metadata.metrics.default": "full"})

    compact(table, "--rewrite-all", "--rewrite-method", method)

    (entry,) = table.data_files()
    names = [row["name"].encode() for row in batch]
    assert entry.metric("lower_bounds")[3] == min(names)
    assert entry.metric("upper_bounds")[3] == max(names)


@pytest.mark.parametrize(
    "command", [("compact",), ("manifests", "--min-input-manifests", 2)], ids=lambda it: it[0]
)
def test_manifests_and_their_list_have_javas_names(lake: Lake, command: tuple[object, ...]) -> None:
    table = lake.create(2)
    for id_ in range(5):
        table.insert(rows([id_]))
    before = lake.warehouse.files()

    lake.warehouse.icepress(*command, table.name)

    manifest_list = local_path(table.snapshot()["manifest-list"])
    assert re.fullmatch(rf"snap-{table.head()}-\d+-{UUID}\.avro", manifest_list.name)
    written = lake.warehouse.files() - before - {manifest_list}
    manifests = [path.name for path in written if path.suffix == ".avro"]
    assert manifests
    for name in manifests:
        assert re.fullmatch(rf"{UUID}-m\d+\.avro", name)


def test_partition_fields_have_javas_names_in_avro(lake: Lake) -> None:
    letters = ["größe", "地域", "a٣"]
    # Unicode calls some of these alphabetic or numeric, but Java keeps only letters and digits.
    others = ["a b", "1st", "٣a", "m²", "Ⅷ", "नाम", "a😀", "𝒜"]
    columns = dict.fromkeys(letters + others, "int")
    properties = {
        "write.object-storage.enabled": "true",
        "write.object-storage.partitioned-paths": "false",
    }
    table = lake.create(2, {"id": "long", **columns}, list(columns), properties)
    table.insert(*([{"id": id_, **dict.fromkeys(columns, 7)}] for id_ in range(2)))

    def spellings() -> set[str]:
        schemas = (avro_schema(local_path(it["manifest_path"])) for it in table.manifests())
        partitions = (avro_field(schema, "data_file", "partition")["type"] for schema in schemas)
        return {" ".join(field["name"] for field in it["fields"]) for it in partitions}

    javas = spellings()

    compact(table, "--rewrite-all")

    assert spellings() == javas


def nested_table(lake: Lake) -> JavaTable:
    """It has one file, whose text columns repeat a few values."""
    columns = {"id": "long", "a": "string", "b": "string", "s": {"a": "string"}, "l": ["string"]}
    table = lake.create(2, columns)
    table.insert(nested_rows())
    make_copyable(table)
    return table


def nested_rows() -> list[Row]:
    texts = [f"text {id_ % 5}" for id_ in range(3000)]
    return [
        {"id": id_, "a": text, "b": text, "s": {"a": text}, "l": [text]}
        for id_, text in enumerate(texts)
    ]


@METHODS
def test_statistics_are_left_out_of_the_columns_that_ask(lake: Lake, method: str) -> None:
    table = nested_table(lake)
    table.set_properties({f"{STATISTICS}{name}": "false" for name in ("a", "s.a", "l.element")})
    table.set_properties({f"{STATISTICS}b": "TRUE", f"{STATISTICS}no_such_column": "false"})

    compact(table, "--rewrite-all", "--verify", "--rewrite-method", method)

    for path, column in chunks(table).items():
        is_wanted = path in ("id", "b")
        assert {chunk.is_stats_set for chunk in column} == {is_wanted}, path
        assert {chunk.has_column_index for chunk in column} == {is_wanted}, path
    (entry,) = table.data_files()
    schema = table.java().schema()
    with_bounds = {schema.findField(name).fieldId() for name in ("id", "b")}
    assert set(entry.metric("lower_bounds")) == set(entry.metric("upper_bounds")) == with_bounds


@METHODS
def test_no_dictionary_is_written_for_the_columns_that_ask(lake: Lake, method: str) -> None:
    table = nested_table(lake)
    table.set_properties({f"{DICTIONARY}{name}": "false" for name in ("a", "s.a", "l.element")})

    compact(table, "--rewrite-all", "--verify", "--rewrite-method", method)

    found = chunks(table)
    assert all(chunk.has_dictionary_page for chunk in found["b"])
    for path in ("a", "s.a", "l.list.element"):
        assert not any(chunk.has_dictionary_page for chunk in found[path]), path


def test_a_table_with_its_own_location_provider_is_not_rewritten(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(*(rows([id_]) for id_ in range(5)))
    with table.edit_metadata() as metadata:
        metadata["properties"]["write.location-provider.impl"] = "com.example.Placement"

    assert "write.location-provider.impl" in reasons(leaves_alone(table, "--rewrite-all"))
