"""One repetition of a rewrite, or of a plain copy, through the throttled proxy."""

import io
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import fastavro

from tests.bench import s3
from tests.bench.compaction import INPUT_FILES, INPUT_MB, check, sizes
from tests.bench.compaction_data import linked_lineitem
from tests.bench.dataset import Dataset, Generated, moved, scratch_warehouse
from tests.bench.engines import Engine
from tests.bench.fingerprint import file_scan
from tests.bench.measure import WALL, Figures, measure_peer, require
from tests.bench.workload import Job, Workload
from tests.support.manifests import DELETED

SPEED, READS_PER_FILE = "Input MB a second", "GETs and HEADs per input file"
SERVER_LOAD = "Share of a core that MinIO and the proxy took"
OLD, NEW = f"s3://{s3.BUCKET}/old", f"s3://{s3.BUCKET}/new"
STATE = f"s3://{s3.BUCKET}/state"
METHODS = ("GET", "HEAD", "PUT", "POST", "DELETE")


def compact_on_s3(engine: Engine, workload: Workload, scale: float) -> Figures:
    source = workload.dataset.load(scale)
    with _job(workload, scale) as (job, server, proxy):
        figures = _watched(partial(engine.rewrite, job), server, proxy)
        locations = list(_data_files(job, server) if engine.commits else server.sizes(job.output))
        require(set(locations).isdisjoint(job.inputs), "it left files as they were")
        outputs = [job.scratch / f"{number}.parquet" for number in range(len(locations))]
        for location, path in zip(locations, outputs, strict=True):
            path.write_bytes(server.get(location))
        check(engine, workload, source, outputs, file_scan(outputs))
        return with_rates(figures | sizes(list(source.facts["files"].values()), outputs))


def count_requests(engine: Engine, scale: float) -> Figures:
    """No times, because the JVM has not been warmed up for S3."""
    figures = compact_on_s3(engine, Workload(LINEITEM_ON_S3), scale)
    counts = (INPUT_FILES, *map(requests_of, METHODS), READS_PER_FILE)
    return {name: figures[name] for name in counts}


def copy_on_s3(workload: Workload, scale: float) -> Figures:
    files = workload.dataset.load(scale).facts["files"]
    with _job(workload, scale) as (job, server, proxy):
        paths = {"inputs": list(map(s3.path_of, job.inputs)), "output": s3.path_of(job.output)}
        request, core = {"port": proxy.port, **paths}, s3.client_core()
        copy = partial(measure_peer, "plain_copy", request, job.scratch, core=core)
        figures = _watched(copy, server, proxy)
        require(sum(server.sizes(job.output).values()) == sum(files.values()), "it lost bytes")
    return with_rates(figures | {INPUT_FILES: len(files), INPUT_MB: sum(files.values()) / 1e6})


def with_rates(figures: Figures) -> Figures:
    rates = {SPEED: figures[INPUT_MB] / figures[WALL]}
    if requests_of("GET") in figures:
        reads = figures[requests_of("GET")] + figures[requests_of("HEAD")]
        rates[READS_PER_FILE] = reads / figures[INPUT_FILES]
    return figures | rates


def requests_of(method: str) -> str:
    """The heading of a count."""
    return f"{method} requests"


def _watched(run: Callable[[], Figures], server: s3.Server, proxy: s3.Proxy) -> Figures:
    before = server.cpu_seconds() + proxy.cpu_seconds()
    figures = run()
    load = (server.cpu_seconds() + proxy.cpu_seconds() - before) / figures[WALL]
    counts = proxy.requests()
    return figures | {requests_of(m): counts.get(m, 0) for m in METHODS} | {SERVER_LOAD: load}


@contextmanager
def _job(workload: Workload, scale: float) -> Iterator[tuple[Job, s3.Server, s3.Proxy]]:
    """A new server on the dataset's objects. All that a run writes is under `NEW` or `STATE`."""
    source = workload.dataset.load(scale)
    objects = Path(source.facts["objects"])
    _remove_written(objects)
    for path in (objects / s3.BUCKET).rglob("*"):
        if path.is_file():
            path.read_bytes()
    try:
        with (
            s3.server(objects) as server,
            s3.throttled(server) as proxy,
            scratch_warehouse() as new,
        ):
            location = f"{NEW}/metadata/{source.metadata_file.name}"
            server.put(location, moved(source.metadata_file, NEW).encode())
            table, inputs = new.register("db.t", location), list(source.facts["files"])
            job = Job(workload, scale, table, inputs, False, f"{NEW}/copy", server, proxy)
            yield job, server, proxy
    finally:
        _remove_written(objects)


def _remove_written(objects: Path) -> None:
    for location in (NEW, STATE):
        shutil.rmtree(objects / s3.path_of(location)[1:], ignore_errors=True)


def _data_files(job: Job, server: s3.Server) -> Iterator[str]:
    def records(location: str) -> list[Any]:
        return list(fastavro.reader(io.BytesIO(server.get(location))))

    metadata = json.loads(server.get(job.table.metadata_location()))
    lists = {
        snapshot["snapshot-id"]: snapshot["manifest-list"] for snapshot in metadata["snapshots"]
    }
    for manifest in records(lists[metadata["current-snapshot-id"]]):
        for entry in records(manifest["manifest_path"]):
            if entry["status"] != DELETED:
                yield entry["data_file"]["file_path"]


def _uploaded(copies: int, folder: Path, scale: float) -> Generated:
    """Its facts also give MinIO's folder, and each data file's size."""
    table, objects, files = folder / "table", folder / "objects", {}
    made = linked_lineitem(copies, OLD, table, scale)
    with s3.server(objects) as server:
        server.create_bucket()
        for path in sorted(table.glob("*/*")):
            location = f"{OLD}/{path.relative_to(table)}"
            server.put(location, path.read_bytes())
            if path.suffix == ".parquet":
                files[location] = path.stat().st_size
    return Generated(made.metadata_file, made.facts | {"objects": str(objects), "files": files})


LINEITEM_ON_S3 = Dataset("lineitem-on-s3", partial(_uploaded, 1))
LINEITEM_TEN_TIMES_ON_S3 = Dataset("lineitem-ten-times-on-s3", partial(_uploaded, 10))
