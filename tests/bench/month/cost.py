"""What a month would cost on the stack for a table of full size, at us-east-1's list prices.

The full-size table has as many files, runs and commits as the measured one. Its data files and
delete files are larger by the ratio of the target sizes, and its metadata is no larger.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from tests.bench.cost import GB_SECOND, GET, PUT, TRANSITION, TRANSITIONS_PER_BATCH
from tests.bench.measure import Figures
from tests.bench.month import figures
from tests.bench.month.clock import HOURS_PER_MONTH
from tests.bench.month.tables import MIB, TABLES, MonthTable
from tests.bench.results import Results

# In US dollars. S3 bills storage by a GB of 2**30 bytes.
STORED_MB_MONTH = 0.023 * 1e6 / 2**30
CATALOG_CALL = 1 / 1e6

# These follow crates/icepress/src/maintenance/cost.rs.
FUNCTION_SECOND = GB_SECOND * 3008 / 1024
SECONDS_PER_RUN = 3
SECONDS_PER_ROUND = 1.5
SECONDS_PER_BATCH = 0.3
SECONDS_PER_READ = 0.002
NETWORK_MB_PER_SECOND = 60
SORT_MB_PER_SECOND = 12
TRANSITIONS_PER_RUN = 12
TRANSITIONS_PER_ROUND = 6
MOST_CHUNKS_PER_BATCH = 25
MOST_MB_PER_BATCH = 256
# The stack stores each round's plan and each chunk's task and result. `maintain` keeps them in
# memory, so these requests are not among the counted ones.
GETS_PER_ROUND = 6
PUTS_PER_ROUND = 4
GETS_PER_CHUNK = 5
PUTS_PER_CHUNK = 2

# A large file is read in ranges of up to this size.
RANGE_MB = 8 * MIB / 1e6


@dataclass(frozen=True)
class Bill:
    """The dollars of one table's month."""

    functions: float
    requests: float
    transitions: float
    storage: float
    arrived_gb: float

    @property
    def total(self) -> float:
        return self.functions + self.requests + self.transitions + self.storage

    @property
    def per_terabyte(self) -> float:
        return self.total / self.arrived_gb * 1000


def bills(results: Results) -> Iterator[tuple[str, str, Bill]]:
    """The scenario, the side and the bill, for each side whose requests were counted."""
    for name, entry in results.items():
        if name not in TABLES:
            continue
        for side, outcome in entry["sides"].items():
            if figures.READS in outcome["medians"]:
                yield name, side, _bill(TABLES[name], outcome["medians"])


def batches(chunks: int, input_mb: float) -> int:
    """The invocations that rewrite a run's chunks. Each takes a large one, or several small."""
    needed = max(chunks / MOST_CHUNKS_PER_BATCH, input_mb / MOST_MB_PER_BATCH)
    return min(ceil(needed), chunks)


def _bill(design: MonthTable, measured: Figures) -> Bill:
    """A run of fewer hours than a month is taken to go on at the same rate."""
    to_month = HOURS_PER_MONTH / measured[figures.HOURS]
    # Footers are next to nothing of what arrives at full size.
    arrived_mb = measured[figures.ARRIVED_ROWS_MB] * design.full_size_factor
    return Bill(
        functions=to_month * _function_seconds(design, measured) * FUNCTION_SECOND,
        requests=to_month * _request_dollars(design, measured),
        transitions=to_month * _transitions(measured) * TRANSITION,
        storage=measured[figures.REPLACED_MB] * design.full_size_factor * STORED_MB_MONTH,
        arrived_gb=to_month * arrived_mb / 1000,
    )


def _function_seconds(design: MonthTable, measured: Figures) -> float:
    rewritten_mb = measured[figures.REWRITTEN_MB]
    examined_mb = measured[figures.EXAMINED_MB]
    # Whatever else was read is taken for metadata.
    metadata_mb = max(0, measured[figures.READ_MB] - rewritten_mb - examined_mb)
    rewrite_speed = SORT_MB_PER_SECOND if design.order else NETWORK_MB_PER_SECOND
    return (
        measured[figures.HOURS] * SECONDS_PER_RUN
        + measured[figures.ROUNDS] * SECONDS_PER_ROUND
        + measured[figures.BATCHES] * SECONDS_PER_BATCH
        + measured[figures.READS] * SECONDS_PER_READ
        + rewritten_mb * design.full_size_factor / rewrite_speed
        + examined_mb * design.full_size_factor / NETWORK_MB_PER_SECOND
        + metadata_mb / NETWORK_MB_PER_SECOND
    )


def _request_dollars(design: MonthTable, measured: Figures) -> float:
    content_mb = measured[figures.REWRITTEN_MB] + measured[figures.EXAMINED_MB]
    further_ranges = content_mb * design.full_size_factor / RANGE_MB
    rounds = measured[figures.ROUNDS]
    chunks = measured[figures.CHUNKS]

    gets = measured[figures.READS] + further_ranges
    gets += rounds * GETS_PER_ROUND + chunks * GETS_PER_CHUNK
    puts = measured[figures.WRITES] + measured[figures.FURTHER_UPLOAD_REQUESTS]
    puts += rounds * PUTS_PER_ROUND + chunks * PUTS_PER_CHUNK
    # A listing costs as much as a PUT.
    puts += measured[figures.LISTINGS]
    return gets * GET + puts * PUT + measured[figures.CATALOG_CALLS] * CATALOG_CALL


def _transitions(measured: Figures) -> float:
    return (
        measured[figures.HOURS] * TRANSITIONS_PER_RUN
        + measured[figures.ROUNDS] * TRANSITIONS_PER_ROUND
        + measured[figures.BATCHES] * TRANSITIONS_PER_BATCH
    )
