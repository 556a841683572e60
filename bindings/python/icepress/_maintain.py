"""The operations that run from start to finish in this process."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import timedelta

from icepress._call import Option, Progress, location_as_text, options_as_text
from icepress._catalogs import CatalogLike
from icepress._errors import unless_failed, unless_run_failed
from icepress._reports import (
    CleanupReport,
    CompactionReport,
    Inspection,
    MaintenanceReport,
    cleanup_report,
    compaction_report,
    inspection,
    maintenance_report,
)
from icepress._target import TableLike, Target


def maintain(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    policy: str | os.PathLike[str] | None = None,
    state: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
    **options: Option,
) -> MaintenanceReport:
    """Does all that is due: it compacts, merges manifests, expires snapshots and removes orphans.

    The lifecycle steps follow, but only those that an option such as `row_ttl` switches on.

    What `options` leave open comes from the table's properties, and then from the policy. `policy`
    is a policy file, on disk or in object storage, which takes the place of the state folder's.

    The run holds the table's lease, and is recorded in the history. That a table was left alone is
    no error: the report's status then says why, with a word such as "paused" or "busy".
    """
    option_texts = options_as_text(options)
    reply = Target(table, catalog).change(
        "maintain",
        dry_run,
        progress,
        options=option_texts,
        policy=location_as_text(policy),
        state=location_as_text(state),
    )
    return unless_run_failed(maintenance_report(reply))


def compact(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    state: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
    **options: Option,
) -> CompactionReport:
    """Rewrites small, unsorted and much deleted-from files. It deletes no data.

    `progress` is called on this thread, with the bytes that are done and those in all.
    """
    option_texts = options_as_text(options)
    reply = Target(table, catalog).change(
        "compact", dry_run, progress, options=option_texts, state=location_as_text(state)
    )
    return unless_failed(compaction_report(reply))


def expire(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    older_than: timedelta | str | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    **options: Option,
) -> CleanupReport:
    """Removes old snapshots, and deletes the files that only they needed.

    `state` is the folder, on disk or in object storage, for checkpoints and lists of deleted files.
    """
    options = {"expire_older_than": _age(older_than), **options}
    return _clean("expire", table, catalog, dry_run, state, options)


def remove_orphans(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    older_than: timedelta | str | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    **options: Option,
) -> CleanupReport:
    """Deletes the old files in the table's location that its metadata does not name.

    `state` is the folder, on disk or in object storage, for checkpoints and lists of deleted files.
    """
    options = {"orphans_older_than": _age(older_than), **options}
    return _clean("remove_orphans", table, catalog, dry_run, state, options)


def rewrite_manifests(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    **options: Option,
) -> CleanupReport:
    """Merges small manifests. It deletes no data."""
    return _clean("rewrite_manifests", table, catalog, dry_run, state, options)


def expire_rows(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Option,
) -> CleanupReport:
    """Removes the rows whose `row_ttl_column` is older than `row_ttl`.

    Each of the two must be given as an option, or be a property of the table.
    """
    return _clean("expire_rows", table, catalog, dry_run, state, options, progress)


def erase(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    within: timedelta | str | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Option,
) -> CleanupReport:
    """Rewrites every file that holds a deleted row, and reports what still stores such rows.

    It expires no snapshot and removes no tag, so read the report's `erasure.state`. `within` is the
    time after a deletion by which its bytes must be gone.
    """
    options = {"erase_within": within, **options}
    return _clean("erase", table, catalog, dry_run, state, options, progress)


def tag(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    **options: Option,
) -> CleanupReport:
    """Tags the current snapshot for each period of `restore_points` that has no tag yet."""
    return _clean("tag", table, catalog, dry_run, state, options)


def recompress(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Option,
) -> CleanupReport:
    """Recompresses the partitions that have been quiet for `cold_after`, where that pays."""
    return _clean("recompress", table, catalog, dry_run, state, options, progress)


def compute_statistics(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    columns: Iterable[str] | str | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
    **options: Option,
) -> CleanupReport:
    """Counts each column's distinct values, and stores the counts for query planners.

    `columns` limits the work to those names. As one text, it has commas between them.
    """
    if columns is not None and not isinstance(columns, str):
        columns = ",".join(columns)
    options = {"statistics_columns": columns, **options}
    return _clean("compute_statistics", table, catalog, dry_run, state, options)


def inspect(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    policy: str | os.PathLike[str] | None = None,
    state: str | os.PathLike[str] | None = None,
    **options: Option,
) -> Inspection:
    """Tells the table's health, and what `maintain` would do with the same arguments.

    It writes nothing.
    """
    option_texts = options_as_text(options)
    reply = Target(table, catalog).read(
        "inspect",
        options=option_texts,
        policy=location_as_text(policy),
        state=location_as_text(state),
    )
    return inspection(reply)


def _clean(
    op: str,
    table: TableLike,
    catalog: CatalogLike | None,
    dry_run: bool,
    state: str | os.PathLike[str] | None,
    options: dict[str, Option],
    progress: Progress | None = None,
) -> CleanupReport:
    option_texts = options_as_text(options)
    state_folder = location_as_text(state)
    reply = Target(table, catalog).change(
        op, dry_run, progress, options=option_texts, state=state_folder
    )
    return unless_failed(cleanup_report(reply))


def _age(older_than: timedelta | str | None) -> Option:
    # PyIceberg's and Spark's `older_than` is a point in time.
    if older_than is not None and not isinstance(older_than, (timedelta, str)):
        kind = type(older_than).__name__
        raise TypeError(f"older_than is an age, such as timedelta(days=5) or '36h', not {kind}")
    return older_than
