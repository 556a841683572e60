"""Compaction and a whole `maintain`, with faults of the store in the way."""

import random
import time

import pyarrow as pa
import pytest

from tests.stores.marks import on_azure, on_gcs
from tests.support.aws.proxy import lose_reply, refuse
from tests.support.aws.tables import SCHEMA
from tests.support.reports import by_table
from tests.support.rows import rows_of
from tests.support.stores.azure import ACCOUNT
from tests.support.stores.emulator import WRITES

NEW_FILE = r"icepress-.*\.parquet"
AT_ONCE = ("--expire-older-than=0s", "--orphans-older-than=0s", "--allow-recent-orphans")
# This budget gives the smallest parts.
SMALL_PARTS = ("--memory-budget-bytes=256MiB", "--min-input-files=2")


def large_table(site):
    """Its 20 MB do not compress."""
    table, noise = site.table(files=0), random.Random(1)
    payloads = {f"data/{n}.parquet": [noise.randbytes(20_000) for _ in range(500)] for n in "ab"}
    table.add_files(payloads)
    return table


def test_a_whole_run_leaves_the_rows_and_only_the_files_that_they_need(site, proxy):
    regions = ("a b", "a+b", "a/b", "a%2Fb", "a#b?c", "żółć")
    table = site.table(files=2, regions=regions, properties={"icepress.min-input-files": "2"})
    table.put("data/orphan.parquet", "metadata/orphan.avro")
    proxy.on("ListObjects", site.store.backdating())

    site("maintain", table.name, "--expire-older-than=0s")

    assert len(table.files()) == len(regions)
    table.assert_clean()


def pyarrow_settings(site, endpoint: str) -> dict[str, str]:
    """The properties, in the only form that PyArrow takes."""
    settings = site.store.credentials()
    if site.location.startswith("gs:"):
        settings["gcs.service.host"] = endpoint
        settings["gcs.oauth2.token-expires-at"] = str(int(time.time() + 3600) * 1000)
        return settings
    for service in ("blob", "dfs"):
        settings[f"adls.{service}-storage-scheme"] = "http"
        settings[f"adls.{service}-storage-authority"] = endpoint.removeprefix("http://")
    return settings


def test_the_stores_own_client_in_pyiceberg_writes_before_and_reads_after(site, proxy):
    # PyArrow takes no account in a location.
    location = site.location.partition("@")[0]
    site.settings = pyarrow_settings(site, proxy.url)
    # It can hold Python's lock while it waits for an answer, so no proxy may stand in its way.
    site.catalog.properties.update(pyarrow_settings(site, f"http://127.0.0.1:{site.store.port}"))
    site.catalog.properties["py-io-impl"] = "pyiceberg.io.pyarrow.PyArrowFileIO"
    table = site.catalog.create_table("db.t", SCHEMA, f"{location}/db/t")
    with table.update_spec() as spec:
        spec.add_identity("region")
    for number in range(2):
        table.append(pa.table([[number, number], ["a b", "c/d"], [b"x", None]], SCHEMA))
    before = rows_of(table.scan().to_arrow())

    site("maintain", "db.t", "--min-input-files=2", *AT_ONCE)

    table.refresh()
    assert rows_of(table.scan().to_arrow()) == before
    live = {task.file.file_path for task in table.scan().plan_files()}
    assert len(live) == 2
    assert site.objects(f"{location}/db/t/data/").keys() == live


def test_a_file_that_is_larger_than_one_part_is_uploaded_in_several(site, proxy):
    table = large_table(site)

    site("maintain", table.name, *SMALL_PARTS, *AT_ONCE)

    assert len(proxy.seen("UploadPart", key=NEW_FILE)) > 1
    assert len(table.files()) == 1
    table.assert_clean()


@pytest.mark.slow
def test_an_upload_that_is_denied_part_way_leaves_nothing(site, proxy):
    table = large_table(site)
    before = table.objects()
    proxy.on("UploadPart", lambda _request, forward: forward(), times=1)
    proxy.on("UploadPart", refuse(403, "AccessDenied"))

    (failure,) = site("compact", table.name, *SMALL_PARTS, expect=1)["failures"]

    assert failure["kind"] == "access_denied"
    assert table.objects() == before
    # Azure has no request that ends an upload. It discards the parts after a week.
    assert len(proxy.seen("AbortMultipartUpload")) == len(proxy.seen("CreateMultipartUpload"))


