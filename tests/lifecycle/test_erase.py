"""`icepress erase` and `erase-within`, judged by a search of every file and by Iceberg Java."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.io.pyarrow import schema_to_pyarrow

from tests.support.cleanup.runs import maintain_at, state_folder
from tests.support.cleanup.tables import DAY_MS, Subject, create, days_ago
from tests.support.java.tables import Lake, rows
from tests.support.lifecycle.erasure import (
    BLOOM_FILTER,
    SECRET,
    SECRET_ID,
    assert_is_erased,
    erase,
    expire,
    holders,
    holding_the_secret,
    milliseconds,
    traces,
    with_the_secret,
)
from tests.support.lifecycle.traces import Trace, places
from tests.support.reports import Report

IN_ANY_DATA_FILE = {"row", "footer", "page index", "bloom filter", "manifest"}
FILE_PATH_ID, POSITION_ID, ROW_ID = 2147483546, 2147483545, 2147483544


# Each of these makes a table, and deletes the secret's row from it.


def copy_on_write(lake: Lake, version: int) -> Subject:
    table = holding_the_secret(lake, version)
    (old,) = (file for file in table.live_files() if file.recordCount() == 100)
    (new,) = table.write(rows(set(range(100)) - {SECRET_ID}))
    table.java().newOverwrite().deleteFile(old).addFile(new).commit()
    return table


def by_position(lake: Lake, version: int) -> Subject:
    table = holding_the_secret(lake, version)
    table.delete_positions([SECRET_ID, 105])
    return table


def by_position_in_a_shared_file(lake: Lake, version: int) -> Subject:
    table = holding_the_secret(lake, 2)
    table.delete_positions([SECRET_ID, 105], partition_wide=True)
    table.upgrade(version)
    return table


def by_position_with_the_row(lake: Lake, version: int) -> Subject:
    """Older writers could copy the deleted row into the delete file."""

    def field(name: str, kind: pa.DataType, field_id: int) -> pa.Field:
        return pa.field(name, kind, nullable=False, metadata={"PARQUET:field_id": str(field_id)})

    table = holding_the_secret(lake, 2)
    (target,) = (file for file in table.data() if file.records == 100)
    schema = pa.schema(
        [
            field("file_path", pa.string(), FILE_PATH_ID),
            field("pos", pa.int64(), POSITION_ID),
            field("row", pa.struct(arrow_schema(table)), ROW_ID),
        ]
    )
    row = with_the_secret(range(100))[SECRET_ID]
    path = new_data_path(table)
    pq.write_table(pa.table([[target.location], [SECRET_ID], [row]], schema), path)
    file = lake.iceberg.FileMetadata.deleteFileBuilder(table.java().spec()).ofPositionDeletes()
    file.withPath(f"file://{path}").withFileSizeInBytes(path.stat().st_size).withRecordCount(1)
    table.java().newRowDelta().addDeletes(file.build()).commit()
    table.upgrade(version)
    assert Trace(str(path), "row") in traces(table)
    return table


def by_equality(lake: Lake, version: int) -> Subject:
    table = holding_the_secret(lake, version)
    table.delete_keys([{"name": SECRET}], by=["name"])
    return table


def from_a_partition_of_its_own(lake: Lake, version: int) -> Subject:
    table = create(lake, version, partition=["name"], properties=BLOOM_FILTER)
    table.insert(with_the_secret(range(6, 9)))
    table.delete_positions([SECRET_ID])
    return table


def from_a_dictionary_that_other_row_groups_repeat(lake: Lake, version: int) -> Subject:
    """Arrow writes a column's whole dictionary into every row group, whatever the rows use."""
    table = create(lake, version, properties=BLOOM_FILTER)
    batch = with_the_secret(range(100))
    plain = pa.Table.from_pylist(batch, arrow_schema(table))
    name = plain.schema.field("name").with_type(pa.dictionary(pa.int32(), pa.string()))
    path = new_data_path(table)
    pq.write_table(
        plain.set_column(2, name, plain["name"].cast(pa.string()).dictionary_encode()),
        path,
        row_group_size=50,
        compression="zstd",
        store_schema=False,
        write_page_index=True,
        bloom_filter_options={"name": {"ndv": 1000}},
    )
    second_group = pq.ParquetFile(path, read_dictionary=["name"]).read_row_group(1)["name"]
    assert SECRET in second_group.chunk(0).dictionary.to_pylist()
    assert SECRET not in second_group.to_pylist()
    table.change().add(f"file://{path}", json.dumps(batch[0])).commit()
    table.delete_positions([SECRET_ID])
    return table


