"""The Python package's names, signatures and fields."""

import tomllib

from tests.released.bindings import run_python
from tests.released.cloud import Cloud
from tests.support.bindings.python_package import PROJECT


def describe(cloud: Cloud) -> set[str]:
    facts = set(run_python(cloud, "describe_the_package.py").splitlines())
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    facts.add(f"the distribution is named {project['name']}")
    facts.update(f"it installs the command {name}" for name in project["scripts"])
    return facts
