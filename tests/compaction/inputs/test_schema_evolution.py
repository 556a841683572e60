"""Files written under older schemas are read by field id, and rewritten under the newest."""

from typing import Any

import pytest

from tests.support.java.checks import check_filtered_reads, compact
from tests.support.java.samples import PRIMITIVES_BUT_FIXED, sample_rows
from tests.support.java.tables import JavaTable, Lake, rows

VERSIONS = pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
CASES = pytest.mark.parametrize(
    ("version", "file_format"),
    [(1, "parquet"), (2, "parquet"), (3, "parquet"), (2, "avro"), (2, "orc")],
)


def everywhere(fields: dict[str, Any]) -> dict[str, Any]:
    """The same fields at the top, in a struct, in a list and in a map inside a struct."""
    deep = {"by_name": ("string", fields)}
    return {"id": "long!", **fields, "inner": fields, "items": [fields], "deep": deep}


PARENTS = [None, "inner", "items.element", "deep.by_name.value"]


def path(parent: str | None, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def insert_samples(table: JavaTable, fields: dict[str, Any], first: int, **options: Any) -> None:
    table.insert(sample_rows(everywhere(fields), range(first, first + 30)), **options)


@CASES
def test_fields_are_added_dropped_renamed_and_moved_at_every_depth(
    lake: Lake, version: int, file_format: str
) -> None:
    fields = {"a": "string", "b": "string", "c": "int"}
    table = lake.create(version, everywhere(fields))
    insert_samples(table, fields, 0, file_format=file_format)
    for step in range(4):
        with table.alter() as schema:
            for parent in PARENTS:
                if step == 0:
                    schema.renameColumn(path(parent, "a"), "spare").deleteColumn(path(parent, "c"))
                elif step == 1:
                    schema.renameColumn(path(parent, "b"), "a")
                    schema.addColumn(parent, "c", lake.type("int"))
                elif step == 2:
                    schema.renameColumn(path(parent, "spare"), "b").moveFirst(path(parent, "c"))
                else:
                    schema.addColumn(parent, "d", lake.type({"e": ["long"]}))
    newest = {**fields, "d": {"e": ["long"]}}
    insert_samples(table, newest, 30, file_format=file_format)
    if version > 1:
        table.delete_positions([3, 33])

    compact(table, "--rewrite-all")

    old = table.read()[1]
    assert old["c"] is None
    assert (old["inner"]["b"], old["inner"]["a"]) == ("a ", "null")


@CASES
def test_a_struct_whose_fields_were_all_replaced_keeps_its_nulls(
    lake: Lake, version: int, file_format: str
) -> None:
    table = lake.create(version, everywhere({"old": "int"}))
    insert_samples(table, {"old": "int"}, 0, file_format=file_format)
    with table.alter() as schema:
        for parent in PARENTS:
            schema.addColumn(parent, "new", lake.type("string")).deleteColumn(path(parent, "old"))
    insert_samples(table, {"new": "string"}, 30)

    compact(table, "--rewrite-all")


@CASES
def test_promoted_fields_keep_their_values_at_every_depth(
    lake: Lake, version: int, file_format: str
) -> None:
    old = {"n": "int", "x": "float", "small": "decimal(9,2)", "large": "decimal(18,4)", "r": "int!"}
    new = {"n": "long", "x": "double", "small": "decimal(12,2)", "large": "decimal(38,4)"}
    table = lake.create(version, everywhere(old))
    insert_samples(table, old, 0, file_format=file_format)
    with table.alter() as schema:
        for parent in PARENTS:
            schema.makeColumnOptional(path(parent, "r"))
            for name, kind in new.items():
                schema.updateColumn(path(parent, name), lake.type(kind))
    insert_samples(table, {**old, "n": "long", "x": "double", "r": "int"}, 30)

    compact(table, "--rewrite-all")

    check_filtered_reads(table, "n", "small", "inner.large")


@VERSIONS
def test_a_promoted_partition_source_keeps_its_partitions(lake: Lake, version: int) -> None:
    columns = {"id": "long!", "n": "int", "x": "float", "price": "decimal(9,2)"}
    table = lake.create(version, columns, ["n", "x", ("truncate", "price", 100)])
    values = [{"n": -1, "x": "1.5", "price": "-0.01"}, {"n": 7, "x": "NaN", "price": "3.50"}]
    table.insert([{"id": at, **it} for at, it in enumerate(values)])
    with table.alter() as schema:
        schema.updateColumn("n", lake.type("long")).updateColumn("x", lake.type("double"))
        schema.updateColumn("price", lake.type("decimal(20,2)"))
    table.insert([{"id": at + 2, **it} for at, it in enumerate(values)])

    compact(table, "--min-input-files", 2)

    assert len(table.data()) == 2
    check_filtered_reads(table, "n", "x", "price")


def test_dates_become_timestamps_and_unknowns_become_anything(lake: Lake) -> None:
    table = lake.create(3, {"id": "long!", "day": "date", "later": "unknown"})
    days = ["1969-12-31", "0001-01-01", "9999-12-31", None]
    table.insert([{"id": at, "day": day} for at, day in enumerate(days)])
    table.insert([{"id": 10, "day": "2000-01-01"}, {"id": 11, "day": "2000-01-02"}])
    table.delete_keys([{"day": "2000-01-01"}], ["day"])
    # Java has no call for these two promotions, and cannot read a date as a timestamp.
    with table.edit_metadata() as metadata:
        id_, day, later = metadata["schemas"][0]["fields"]
        fields = [id_, {**day, "type": "timestamp"}, {**later, "type": "string"}]
        metadata["schemas"].append({"type": "struct", "schema-id": 1, "fields": fields})
        metadata["current-schema-id"] = 1
    table.insert([{"id": 4, "day": "2024-02-29T01:02:03", "later": "known"}])

    table.delete_keys([{"day": "2000-01-02T00:00"}], ["day"])

    assert table.compact("--rewrite-all")["files_rewritten"] == 3

    expected = [(day and f"{day}T00:00", None) for day in days] + [("2024-02-29T01:02:03", "known")]
    assert [(row["day"], row["later"]) for row in table.read()] == expected
    check_filtered_reads(table, "day")


DEFAULTS = {
    "boolean": True,
    "int": -7,
    "long": 2**53 + 1,
    "float": 1.1,
    "double": -0.0,
    "decimal(9,2)": "-14.20",
    "decimal(38,10)": "1234567890123456789012345678.0123456789",
    "date": "1969-12-31",
    "time": "22:31:08.123456",
    "timestamp": "1969-12-31T23:59:59.999999",
    "timestamptz": "2017-11-16T22:31:08.123456+00:00",
    "timestamp_ns": "1969-12-31T23:59:59.999999999",
    "timestamptz_ns": "2017-11-16T22:31:08.123456789+00:00",
    "string": "żółć",
    "uuid": "f79c3e09-677c-4bbd-a479-3f349cb785e7",
    "fixed[3]": "0A00FF",
    "binary": "00FF",
}


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
def test_old_rows_get_the_initial_default_and_stored_nulls_stay(
    lake: Lake, file_format: str
) -> None:
    table = lake.create(3, everywhere({"a": "int"}))
    insert_samples(table, {"a": "int"}, 0, file_format=file_format)
    literals = lake.iceberg.expressions.Expressions
    with table.alter() as schema:
        for parent in PARENTS:
            schema.addRequiredColumn(parent, "needed", lake.type("int"), literals.lit(5))
            schema.addColumn(parent, "tier", lake.type("string"), literals.lit("initial"))
    with table.alter() as schema:
        schema.updateColumnDefault("tier", literals.lit("for new rows only"))
    insert_samples(table, {"a": "int", "needed": "int!", "tier": "string"}, 30)

    compact(table, "--rewrite-all")

    found = table.read()
    assert {(row["tier"], row["needed"]) for row in found[:30]} == {("initial", 5)}
    assert None in {row["tier"] for row in found[30:]}
    assert None in [row["inner"] for row in found[:30]]


def test_every_type_can_have_an_initial_default(lake: Lake) -> None:
    table = lake.create(3)
    table.insert(rows(range(3)))
    with table.alter() as schema:
        for at, kind in enumerate(DEFAULTS):
            schema.addColumn(f"c{at}", lake.type(kind))
    with table.edit_metadata() as metadata:
        fields = metadata["schemas"][-1]["fields"][-len(DEFAULTS) :]
        for field, default in zip(fields, DEFAULTS.values(), strict=True):
            field["initial-default"] = default
    table.insert(rows([3]))

    compact(table, "--rewrite-all")

    assert None not in table.read()[0].values()


@CASES
def test_identity_partition_columns_that_files_lack_are_filled_in(
    lake: Lake, version: int, file_format: str
) -> None:
    # These values would make too long a path.
    columns = {"id": "long!", **PRIMITIVES_BUT_FIXED}
    properties = {"write.object-storage.enabled": "true"}
    properties["write.object-storage.partitioned-paths"] = "false"
    table = lake.create(version, columns, list(PRIMITIVES_BUT_FIXED), properties)
    table.insert(
        sample_rows(columns, range(10)), omit=list(PRIMITIVES_BUT_FIXED), file_format=file_format
    )
    table.insert(sample_rows(columns, range(10)))

    compact(table, "--min-input-files", 2)

    assert [file.records for file in table.data()] == [2] * 10


@VERSIONS
def test_a_nested_identity_partition_field_that_files_lack_is_filled_in(
    lake: Lake, version: int
) -> None:
    table = lake.create(version, {"id": "long!", "at": {"zone": "string", "x": "int"}}, ["at.zone"])
    batch = [{"id": id_, "at": {"zone": "north", "x": id_}} for id_ in range(3)]
    table.insert(batch, omit=["at.zone"])

    compact(table, "--rewrite-all")

    assert {row["at"]["zone"] for row in table.read()} == {"north"}


@pytest.mark.parametrize(
    "options", [("--verify",), ("--sort-order", "inner.f7 DESC")], ids=["bin-packed", "sorted"]
)
def test_structs_that_are_too_wide_to_decode_at_once(lake: Lake, options: tuple[str, ...]) -> None:
    wide = {f"f{number}": "string" if number % 2 else "long" for number in range(30)}
    fields = {**wide, "nested": wide, "list": [wide]}
    table = lake.create(2, everywhere(fields))
    insert_samples(table, fields, 0)
    with table.alter() as schema:
        for parent in PARENTS:
            schema.deleteColumn(path(parent, "f3")).moveFirst(path(parent, "f29"))
            schema.addColumn(parent, "added", lake.type(wide))
    del fields["f3"]
    insert_samples(table, {**fields, "added": wide}, 30)
    table.delete_positions([3, 33])

    assert compact(table, "--rewrite-all", *options)["files_rewritten"] == 2
