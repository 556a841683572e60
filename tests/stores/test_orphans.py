"""`icepress orphans` in both stores: the ways in which a live file can pass for an orphan."""

import re
from collections import Counter

import pytest

from tests.stores.marks import on_azure, on_gcs
from tests.support.aws.proxy import Reply, after, refuse
from tests.support.aws.tables import SCHEMA
from tests.support.stores.azure import ACCOUNT, HOST, container_sas
from tests.support.stores.emulator import WRITES
from tests.support.stores.hierarchy import hierarchical_listing

ESCAPES = ["a%2Fb", "a%20b", "a+b", "a b", "a#b?c", "é&<x>", "a*[b]", "a%"]
# In byte order, which is not the order of a hierarchical namespace.
CLOSE_FOLDERS = ["p=a b", "p=a-b", "p=a.b", "p=a", "p=a0"]


@pytest.fixture(autouse=True)
def _old_objects(store) -> None:
    store.proxy.on("ListObjects", store.backdating())


@pytest.fixture
def table(site):
    return site.table(files=1)


def let_only_these_be_old(site, keys: str) -> None:
    site.store.proxy.reset()
    site.store.proxy.on("ListObjects", site.store.backdating(keys))


def everything(site) -> dict[str, str]:
    return site.objects(f"{site.location}/")


def sweep(site, table, *options: str) -> tuple[set[str], dict]:
    """What was deleted from the whole bucket, and the report."""
    before = everything(site)
    report = site("orphans", table.name, *options)
    deleted = before.keys() - everything(site).keys()
    assert report["files_deleted"] == len(deleted)
    return deleted, report


def deleted_by_sweep(site, table, *options: str) -> set[str]:
    return sweep(site, table, *options)[0]


def kept(report) -> Counter[str]:
    """How many files were left alone for each reason."""
    files = Counter()
    for entry in report["skipped"]:
        files[entry["reason"]] += entry["files"]
    return files


def refusal(site, table) -> str:
    """Why a table that has an orphan was left as it is."""
    table.put("data/orphan.parquet")
    before = everything(site)
    report = site("orphans", table.name, expect=1)
    assert everything(site) == before
    return report["message"]


def test_a_dry_run_lists_the_orphans_that_the_real_run_deletes(site, table, proxy):
    table.overwrite()
    (orphan,) = table.put("data/orphan.parquet")

    report = site("orphans", table.name, "--dry-run")

    assert report["files"] == [{"path": orphan, "reason": "orphan", "bytes": 5}]
    assert proxy.seen(*WRITES) == []
    assert deleted_by_sweep(site, table) == {orphan}


def test_a_recent_file_is_kept_unless_a_short_age_is_insisted_on(site, table):
    recent = table.put("data/recent.parquet")
    site.store.proxy.reset()

    assert deleted_by_sweep(site, table) == set()
    assert deleted_by_sweep(site, table, "--older-than=0s", "--allow-recent-orphans") == recent


def test_a_file_of_unknown_age_is_kept(site, table, proxy):
    def without_times(_request, forward):
        reply = forward()
        return Reply(200, reply.headers, re.sub(rb"<(Last-?Modified)>.*?</\1>", b"", reply.body))

    proxy.reset()
    proxy.on("ListObjects", without_times)

    refusal(site, table)

    assert proxy.seen("ListObjects")


def test_a_folder_whose_name_starts_like_the_tables_is_not_swept(site, table):
    for rest in ("-archive/data/a.parquet", "2/data/b.parquet", ".parquet", ""):
        site.store.put(table.folder.rstrip("/") + rest, b"not ours")
    orphans = table.put("data/orphan.parquet")

    assert deleted_by_sweep(site, table) == orphans


def test_keys_are_neither_decoded_nor_escaped(site, table):
    table.add_files({f"data/{name}/live{n}.parquet": [b"a"] for n, name in enumerate(ESCAPES)})
    orphans = table.put(*(f"data/{name}/orphan.parquet" for name in ESCAPES))

    assert deleted_by_sweep(site, table) == orphans


def test_a_table_whose_location_has_escapes_is_swept_there_and_nowhere_else(site):
    table = site.table(files=1, folder=f"{site.location}/a%2Fb c+d/")
    for decoded in ("a/b c+d", "a/b c d", "a%2Fb c d", "a%252Fb%20c+d"):
        site.store.put(f"{site.location}/{decoded}/data/orphan.parquet", b"not ours")
    orphans = table.put("data/orphan.parquet")

    assert deleted_by_sweep(site, table) == orphans


def test_a_key_that_some_reader_would_take_for_a_live_file_is_kept(site, table):
    live = ("data/a%20b.parquet", "data//c.parquet", "data/p=d%2Fe/f.parquet")
    table.add_files({key: [b"a"] for key in live})
    table.put("data/a b.parquet", "data/c.parquet", "data/p=d/e/f.parquet")

    assert deleted_by_sweep(site, table) == set()