def test_a_plan_and_its_results_can_lie_in_the_store(site):
    table, folder = site.table(), f"{site.location}/runs/first"

    site("plan", table.name, "--out", folder)
    site("rewrite", folder)
    site("commit", folder)

    assert f"{folder}/plan.json" in site.objects(f"{folder}/")
    table.assert_compacted()


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lose_reply, id="lost reply"),
        pytest.param(refuse(503, "ServerBusy"), id="503", marks=pytest.mark.slow),
        pytest.param(refuse(429, "SlowDown"), id="429", marks=pytest.mark.slow),
    ],
)
def test_each_kind_of_request_is_sent_again_after_a_passing_fault(site, proxy, fault):
    table = site.table()
    table.put("data/orphan.parquet")
    proxy.on("PutObject", fault, key=r"\.metadata\.json$", times=1)
    proxy.on("PutObject", fault, key=NEW_FILE, times=1)
    for operation in ("GetObject", "ListObjects", "DeleteObject", "DeleteObjects"):
        proxy.on(operation, fault, times=1)

    site("maintain", table.name, *AT_ONCE)

    assert len(table.files()) == 1
    table.assert_clean()


def test_a_live_file_whose_key_cannot_be_named_is_left_alone_with_the_reason(site):
    table = site.table()
    # The second is the key that tidying the first would give.
    table.add_files({"data//odd.parquet": [b"a"], "data/odd.parquet": [b"b"]})

    (report,) = site("maintain", table.name, *AT_ONCE)["tables"]

    (skipped,) = report["compaction"]["skipped"]
    assert skipped["reason"] == "cannot_rewrite"
    assert "cannot be named exactly" in skipped["detail"]
    assert skipped["examples"] == [f"{table.folder}data//odd.parquet"]
    table.assert_compacted(files=2)
    # It was rewritten, but some reader could take it for the live one.
    assert table.objects().keys() - table.reachable() == {f"{table.folder}data/odd.parquet"}


def test_expiry_does_not_take_a_dead_file_whose_key_cannot_be_named_for_another(site):
    table = site.table(files=0)
    table.add_files({"data//dead.parquet": [b"a"], "data/plain.parquet": [b"b"]})
    table.overwrite()
    bystander = table.put("data/dead.parquet")

    (skipped,) = site("expire", table.name, "--older-than=0s")["skipped"]

    dead = f"{table.folder}data//dead.parquet"
    assert (skipped["reason"], skipped["examples"]) == ("unnameable_key", [dead])
    assert table.objects().keys() - table.reachable() == {dead, *bystander}


def test_an_erasure_says_that_the_stores_deleted_files_were_not_checked(site):
    table = site.table(files=1)
    table.overwrite()
    site("expire", table.name, "--older-than=0s")

    erasure = site("erase", table.name, "--erase-within=30d")["erasure"]

    assert any("soft-deleted" in sentence for sentence in erasure["unchecked"])


@on_azure
def test_a_partition_whose_value_ends_with_a_dot_is_left_alone_and_the_others_are_not(site):
    table = site.table(regions=("Acme Inc.", "eu"))

    site("maintain", table.name, *AT_ONCE)

    assert len(table.files()) == 5 + 1
    table.assert_clean()


def test_a_file_in_a_cold_class_is_left_alone(site, proxy):
    def as_cold(_request, forward):
        reply = forward()
        reply.headers["x-goog-storage-class"] = "COLDLINE"
        return reply

    table = site.table()
    table.add_files({"data/cold.parquet": [b"a"]})
    if site.location.startswith("gs:"):
        proxy.on("HeadObject", as_cold, key="cold.parquet")
    else:
        blob = f"{site.bucket}/db/t/data/cold.parquet"
        site.store.administer("PUT", blob, {"x-ms-access-tier": "Cool"}, comp="tier")

    site("maintain", table.name)

    assert f"{table.folder}data/cold.parquet" in table.files()
    table.assert_compacted(files=2)


def test_the_commands_that_only_look_write_nothing(site, proxy):
    table = site.table()

    by_name = by_table(site("inspect", table.name))[table.name]
    (by_path,) = site("inspect", table.load().metadata_location)["tables"]
    site("doctor", table.name)
    site("maintain", table.name, "--dry-run", *AT_ONCE)

    assert by_name["files"] == by_path["files"] == 5
    assert proxy.seen(*WRITES) == []


@on_gcs
def test_a_table_whose_scheme_is_gcs_keeps_it(site):
    table = site.table(folder=f"gcs://{site.bucket}/db/t/")

    site("maintain", table.name, *AT_ONCE)

    assert len(table.files()) == 1
    table.assert_clean()


@on_azure
@pytest.mark.parametrize(
    "root",
    [
        f"abfs://{{}}@{ACCOUNT}.dfs.core.windows.net",
        f"wasb://{{}}@{ACCOUNT}.blob.core.windows.net",
        f"wasbs://{{}}@{ACCOUNT}.blob.core.windows.net",
        "abfss://{}",
    ],
    ids=["abfs", "wasb", "wasbs", "no account"],
)
def test_a_table_in_azure_keeps_the_spelling_of_its_location(site, root):
    site.settings = {"adls.connection-string": site.store.connection_string()}
    table = site.table(folder=f"{root.format(site.bucket)}/db/t/")

    site("maintain", table.name, *AT_ONCE)

    assert len(table.files()) == 1
    table.assert_clean()
