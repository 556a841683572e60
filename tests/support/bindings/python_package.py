"""The Python package, laid out as its wheel installs it, and fixtures for its tests."""

import importlib
import os
import shutil
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from uuid import uuid4

import pytest

from tests.support.catalogs.sites import Site, open_site
from tests.support.cli import Running, sealed_environment
from tests.support.paths import REPOSITORY, binary

PROJECT = REPOSITORY / "bindings" / "python"


@cache
def _installed() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="icepress-python-")
    package = Path(folder.name, "icepress")
    shutil.copytree(PROJECT / "icepress", package, ignore=shutil.ignore_patterns("*.so"))
    (package / "_native.abi3.so").symlink_to(binary("libicepress_python.so"))
    return folder


@pytest.fixture
def icepress(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    """The package, in this process, from which AWS and the user's settings cannot be reached."""
    for name in [*os.environ]:
        if name.startswith(("AWS_", "ICEPRESS_CATALOG", "ICEPRESS_STATE", "XDG_STATE_")):
            monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir(exist_ok=True)
    for name, value in sealed_environment(home).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "path", [_installed().name, *sys.path])
    return importlib.import_module("icepress")


@pytest.fixture
def site(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Site]:
    """A SQLite catalog, unless the test names another kind."""
    with open_site(getattr(request, "param", "sqlite"), request.config, tmp_path) as opened:
        yield opened


def start_script(site: Site, code: str, *arguments: object, **variables: str) -> Running:
    """Runs a program in a new interpreter, in the site's folder."""
    script = site.root / f"script_{uuid4().hex}.py"
    script.write_text(code)
    environment = {
        **sealed_environment(site.root / "home"),
        "PYTHONPATH": _installed().name,
        **variables,
    }
    return Running([sys.executable, str(script), *map(str, arguments)], environment, site.root)
