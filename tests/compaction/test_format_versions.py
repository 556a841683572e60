"""Format versions 1 to 3: their types, their refs, and the tables that are not touched."""

import gzip
from uuid import UUID

import pytest

from tests.support.compaction.checks import unchanged
from tests.support.java.checks import Run, check_filtered_reads, check_survives_expiry, compact
from tests.support.java.samples import EVERY_TYPE, sample_rows
from tests.support.java.tables import JavaTable, Lake, rows
from tests.support.paths import local_path

VERSIONS = pytest.mark.parametrize("version", [1, 2, 3], ids=["v1", "v2", "v3"])
V3_TYPES = {
    "id": "long!",
    "nanos": "timestamp_ns",
    "zoned": "timestamptz_ns",
    "anything": "variant",
    "nothing": "unknown",
    "inner": {"anything": "variant", "nothing": "unknown", "times": ["timestamp_ns"]},
    "many": ["variant"],
}


def five_files(table: JavaTable, first: int = 0) -> None:
    table.insert(*(rows([id_]) for id_ in range(first, first + 5)))


@VERSIONS
@pytest.mark.parametrize("pages", ["v1", "v2"], ids=["pages-v1", "pages-v2"])
def test_every_type_survives(lake: Lake, version: int, pages: str) -> None:
    table = lake.create(version, EVERY_TYPE, properties={"write.parquet.page-version": pages})
    table.insert(*(sample_rows(EVERY_TYPE, range(at, at + 8)) for at in range(0, 40, 8)))

    compact(table)

    check_filtered_reads(table, "c_string", "c_decimal3810", "c_timestamptz", "point.label")


def test_nanoseconds_variants_and_unknowns_survive(lake: Lake) -> None:
    table = lake.create(3, V3_TYPES)
    table.insert(*(sample_rows(V3_TYPES, range(at, at + 8)) for at in range(0, 40, 8)))
    table.delete_positions([2, 9])

    compact(table)

    check_filtered_reads(table, "nanos", "zoned")
    table.insert(sample_rows(V3_TYPES, range(40, 50)))
    compact(table, "--rewrite-all")


@pytest.mark.parametrize("upgraded_to", [1, 2, 3], ids=["v1", "v1-to-v2", "v1-to-v3"])
def test_tags_and_branches_of_a_v1_table_stay_as_they_were(lake: Lake, upgraded_to: int) -> None:
    table = lake.create(1, partition=["region"])
    table.insert(rows([100], "west") + rows([101]))
    refs = table.java().manageSnapshots()
    refs.createTag("first", table.head()).setMaxRefAgeMs("first", 10**12)
    refs.createBranch("audit", table.head()).setMinSnapshotsToKeep("audit", 3).commit()
    five_files(table)
    table.upgrade(upgraded_to)
    table.branch = "audit"
    five_files(table, 50)
    table.branch = "main"
    if upgraded_to > 1:
        table.delete_keys(rows([1]))
        table.delete_positions([2, 100])
    earlier = {it["snapshot-id"]: table.read(it["snapshot-id"]) for it in table.snapshots()}

    compact(table)

    assert table.metadata()["format-version"] == upgraded_to
    assert {snapshot_id: table.read(snapshot_id) for snapshot_id in earlier} == earlier
    five_files(table, 10)
    check_survives_expiry(table)
    for ref in ("first", "audit"):
        assert table.read(table.head(ref)) == earlier[table.head(ref)]


@VERSIONS
def test_a_branch_is_compacted_and_main_is_not(lake: Lake, version: int) -> None:
    table = lake.create(version)
    five_files(table)
    refs = table.java().manageSnapshots().createBranch("audit", table.head())
    refs.setMaxSnapshotAgeMs("audit", 10**12).commit()
    table.branch = "audit"
    five_files(table, 5)
    if version > 1:
        table.delete_positions([1, 6])
    table.branch = "main"
    table.insert(rows([20]))
    if version > 1:
        table.delete_keys(rows([2, 7]))
    main, log = table.head(), table.metadata()["snapshot-log"]

    table.branch = "audit"
    compact(table, "--branch", "audit")

    assert len(table.files()) == 1
    assert table.metadata()["current-snapshot-id"] == main
    assert table.metadata()["snapshot-log"] == log
    assert table.metadata()["refs"]["audit"]["max-snapshot-age-ms"] == 10**12
    table.branch = "main"
    compact(table)


