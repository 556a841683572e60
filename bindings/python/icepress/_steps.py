"""A compaction in three steps, of which the second can run anywhere."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from icepress._call import Option, Progress, call, location_as_text, options_as_text
from icepress._catalogs import CatalogLike, catalog_properties
from icepress._errors import unless_failed
from icepress._reports import CompactionReport, compaction_report, read_all
from icepress._target import TableLike, Target


@dataclass(frozen=True)
class Chunk:
    """A part of a plan that is rewritten by itself. It pickles, and holds no secret."""

    _text: str = field(repr=False)


@dataclass(frozen=True)
class Plan:
    """What a compaction is to do. It pickles, and holds no secret."""

    report: CompactionReport
    chunks: tuple[Chunk, ...]
    _text: str = field(repr=False)


@dataclass(frozen=True)
class NewFile:
    path: str
    rows: int
    bytes: int


@dataclass(frozen=True)
class ChunkResult:
    """The files that were written for one chunk. It pickles, and holds no secret."""

    files: tuple[NewFile, ...]
    _text: str = field(repr=False)


def plan(
    table: TableLike,
    *,
    catalog: CatalogLike | None = None,
    data_files: Iterable[str] | None = None,
    delete_files: Iterable[str] | None = None,
    **options: Option,
) -> Plan:
    """Chooses the files to rewrite, and divides them into chunks. It changes nothing.

    With `data_files`, exactly those live files are rewritten. Their deletes are always applied:
    `delete_files` only checks that the caller's list has every one that applies.
    """
    request = {
        "options": options_as_text(options),
        "data_files": _paths("data_files", data_files),
        "delete_files": _paths("delete_files", delete_files),
    }
    reply = Target(table, catalog).read("plan", **request)
    report = unless_failed(compaction_report(reply["report"]))
    chunks = tuple(Chunk(text) for text in reply["chunks"])
    return Plan(report, chunks, reply["plan"])


def rewrite(
    chunk: Chunk, *, catalog: CatalogLike | None = None, progress: Progress | None = None
) -> ChunkResult:
    """Writes one chunk's new files, which no reader sees until they are committed.

    `catalog` gives the storage settings. Without it, they come from the cloud's usual variables.
    """
    _require("chunk", chunk, Chunk)
    properties = {} if catalog is None else catalog_properties(catalog)
    reply = call("rewrite", progress, catalog=properties, chunk=chunk._text)
    return ChunkResult(read_all(NewFile, reply["files"]), reply["result"])


def commit(
    table: TableLike,
    plan: Plan,
    results: Iterable[ChunkResult],
    *,
    catalog: CatalogLike | None = None,
    dry_run: bool = False,
    state: str | os.PathLike[str] | None = None,
) -> CompactionReport:
    """Commits the results as one snapshot. A repeat finds the first, and changes nothing.

    If a chunk has no result, the rest is committed and `IcepressError` is raised. If the table is
    paused, nothing is committed, and the report's status is "paused".
    """
    _require("plan", plan, Plan)
    texts = []
    for result in results:
        _require("each result", result, ChunkResult)
        texts.append(result._text)

    reply = Target(table, catalog).change(
        "commit", dry_run, plan=plan._text, results=texts, state=location_as_text(state)
    )
    return unless_failed(compaction_report(reply))


def _paths(name: str, paths: Iterable[str] | None) -> list[str] | None:
    if isinstance(paths, str):
        raise TypeError(f"{name} must be a list of paths, not one path")
    if paths is None:
        return None
    listed = list(paths)
    for path in listed:
        _require(f"each of {name}", path, str)
    return listed


def _require(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
