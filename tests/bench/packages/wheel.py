"""A whole compaction on local disk, by icepress's Python wheel."""

import os
from pathlib import Path
from zipfile import ZipFile

from tests.bench.engines import Engine
from tests.bench.measure import Figures, measure_peer, require
from tests.bench.workload import Job


def _compact(job: Job) -> Figures:
    # The wheel needs no other package, so unpacking it is all that installing it would do.
    installed = job.scratch / "site-packages"
    with ZipFile(_wheel_file()) as wheel:
        wheel.extractall(installed)
    request = {
        "installed": str(installed),
        "catalog": job.table.warehouse.uri,
        "state": str(job.scratch / "state"),
        "table": job.table.name,
    }
    return measure_peer("icepress_wheel", request, job.scratch)


def _wheel_file() -> Path:
    require("ICEPRESS_WHEEL_DIR" in os.environ, "ICEPRESS_WHEEL_DIR is not set")
    folder = Path(os.environ["ICEPRESS_WHEEL_DIR"])
    wheels = list(folder.glob("icepress-*.whl"))
    require(len(wheels) == 1, f"{folder} must hold one wheel of icepress, and has {len(wheels)}")
    return wheels[0]


PYTHON_WHEEL = Engine("icepress", "`compact` from the wheel", _compact)
