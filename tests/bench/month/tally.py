"""Turns what was seen in each hour into figures. Nothing here comes from a report of icepress."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import mean

from tests.bench.cost import PART_MB
from tests.bench.measure import Figures
from tests.bench.month import figures
from tests.bench.month.census import Census
from tests.bench.month.clock import COMMITS_PER_HOUR
from tests.bench.month.disk import Sizes, content_files
from tests.bench.month.tables import MonthTable


@dataclass(frozen=True)
class Hour:
    """What happened to a table's files in one cycle."""

    arrived: Sizes
    """The files that the writer wrote."""
    before_run: Census
    written: Sizes
    """The files that maintenance wrote."""
    after_run: Census
    stored_bytes: int
    """The size of all data files and delete files after the run, live or not."""


def tally(design: MonthTable, hours: Sequence[Hour]) -> Figures:
    return _writing(design, hours) | _storage(hours) | _reading(design, hours)


def _writing(design: MonthTable, hours: Sequence[Hour]) -> Figures:
    arrived: Sizes = {}
    written: Sizes = {}
    rewritten: Sizes = {}
    delete_bytes = 0
    for hour in hours:
        arrived |= content_files(hour.arrived)
        written |= hour.written
        rewritten |= _rewritten(hour)
        delete_bytes += sum(hour.written.get(path, 0) for path in hour.after_run.delete_files)

    arrived_bytes = sum(arrived.values())
    content_sizes = content_files(written).values()
    metadata_bytes = sum(written.values()) - sum(content_sizes)
    full_sizes = [size * design.full_size_factor for size in content_sizes]
    return {
        figures.HOURS: len(hours),
        figures.ARRIVED_MB: arrived_bytes / 1e6,
        figures.WRITTEN: sum(content_sizes) / arrived_bytes,
        figures.DELETES_WRITTEN: delete_bytes / arrived_bytes,
        figures.METADATA_WRITTEN: metadata_bytes / arrived_bytes,
        figures.REWRITTEN_FILES: len(rewritten),
        figures.REWRITTEN_MB: sum(rewritten.values()) / 1e6,
        figures.FURTHER_UPLOAD_REQUESTS: sum(map(_further_upload_requests, full_sizes)),
    }


def _rewritten(hour: Hour) -> Sizes:
    """The files that a run replaced, among them those that one of its own rounds had written."""
    candidates = hour.before_run.data_files | content_files(hour.written)
    live = hour.after_run.data_files | hour.after_run.delete_files
    return {path: size for path, size in candidates.items() if path not in live}


def _further_upload_requests(size: float) -> int:
    """The requests beyond one that a file takes: its parts, a beginning and a completion."""
    parts = ceil(size / 1e6 / PART_MB)
    return parts + 1 if parts > 1 else 0


def _storage(hours: Sequence[Hour]) -> Figures:
    ratios = [hour.stored_bytes / hour.after_run.live_bytes for hour in hours]
    replaced = [hour.stored_bytes - hour.after_run.live_bytes for hour in hours]
    return {figures.STORED: mean(ratios), figures.REPLACED_MB: mean(replaced) / 1e6}


def _reading(design: MonthTable, hours: Sequence[Hour]) -> Figures:
    before = [hour.before_run for hour in hours]
    after = [hour.after_run for hour in hours]
    met: Figures = {
        figures.SMALL_FILES_AFTER: max(census.small_files for census in after),
        figures.SMALL_FILES_BEFORE: max(census.small_files for census in before),
    }
    if design.upserts:
        equality_files = max(census.equality_delete_files for census in before + after)
        other_files = max(census.other_delete_files for census in before + after)
        met[figures.EQUALITY_HOURS] = equality_files / COMMITS_PER_HOUR
        met[figures.OTHER_DELETE_FILES] = other_files
    return met
