"""What a commit changes in the table's metadata, and what it must leave as it is."""

import fastavro
import pytest

from tests.support import samples
from tests.support.compaction.checks import check_rows, compact_and_check, unchanged
from tests.support.manifests import DELETED, EXISTING
from tests.support.paths import local_path
from tests.support.rows import rows_of
from tests.support.warehouse import READERS

CHANGED_BY_A_COMMIT = {
    "current-snapshot-id",
    "last-sequence-number",
    "last-updated-ms",
    "metadata-log",
    "refs",
    "snapshot-log",
    "snapshots",
}


def without(metadata, keys):
    return {key: value for key, value in metadata.items() if key not in keys}


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_commit_adds_one_snapshot_and_changes_nothing_else(warehouse, version):
    table = samples.plain_table(warehouse, properties={"format-version": version, "owner": "ana"})
    before, location = table.metadata(), table.metadata_location()

    compact_and_check(table, readers=READERS)

    after, snapshot = table.metadata(), table.snapshot()
    assert without(after, CHANGED_BY_A_COMMIT) == without(before, CHANGED_BY_A_COMMIT)
    assert after["snapshots"] == [*before["snapshots"], snapshot]
    assert snapshot["parent-snapshot-id"] == before["current-snapshot-id"]
    assert snapshot["schema-id"] == before["current-schema-id"]
    assert after["refs"] == {"main": {"snapshot-id": snapshot["snapshot-id"], "type": "branch"}}
    assert after["snapshot-log"] == [
        *before["snapshot-log"],
        {"snapshot-id": snapshot["snapshot-id"], "timestamp-ms": snapshot["timestamp-ms"]},
    ]
    assert after["metadata-log"] == [
        *before["metadata-log"],
        {"metadata-file": location, "timestamp-ms": before["last-updated-ms"]},
    ]
    assert warehouse.query("SELECT previous_metadata_location FROM iceberg_tables") == [(location,)]
    assert local_path(table.metadata_location()).name.startswith("00006-")


def test_fields_that_icepress_does_not_know_are_kept(warehouse):
    table = samples.plain_table(warehouse, parts=["a"])
    unknown = {"text": "é", "largest": 2**64 - 1, "fraction": 0.1, "list": [None, {}]}

    def holders(metadata):
        schema, spec = metadata["schemas"][-1], metadata["partition-specs"][-1]
        snapshot, main = metadata["snapshots"][0], metadata["refs"]["main"]
        return [metadata, schema, schema["fields"][0], spec, spec["fields"][0], snapshot, main]

    with table.edit_metadata() as metadata:
        for holder in holders(metadata):
            holder["x-from-the-future"] = unknown

    assert table.compact()["status"] == "committed"

    for holder in holders(table.metadata()):
        assert holder.get("x-from-the-future") == unknown


def test_branches_tags_and_older_snapshots_read_as_before(warehouse):
    table = samples.plain_table(warehouse)
    second = table.snapshots()[1]["snapshot-id"]
    table.pyiceberg().manage_snapshots().create_tag(second, "v1", 10**12).commit()
    table.pyiceberg().manage_snapshots().create_branch(second, "audit").commit()
    table.pyiceberg().append(samples.plain(500), branch="audit")
    with table.edit_metadata() as metadata:
        metadata["refs"]["main"]["min-snapshots-to-keep"] = 7
    refs = table.metadata()["refs"]

    compact_and_check(table)

    snapshot = table.snapshot()
    refs["main"]["snapshot-id"] = snapshot["snapshot-id"]
    assert table.metadata()["refs"] == refs
    # The branch's append took number 6.
    assert snapshot["sequence-number"] == table.metadata()["last-sequence-number"] == 7
    assert len(rows_of(table.pyiceberg().scan(snapshot_id=second).to_arrow())) == 20
    assert len(warehouse.sql("SELECT * FROM db.t VERSION AS OF 'audit'").collect()) == 30


def test_outputs_take_the_planned_snapshots_sequence_number_and_survivors_keep_theirs(warehouse):
    table = samples.plain_table(warehouse, files=1, parts=["alone", "many"])
    table.append(*(samples.plain(100 + n * 10, parts=["many"]) for n in range(4)))
    before = {file.location: file for file in table.data_files()}

    compact_and_check(table)

    snapshot = table.snapshot()
    entries = {entry.location: entry for entry in table.entries()}
    for location, old in before.items():
        new = entries.pop(location)
        survives = old.partition == ("alone",)
        assert new.status == (EXISTING if survives else DELETED)
        assert new.snapshot_id == (old.snapshot_id if survives else snapshot["snapshot-id"])
        assert new.sequence_number == old.sequence_number
        assert new.file_sequence_number == old.file_sequence_number
        if survives:
            assert {key: new.file.get(key) for key in old.file} == old.file
    (output,) = entries.values()
    assert (output.sequence_number, output.file_sequence_number) == (5, 6)


def test_a_manifest_with_no_rewritten_file_is_kept_as_it_is(warehouse):
    table = samples.plain_table(warehouse, parts=["many"])
    table.append(samples.plain(100, parts=["alone"]))
    (untouched,) = (m for m in table.manifests() if m["sequence_number"] == 6)

    compact_and_check(table)

    (kept,) = (m for m in table.manifests() if m["manifest_path"] == untouched["manifest_path"])
    assert {key: kept.get(key) for key in untouched} == untouched


