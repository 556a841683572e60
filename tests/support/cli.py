"""Runs the `icepress` binary as a user would."""

import json
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from tests.support.paths import binary

# Only a guard against a hang: no test depends on how long a command takes.
HANG_SECONDS = 300


@dataclass(frozen=True)
class Outcome:
    """What one finished command left behind."""

    command: Sequence[str]
    exit_status: int
    stdout: str
    stderr: str

    @cached_property
    def report(self) -> dict[str, Any]:
        """The one JSON object that `--json` prints."""
        try:
            report = json.loads(self.stdout)
        except json.JSONDecodeError as error:
            raise AssertionError(f"standard output is not one JSON value\n{self}") from error
        assert isinstance(report, dict), f"standard output is not a JSON object\n{self}"
        return report

    def __str__(self) -> str:
        return (
            f"$ {' '.join(self.command)}\nexit status {self.exit_status}\n"
            f"standard output:\n{self.stdout}\nstandard error:\n{self.stderr}"
        )


class Running:
    """A command that was started and is not yet waited for."""

    def __init__(self, command: list[str], environment: Mapping[str, str], folder: Path) -> None:
        self.command = command
        self.process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def wait(self, expect: int | None = 0) -> Outcome:
        """Fails on a panic, a crash, or any exit status but `expect` (`None` takes all)."""
        try:
            stdout, stderr = self.process.communicate(timeout=HANG_SECONDS)
        finally:
            self.process.kill()
        outcome = Outcome(self.command, self.process.returncode, stdout, stderr)
        assert "panicked at" not in stderr, f"the binary panicked\n{outcome}"
        assert 0 <= outcome.exit_status <= 4, f"the binary crashed\n{outcome}"
        assert expect in (None, outcome.exit_status), f"expected exit status {expect}\n{outcome}"
        return outcome


class Icepress:
    """The binary, with `home` as its working, home and temporary folder."""

    def __init__(self, home: Path, *global_arguments: object) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.global_arguments = global_arguments

    def start(self, *arguments: object, env: Mapping[str, str] | None = None) -> Running:
        command = [str(word) for word in (binary("icepress"), *self.global_arguments, *arguments)]
        return Running(command, {**sealed_environment(self.home), **(env or {})}, self.home)

    def __call__(
        self, *arguments: object, expect: int | None = 0, env: Mapping[str, str] | None = None
    ) -> Outcome:
        return self.start(*arguments, env=env).wait(expect)


def sealed_environment(home: Path) -> dict[str, str]:
    """An environment from which neither the user's settings nor a cloud can be reached."""
    nowhere = f"127.0.0.1:{_refusing_socket().getsockname()[1]}"
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "TMPDIR": str(home),
        "AWS_ENDPOINT_URL": f"http://{nowhere}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": f"http://{nowhere}",
        "GCE_METADATA_HOST": nowhere,
        "GCE_METADATA_IP": nowhere,
        "AZURE_STORAGE_ENDPOINT": f"http://{nowhere}",
        "AZURE_AUTHORITY_HOST": f"http://{nowhere}",
        "IDENTITY_ENDPOINT": f"http://{nowhere}",
    }


@cache
def _refusing_socket() -> socket.socket:
    # Bound but not listening: the port stays ours, and a stray request fails at once.
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held
