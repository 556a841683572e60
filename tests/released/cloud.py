"""The emulated account in which a release was recorded, and in which later builds meet its work.

Its buckets and names are fixed, so that a recording holds nothing of the machine that made it.
"""

import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tests.released.functions import STATE_MACHINE, Function, StepFunctions
from tests.support.aws.athena import Athena
from tests.support.aws.proxy import Proxy
from tests.support.aws.tables import BUCKET, Lake, Table
from tests.support.cli import Icepress, Outcome, sealed_environment

DATABASE = "released"
STATE_BUCKET = "released-state"
STATE = f"s3://{STATE_BUCKET}"
PLAN = f"{STATE}/plan"
# The table of every scene that has only one.
TABLE = f"{DATABASE}.events"


class Cloud:
    """Tables in Glue and S3, a state bucket, and the build under test."""

    def __init__(self, lake: Lake, folder: Path) -> None:
        self.lake = lake
        self.folder = folder
        self.s3 = lake.emulator.client("s3")
        self.glue = lake.emulator.client("glue")
        self._open = ExitStack()
        self.proxy = self._open.enter_context(closing(Proxy(lake.emulator.port)))
        self.athena = self._open.enter_context(closing(Athena()))
        self.step_functions = self._open.enter_context(closing(StepFunctions()))
        self.endpoints = {
            "AWS_ENDPOINT_URL": self.proxy.url,
            "AWS_ENDPOINT_URL_ATHENA": self.athena.url,
            "AWS_ENDPOINT_URL_SFN": self.step_functions.url,
        }
        self._functions: dict[str, Function] = {}
        self.s3.create_bucket(Bucket=STATE_BUCKET)
        lake.catalog.create_namespace_if_not_exists(DATABASE)

    def command(self, *arguments: object, expect: int | None = 0, catalog: str = "glue") -> Outcome:
        """Runs the command line."""
        icepress = Icepress(self.folder, "--catalog", catalog, "--state", STATE, "--json")
        return icepress(*arguments, expect=expect, env=self.endpoints)

    def icepress(self, *arguments: object, **others: Any) -> dict[str, Any]:
        """Runs the command line, and gives its report."""
        return self.command(*arguments, **others).report

    def function(self, name: str) -> Function:
        if name not in self._functions:
            environment = {
                **sealed_environment(self.folder),
                **self.endpoints,
                "ICEPRESS_STACK": "released",
                "ICEPRESS_STATE": STATE,
                "ICEPRESS_STATE_MACHINE": STATE_MACHINE,
                "ICEPRESS_TABLES": f"{DATABASE}.*",
                # Dispatch keeps three for itself, which leaves room for one run.
                "ICEPRESS_MAX_CONCURRENCY": "4",
            }
            function = Function(name, self.folder, environment)
            self._functions[name] = self._open.enter_context(closing(function))
        return self._functions[name]

    def new_table(self, name: str = "events", files: int = 2, **options: Any) -> Table:
        folder = f"{DATABASE}/{name}/"
        return self.lake.table(name, files, folder=folder, database=DATABASE, **options)

    def table(self, name: str = "events") -> Table:
        return Table(self.lake, name, f"{DATABASE}/{name}/", DATABASE)

    def get(self, location: str) -> bytes:
        return self.s3.get_object(**_address(location))["Body"].read()

    def get_json(self, location: str) -> Any:
        return json.loads(self.get(location))

    def put(self, location: str, content: bytes | str) -> None:
        self.s3.put_object(**_address(location), Body=content)

    def delete(self, location: str) -> None:
        self.s3.delete_object(**_address(location))

    def locations(self, containing: str = "") -> list[str]:
        """Those of the tables' objects and of the state's."""
        found = [
            f"s3://{bucket}/{key}"
            for bucket, prefix in ((BUCKET, f"{DATABASE}/"), (STATE_BUCKET, ""))
            for key in self.lake.emulator.objects(bucket, prefix)
        ]
        return [location for location in found if containing in location]

    def clear(self) -> None:
        for server in (self.proxy, self.athena, self.step_functions):
            server.reset()
        self.lake.drop_tables()
        for bucket in (BUCKET, STATE_BUCKET):
            keys = [{"Key": _address(found)["Key"]} for found in self.locations(f"s3://{bucket}/")]
            if keys:
                self.s3.delete_objects(Bucket=bucket, Delete={"Objects": keys})

    def close(self) -> None:
        self.clear()
        self._open.close()


def _address(location: str) -> dict[str, str]:
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}
