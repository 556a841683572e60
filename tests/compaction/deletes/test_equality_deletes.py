"""Equality deletes: which rows they take, and when their files may go."""

import json
import math

import pyarrow as pa
import pytest

from tests.compaction.foreign import add_arrow, mapped_table
from tests.support.java.checks import (
    WELL_SIZED,
    check_survives_expiry,
    checked,
    compact,
    leaves_alone,
    reasons,
)
from tests.support.java.samples import PRIMITIVES, sample_rows
from tests.support.java.tables import COLUMNS, Lake, rows

pytestmark = pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])

KEY_TYPES = {name: kind for name, kind in PRIMITIVES.items() if kind not in ("float", "double")}


def test_a_delete_takes_only_older_rows_of_its_own_partition(lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(*(rows(range(6), region) for region in ("east", "west", None)))
    table.upsert(rows([1, 2], name="second"))
    table.upsert(rows([2, 3], name="third") + rows([4], None, name="third"))
    table.delete_keys(rows([0, 3]) + rows([5], None))
    table.insert(rows([0], name="back again"))
    table.delete_positions([5])

    compact(table, "--rewrite-all")

    east = {row["id"]: row["name"] for row in table.read() if row["region"] == "east"}
    assert east == {0: "back again", 1: "second", 2: "third", 4: "name 4"}
    assert table.deletes() == []
    check_survives_expiry(table)


def test_a_null_key_matches_null_and_nothing_else(lake: Lake, version: int) -> None:
    table = lake.create(version, {"id": "long!", "text": "string", "number": "int"})
    pairs = [(text, number) for text in (None, "", "a") for number in (None, 0, 1)]
    table.insert(
        *([{"id": at, "text": text, "number": number}] for at, (text, number) in enumerate(pairs))
    )
    table.delete_keys([{"number": 0}, {"text": "a"}, {"text": "", "number": 1}], ["text", "number"])
    table.insert([{"id": 9, "text": "z", "number": 2}, {"id": 10, "number": 2}])

    compact(table)
    assert table.ids() == [0, 2, 3, 4, 7, 8, 9, 10]

    # The bounds of this file hold no row's text, yet its null takes three rows.
    table.delete_keys([{"text": "zz"}, {"text": None}], ["text"])
    compact(table, "--rewrite-all")
    assert table.ids() == [3, 4, 7, 8, 9]


@pytest.mark.parametrize(("kind", "stored"), [("float", pa.float32()), ("double", pa.float64())])
def test_a_nan_key_matches_every_nan(
    lake: Lake, version: int, kind: str, stored: pa.DataType
) -> None:
    # The spec allows no float in a key, but Java writes and applies such deletes.
    table = mapped_table(lake, {"id": "long!", "x": kind})
    table.upgrade(version)
    values = pa.array([math.nan, -math.nan, 0.0, -0.0, None], stored)
    add_arrow(table, "parquet", pa.table({"id": range(5), "x": values}))
    table.delete_keys([{"x": "NaN"}, {"x": "0.0"}], ["x"])
    assert table.ids() == [3, 4]

    compact(table, "--rewrite-all")

    assert table.ids() == [3, 4]
    assert table.deletes() == []


def test_every_type_can_be_a_key_and_key_sets_can_differ(lake: Lake, version: int) -> None:
    columns = {"id": "long!", **KEY_TYPES}
    if version == 3:
        columns |= {"c_nanos": "timestamp_ns", "c_zoned_nanos": "timestamptz_ns"}
    names = list(columns)[1:]
    table = lake.create(version, columns)
    values = sample_rows(columns, range(9))
    for row in values:
        # Java orders UUIDs as signed numbers, and would rule out a delete by the files' bounds.
        row["c_uuid"] = row["c_uuid"] and f"7{row['c_uuid'][1:]}"
    # One column of each row has a value, so each delete file decides about rows of its own.
    table.insert(
        *(
            [{"id": 100 * at + row["id"], name: row[name]} for row in values]
            for at, name in enumerate(names)
        )
    )
    change = table.change()
    for name in names:
        change.deleteKeys(json.dumps([values[1]]), [name], False)
    change.commit()
    live = table.ids()
    assert [name for at, name in enumerate(names) if 100 * at + 1 in live] == []

    compact(table)

    assert table.deletes() == []


def test_the_parts_of_a_key_do_not_run_together(lake: Lake, version: int) -> None:
    table = lake.create(version, {"id": "long!", "left": "string", "right": "string"})
    pairs = [("ab", "c"), ("a", "bc"), ("abc", ""), ("abc", None), ("c", "ab"), ("", "abc")]
    table.insert([{"id": at, "left": it[0], "right": it[1]} for at, it in enumerate(pairs)])
    table.delete_keys([{"left": "ab", "right": "c"}], ["right", "left"])
    table.delete_keys([{"left": "abc", "right": ""}], ["left", "right"])

    compact(table, "--rewrite-all")

    assert table.ids() == [1, 3, 4, 5]


def test_other_columns_in_a_delete_file_are_ignored(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(5)))
    table.delete_keys(rows([1], "elsewhere", name="name 2"), whole_rows=True)

    compact(table, "--rewrite-all")

    assert table.ids() == [0, 2, 3, 4]


