"""Scenes with a plan folder, and with tables that the release compacted."""

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.transforms import IdentityTransform

from tests.released.cloud import PLAN, TABLE, Cloud
from tests.released.contents import live_files, rows_in
from tests.released.scenes import Scene, Scenes
from tests.support.aws.deletes import delete_by_key, delete_by_position
from tests.support.aws.tables import BUCKET, Table


def half_rewritten(cloud: Cloud) -> Scenes:
    """Of three chunks, one is done, one has failed and one is not begun."""
    table = cloud.new_table(regions=("ap", "eu", "us"))
    cloud.icepress("plan", TABLE, "--out", PLAN, "--min-input-files", 2)
    cloud.icepress("rewrite", PLAN, "--chunk", 0)
    (chunk,) = cloud.locations("/chunks/1.json")
    lost = cloud.get_json(chunk)["inputs"][0]["file"]["path"]
    content = cloud.get(lost)
    cloud.delete(lost)
    (failure,) = cloud.icepress("rewrite", PLAN, "--chunk", 1, expect=1)["failures"]
    cloud.put(lost, content)
    yield "plan-half-rewritten", Scene.capture(cloud, failure=failure, rows=rows_in(table))


def with_deletes(cloud: Cloud) -> Scenes:
    """The commit must move a late delete past a row that the rewrite dropped."""
    table = cloud.new_table()
    delete_by_position(table, 0)
    _rewrite(cloud, "--min-input-files", 2)
    delete_by_position(table, 2)
    yield "rewritten-with-deletes", _before_commit(cloud, table)


def with_a_row_map(cloud: Cloud) -> Scenes:
    """The commit must follow a late delete to where the sort has put its row."""
    table = cloud.new_table()
    with table.load().update_sort_order() as order:
        order.desc("id", IdentityTransform())
    _rewrite(cloud, "--rewrite-all")
    assert cloud.locations("/maps/")
    delete_by_position(table, 1)
    yield "rewritten-with-a-row-map", _before_commit(cloud, table)


def with_kept_files(cloud: Cloud) -> Scenes:
    """An equality delete matches one file. Two files stay, and one of those has deletes merged."""
    table = cloud.new_table(files=3)
    delete_by_position(table, 0)
    delete_by_position(table, 1)
    delete_by_key(table, 4)
    thresholds = ("--equality-delete-file-threshold", 1, "--delete-ratio-threshold", 1)
    _rewrite(cloud, "--min-file-size-bytes", 1, "--min-input-files", 2, *thresholds)
    _assert_stored(cloud, '"if_matched"', '"merge_deletes":true', '"sound"', '"merged":{')
    yield "rewritten-with-kept-files", _before_commit(cloud, table)


def with_a_deletion_vector(cloud: Cloud) -> Scenes:
    """A first commit to the upgraded table turns two deletes into a vector, and gives rows ids."""
    table = cloud.new_table()
    delete_by_position(table, 0)
    delete_by_position(table, 1)
    with table.edit_metadata() as metadata:
        metadata.update({"format-version": 3, "next-row-id": 0})
    only_deletes = ("--min-file-size-bytes", 1, "--delete-ratio-threshold", 1)
    cloud.icepress("compact", TABLE, "--min-input-files", 2, *only_deletes)
    _rewrite(cloud, "--rewrite-all")
    _assert_stored(cloud, '"content_offset"', '"referenced_data_file"', '"first_row_id"')
    yield "rewritten-with-a-deletion-vector", _before_commit(cloud, table)


def with_an_unfit_file(cloud: Cloud) -> Scenes:
    """One file stores a column as a type that icepress does not convert."""
    table = cloud.new_table()
    _add_unfit_file(cloud, table)
    _rewrite(cloud, "--min-input-files", 2)
    _assert_stored(cloud, '"unfit"')
    scene = Scene.capture(cloud)
    scene.notes["report"] = cloud.icepress("commit", PLAN)
    yield "plan-with-an-unfit-file", scene


