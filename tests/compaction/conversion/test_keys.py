"""A conversion finds the rows of every kind of key, in every format of data file."""

from hashlib import sha256
from uuid import UUID

from tests.compaction.conversion.checks import VERSIONS, convert
from tests.support.java.tables import Lake, Row, rows

COLUMNS = {
    "id": "long!",
    "text": "string",
    "token": "uuid",
    "day": "date",
    "payload": "binary",
    "number": "int",
}
# The least that Java allows, which gives a row group for each 100 rows.
SMALL_ROW_GROUPS = {"write.parquet.row-group-size-bytes": "1"}
# A bloom filter is read only if it is smaller than its column.
BLOOM_FILTERS = {
    "write.parquet.compression-codec": "uncompressed",
    "write.parquet.bloom-filter-max-bytes": "256",
    **{f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in COLUMNS},
}
# A manifest keeps 16 characters of a bound, so it has the same bounds for every file.
PREFIX = "longer than a bound in a manifest "


def row(id_: int) -> Row:
    digest = sha256(str(id_).encode()).digest()
    return {
        "id": id_,
        # The bytes of these letters differ in their sign.
        "text": f"{PREFIX}{'aż🧊'[id_ % 3]}{id_:03}",
        # Java orders UUIDs as signed numbers, and would rule out a delete by the files' bounds.
        "token": str(UUID(bytes=b"\x01" + digest[:15])),
        "day": f"{1800 + id_}-01-01",
        "payload": digest.hex(),
        "number": id_ - 200,
    }


def test_bounds_and_bloom_filters_never_hide_a_match(lake: Lake) -> None:
    table = lake.create(2, COLUMNS, properties=SMALL_ROW_GROUPS | BLOOM_FILTERS)
    table.insert(*([row(id_) for id_ in range(start, 400, 2)] for start in (0, 1)))
    expected = set(range(400))

    # Each key is converted by itself, so that no other key is the reason to read a row group.
    for number, name in enumerate(COLUMNS):
        deleted = [number, 399 - number]
        table.delete_keys([row(id_) for id_ in deleted], [name])
        convert(table)
        expected -= set(deleted)

    assert table.ids() == sorted(expected)


def test_a_promoted_key_finds_its_rows_in_files_of_either_type(lake: Lake) -> None:
    table = lake.create(2, COLUMNS, properties=BLOOM_FILTERS)
    table.insert([row(id_) for id_ in range(100)])
    table.delete_keys([row(1)], ["number"])
    with table.alter() as schema:
        schema.updateColumn("number", lake.type("long"))
    table.insert([row(id_) for id_ in range(100, 200)])
    # Cut to 32 bits, the last of these keys would be that of row 3.
    table.delete_keys([row(2), row(102), {"number": row(3)["number"] + 2**32}], ["number"])

    convert(table)

    assert table.ids() == [id_ for id_ in range(200) if id_ not in (1, 2, 102)]


@VERSIONS
def test_null_keys_and_differing_key_columns_in_every_format(lake: Lake, version: int) -> None:
    table = lake.create(version, {"id": "long!", "text": "string", "number": "int"})
    pairs = [(text, number) for text in (None, "", "a") for number in (None, 0, 1)]
    pairs += [("b", 2)] * 41
    starts = {"parquet": 0, "avro": 100, "orc": 200}
    for file_format, start in starts.items():
        batch = [
            {"id": start + at, "text": text, "number": number}
            for at, (text, number) in enumerate(pairs)
        ]
        table.insert(batch, file_format=file_format)
    table.delete_keys([{"number": 0}, {"text": "a"}], ["text", "number"], file_format="avro")
    table.delete_keys([{"text": "", "number": 1}], ["number", "text"], file_format="orc")
    table.delete_keys([{"id": 49}, {"id": 149}, {"id": 249}])

    convert(table)

    kept = [at for at in range(49) if at not in (1, 5, 6)]
    assert table.ids() == [start + at for start in starts.values() for at in kept]


def test_a_null_key_finds_rows_that_the_bounds_or_an_absent_column_leave_out(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(rows(range(100)) + rows([100], name=None))
    table.insert(rows(range(101, 200)), omit=["name"])
    keys = rows([1], name="zz") + rows([2, 100, 101], name=None)
    table.delete_keys(keys, ["id", "name"])

    convert(table)

    assert table.ids() == [*range(100), *range(102, 200)]


def test_a_dropped_key_column_is_not_taken_for_a_new_one_of_its_name(lake: Lake) -> None:
    table = lake.create(2)
    table.insert(rows(range(100)))
    table.delete_keys(rows([1]), ["name"])
    with table.alter() as schema:
        schema.deleteColumn("name")
    with table.alter() as schema:
        schema.addColumn("name", lake.type("string"))

    convert(table)

    assert table.ids() == [0, *range(2, 100)]