def test_keys_may_sit_inside_structs(lake: Lake, version: int) -> None:
    address = {"street": "string", "place": {"zip": "int", "city": "string"}}
    table = lake.create(version, {"id": "long!", "address": address})

    def at(zip_code: int | None, street: str = "High") -> dict[str, object]:
        return {"address": {"street": street, "place": {"zip": zip_code, "city": "Ely"}}}

    homes = [at(1), at(2), at(None), at(3, "Low"), at(3), at(0)]
    table.insert([{"id": id_, **home} for id_, home in enumerate(homes)])
    table.delete_keys([at(1), at(None)], ["address.place.zip"])
    table.insert([{"id": 6}, {"id": 7, "address": {"street": "High"}}])
    table.delete_keys([at(3), at(0, "Low")], ["address.street", "address.place.zip"])

    compact(table, "--rewrite-all")

    assert table.ids() == [1, 3, 5, 6, 7]


def test_a_dropped_key_column_still_deletes(lake: Lake, version: int) -> None:
    table = lake.create(version, {**COLUMNS, "code": "int"})
    table.insert(*(rows([id_], code=id_ or None) for id_ in range(6)))
    table.delete_keys([{"code": 2}, {"code": None}], ["code"])
    table.delete_keys([{"code": 3, "id": 3}, {"code": 3, "id": 4}], ["id", "code"])
    with table.alter() as schema:
        schema.deleteColumn("code")
    with table.alter() as schema:
        schema.addColumn("code", lake.type("int"))
    table.insert(rows([6], code=2))

    compact(table)

    assert table.ids() == [1, 4, 5, 6]
    assert table.deletes() == []


def test_keys_follow_renames_and_promotions(lake: Lake, version: int) -> None:
    table = lake.create(version, {"id": "long!", "code": "int", "price": "decimal(9,2)"})
    table.insert([{"id": id_, "code": -id_, "price": f"-{id_}.50"} for id_ in range(8)])
    table.delete_keys([{"code": -1}], ["code"])
    table.delete_keys([{"price": "-2.50"}], ["price"])
    with table.alter() as schema:
        schema.updateColumn("code", lake.type("long")).renameColumn("code", "number")
        schema.updateColumn("price", lake.type("decimal(30,2)")).moveFirst("price")
    # Cut to 32 bits, the second key would be -4.
    table.delete_keys([{"number": -3}, {"number": 2**32 - 4}], ["number"])
    table.delete_keys([{"price": "-5.50"}], ["price"])

    compact(table, "--rewrite-all")

    assert table.ids() == [0, 4, 6, 7]