def arrow_schema(table: Subject) -> pa.Schema:
    return schema_to_pyarrow(table.pyiceberg().schema())


def new_data_path(table: Subject) -> Path:
    folder = table.folder() / "data"
    folder.mkdir(exist_ok=True)
    return folder / f"{uuid4()}.parquet"


# Where each leaves the value, besides the places that any data file has.
DELETES = {
    copy_on_write: {"data page", "tombstone"},
    by_position: {"data page"},
    by_position_in_a_shared_file: {"data page"},
    by_position_with_the_row: {"data page", "dictionary"},
    by_equality: {"data page"},
    from_a_partition_of_its_own: {"name", "manifest list"},
    from_a_dictionary_that_other_row_groups_repeat: {"dictionary"},
}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("delete", DELETES)
def test_an_erasure_and_an_expiry_leave_no_trace(
    lake: Lake, delete: Callable[[Lake, int], Subject], version: int
) -> None:
    table = delete(lake, version)
    deletion, expected = table.snapshot(), table.read()
    assert SECRET_ID not in [row["id"] for row in expected]
    assert places(traces(table)) >= IN_ANY_DATA_FILE | DELETES[delete]

    erasure = erase(table)["erasure"]

    assert erasure["state"] == "pending"
    assert erasure["oldest_deletion"]["snapshot_id"] == str(deletion["snapshot-id"])
    assert milliseconds(erasure["oldest_deletion"]["deleted_at"]) == deletion["timestamp-ms"]
    named = {holder["snapshot_id"] for holder in holders(erasure, "snapshot")}
    assert str(deletion["parent-snapshot-id"]) in named
    assert str(table.head()) not in named

    expire(table)

    assert_is_erased(table)
    assert table.deletes() == []
    for row, old in zip(table.read(), expected, strict=True):
        # Rows from before an upgrade have no lineage until the first commit gives them some.
        assert row.items() >= {key: it for key, it in old.items() if it is not None}.items()


@pytest.mark.parametrize("delete", [copy_on_write, by_position])
def test_compaction_and_expiry_alone_leave_traces_and_the_report_knows(
    lake: Lake, delete: Callable[[Lake, int], Subject]
) -> None:
    table = delete(lake, 2)
    table.run("compact")
    expire(table)

    assert traces(table) != set()
    assert erase(table, "--dry-run")["erasure"]["state"] != "erased"

    erase(table)
    expire(table)
    assert_is_erased(table)


def test_the_report_owns_up_to_the_empty_folder_that_names_a_partition(lake: Lake) -> None:
    table = from_a_partition_of_its_own(lake, 2)
    erase(table)
    expire(table)

    erasure = erase(table)["erasure"]

    assert list((table.folder() / "data" / f"name={SECRET}").iterdir()) == []
    assert any("folder" in sentence for sentence in erasure["unchecked"])


def test_only_files_with_a_deleted_row_are_rewritten(lake: Lake) -> None:
    table = by_equality(lake, 2)
    untouched = {file for file in table.data() if file.records == 10}

    rewrite = erase(table)["rewrite"]

    assert (rewrite["files_rewritten"], rewrite["files_written"]) == (1, 1)
    assert untouched < set(table.data())


def test_equality_deletes_are_erased_without_an_overwrite_if_conversion_is_off(lake: Lake) -> None:
    table = by_equality(lake, 2)
    table.set_properties({"icepress.convert-equality-deletes": "false"})
    expected = table.read()

    erase(table)

    assert {it["summary"]["operation"] for it in table.snapshots()[2:]} == {"replace"}
    expire(table)
    assert_is_erased(table)
    assert table.read() == expected