@pytest.mark.parametrize("version", [2, 3], ids=["v2", "v3"])
def test_a_branch_run_carries_over_its_own_deletes_and_not_mains(lake: Lake, version: int) -> None:
    table = lake.create(version)
    five_files(table)
    table.java().manageSnapshots().createBranch("audit", table.head()).commit()
    run = Run(table, "--branch", "audit")
    table.delete_positions([1])
    table.branch = "audit"
    table.delete_positions([2])

    run.commit()

    assert table.ids() == [0, 1, 3, 4]


@pytest.mark.parametrize("name", ["first", "missing"], ids=["tag", "missing"])
def test_branch_must_name_a_branch(lake: Lake, name: str) -> None:
    table = lake.create(2)
    five_files(table)
    table.java().manageSnapshots().createTag("first", table.head()).commit()

    with unchanged(table):
        outcome = lake.warehouse.icepress("compact", table.name, "--branch", name, expect=None)

    assert outcome.exit_status in (1, 2)
    assert name in outcome.report["message"]


@VERSIONS
def test_gzipped_metadata_is_read_and_written(lake: Lake, version: int) -> None:
    table = lake.create(version, properties={"write.metadata.compression-codec": "gzip"})
    five_files(table)
    assert table.metadata_location().endswith(".gz.metadata.json")

    compact(table)

    assert table.metadata_location().endswith(".gz.metadata.json")
    assert gzip.decompress(local_path(table.metadata_location()).read_bytes())
    five_files(table, 5)
    assert table.ids() == list(range(10))


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "zstd"])
def test_manifests_in_other_codecs_are_read(lake: Lake, codec: str) -> None:
    properties = {"write.avro.compression-codec": codec, "write.manifest.compression-codec": codec}
    table = lake.create(2, properties=properties)
    five_files(table)
    table.delete_keys(rows([1]))

    compact(table)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"format-version": 4}, "version 4"),
        ({"properties": {"encryption.key-id": "key"}}, "encrypted"),
        ({"encryption-keys": [{"key-id": "key", "encrypted-key-metadata": "AAAA"}]}, "encrypted"),
    ],
    ids=["future-version", "key-property", "key-list"],
)
def test_a_table_that_we_cannot_understand_is_refused(
    lake: Lake, edit: dict[str, object], reason: str
) -> None:
    table = lake.create(3)
    five_files(table)
    with table.edit_metadata() as metadata:
        metadata.update(edit)

    with unchanged(table):
        report = table.compact(expect=1)

    assert reason in report["message"]


@pytest.mark.parametrize("partition", [[], ["key"]], ids=["merged", "partitioned"])
@pytest.mark.parametrize("half", [0, 1], ids=["first half", "second half"])
def test_java_finds_uuids_on_both_sides_of_the_sign_bit(
    lake: Lake, partition: list[str], half: int
) -> None:
    table = lake.create(2, {"id": "long!", "key": "uuid"}, partition)
    # Java orders UUIDs as signed numbers, and Parquet as unsigned. One row each keeps them apart.
    for at, byte in enumerate([0x10, 0xF0]):
        table.insert(
            [{"id": at, "key": str(UUID(bytes=(bytes(8 * half) + bytes([byte]) * 16)[:16]))}]
        )
    check_filtered_reads(table, "key")

    compact(table, "--rewrite-all")

    check_filtered_reads(table, "key")
    for file in table.data_files():
        # A file of one partition has one key, which suits both orders.
        for bounds in ("lower_bounds", "upper_bounds"):
            assert file.metric(bounds).keys() == ({1, 2} if partition else {1})
