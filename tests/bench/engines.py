"""How icepress and each peer are asked to rewrite a table."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from itertools import count

from pyiceberg.catalog.rest import RestCatalog

from tests.bench import comet, iceberg_go, s3, spark
from tests.bench.dataset import scratch_warehouse, writing_to_scratch
from tests.bench.fingerprint import file_scan, literal, table_scan
from tests.bench.measure import Figures, measure_icepress, measure_peer, require
from tests.bench.workload import Job, Order
from tests.support.paths import CACHE, local_path
from tests.support.rest_server import rest_server
from tests.support.warehouse import Table, Warehouse

CHUNKS = "Chunks"
VENV = CACHE / "bench-venv"
JAVA_S3 = {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO"}

SparkCall = Callable[[Table, Mapping[str, str], object, Mapping[str, str]], Figures]
"""`rewrite_data_files` in one of the sessions."""

_servers = ExitStack()
_warm: defaultdict[SparkCall, set[tuple[str, Order | None]]] = defaultdict(set)
_numbers = count()


@dataclass(frozen=True)
class Engine:
    key: str
    """What `--peers` calls it."""
    name: str
    rewrite: Callable[[Job], Figures]
    commits: bool = True
    codec: str = "ZSTD"


def stop() -> None:
    """Ends what was started once for all runs."""
    _servers.close()
    spark.stop()
    comet.stop()


def _icepress(job: Job) -> Figures:
    workload, environment = job.workload, {}
    order = ["--sort-order", str(workload.order)] if workload.order else []
    if job.proxy:
        environment = {"AWS_ACCESS_KEY_ID": s3.KEY, "AWS_SECRET_ACCESS_KEY": s3.SECRET}
        environment["AWS_ENDPOINT_URL_S3"] = job.proxy.url
    core = s3.client_core() if workload.one_core else None
    figures, report = measure_icepress(
        job.table, "compact", *order, *workload.options, environment=environment, core=core
    )
    require(report["status"] == "committed", f"nothing was committed: {report['message']}")
    require(job.proxy is not None or not job.table.delete_files(), "it left delete files behind")
    return figures | {CHUNKS: report["chunks"]}


def _spark(rewrite_data_files: SparkCall, job: Job) -> Figures:
    workload = job.workload
    if not job.proxy:
        _warm_up(rewrite_data_files, job)
    properties = job.storage | JAVA_S3 if job.proxy else {}
    return rewrite_data_files(job.table, properties, workload.order, workload.spark_options)


def _warm_up(rewrite_data_files: SparkCall, job: Job) -> None:
    """The same call first, so that the JVM has compiled what it will run.

    That is on all files in a new session, and on a fifth of them for each later workload.
    """
    workload, warm = job.workload, _warm[rewrite_data_files]
    if (workload.dataset.name, workload.order) in warm:
        return
    a_fifth = {"max-files-to-rewrite": str(max(len(job.inputs) // 5, 1))}
    with writing_to_scratch(workload.dataset.load(job.scale).metadata_file) as table:
        rewrite_data_files(table, {}, workload.order, a_fifth if warm else {})
    warm.add((workload.dataset.name, workload.order))


def _pyiceberg(job: Job) -> Figures:
    warehouse, order = job.table.warehouse, job.workload.order
    request = {
        "catalog": warehouse.name,
        "properties": {"uri": warehouse.uri, **job.storage},
        "table": job.table.name,
        "order": order and order.columns,
    }
    return measure_peer("pyiceberg_swap", request, job.scratch)


def _wheel(job: Job) -> Figures:
    """The REST server's CPU time, memory and requests to S3 are not counted."""
    require(job.workload.order is None, "it cannot sort")
    python = VENV / "bin" / "python"
    require(python.exists(), f"{VENV} is missing: tests/bench/run installs it")
    warehouse, uri = _rest_catalog(job.server)
    table = warehouse.register(f"db.t{next(_numbers)}", job.table.metadata_location())
    # A commit, so that the server is not cold for the wheel's.
    client = RestCatalog("rest", uri=uri, **job.storage)
    client.load_table(table.name).transaction().set_properties(warm="true").commit_transaction()

    request = {"uri": uri, "properties": job.storage, "table": table.name}
    figures = measure_peer("wheel_compaction", request, job.scratch, python)
    update = "UPDATE iceberg_tables SET metadata_location = ?"
    job.table.warehouse.query(update, table.metadata_location())
    return figures


@cache
def _rest_catalog(server: s3.Server | None) -> tuple[Warehouse, str]:
    warehouse = _servers.enter_context(scratch_warehouse())
    properties = server.properties | JAVA_S3 if server else {}
    return warehouse, _servers.enter_context(rest_server(warehouse, properties))


def _duckdb(job: Job) -> Figures:
    """Copies the rows into plain files. It reads Iceberg's metadata only to apply deletes."""
    workload = job.workload
    setup = [f"SET temp_directory = {literal(job.scratch / 'spill')}"]
    if job.proxy:
        (extension,) = VENV.glob(
            "lib/*/site-packages/duckdb_extension_httpfs/**/*.duckdb_extension"
        )
        setup += [
            f"LOAD {literal(extension)}",
            f"CREATE SECRET (TYPE s3, KEY_ID '{s3.KEY}', SECRET '{s3.SECRET}',"
            f" REGION '{s3.REGION}', ENDPOINT '127.0.0.1:{job.proxy.port}',"
            " URL_STYLE 'path', USE_SSL false)",
        ]
    metadata_file = local_path(job.table.metadata_location())
    query = table_scan(metadata_file) if job.has_deletes else file_scan(map(_bare, job.inputs))
    if workload.order:
        query += f" ORDER BY {workload.order}"
    target = f"{_bare(job.output)}/copy.parquet"
    options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 3"
    if workload.partition:
        # Or else it would write several files for each partition.
        setup.append("SET partitioned_write_max_open_files = 10000")
        options += f", PARTITION_BY {workload.partition}, WRITE_PARTITION_COLUMNS"
    copy = f"COPY ({query}) TO {literal(target)} ({options})"
    request = {"iceberg": job.has_deletes, "setup": setup, "copy": copy}
    return measure_peer("duckdb_copy", request, job.scratch)


def _bare(location: str) -> str:
    return location if location.startswith("s3:") else str(local_path(location))


ICEPRESS = Engine("icepress", "icepress", _icepress)
SPARK = Engine("spark", "Spark", partial(_spark, spark.rewrite_data_files))
COMET = Engine("comet", "Spark with Comet", partial(_spark, comet.rewrite_data_files))
ICEBERG_GO = Engine("iceberg-go", "iceberg-go", iceberg_go.compact)
PYICEBERG = Engine("pyiceberg", "PyIceberg", _pyiceberg)
# It has no setting for the codec, and ignores the table's.
WHEEL = Engine("iceberg-compaction", "iceberg-compaction", _wheel, codec="SNAPPY")
DUCKDB = Engine("duckdb", "DuckDB COPY", _duckdb, commits=False)

ICEBERG_PEERS = (SPARK, COMET, PYICEBERG, WHEEL, ICEBERG_GO)
PEERS = (*ICEBERG_PEERS, DUCKDB)
S3_PEERS = (SPARK, PYICEBERG, WHEEL, DUCKDB)
ZSTD_PEERS = tuple(peer for peer in PEERS if peer.codec == ICEPRESS.codec)
