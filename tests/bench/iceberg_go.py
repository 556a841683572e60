"""The `compact` command of iceberg-go, which chooses the files by its own rules."""

from tests.bench.measure import Figures, measure_process, require
from tests.bench.workload import Job
from tests.support.paths import CACHE

# tests/bench/run installs this version.
PROGRAM = CACHE / "iceberg-go-v0.7.0" / "iceberg"


def compact(job: Job) -> Figures:
    """Times the whole process, from loading the table to the commit."""
    require(job.workload.order is None, "it cannot sort")
    require(PROGRAM.is_file(), f"{PROGRAM} is missing: tests/bench/run installs it")
    warehouse = job.table.warehouse
    catalog = {
        "catalog": "sql",
        "catalog-name": warehouse.name,
        "uri": f"file:{warehouse.database}",
        "warehouse": f"file://{warehouse.folder}",
        "sql-driver": "sqliteshim",
        "sql-dialect": "sqlite",
    }
    options = [f"--{name}={value}" for name, value in catalog.items()]
    figures, _ = measure_process([PROGRAM, *options, "compact", "run", job.table.name], job.scratch)
    return figures
