"""The jar's public classes and their members, as `javap` prints them."""

import re
import subprocess
import zipfile
from collections.abc import Iterator

from tests.released.cloud import Cloud
from tests.support.bindings import java_build

CLASS = re.compile(
    r"^public ([a-z ]*?)(class|interface) (\S+)(.*) \{\n((?:  .*\n)*)\}", re.MULTILINE
)


def describe(_cloud: Cloud) -> set[str]:
    jar = java_build.jar()
    with zipfile.ZipFile(jar) as archive:
        files = [name for name in archive.namelist() if name.endswith(".class")]
    names = [file.removesuffix(".class").replace("/", ".") for file in files]
    command = ["javap", "-protected", "-constants", "-classpath", jar, *names]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {fact for found in CLASS.findall(listing) for fact in _describe_class(*found)}


def _describe_class(
    modifiers: str, kind: str, name: str, supertypes: str, body: str
) -> Iterator[str]:
    yield f"{name} is a public {modifiers}{kind}"
    for supertype in re.findall(r"[\w$]+(?:\.[\w$]+)+(?:<.*?>)?", supertypes):
        yield f"{name} is a subtype of {supertype}"
    members = [line.strip() for line in body.splitlines()]
    for member in members:
        yield f"{name} has {member}"
    if kind == "interface":
        # One more would break every class and lambda that implements it.
        abstract = sorted(member for member in members if " abstract " in member)
        yield f"{name} requires only {' '.join(abstract)}"
