"""What is on disk, what a table's metadata reaches of it, and ways to age or damage it."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fastavro

from tests.support.manifests import DELETED, read_avro
from tests.support.paths import local_path

DAY_SECONDS = 24 * 60 * 60
AVRO_MARKER_BYTES = 16


def sizes(folder: Path) -> dict[Path, int]:
    """Every file under a folder. Links to folders are not followed."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path: path.lstat().st_size for path in paths}


def contents(folder: Path) -> dict[Path, bytes | None]:
    """Every file and folder below `folder`."""
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def set_age(path: Path, days: float) -> None:
    moment = time.time() - days * DAY_SECONDS
    os.utime(path, (moment, moment))


def stray(path: Path, days: float = 10) -> Path:
    """Makes a file that no table refers to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"left at {path.name}")
    set_age(path, days)
    return path


def manifests_of(snapshot: dict[str, Any]) -> list[str]:
    if "manifest-list" not in snapshot:
        return list(snapshot["manifests"])
    return [record["manifest_path"] for record in read_avro(snapshot["manifest-list"])]


def reached(metadata: dict[str, Any]) -> dict[Path, str]:
    """The files that snapshots and statistics refer to, each with its kind as reports name it."""
    kinds: dict[str, str] = {}
    for snapshot in metadata.get("snapshots", []):
        if "manifest-list" in snapshot:
            kinds[snapshot["manifest-list"]] = "manifest_list"
        kinds.update(dict.fromkeys(manifests_of(snapshot), "manifest"))
    for manifest in [location for location, kind in kinds.items() if kind == "manifest"]:
        for entry in read_avro(manifest):
            if entry["status"] != DELETED:
                file = entry["data_file"]
                kinds[file["file_path"]] = "deletes" if file.get("content") else "data"
    for entry in metadata.get("statistics", []) + metadata.get("partition-statistics", []):
        kinds[entry["statistics-path"]] = "statistics"
    return {local_path(location): kind for location, kind in kinds.items()}


def rewrite_avro(path: Path, change: Callable[[list[Any]], list[Any]]) -> None:
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        schema, records = reader.writer_schema, list(reader)
        header = {key: it for key, it in reader.metadata.items() if not key.startswith("avro.")}
    with path.open("wb") as file:
        fastavro.writer(file, schema, change(records), metadata=header)


def _header_of(avro: bytes) -> bytes:
    # The marker that ends the file also ends its header, so what is left is valid and empty.
    return avro[: avro.index(avro[-AVRO_MARKER_BYTES:]) + AVRO_MARKER_BYTES]


DAMAGE: dict[str, Callable[[bytes], bytes | None]] = {
    "missing": lambda _: None,
    "garbage": lambda content: b"?" * len(content),
    "cut-short": lambda content: content[:-30],
    "cut-to-its-header": _header_of,
}


@contextmanager
def damaged(path: Path, how: str = "garbage") -> Iterator[None]:
    """Mends the file at the end. Permissions would not do: the tests may run as root."""
    content, status = path.read_bytes(), path.stat()
    path.unlink()
    if (broken := DAMAGE[how](content)) is not None:
        path.write_bytes(broken)
        os.utime(path, (status.st_atime, status.st_mtime))
    yield
    path.write_bytes(content)
    os.utime(path, (status.st_atime, status.st_mtime))


@contextmanager
def undeletable(path: Path) -> Iterator[None]:
    """Puts a folder in the file's place until the end. Not even root can unlink a folder."""
    content = path.read_bytes()
    path.unlink()
    (path / "in-the-way").mkdir(parents=True)
    yield
    (path / "in-the-way").rmdir()
    path.rmdir()
    path.write_bytes(content)