def test_an_orphan_whose_key_cannot_be_named_stays_and_is_reported(site, table):
    table.put("data//a.parquet", "data/p=1//b.parquet", "data/c\td.parquet")
    # What those keys would be if they were tidied or escaped.
    table.put("data/a.parquet", "data/p=1/b.parquet", "data/c%09d.parquet", "data/cd.parquet")
    orphans = table.put("data/orphan.parquet")
    let_only_these_be_old(site, r"//|\t|orphan")

    deleted, report = sweep(site, table)

    assert deleted == orphans
    assert kept(report) == {"too_recent": 4, "unnameable_key": 3}


def test_dots_in_a_key_lead_nowhere(site, table):
    (live,) = table.files()
    site.store.put(f"{site.location}/db/other/data/a.parquet", b"not ours")
    table.put("../other/data/a.parquet", f"data/./{live.rpartition('/')[2]}", "data/x/../a.parquet")
    orphans = table.put("data/orphan.parquet")

    assert deleted_by_sweep(site, table, "--remove-unknown-files") == orphans


def test_a_space_at_the_end_of_a_key_is_part_of_it(site, table):
    table.put("data/a.parquet")
    old = table.put("data/a.parquet ")
    let_only_these_be_old(site, " $")

    assert deleted_by_sweep(site, table) == old


def test_a_folder_marker_stays_and_is_not_taken_for_the_file_of_that_name(site, table):
    for marker in ("", "data/", "data/x/", "data/y_$folder$"):
        site.store.put(table.folder + marker, b"")
    table.put("data/x")
    let_only_these_be_old(site, "[/$]$")

    deleted, report = sweep(site, table, "--remove-unknown-files")

    assert deleted == set()
    assert kept(report) == {"too_recent": 1}


@on_azure
def test_an_empty_blob_that_hadoop_marked_as_a_folder_stays(site, table):
    for name, marks in {"p=1": {"x-ms-meta-hdi_isfolder": "true"}, "empty": {}}.items():
        headers = {"x-ms-blob-type": "BlockBlob", **marks}
        site.store.administer("PUT", f"{site.bucket}/db/t/data/{name}", headers)

    assert deleted_by_sweep(site, table) == {f"{table.folder}data/empty"}


def test_a_table_inside_that_the_catalog_lists_stops_it(site, table):
    site.table("db.nested", files=0, folder=f"{table.folder}nested/")

    assert "db.nested" in refusal(site, table)


def test_a_table_inside_that_no_catalog_lists_stops_it(site, table):
    site.table("db.nested", files=1, folder=f"{table.folder}nested/").drop()

    assert "nested/metadata" in refusal(site, table)


@on_gcs
def test_a_metadata_file_that_a_writer_has_yet_to_fill_is_waited_for(site, table, proxy):
    location = f"{table.folder}metadata/00002-next.metadata.json"
    content = site.store.get(table.load().metadata_location)
    site.store.put(location, b"")
    proxy.on("GetObject", after(lambda: site.store.put(location, content)), key="next", times=1)

    assert deleted_by_sweep(site, table) == {location}
    assert len(proxy.seen("GetObject", key="next")) > 1


def test_a_table_at_the_root_of_a_bucket_is_refused(site):
    site.catalog.create_table("db.root", SCHEMA, site.location)
    site.store.put(f"{site.location}/unrelated.parquet", b"not ours")
    before = everything(site)

    assert "bucket" in site("orphans", "db.root", expect=1)["message"]
    assert everything(site) == before


@pytest.mark.parametrize(("status", "code"), [(404, "NoSuchKey"), (403, "AccessDenied")])
def test_a_manifest_that_cannot_be_read_stops_it(site, table, proxy, status, code):
    proxy.on("GetObject", refuse(status, code), key="-m0.avro")

    assert "-m0.avro" in refusal(site, table)


def test_the_same_path_in_another_bucket_stops_it(site, table):
    table.add_files({"data/aliased.parquet": [b"a"]}, root=site.store.root("other"))

    assert "aliased.parquet" in refusal(site, table)


def spellings(site) -> list[str]:
    """The other ways to write the bucket's location."""
    if site.location.startswith("gs:"):
        return [f"gcs://{site.bucket}"]
    blob_host = HOST.replace(".dfs.", ".blob.")
    return [
        f"abfs://{site.bucket}@{HOST}",
        f"abfss://{site.bucket}@{blob_host}",
        f"wasb://{site.bucket}@{blob_host}",
        f"wasbs://{site.bucket}@{blob_host}",
    ]


def test_every_spelling_of_the_bucket_keeps_a_file_alive(site, table):
    for number, root in enumerate(spellings(site)):
        table.add_files({f"data/{number}.parquet": [b"a"]}, root=root)
    orphans = table.put("data/orphan.parquet")

    deleted, report = sweep(site, table)

    assert deleted == orphans
    assert report["skipped"] == []


def test_a_table_inside_under_another_spelling_stops_it(site, table):
    site.table("db.nested", files=0, folder=f"{spellings(site)[-1]}/db/t/nested/")

    assert "db.nested" in refusal(site, table)


def test_a_state_folder_inside_under_another_spelling_is_refused(site, table):
    state = f"{spellings(site)[-1]}/db/t/state"

    assert "state folder" in site("--state", state, "orphans", table.name, expect=1)["message"]


