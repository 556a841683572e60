"""The audits find each kind of wrong statistic, when it is put in on purpose."""

import json
import math
import struct
from pathlib import Path

import pytest

from tests.support.disk import rewrite_avro
from tests.support.java.shapes import ZM, line, point
from tests.support.java.tables import JavaTable, Lake
from tests.support.java.variants import NULL, typed
from tests.support.paths import local_path
from tests.support.warehouse import Warehouse

PROPERTIES = {
    "write.parquet.page-row-limit": "10",
    "write.parquet.bloom-filter-enabled.column.id": "true",
}
ID, SCORE = 1, 2


def long(value: int) -> bytes:
    return struct.pack("<q", value)


@pytest.fixture(scope="module")
def compacted(java, tmp_path_factory):
    """One file of ours, in which `id` runs from 0 to 29 over three pages."""
    lake = Lake(Warehouse(tmp_path_factory.mktemp("audits")), java)
    columns = {"id": "long!", "score": "double", "day": "int"}
    table = lake.create(2, columns, ["day"], PROPERTIES)
    table.insert([{"id": n, "score": [None, "NaN", "1.5"][n % 3], "day": 7} for n in range(30)])
    table.compact("--rewrite-all")
    assert snapshot_faults(table) == ""
    yield table
    lake.catalog.close()


@pytest.fixture
def table(compacted):
    contents = {path: path.read_bytes() for path in compacted.warehouse.files()}
    yield compacted
    for path, content in contents.items():
        path.write_bytes(content)


def snapshot_faults(table: JavaTable) -> str:
    found = table.lake.jvm.SnapshotAudit.of(table.java(), table.head())
    return "\n".join(json.loads(found)["faults"])


class Footer:
    """The Thrift structures of a file's first column, to be changed and stored again."""

    def __init__(self, lake: Lake, path: Path) -> None:
        self.io, self.path = lake.jvm.java.io, path
        self.format = lake.iceberg.shaded.org.apache.parquet.format
        self.wrap = lake.jvm.java.nio.ByteBuffer.wrap
        self.content = bytearray(path.read_bytes())
        start = len(self.content) - 8 - int.from_bytes(self.content[-8:-4], "little")
        self.file = self._read("FileMetaData", start)
        self.chunk = self.file.getRow_groups()[0].getColumns()[0]
        self.column = self.chunk.getMeta_data()
        self.index = self._read("ColumnIndex", self.chunk.getColumn_index_offset())
        self.offsets = self._read("OffsetIndex", self.chunk.getOffset_index_offset())

    @property
    def page(self):
        return self.offsets.getPage_locations()[1]

    def empty_bloom_filter(self) -> None:
        end = self.column.getBloom_filter_offset() + self.column.getBloom_filter_length()
        size = self._read("BloomFilterHeader", self.column.getBloom_filter_offset()).getNumBytes()
        self.content[end - size : end] = bytes(size)

    def store(self) -> None:
        self.chunk.setColumn_index_offset(len(self.content))
        self.chunk.setColumn_index_length(self._append("ColumnIndex", self.index))
        self.chunk.setOffset_index_offset(len(self.content))
        self.chunk.setOffset_index_length(self._append("OffsetIndex", self.offsets))
        length = self._append("FileMetaData", self.file)
        self.path.write_bytes(self.content + struct.pack("<i", length) + b"PAR1")

    def _read(self, name: str, offset: int):
        stream = self.io.ByteArrayInputStream(self.content[offset:])
        return getattr(self.format.Util, f"read{name}")(stream)

    def _append(self, name: str, structure) -> int:
        stream = self.io.ByteArrayOutputStream()
        getattr(self.format.Util, f"write{name}")(structure, stream)
        self.content += stream.toByteArray()
        return stream.size()


FOOTER_FAULTS = {
    "page 1: the min is given as 11, but is 10": lambda it: it.index.getMin_values().set(
        1, it.wrap(long(11))
    ),
    "page 2: the max is given as 28, but is 29": lambda it: it.index.getMax_values().set(
        2, it.wrap(long(28))
    ),
    "page 0: being all null is given as true": lambda it: it.index.getNull_pages().set(0, True),
    "null counts is given as [0, 0, 0, 1]": lambda it: it.index.addToNull_counts(1),
    "the boundary order is not DESCENDING": lambda it: it.index.setBoundary_order(
        it.format.BoundaryOrder.DESCENDING
    ),
    "first_row_index:11": lambda it: it.page.setFirst_row_index(11),
    "offset:5,": lambda it: it.page.setOffset(5),
    "compressed_page_size:1,": lambda it: it.page.setCompressed_page_size(1),
    "statistics: the max is given as 28": lambda it: it.column.getStatistics().setMax_value(
        long(28)
    ),
    "statistics: the null count is given as 1": lambda it: it.column.getStatistics().setNull_count(
        1
    ),
    "the count of pages by encoding": lambda it: it.column.getEncoding_stats()[0].setCount(9),
    "the bloom filter rules out 0": Footer.empty_bloom_filter,
}