def test_a_key_newer_than_a_file_is_null_there_or_its_default(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(4)))
    default = "plain" if version == 3 else None
    literal = default and lake.iceberg.expressions.Expressions.lit(default)
    with table.alter() as schema:
        schema.addColumn(None, "tier", lake.type("string"), None, literal)
    table.insert(rows([4], tier="gold") + rows([5], tier=default))
    keys = [{"id": 1, "tier": default}, {"id": 2, "tier": "gold"}, {"id": 5, "tier": default}]
    table.delete_keys(keys, ["id", "tier"])

    compact(table, "--rewrite-all")

    assert table.ids() == [0, 2, 3, 4]


def test_a_key_that_files_lack_comes_from_their_partition(lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(rows(range(3)) + rows(range(3), "west"), omit=["region"])
    table.delete_keys(rows([1]), ["id", "region"])

    assert compact(table, "--rewrite-all")["rows_deleted"] == 1


def test_a_global_delete_stays_while_any_partition_needs_it(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(4), "old"))
    table.repartition(add=["region"])
    table.insert(rows(range(4)) + rows(range(4), "west"))
    table.delete_keys(rows([1]), spec_id=0)
    table.delete_keys(rows([2], "old"))

    for region in ("old", "east"):
        compact(table, "--rewrite-all", "--where", f"region = '{region}'")
        assert [file.spec_id for file in table.deletes()] == [0]
    compact(table, "--rewrite-all", "--where", "region = 'west'")

    assert table.ids() == [0, 0, 0, 2, 2, 2, 3, 3, 3]
    assert table.deletes() == []


def test_a_delete_under_a_spec_of_void_fields_is_global(lake: Lake, version: int) -> None:
    table = lake.create(1, partition=["region"])
    table.insert(rows(range(3)) + rows(range(3), "west"))
    table.repartition(remove=["region"])
    table.upgrade(version)
    table.delete_keys(rows([1]))

    compact(table, "--rewrite-all")

    assert table.ids() == [0, 0, 2, 2]


def test_equal_tuples_of_different_specs_share_no_deletes(lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(rows(range(3), name="east"))
    table.repartition(add=["name"], remove=["region"])
    table.insert(rows(range(3), name="east"))
    table.delete_keys(rows([1], name="east"))
    table.delete_keys(rows([2]), spec_id=0)

    compact(table, "--rewrite-all")

    assert table.ids() == [0, 0, 1, 2]


def test_a_delete_stays_for_a_file_that_where_left_out(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(10)), rows(range(10, 20)))
    table.upsert(rows([1, 11], name="second"))
    deletes = table.deletes()

    report = compact(table, "--rewrite-all", "--where", "id < 5")

    # The output holds the newer row 11, which the delete that stays must not take.
    assert report["files_rewritten"] == 2
    assert table.deletes() == deletes
    check_survives_expiry(table)


def test_more_keys_than_the_memory_budget_holds(lake: Lake, version: int) -> None:
    table = lake.create(version, {"id": "long!", "key": "string"})

    def keyed(ids: range) -> list[dict[str, object]]:
        return [{"id": id_, "key": f"{id_ * 7919 % 100_003:040}"} for id_ in ids]

    table.insert(*(keyed(range(at, 6000, 5)) for at in range(5)))
    table.delete_keys(keyed(range(0, 33_000, 2)), ["key"])
    table.insert(keyed(range(0, 1000, 2)))
    table.delete_keys(keyed(range(0, 33_000, 3)), ["key"])

    compact(table, "--memory-budget-bytes", "1MiB")

    assert table.ids() == [id_ for id_ in range(6000) if id_ % 3 and (id_ % 2 or id_ < 1000)]