def with_a_split_file(cloud: Cloud) -> Scenes:
    """The row groups of one file are shared out among several chunks."""
    table = cloud.new_table(files=0)
    table.add_files({"data/large.parquet": [b"a"] * 384})
    _rewrite(cloud, "--target-file-size-bytes", 1500, "--max-chunk-size-bytes", 1500)
    _assert_stored(cloud, '"byte_range"')
    yield "rewritten-with-a-split-file", _before_commit(cloud, table)


def with_a_new_spec(cloud: Cloud) -> Scenes:
    table = cloud.new_table(files=0)
    table.append(2, ("eu", "us"))
    with table.load().update_spec() as spec:
        spec.add_identity("region")
    _rewrite(cloud, "--output-spec-id", "current")
    yield "rewritten-with-a-new-spec", _before_commit(cloud, table)


def committed(cloud: Cloud) -> Scenes:
    """Only the snapshot's summary says that this plan has been committed, and with what figures."""
    table = cloud.new_table()
    delete_by_position(table, 0)
    _rewrite(cloud, "--rewrite-all", "--sort-order", "id DESC")
    report = cloud.icepress("commit", PLAN)
    yield "plan-committed", Scene.capture(cloud, report=report)


def sorted_tables(cloud: Cloud) -> Scenes:
    """The files have no bounds, so only their names say that they are in order."""
    orders = {"sort": "id DESC NULLS LAST, bucket(4, region)", "zorder": "zorder(id, region)"}
    for name, order in orders.items():
        cloud.clear()
        table = cloud.new_table(files=0, properties={"write.metadata.metrics.default": "none"})
        table.add_files({f"data/{number}.parquet": [b"a"] * 500 for number in range(4)})
        sizes = ("--target-file-size-bytes", "2000", "--min-file-size-bytes", "1")
        options = ("--sort-order", order, *sizes, "--max-file-size-bytes", "1MB")
        cloud.icepress("compact", TABLE, *options)
        cloud.icepress("expire", TABLE, "--older-than", "0s")
        assert len(table.files()) > 1
        yield f"sorted-by-{name}", Scene.capture(cloud, options=options)


def _rewrite(cloud: Cloud, *options: object) -> None:
    assert cloud.icepress("plan", TABLE, "--out", PLAN, *options)["status"] == "planned"
    cloud.icepress("rewrite", PLAN)


def _before_commit(cloud: Cloud, table: Table) -> Scene:
    """The scene as it is, with notes of what the release's own commit makes of it."""
    scene = Scene.capture(cloud)
    report = cloud.icepress("commit", PLAN)
    assert report["status"] == "committed", report
    assert table.rows() == table.written
    # A delete file that the commit itself writes has another name each time.
    files = {path: file for path, file in live_files(table).items() if path in scene.objects}
    scene.notes = {"report": report, "rows": rows_in(table), "files": files}
    return scene


def _assert_stored(cloud: Cloud, *texts: str) -> None:
    """Makes sure that a scene has the fields that it is there for."""
    stored = b"".join(map(cloud.get, cloud.locations(PLAN))).decode()
    for text in texts:
        assert text in stored, text


def _add_unfit_file(cloud: Cloud, table: Table) -> None:
    table.add_files({"data/unfit.parquet": [b"a"]})
    location = f"s3://{BUCKET}/{table.folder}data/unfit.parquet"
    size = len(cloud.get(location))
    schema = pa.schema([pa.field("id", pa.string(), metadata={"PARQUET:field_id": "1"})])
    for padding in range(size):
        content = pa.BufferOutputStream()
        with pq.ParquetWriter(content, schema, store_schema=False) as writer:
            writer.write_table(pa.table([["text"]], schema))
            writer.add_key_value_metadata({"padding": "." * padding})
        if content.tell() == size:
            cloud.put(location, content.getvalue().to_pybytes())
            return
    raise AssertionError("no padding gives the size that the manifest states")


RECORDERS = (
    half_rewritten,
    with_deletes,
    with_a_row_map,
    with_kept_files,
    with_a_deletion_vector,
    with_an_unfit_file,
    with_a_split_file,
    with_a_new_spec,
    committed,
    sorted_tables,
)
