"""`icepress orphans` on S3 and Glue: the ways in which a live file can pass for an orphan."""

import re
from collections.abc import Iterator

import pytest

from tests.support.aws.proxy import Proxy, Reply, backdate_listing, json_reply, refuse
from tests.support.aws.tables import BUCKET, DATABASE, SCHEMA, Lake, Table

ODD_NAMES = ["a%2Fb", "a+b", "a b", "a//b", "a#b?c", "é&<x>"]


@pytest.fixture(autouse=True)
def old_objects(proxy: Proxy) -> None:
    proxy.on("ListObjects", backdate_listing)


@pytest.fixture
def table(lake: Lake) -> Table:
    return lake.table(files=1)


@pytest.fixture
def neighbour(lake: Lake) -> Iterator[tuple[str, str]]:
    """The name for another table, in a database that is listed after the tests' own."""
    lake.catalog.create_namespace("other")
    yield "other", "neighbour"
    lake.emulator.client("glue").delete_database(Name="other")


def sweep(icepress, table: Table, *options: str) -> set[str]:
    """The keys that were deleted."""
    before = table.objects()
    icepress("orphans", table.name, *options)
    return before.keys() - table.objects().keys()


def refusal(icepress, table: Table) -> str:
    """Why a table that has an orphan was left as it is."""
    table.put("data/orphan.parquet")
    before = table.objects()
    report = icepress("orphans", table.name, expect=1).report
    assert table.objects() == before
    return report["message"]


def test_all_that_any_snapshot_or_the_metadata_names_is_kept(icepress, table):
    table.overwrite()
    table.put("metadata/version-hint.text", "metadata/a.stats", "metadata/partitions.parquet")
    with table.edit_metadata() as metadata:
        file = {"snapshot-id": metadata["current-snapshot-id"], "file-size-in-bytes": 5}
        folder = f"s3://{BUCKET}/{table.folder}metadata"
        blobs = {"file-footer-size-in-bytes": 1, "blob-metadata": []}
        metadata["statistics"] = [{**file, **blobs, "statistics-path": f"{folder}/a.stats"}]
        metadata["partition-statistics"] = [
            {**file, "statistics-path": f"{folder}/partitions.parquet"}
        ]
    orphans = table.put("data/orphan.parquet", "metadata/orphan.avro", "metadata/b.stats")

    assert sweep(icepress, table) == orphans


def test_a_dry_run_lists_the_orphans_and_writes_nothing(icepress, table, proxy):
    (orphan,) = table.put("data/orphan.parquet")

    report = icepress("orphans", table.name, "--dry-run").report

    assert report["files"] == [{"path": f"s3://{BUCKET}/{orphan}", "reason": "orphan", "bytes": 5}]
    assert proxy.seen("PutObject", "DeleteObject", "DeleteObjects", "UpdateTable") == []


def test_a_recent_file_is_kept_unless_a_short_age_is_insisted_on(icepress, table):
    recent = table.put("data/recent.parquet")

    assert sweep(icepress, table) == set()
    icepress("orphans", table.name, "--older-than", "0s", expect=2)
    assert sweep(icepress, table, "--older-than", "0s", "--allow-recent-orphans") == recent


def test_a_file_of_unknown_age_is_kept(icepress, table, proxy):
    def without_times(_request, forward):
        reply = forward()
        return Reply(
            200, reply.headers, re.sub(rb"<LastModified>.*?</LastModified>", b"", reply.body)
        )

    proxy.reset()
    proxy.on("ListObjects", without_times)
    orphans = table.put("data/orphan.parquet")

    icepress("orphans", table.name, expect=None)

    assert proxy.seen("ListObjects")
    assert orphans < table.objects().keys()


def test_a_table_that_forbids_deletion_is_refused(icepress, lake):
    table = lake.table(files=1, properties={"gc.enabled": "false"})

    assert "gc.enabled" in refusal(icepress, table)


@pytest.mark.parametrize(
    ("key", "status", "code"), [("snap-", 404, "NoSuchKey"), ("-m0.avro", 403, "AccessDenied")]
)
def test_metadata_that_cannot_be_read_stops_it(icepress, table, proxy, key, status, code):
    proxy.on("GetObject", refuse(status, code), key=key)

    assert key in refusal(icepress, table)


def test_s3a_and_s3n_paths_keep_their_files_alive(icepress, table):
    for scheme in ("s3a", "s3n"):
        table.add_files({f"data/{scheme}.parquet": [b"a"]}, root=f"{scheme}://{BUCKET}")
    orphans = table.put("data/orphan.parquet")

    assert sweep(icepress, table) == orphans