@pytest.mark.parametrize("scope", ["partition", "global"])
def test_piled_up_deletes_are_retired_by_rewrite_or_by_proof(
    lake: Lake, version: int, scope: str
) -> None:
    table = lake.create(version)
    table.repartition(add=["region"])
    # The bounds of every file cover every key, so only their rows tell them apart.
    table.insert(rows(range(0, 300, 3)))
    table.insert(rows(range(1, 300, 3)))
    table.insert(rows(range(2, 300, 3), "west"))
    spec_id = 0 if scope == "global" else 1
    for id_ in range(30, 57, 3):
        table.delete_keys(rows([id_]), spec_id=spec_id)
    leaves_alone(table, *WELL_SIZED)
    table.delete_keys(rows([90]), spec_id=spec_id)
    matched, *unmatched = table.data()

    report = compact(table, *WELL_SIZED)

    assert (report["files_rewritten"], report["rows_deleted"]) == (1, 10)
    assert matched not in table.data()
    assert set(unmatched) < set(table.data())
    assert table.deletes() == []
    check_survives_expiry(table)


def test_deletes_that_match_nothing_go_without_a_rewrite(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(0, 100, 2)))
    table.upsert(rows([11]))
    table.upsert(rows([13]))
    data = table.data()

    compact(table, *WELL_SIZED, "--equality-delete-file-threshold", 2)

    assert table.files() == data


def test_where_cannot_retire_deletes_of_a_file_that_it_left_out(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(10)), rows(range(10, 20)))
    table.delete_keys(rows([1, 11]))
    table.delete_keys(rows([2, 12]))
    deletes = table.deletes()

    compact(table, *WELL_SIZED, "--equality-delete-file-threshold", 2, "--where", "id < 10")

    assert table.deletes() == deletes


def test_a_limit_on_files_keeps_the_deletes_of_those_left_out(lake: Lake, version: int) -> None:
    table = lake.create(version)
    table.insert(rows(range(10)), rows(range(10, 20)))
    table.delete_keys(rows([1, 11]))

    report = checked(table, lambda: table.compact("--rewrite-all", "--max-files-to-rewrite", 1))

    assert report["files_rewritten"] == 1
    assert len(table.deletes()) == 1


def test_deletes_older_than_their_partitions_files_are_dropped(lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(rows(range(3), "west"))
    table.upsert(rows([1]) + rows([1], "west"))
    table.delete_keys(rows([1], "empty"))

    report = compact(table)

    assert report["files_rewritten"] == 0
    assert [file.partition for file in table.deletes()] == ["region=west"]


def test_a_file_is_left_alone_if_only_a_null_parent_makes_a_row_match(
    lake: Lake, version: int
) -> None:
    table = lake.create(version, {"id": "long!", "place": {"zip": "int"}})
    table.insert([{"id": 0, "place": None}, {"id": 1, "place": {"zip": 0}}])
    table.insert([{"id": 2, "place": {"zip": None}}, {"id": 3, "place": {"zip": 0}}])
    # By the spec this takes row 0 too, but Java tells a null struct from a struct of nulls.
    table.delete_keys([{"place": {"zip": None}}], ["place.zip"])
    in_doubt, _, delete = table.files()

    report = checked(table, lambda: table.compact("--rewrite-all"))

    assert "cannot_rewrite" in reasons(report)
    assert [file for file in table.files() if not file.is_ours] == [in_doubt, delete]


def test_proofs_do_not_use_up_the_limit_on_files(lake: Lake, version: int) -> None:
    table = lake.create(version, partition=["region"])
    table.insert(*(rows(range(at, 3000, 4)) for at in range(3)))
    table.delete_keys(rows([103]))
    smallest_healthy = min(file.size for file in table.data())
    table.insert(*(rows([id_], "west") for id_ in range(5)))

    report = compact(
        table,
        *("--min-file-size-bytes", smallest_healthy),
        *("--equality-delete-file-threshold", 1),
        *("--max-files-to-rewrite", 5),
    )

    assert report["files_rewritten"] == 5
    assert table.deletes() == []