@pytest.mark.parametrize("fault", FOOTER_FAULTS)
def test_a_wrong_footer_or_page_index_is_found(table, fault):
    footer = Footer(table.lake, table.data_files()[0].path)
    FOOTER_FAULTS[fault](footer)
    footer.store()

    assert fault in snapshot_faults(table)


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("lower_bounds", {ID: long(1)}, "field 1: the lower bound is given as 0x01"),
        ("upper_bounds", {ID: long(28)}, "field 1: the upper bound is given as 0x1c"),
        ("upper_bounds", {}, "field 1: the upper bound is given as null"),
        ("value_counts", {ID: 29}, "field 1: the value count is given as 29"),
        ("null_value_counts", {SCORE: 0}, "field 2: the null count is given as 0, but is 10"),
        ("nan_value_counts", {SCORE: 0}, "field 2: the NaN count is given as 0, but is 10"),
        ("column_sizes", {ID: 1}, "field 1: the column size is given as 1"),
        ("record_count", 31, "the record count is given as 31"),
        ("file_size_in_bytes", 99_999, "the size is given as 99999"),
        ("split_offsets", [5], "split offsets is given as [5]"),
        ("partition", {"day": 8}, "rules out 8"),
    ],
)
def test_a_wrong_manifest_entry_is_found(table, name, value, fault):
    edit_entries(table, name, value)

    assert fault in snapshot_faults(table)


def edit_entries(table: JavaTable, name: str, value: object) -> None:
    if isinstance(value, dict) and name != "partition":
        value = [{"key": key, "value": it} for key, it in value.items()]
    manifests = table.manifests()
    for manifest in manifests:
        path = local_path(manifest["manifest_path"])
        rewrite_avro(
            path, lambda old: [it | {"data_file": it["data_file"] | {name: value}} for it in old]
        )
        manifest["manifest_length"] = path.stat().st_size
    rewrite_avro(local_path(table.snapshot()["manifest-list"]), lambda _: manifests)


def one_column(lake: Lake, kind: str, values: list[object], layout: object = None) -> JavaTable:
    """A file of Java's, in which the first column has the id 1 and these values."""
    table = lake.create(3, {"only": kind, "id": "long!"})
    table.insert()
    rows = [{"only": value, "id": id_} for id_, value in enumerate(values)]
    table.insert(rows, layouts={"only": layout})
    return table


def int8_bound(path: str, number: int) -> dict[int, bytes]:
    """The bounds of the first column: a variant's metadata, and an object with one field."""
    metadata = bytes([0x11, 1, 0, len(path)]) + path.encode()
    return {1: metadata + bytes([0x02, 1, 0, 0, 2, 0x0C, number])}


def test_a_wrong_or_missing_bound_of_a_variant_is_found(lake):
    two, five = typed("int8", 2), typed("int8", 5)
    values = [{"a": two, "b": two}, {"a": five, "b": "text"}, {"a": NULL}, None]
    table = one_column(lake, "variant", values, {"a": "int8", "b": "int8"})
    assert snapshot_faults(table) == ""

    for name, value, fault in [
        ("lower_bounds", int8_bound("$['a']", 3), "lower bound of $['a'] rules out {$int8=2}"),
        ("upper_bounds", int8_bound("$['a']", 4), "upper bound of $['a'] rules out {$int8=5}"),
        ("upper_bounds", int8_bound("$['b']", 2), "upper bound of $['b'] rules out text"),
        ("lower_bounds", {}, "lacks the bound by which Spark knows a shredded file"),
        ("null_value_counts", {1: 3}, "field 1: the null count is given as 3, but is 1"),
    ]:
        assert fault not in snapshot_faults(table)
        edit_entries(table, name, value)
        assert fault in snapshot_faults(table)


def corner(*coordinates: float) -> dict[int, bytes]:
    return {1: struct.pack(f"<{len(coordinates)}d", *coordinates)}


def test_wrong_statistics_of_a_geometry_are_found(lake):
    table = one_column(lake, "geometry", [point(1, 2).hex(), point(3, 4, 5, 6, code=1 + ZM).hex()])
    # Java's one fault is to give the least and greatest bytes.
    assert all("shapes have no order" in fault for fault in snapshot_faults(table).split("\n"))

    for lower, upper, fault in [
        (corner(1.5, 2), corner(3, 4), "rules out x = 1.0"),
        (corner(1, 2), corner(3, 3), "rules out y = 4.0"),
        (corner(1, 2, 0), corner(3, 4, 0), "rules out z = 5.0"),
        (corner(1, 2, math.nan, 0), corner(3, 4, math.nan, 0), "rules out m = 6.0"),
        ({1: point(1, 2)}, corner(3, 4), "the bounds are not two points"),
    ]:
        edit_entries(table, "lower_bounds", lower)
        edit_entries(table, "upper_bounds", upper)
        assert fault in snapshot_faults(table)

    footer = Footer(lake, table.data_files()[0].path)
    footer.column.getGeospatial_statistics().setGeospatial_types([2]).getBbox().setXmax(2.0)
    footer.store()
    assert "only: the box rules out x = 3.0" in snapshot_faults(table)
    assert "the list of types lacks some of [1, 3001]" in snapshot_faults(table)


def test_a_box_that_a_curved_edge_leaves_is_found(lake):
    table = one_column(lake, "geography", [line((170, 70), (-170, 70)).hex()])
    edit_entries(table, "lower_bounds", corner(170, 70))
    edit_entries(table, "upper_bounds", corner(-170, 71))
    assert "rules out" not in snapshot_faults(table)

    edit_entries(table, "upper_bounds", corner(-170, 70))

    assert "rules out y = 70.2" in snapshot_faults(table)


def test_a_digest_ignores_the_order_of_rows_but_not_the_sign_of_a_zero(lake):
    table, digests = lake.create(2, {"id": "long!", "score": "double"}), []
    for rows in ([(1, "0.0"), (2, None)], [(2, None), (1, "0.0")], [(1, "-0.0"), (2, None)]):
        table.insert([{"id": id_, "score": score} for id_, score in rows])
        digests.append(table.reader().digest())
        table.remove_file(table.data()[0])

    assert digests[0] == digests[1] != digests[2]