@pytest.mark.parametrize("root", [f"gs://{BUCKET}", "s3://access-point-s3alias"])
def test_the_same_path_under_another_scheme_or_bucket_stops_it(icepress, table, root):
    table.add_files({"data/aliased.parquet": [b"a"]}, root=root)

    assert "aliased.parquet" in refusal(icepress, table)


def test_a_folder_whose_name_starts_like_the_tables_is_not_swept(icepress, table, emulator):
    sibling = f"{table.folder.rstrip('/')}-archive/data/file.parquet"
    emulator.client("s3").put_object(Bucket=BUCKET, Key=sibling, Body=b"")
    orphans = table.put("data/orphan.parquet")

    assert sweep(icepress, table) == orphans
    assert emulator.objects(BUCKET, sibling)


def test_keys_are_neither_decoded_nor_tidied(icepress, table):
    table.add_files({f"data/{name}/live{name[1]}.parquet": [b"a"] for name in ODD_NAMES})
    orphans = table.put(*(f"data/{name}/orphan.parquet" for name in ODD_NAMES))

    assert sweep(icepress, table) == orphans


def test_a_key_that_some_reader_would_take_for_a_live_file_is_kept(icepress, table):
    table.add_files({"data/a%20b.parquet": [b"a"], "data//c.parquet": [b"c"]})
    table.put("data/a b.parquet", "data/c.parquet")

    assert sweep(icepress, table) == set()


def test_hidden_paths_are_kept_but_for_partition_folders(icepress, table):
    with table.load().update_spec() as spec:
        spec.add_field("id", "bucket[2]", "_shard")
    table.put("_SUCCESS", "data/.file.crc", "_temporary/0/part.parquet", "data/_other=1/x.parquet")
    orphans = table.put("data/_shard=1/orphan.parquet")

    assert sweep(icepress, table) == orphans


def test_a_data_path_outside_the_table_is_not_swept(icepress, lake, emulator):
    shared = {"write.data.path": f"s3://{BUCKET}/shared", "write.object-storage.enabled": "true"}
    table = lake.table(files=1, properties=shared)
    emulator.client("s3").put_object(Bucket=BUCKET, Key="shared/0101/not-ours.parquet", Body=b"")
    before = emulator.objects(BUCKET, "shared/")
    orphans = table.put("metadata/orphan.avro")

    assert sweep(icepress, table) == orphans
    assert emulator.objects(BUCKET, "shared/") == before


def test_a_table_at_the_root_of_a_bucket_is_refused(icepress, lake, emulator):
    emulator.client("s3").create_bucket(Bucket="whole")
    lake.catalog.create_table((DATABASE, "root"), SCHEMA, "s3://whole")
    emulator.client("s3").put_object(Bucket="whole", Key="unrelated.csv", Body=b"")

    assert "bucket" in icepress("orphans", "db.root", expect=1).report["message"]
    assert emulator.objects("whole", "unrelated.csv")


@pytest.mark.parametrize("inside", ["", "nested"], ids=["same location", "inside"])
def test_another_table_is_found_on_glues_last_page_and_stops_it(
    icepress, table, proxy, emulator, neighbour, inside
):
    # Not an Iceberg table, so only the catalog knows of it.
    location = {"Location": f"s3://{BUCKET}/{table.folder}{inside}"}
    emulator.client("glue").create_table(
        DatabaseName=neighbour[0], TableInput={"Name": neighbour[1], "StorageDescriptor": location}
    )

    def after_an_empty_page(request, forward):
        if "NextToken" not in request.json:
            return json_reply(200, {"DatabaseList": [], "TableList": [], "NextToken": "more"})
        return forward()

    proxy.on("GetDatabases", after_an_empty_page)
    proxy.on("GetTables", after_an_empty_page)

    assert "other.neighbour" in refusal(icepress, table)


def test_a_table_inside_that_no_catalog_lists_stops_it(icepress, lake, table):
    lake.table("nested", files=1, folder=f"{table.folder}nested/")
    lake.catalog.drop_table((DATABASE, "nested"))

    assert "nested/metadata" in refusal(icepress, table)


def test_a_catalog_that_cannot_be_listed_stops_it(icepress, table, proxy):
    proxy.on("GetTables", refuse(400, "AccessDeniedException"))

    assert "glue:GetTables" in refusal(icepress, table)


def test_a_mass_deletion_needs_an_override_and_then_goes_through_every_page(icepress, table, proxy):
    orphans = table.put(
        "data/orphan.parquet", *(f"data/{number}.parquet" for number in range(1001))
    )

    assert "allow-mass-deletion" in refusal(icepress, table).replace("_", "-")
    assert sweep(icepress, table, "--allow-mass-deletion") == orphans
    # The emulator takes a batch of any size.
    assert max(len(request.deleted_keys) for request in proxy.seen("DeleteObjects")) <= 1000
