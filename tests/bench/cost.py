"""What rewriting a terabyte would cost on the stack, at us-east-1's list prices."""

from dataclasses import dataclass
from math import ceil

from tests.bench.compaction import INPUT_FILES, INPUT_MB, OUTPUT_FILES, OUTPUT_MB
from tests.bench.engines import CHUNKS, ICEPRESS
from tests.bench.measure import CPU, WALL, Figures
from tests.bench.results import Results
from tests.bench.s3_compaction import requests_of
from tests.bench.throttle import BYTES_PER_SECOND

# In US dollars. The same prices are in crates/icepress/src/maintenance/cost.rs.
GB_SECOND, GET, PUT, TRANSITION = 0.0000166667, 0.0000004, 0.000005, 0.000025
ATHENA_TB = 5
# The size at which a function has one whole vCPU.
MEMORY_MB = 1769
PART_MB = 32 * 2**20 / 1e6
# The stack also stores and reads each chunk and its result, which `compact` keeps in memory.
STATE_OBJECTS_PER_CHUNK = 2
# One invocation takes a batch of small chunks, up to these limits of
# crates/icepress/src/compaction/stored_plan/mod.rs.
BATCH_LIMITS = {CHUNKS: 25, INPUT_FILES: 2000, INPUT_MB: 256 * 2**20 / 1e6}
TRANSITIONS_PER_BATCH = 4


@dataclass(frozen=True)
class Cost:
    """Dollars for each terabyte of input."""

    functions: float
    reads: float
    writes: float
    transitions: float
    measured_on_s3: bool


def per_terabyte(results: Results) -> dict[str, Cost]:
    """By scenario."""
    sides = {name: entry["sides"].get(ICEPRESS.name, {}) for name, entry in results.items()}
    return {
        name: _cost(side["medians"])
        for name, side in sides.items()
        if CHUNKS in side.get("medians", {})
    }


def _cost(figures: Figures) -> Cost:
    on_s3 = requests_of("GET") in figures
    if on_s3:
        seconds = figures[WALL]
        reads = figures[requests_of("GET")] + figures[requests_of("HEAD")]
        writes = figures[requests_of("PUT")] + figures[requests_of("POST")]
    else:
        seconds = max(figures[CPU], figures[INPUT_MB] * 1e6 / BYTES_PER_SECOND)
        reads = figures[INPUT_FILES]
        parts = figures[OUTPUT_MB] / PART_MB
        # A file of several parts takes two more requests, to begin and to complete its upload.
        files = figures[OUTPUT_FILES]
        writes = files if parts <= files else parts + 2 * files
    state = figures[CHUNKS] * STATE_OBJECTS_PER_CHUNK
    room = min(limit * figures[CHUNKS] // figures[name] for name, limit in BATCH_LIMITS.items())
    batches = ceil(figures[CHUNKS] / max(room, 1))
    times = 1e6 / figures[INPUT_MB]
    return Cost(
        functions=times * seconds * MEMORY_MB / 1024 * GB_SECOND,
        reads=times * (reads + state) * GET,
        writes=times * (writes + state) * PUT,
        transitions=times * batches * TRANSITIONS_PER_BATCH * TRANSITION,
        measured_on_s3=on_s3,
    )