@on_azure
@pytest.mark.parametrize("root", ["abfss://{}", "abfss://{}@other.dfs.core.windows.net"])
def test_a_file_that_is_named_without_the_account_or_in_another_stays(site, table, root):
    table.add_files({"data/aliased.parquet": [b"a"]}, root=root.format(site.bucket))

    site("orphans", table.name, expect=None)

    assert f"{table.folder}data/aliased.parquet" in table.objects()


@on_azure
def test_a_table_that_names_no_account_and_writes_inside_stops_it(site, table):
    site.settings = {
        "adls.connection-string": site.store.connection_string(),
        "adls.account-name": ACCOUNT,
    }
    inside = {"write.data.path": f"abfss://{site.bucket}/db/t/data/guest"}
    guest = site.table("db.guest", 1, folder=f"abfss://{site.bucket}/db/guest/", properties=inside)

    assert guest.name in refusal(site, table)


@on_azure
def test_a_second_name_of_the_table_that_names_no_account_stops_expiry(site):
    site.settings = {
        "adls.connection-string": site.store.connection_string(),
        "adls.account-name": ACCOUNT,
    }
    table = site.table(files=2)
    metadata_file = table.load().metadata_location
    site.catalog.register_table("db.backup", re.sub("@[^/]*", "", metadata_file))
    before = everything(site)

    report = site("expire", table.name, "--older-than", "0s", expect=1)

    assert "db.backup" in report["message"]
    assert everything(site) == before


@on_azure
def test_a_name_that_azure_would_change_is_not_sent(site, table):
    table.put("data/p=a./orphan.parquet", "data/orphan.")

    deleted, report = sweep(site, table)

    assert deleted == set()
    assert kept(report) == {"unnameable_key": 2}


@on_azure
def test_a_live_file_that_azure_stored_with_a_slash_for_its_backslash_stays(site, table):
    table.add_files({"data/a\\b.parquet": [b"a"]})
    assert f"{table.folder}data/a/b.parquet" in table.objects()

    assert deleted_by_sweep(site, table) == set()


@on_azure
def test_a_hierarchical_namespace_loses_its_orphans_and_keeps_its_folders(site, table, proxy):
    table.add_files(
        {f"data/{name}/live{n}.parquet": [b"a"] for n, name in enumerate(CLOSE_FOLDERS)}
    )
    orphans = table.put(*(f"data/{name}/orphan.parquet" for name in CLOSE_FOLDERS))
    objects = len(table.objects())
    proxy.reset()
    proxy.on("ListObjects", hierarchical_listing(site.store, page_entries=2))

    deleted, report = sweep(site, table, "--remove-unknown-files")

    assert deleted == orphans
    assert report["objects_listed"] == objects
    assert report["skipped"] == []


@on_azure
def test_orphans_go_where_a_batch_of_deletes_is_denied(site, table, proxy):
    """A batch is a request to the container, which a signature for one folder does not cover."""
    proxy.on("DeleteObjects", refuse(403, "AuthenticationFailed"))
    orphans = table.put("data/a.parquet", "data/b.parquet")

    assert deleted_by_sweep(site, table) == orphans


@on_azure
def test_a_blob_that_has_snapshots_is_reported_and_does_not_keep_the_others(site, table):
    table.put("data/a.parquet", "data/b.parquet", "data/c.parquet")
    site.store.administer("PUT", f"{site.bucket}/db/t/data/b.parquet", comp="snapshot")

    outcome = site.run("orphans", table.name, expect=1)

    assert table.objects().keys() - table.reachable() == {f"{table.folder}data/b.parquet"}
    assert "data/b.parquet" in outcome.stdout
    assert "snapshots" in outcome.stdout.lower()


@on_gcs
def test_a_listing_of_short_pages_is_followed_to_its_end(site, table, monkeypatch):
    monkeypatch.setattr(site.store.front, "page_objects", 2)
    orphans = table.put(*(f"data/{name}/orphan.parquet" for name in [*ESCAPES, *CLOSE_FOLDERS]))
    orphans |= table.put("metadata/zzz.avro")

    assert deleted_by_sweep(site, table) == orphans


@pytest.mark.slow
@on_gcs
def test_a_neighbour_in_a_cloud_for_which_there_are_no_credentials_is_only_noted(
    site, warehouse, table
):
    warehouse.register("db.far", f"abfss://far@{HOST}/metadata/00000-a.metadata.json")
    orphans = table.put("data/orphan.parquet")

    deleted, report = sweep(site, table)

    assert deleted == orphans
    assert kept(report).keys() == {"unread_neighbour"}


@pytest.mark.slow
@on_azure
def test_a_neighbour_in_the_same_cloud_for_which_there_are_none_stops_it(site, warehouse, table):
    site.settings = site.store.endpoint() | {f"adls.sas-token.{HOST}": container_sas(site.bucket)}
    other_account = "abfss://far@other.dfs.core.windows.net"
    warehouse.register("db.far", f"{other_account}/metadata/00000-a.metadata.json")

    assert "no credentials" in refusal(site, table)
