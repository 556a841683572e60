"""Apache Iceberg table maintenance with no cluster.

`maintain` does all that is due on a table, and the other functions each do one part of that.

`table` is a PyIceberg table, or a name such as "sales.orders" together with `catalog`: a PyIceberg
catalog, a mapping of catalog properties, "glue", or the URI of a SQL or REST catalog.

Options are those of the command line, with underscores. A value is text, a number, a bool or a
timedelta; None leaves the option unset.

`state` is the state folder, on disk or in object storage, which by default is `icepress` in the
user's state directory. While a table is paused there, a call that would commit or delete changes
nothing, and returns a report whose status is "paused".
"""

from icepress._errors import ConflictError, IcepressError, UnknownOutcomeError
from icepress._maintain import (
    compact,
    compute_statistics,
    erase,
    expire,
    expire_rows,
    inspect,
    maintain,
    recompress,
    remove_orphans,
    rewrite_manifests,
    tag,
)
from icepress._native import VERSION as _VERSION
from icepress._reports import CleanupReport, CompactionReport, Inspection, MaintenanceReport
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
    "MaintenanceReport",
    "Plan",
    "UnknownOutcomeError",
    "commit",
    "compact",
    "compute_statistics",
    "erase",
    "expire",
    "expire_rows",
    "inspect",
    "maintain",
    "plan",
    "recompress",
    "remove_orphans",
    "rewrite",
    "rewrite_manifests",
    "tag",
]