def test_statistics_forget_an_erased_value(lake: Lake) -> None:
    table = holding_the_secret(lake)
    table.run("statistics")
    table.delete_positions([SECRET_ID])
    assert "sketch" in places(traces(table))

    erase(table)
    table.run("statistics")
    expire(table)

    assert_is_erased(table)
    assert table.metadata()["statistics"] != []


@pytest.mark.parametrize("kind", ["tag", "branch"])
def test_a_ref_in_the_way_is_named_and_stays(lake: Lake, kind: str) -> None:
    table = holding_the_secret(lake)
    held = table.head()
    refs = table.java().manageSnapshots()
    (refs.createTag if kind == "tag" else refs.createBranch)("audit", held).commit()
    table.delete_positions([SECRET_ID])

    erase(table, "--within", "30d")
    expire(table)
    erasure = erase(table, "--within", "30d")["erasure"]

    assert erasure["state"] == "held_back"
    (holder,) = holders(erasure, kind)
    assert (holder["name"], holder["snapshot_id"]) == ("audit", str(held))
    assert (holder["until"], holder["is_late"]) == (None, True)
    assert table.head("audit") == held
    assert SECRET in [row["name"] for row in table.read(held)]

    refs = table.java().manageSnapshots()
    (refs.removeTag if kind == "tag" else refs.removeBranch)("audit").commit()
    expire(table)
    assert_is_erased(table)


@pytest.mark.parametrize(("days", "state"), [(10, "pending"), (40, "held_back")])
def test_a_tag_that_ends_is_in_the_way_only_if_it_outlasts_the_deadline(
    lake: Lake, days: int, state: str
) -> None:
    table = holding_the_secret(lake)
    table.tag("audit", table.head())
    with table.edit_metadata() as metadata:
        metadata["refs"]["audit"]["max-ref-age-ms"] = days * DAY_MS
    table.delete_positions([SECRET_ID])

    erasure = erase(table, "--within", "30d")["erasure"]

    (holder,) = holders(erasure, "tag")
    assert (erasure["state"], holder["is_late"]) == (state, state == "held_back")


def test_a_deletion_past_its_deadline_is_overdue(lake: Lake) -> None:
    table = by_position(lake, 2)
    table.date(50, 31)
    deleted_ms = table.snapshot()["timestamp-ms"]

    erasure = erase(table, "--within", "30d")["erasure"]

    assert erasure["state"] == "overdue"
    assert milliseconds(erasure["oldest_deletion"]["deadline"]) == deleted_ms + 30 * DAY_MS
    assert milliseconds(erasure["erased_before"]) <= deleted_ms


def test_a_row_that_is_deleted_during_the_commit_stays_deleted_and_is_erased_too(
    lake: Lake,
) -> None:
    table = holding_the_secret(lake)
    table.delete_positions([8])
    with table.racing():
        table.delete_positions([SECRET_ID])
    expected = sorted(set(range(120)) - {8, SECRET_ID})

    table.run("erase", expect=None)
    assert table.ids() == expected

    erase(table)
    expire(table)
    assert_is_erased(table)
    assert table.ids() == expected


def test_a_dry_run_says_what_would_be_rewritten_and_changes_nothing(lake: Lake) -> None:
    table = by_position(lake, 3)

    # `run` checks that a dry run changes neither the table, the catalog nor the state folder.
    preview = erase(table, "--dry-run")

    assert (preview["status"], preview["erasure"]["state"]) == ("dry_run", "pending")
    assert preview["erasure"]["oldest_deletion"]["rewritten_at"] is None
    done = erase(table)
    assert preview["rewrite"]["files_rewritten"] == done["rewrite"]["files_rewritten"] == 2
    assert preview["rewrite"]["bytes_rewritten"] == done["rewrite"]["bytes_rewritten"]


def test_a_second_run_before_the_expiry_commits_nothing(lake: Lake) -> None:
    table = by_equality(lake, 3)
    first = erase(table)["erasure"]

    second = table.is_left_alone_by("erase").report["erasure"]

    assert second["state"] == "pending"
    assert second["oldest_deletion"] == first["oldest_deletion"]


