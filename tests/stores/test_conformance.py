"""Both stores are held to the same checks as the stores of the core crate."""

import subprocess

from tests.stores.marks import on_azure, on_gcs
from tests.support.cli import HANG_SECONDS, sealed_environment
from tests.support.paths import binary


def broken_promises(site) -> list[str]:
    settings = [f"{key}={value}" for key, value in site.settings.items()]
    outcome = subprocess.run(
        [binary("examples/store_conformance"), f"{site.location}/checks", *settings],
        env=sealed_environment(site.root) | site.endpoints(),
        capture_output=True,
        encoding="utf-8",
        timeout=HANG_SECONDS,
        check=False,
    )
    lines = outcome.stdout.splitlines()
    assert (outcome.returncode == 0) == (lines == []), outcome.stdout + outcome.stderr
    return lines


@on_gcs
def test_cloud_storage_keeps_the_promises_of_the_store_trait(site, proxy):
    assert broken_promises(site) == []

    # The large files went in parts, and the abort left none of them to be billed.
    assert len(proxy.seen("CompleteMultipartUpload")) == 1
    assert len(proxy.seen("AbortMultipartUpload")) == 1
    assert site.store.front.unfinished_uploads == {}


@on_azure
def test_azure_keeps_the_promises_of_the_store_trait(site, proxy):
    assert broken_promises(site) == []

    assert len(proxy.seen("CompleteMultipartUpload")) == 1
