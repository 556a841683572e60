"""Apache Iceberg table maintenance with no cluster.

`table` is a PyIceberg table, or a name such as "sales.orders" together with `catalog`: a PyIceberg
catalog, a mapping of catalog properties, "glue", or the URI of a SQLite or REST catalog.

Options are those of the command line, with underscores. A value is text, a number, a bool or a
timedelta; None leaves the option unset.
"""

from icepress._errors import ConflictError, IcepressError, UnknownOutcomeError
from icepress._maintain import compact, expire, inspect, remove_orphans, rewrite_manifests
from icepress._native import VERSION as _VERSION
from icepress._reports import CleanupReport, CompactionReport, Inspection
from icepress._steps import Chunk, ChunkResult, Plan, commit, plan, rewrite

__version__ = _VERSION
__all__ = [
    "Chunk",
    "ChunkResult",
    "CleanupReport",
    "CompactionReport",
    "ConflictError",
    "IcepressError",
    "Inspection",
    "Plan",
    "UnknownOutcomeError",
    "commit",
    "compact",
    "expire",
    "inspect",
    "plan",
    "remove_orphans",
    "rewrite",
    "rewrite_manifests",
]