def test_a_pause_stops_it_and_the_history_has_it(lake: Lake) -> None:
    table = by_position(lake, 2)

    def operate(command: str) -> Report:
        state = state_folder(table.warehouse)
        return table.warehouse.icepress("--state", state, command, table.name).report

    operate("pause")

    assert "icepress resume" in table.refuses("erase")

    operate("resume")
    message = erase(table)["message"]
    (history,) = operate("history")["tables"]
    assert (history["runs"][0]["status"], history["runs"][0]["message"]) == ("done", message)


class Calendar:
    """Takes a table through days that lie in the past, since Java commits by the real clock."""

    def __init__(self, table: Subject, *options: str) -> None:
        self.table = table
        self.options = options
        self.start_ms = days_ago(100)
        self.date_last_commit(0)

    def moment(self, day: float) -> int:
        return self.start_ms + int(day * DAY_MS)

    def date_last_commit(self, day: float) -> None:
        moment = self.moment(day)
        with self.table.edit_metadata() as metadata:
            metadata["last-updated-ms"] = moment
            for name in ("snapshots", "snapshot-log", "metadata-log"):
                for record in metadata[name]:
                    record["timestamp-ms"] = min(record["timestamp-ms"], moment)

    def maintain(self, day: float) -> dict[str, Any]:
        """The report of the step `erase`, in a `maintain` on that day."""
        report = maintain_at(self.table.warehouse, self.table.name, self.moment(day), *self.options)
        assert report["failure"] is None
        return dict(report["erase"])


def test_maintain_waits_to_rewrite_and_still_meets_the_deadline(lake: Lake) -> None:
    table = holding_the_secret(lake)
    calendar = Calendar(table, "erase-within=30d", "compaction=false")
    table.delete_positions([SECRET_ID])
    calendar.date_last_commit(1)
    deletion = table.head()

    # Snapshots stay five days, an expiry may be put off for one, and two days are in reserve.
    for day in (2, 22.9):
        report = calendar.maintain(day)
        assert table.head() == deletion
        assert report["erasure"]["state"] == "pending"
        assert calendar.moment(day) < report["next_due_ms"] <= calendar.moment(1 + 30 - 8)

    report = calendar.maintain(23.1)

    assert report["rewrite"]["files_rewritten"] == 1
    assert milliseconds(report["erasure"]["oldest_deletion"]["deadline"]) == calendar.moment(31)
    assert calendar.maintain(27)["erasure"]["state"] == "pending"
    assert calendar.maintain(29)["erasure"]["state"] == "erased"
    assert traces(table) == set()


def test_a_writer_that_keeps_deleting_holds_no_earlier_deletion_back(lake: Lake) -> None:
    within_days = 7
    names = {day: f"zz-{day:02}-7f3a9c" for day in range(1, 13)}
    table = create(lake)
    table.insert([{"id": day, "name": name} for day, name in names.items()] + rows(range(20, 120)))
    calendar = Calendar(table, f"erase-within={within_days}d", "expire-older-than=1d")
    rewrites = 0

    for today in names:
        table.delete_positions([today])
        calendar.date_last_commit(today)
        report = calendar.maintain(today + 0.5)

        erasure = report["erasure"]
        assert erasure["state"] == "pending"
        rewrites += "rewrite" in report
        # All that is due by the next run is gone, and the report claims no more than is true.
        erased_before_ms = milliseconds(erasure["erased_before"]) if erasure["erased_before"] else 0
        for day, name in names.items():
            is_claimed = calendar.moment(day) < erased_before_ms
            if day + within_days <= today + 1:
                assert is_claimed
            if is_claimed:
                assert traces(table, name) == set()

    assert 2 <= rewrites <= 4, "one rewrite serves the deletions of several days"
    assert table.ids() == list(range(20, 120))


def test_maintain_erases_nothing_unless_it_is_asked_to(lake: Lake) -> None:
    table = by_position(lake, 2)
    table.date(50, 40)

    (report,) = table.run("maintain").report["tables"]

    assert "erase" not in report
    assert "row" in places(traces(table))
