"""`tools/release`, with stand-ins for the commands that compile."""

import csv
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.packaging.builder import Builder
from tests.support.aws.emulator import Emulator, wait_for
from tests.support.aws.fixtures import emulator as emulator
from tests.support.aws.fixtures import servers as servers
from tests.support.aws.stack import FUNCTIONS, Stack, run_program
from tests.support.cli import HANG_SECONDS, sealed_environment
from tests.support.paths import REPOSITORY

pytestmark = pytest.mark.slow

# The least that a release can hold, for tests that look at little of it.
SMALL = ["--architecture=arm64", "--without=wheel", "--without=jar"]


@pytest.fixture
def builder(tmp_path: Path) -> Builder:
    return Builder(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory: pytest.TempPathFactory) -> Builder:
    """A builder that has made a whole release."""
    builder = Builder(tmp_path_factory.mktemp("builder"))
    builder.release()
    return builder


def files_in(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def dependencies(release: Path) -> dict[tuple[str, str], str]:
    with (release / "dependencies.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {(row["name"], row["version"]): row["licence"] for row in rows}


def test_a_release_holds_every_package(finished: Builder) -> None:
    release = finished.output
    (jar,) = release.glob("java/icepress-*.jar")

    assert (release / "bin/icepress").read_text() == "the command line"
    assert os.access(release / "bin/icepress", os.X_OK)
    assert (release / "python/icepress.whl").read_text() == "the wheel"
    assert jar.read_text() == "the native library"
    assert files_in(release / "lambda") == {
        f"{architecture}/{function.name}/bootstrap.zip"
        for architecture in ("x86_64", "arm64")
        for function in (REPOSITORY / "functions").iterdir()
    }
    assert list(release.parent.iterdir()) == [release]
    assert (finished.folder / "compiled/release/icepress").is_file()


def test_sha256sum_accepts_a_checksum_of_every_file(finished: Builder) -> None:
    check = ["sha256sum", "--check", "--strict", "SHA256SUMS"]
    environment = {**os.environ, "LC_ALL": "C"}

    report = subprocess.check_output(check, cwd=finished.output, env=environment, text=True)

    accepted = {line.removesuffix(": OK") for line in report.splitlines()}
    assert accepted == files_in(finished.output) - {"SHA256SUMS"}


def test_the_dependencies_are_the_linked_crates(finished: Builder) -> None:
    listed = dependencies(finished.output)
    names = {name for name, _ in listed}
    packages = tomllib.loads((REPOSITORY / "Cargo.lock").read_text())["package"]
    locked = {(package["name"], package["version"]) for package in packages if "source" in package}

    assert {"parquet", "clap", "pyo3", "jni", "lambda_runtime", "zstd-sys", "std"} <= names
    # For tests, for building, a macro, and for another system.
    not_linked = {"proptest", "cc", "serde_derive", "windows-sys"}
    assert not_linked <= {name for name, _ in locked} - names
    assert [name for name, _ in listed.keys() - locked] == ["std"]
    assert {listed[crate] for crate in listed if crate[0] == "parquet"} == {"Apache-2.0"}


@pytest.mark.parametrize("name", ["dependencies.tsv", "build.txt", "SHA256SUMS"])
def test_the_lists_say_nothing_of_the_builders_machine(finished: Builder, name: str) -> None:
    text = (finished.output / name).read_text()

    for private in ("://", "registry+", f"{REPOSITORY}/", f"{finished.folder}/", ".cargo"):
        assert private not in text


def test_a_shared_target_folder_is_cleared_of_our_own_crates_first(finished: Builder) -> None:
    commands = finished.commands()
    cleans = finished.commands("cargo clean --release")
    (build,) = finished.commands("cargo build")

    assert [clean.partition("--target=")[2] for clean in cleans] == [
        "",
        "x86_64-unknown-linux-gnu",
        "aarch64-unknown-linux-gnu",
    ]
    assert all("--package=icepress " in clean for clean in cleans)
    assert commands.index(cleans[-1]) < commands.index(build)


def test_the_wheel_needs_no_crate_compiled_again(finished: Builder) -> None:
    """Cargo compiles a crate again, and all that depends on it, if its features differ."""

    def features(*package_options: str) -> set[tuple[str, str]]:
        tree = ["cargo", "tree", "--locked", "--edges=normal,build", "--prefix=none"]
        command = [*tree, "--format={p}|{f}|", *package_options]
        lines = subprocess.check_output(command, cwd=REPOSITORY, text=True).splitlines()
        return {(line.split("|")[0], line.split("|")[1]) for line in lines if line}

    (build,) = finished.commands("cargo build")
    compiled = features(*(word for word in build.split() if word.startswith("--package")))
    missing = features("--package=icepress-python") - compiled

    compiled_crates = {crate for crate, _ in compiled}
    assert [crate for crate, _ in missing if crate in compiled_crates] == []


def test_a_release_deploys_from_its_own_folder(finished: Builder, emulator: Emulator) -> None:
    release = finished.output
    zips = ["--zips", release / "lambda/arm64", "Architecture=arm64"]

    done = run_program(emulator, release / "infra/deploy", *zips, "Tables=db.*", "DataBucket=lake")

    assert done.returncode == 0, done.stderr
    assert set(FUNCTIONS.values()) <= Stack(emulator, "icepress").resources.keys()


@pytest.mark.parametrize("script", ["infra/selftest", "infra/resolve", "tools/restore-deleted"])
def test_a_script_finds_what_it_imports_in_the_release(finished: Builder, script: str) -> None:
    environment = {**sealed_environment(finished.folder), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [finished.output / script, "--help"]

    printed = subprocess.check_output(command, cwd=finished.folder, env=environment, text=True)

    assert "usage" in printed.lower()


def test_parts_can_be_left_out_with_their_tools(builder: Builder) -> None:
    (builder.programs / "maturin").unlink()
    (builder.programs / "mvn").unlink()
    (builder.rust_targets / "x86_64-unknown-linux-gnu").rmdir()

    release = builder.release(*SMALL)

    assert [path.name for path in (release / "lambda").iterdir()] == ["arm64"]
    assert not (release / "python").exists()
    assert not (release / "java").exists()
    assert not {"pyo3", "jni"} & {name for name, _ in dependencies(release)}


def test_every_missing_tool_is_named_before_any_build(builder: Builder) -> None:
    for tool in ("cc", "zig", "maturin", "mvn"):
        (builder.programs / tool).unlink()
    (builder.rust_targets / "aarch64-unknown-linux-gnu").rmdir()

    messages = builder.failure(STAND_IN_FAILS="cargo lambda")

    for remedy in (
        "rustup target add aarch64-unknown-linux-gnu",
        "Install a C compiler",
        "pip install cargo-lambda",
        "pip install ziglang",
        "pip install maturin",
        "Install Maven",
    ):
        assert remedy in messages
    assert builder.commands("cargo build") == []
    assert not builder.output.parent.exists()


def test_a_java_that_cannot_compile_is_found_before_any_build(builder: Builder) -> None:
    messages = builder.failure("--architecture=arm64", STAND_IN_FAILS="--quiet compile")

    assert "this command failed: mvn" in messages
    assert builder.commands("cargo build") == []


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("STAND_IN_FAILS", "this command failed: cargo lambda build"),
        ("STAND_IN_WRITES_NOTHING", "cargo-lambda wrote no zip of dispatch for arm64"),
    ],
)
def test_a_failure_in_the_last_build_leaves_nothing(
    builder: Builder, fault: str, message: str
) -> None:
    assert message in builder.failure(*SMALL, **{fault: "cargo lambda build"})
    assert list(builder.output.parent.iterdir()) == []


def test_a_stopped_build_leaves_nothing(builder: Builder) -> None:
    process = builder.start(*SMALL, STAND_IN_HANGS="cargo build")
    wait_for(lambda: builder.commands("cargo build"))
    assert not builder.output.exists()

    process.terminate()

    assert "no release was made" in process.communicate(timeout=HANG_SECONDS)[1]
    assert list(builder.output.parent.iterdir()) == []


def test_an_existing_folder_is_left_alone(builder: Builder) -> None:
    builder.output.mkdir(parents=True)
    (builder.output / "notes").touch()

    assert "exists. Remove it" in builder.failure()
    assert files_in(builder.output) == {"notes"}
