"""The Lambda functions' zips, and what a function finds around it when it starts."""

import os
from pathlib import Path
from zipfile import ZipFile

from tests.bench.measure import require
from tests.support.cli import sealed_environment

ENVIRONMENT = {
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1769",
    "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
    "ICEPRESS_STATE": "s3://state",
    "ICEPRESS_STACK": "icepress",
    # As infra/template.yaml sets it.
    "MIMALLOC_PURGE_DELAY": "100",
}


def zip_of(function: str) -> Path:
    require("ICEPRESS_ZIP_DIR" in os.environ, "ICEPRESS_ZIP_DIR is not set")
    archive = Path(os.environ["ICEPRESS_ZIP_DIR"], function, "bootstrap.zip")
    require(archive.is_file(), f"{archive} is missing")
    return archive


def unpack(function: str, folder: Path) -> Path:
    """Returns the function's program."""
    with ZipFile(zip_of(function)) as archive:
        bootstrap = Path(archive.extract("bootstrap", folder))
    bootstrap.chmod(0o755)
    return bootstrap


def environment(function: str, folder: Path, runtime_port: int) -> dict[str, str]:
    return {
        **sealed_environment(folder),
        **ENVIRONMENT,
        "AWS_LAMBDA_FUNCTION_NAME": function,
        "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{runtime_port}",
    }
