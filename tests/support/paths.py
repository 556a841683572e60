"""Where `tests/run` puts what it builds and installs."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
JAVA_PROGRAMS = Path(__file__).resolve().parent / "java" / "programs"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "icepress"


def binary(name: str) -> Path:
    """A built program, from `$ICEPRESS_BIN_DIR` or else cargo's debug folder."""
    target = Path(os.environ.get("CARGO_TARGET_DIR") or CACHE / "target")
    return _installed(Path(os.environ.get("ICEPRESS_BIN_DIR") or target / "debug") / name)


def jars(group: str = "jars") -> list[Path]:
    """The jars that Spark needs beyond its own, or those of another list in this folder."""
    lines = Path(__file__).with_name(f"{group}.txt").read_text().split()
    coordinates = (line.split(":") for line in lines)
    return [_installed(CACHE / group / f"{name}-{version}.jar") for _, name, version in coordinates]


def local_path(location: str) -> Path:
    """The file at an Iceberg location. Percent signs are part of the name: none is decoded."""
    return Path(location.removeprefix("file://").removeprefix("file:"))


def _installed(path: Path) -> Path:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: run tests/run once")
    return path.resolve()