def test_manifests_that_lose_every_file_share_one_for_their_tombstones(warehouse):
    table = samples.plain_table(warehouse, files=6, parts=["many"])
    table.append(samples.plain(100, parts=["many", "alone"]))
    before = {file.location: file for file in table.data_files()}

    compact_and_check(table, readers=READERS)

    counts = [
        [manifest[f"{status}_files_count"] for status in ("added", "existing", "deleted")]
        for manifest in table.manifests()
    ]
    assert sorted(counts) == [[0, 0, 6], [0, 1, 1], [1, 0, 0]]
    for entry in table.entries():
        if entry.status == DELETED:
            old = before[entry.location]
            assert entry.sequence_number == old.sequence_number
            assert {key: entry.file.get(key) for key in old.file} == old.file


def test_tombstones_keep_the_unknown_fields_that_their_manifests_had(warehouse):
    table = samples.plain_table(warehouse, files=6)
    extras = [("long", 1), ("string", "one"), ("long", 2), ("string", "two")]
    for manifest, (kind, value) in zip(table.manifests(), extras, strict=False):
        with local_path(manifest["manifest_path"]).open("r+b") as file:
            reader = fastavro.reader(file)
            schema, (record,) = reader.writer_schema, reader
            (data_file,) = (it["type"] for it in schema["fields"] if it["name"] == "data_file")
            data_file["fields"].append({"name": "extra", "type": kind, "field-id": 900})
            record["data_file"]["extra"] = value
            header = {key: it for key, it in reader.metadata.items() if not key.startswith("avro.")}
            file.seek(0)
            file.truncate()
            fastavro.writer(file, schema, [record], metadata=header)
    before = {file.location: file.file.get("extra") for file in table.data_files()}

    table.compact()

    removed = [entry for entry in table.entries() if entry.status == DELETED]
    assert {entry.location: entry.file.get("extra") for entry in removed} == before
    assert set(before.values()) == {1, 2, "one", "two", None}
    assert [it["deleted_files_count"] for it in table.manifests()] == [0, 2, 2, 2]


def test_files_that_an_earlier_commit_removed_stay_removed(warehouse):
    table = samples.plain_table(warehouse, parts=["a", "b"])
    table.pyiceberg().delete("part = 'b'")

    compact_and_check(table, readers=READERS)

    assert [file.partition for file in table.data_files()] == [("a",)]


def test_totals_that_the_parent_lacks_are_not_made_up_from_zero(warehouse):
    table = samples.plain_table(warehouse)
    with table.edit_metadata() as metadata:
        metadata["snapshots"][-1]["summary"] = {"operation": "append"}

    table.compact()

    summary = table.snapshot()["summary"]
    assert summary["operation"] == "replace"
    assert summary.get("total-records") in (None, "50")
    assert summary.get("total-data-files") in (None, "1")


def test_the_metadata_log_keeps_to_its_limit(warehouse):
    table = samples.plain_table(warehouse)
    with table.edit_metadata() as metadata:
        metadata["properties"]["write.metadata.previous-versions-max"] = "2"
    log, location = table.metadata()["metadata-log"], table.metadata_location()

    compact_and_check(table)

    files = [entry["metadata-file"] for entry in table.metadata()["metadata-log"]]
    assert files == [log[-1]["metadata-file"], location]


def test_gzipped_metadata_is_read(warehouse):
    warehouse.sql(
        "CREATE TABLE db.t (id bigint) USING iceberg"
        " TBLPROPERTIES ('write.metadata.compression-codec' = 'gzip')"
    )
    warehouse.sql("INSERT INTO db.t SELECT id FROM range(0, 50, 1, 5)")
    table = warehouse.table()
    assert table.metadata_location().endswith(".gz.metadata.json")

    compact_and_check(table, readers=["pyiceberg", "spark"])


def test_a_table_upgraded_from_version_1_keeps_its_old_manifests_rows(warehouse):
    table = samples.plain_table(warehouse, 3, parts=["a", "b"], properties={"format-version": "1"})
    table.pyiceberg().transaction().upgrade_table_version(2).commit_transaction()
    table.append(samples.plain(100), samples.plain(110))

    report = compact_and_check(table, readers=READERS)

    assert report["files_after"] == 4


def test_a_writers_clock_that_runs_ahead_does_not_make_the_table_unloadable(warehouse):
    table = samples.plain_table(warehouse)
    rows = table.rows()
    with table.edit_metadata() as metadata:
        metadata["last-updated-ms"] += 3_600_000
        metadata["snapshots"][-1]["timestamp-ms"] += 3_600_000
        metadata["snapshot-log"][-1]["timestamp-ms"] += 3_600_000

    assert table.compact()["status"] == "committed"

    # Java refuses metadata whose logs run backwards.
    check_rows(table, rows, ["spark"])


def test_a_format_version_from_the_future_is_refused(warehouse):
    table = samples.plain_table(warehouse)
    with table.edit_metadata() as metadata:
        metadata["format-version"] = 9

    with unchanged(table):
        (failure,) = table.compact(expect=1)["failures"]

    assert failure["kind"] == "unsupported"
    assert "9" in failure["message"]
